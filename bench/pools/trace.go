package main

import (
	"math"
	"math/rand/v2"
	"os"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/device/pool"
)

const mib = 1 << 20

// A trace is a way of changing sizes. Its step allocates and frees through r.
type trace struct {
	name string
	step func(r *replay)
}

var traces = []trace{
	{"batch", func(r *replay) { r.train(1 + r.random.Int64N(64)) }},
	{"image", func(r *replay) { side := 24 + r.random.Int64N(200); r.pass(side*side*96, false) }},
	{"rising", func(r *replay) { r.pass(mib+int64(r.steps)*8000+r.random.Int64N(mib), true) }},
	{"uniform", func(r *replay) { r.replace(16, 1+r.random.Int64N(32*mib)) }},
	{"log-uniform", func(r *replay) {
		for range 8 {
			r.replace(64, int64(math.Exp2(6+20*r.random.Float64())))
		}
	}},
}

// A replay is one run of a trace on a device.
type replay struct {
	device *pool.Device
	random *rand.Rand
	touch  bool // write each page, as a kernel would
	steps  int
	kept   []*pool.Buffer

	peakPool int64
}

// run returns the highest pool, and the ledger as it stood at the end.
func (t trace) run(device *pool.Device, seed uint64, steps int, touch bool) (peakPool int64, end pool.Ledger) {
	r := &replay{device: device, random: rand.New(rand.NewPCG(seed, 0)), touch: touch}
	for ; r.steps < steps; r.steps++ {
		t.step(r)
	}
	end = device.Ledger()
	for _, b := range r.kept {
		b.Release()
	}
	device.EmptyCache()
	return r.peakPool, end
}

func (r *replay) alloc(size int64) *pool.Buffer {
	b, err := r.device.Alloc(size, callctx.Site{})
	if err != nil {
		panic(err)
	}
	r.peakPool = max(r.peakPool, r.device.Ledger().Pool)
	if r.touch {
		data := unsafe.Slice((*byte)(b.Data()), size)
		for i := 0; i < len(data); i += os.Getpagesize() {
			data[i] = 1
		}
	}
	return b
}

// replace keeps a number of buffers, and swaps one at random for a new one.
func (r *replay) replace(kept int, size int64) {
	if len(r.kept) < kept {
		r.kept = append(r.kept, r.alloc(size))
		return
	}
	i := r.random.IntN(kept)
	r.kept[i].Release()
	r.kept[i] = r.alloc(size)
}

// train is a training step that also keeps its loss, as a user's history does.
func (r *replay) train(batch int64) {
	r.pass(batch*200_704, true)
	r.kept = append(r.kept, r.alloc(4))
}

// pass goes through layers that shrink by halves. With backward it keeps the
// activations, and frees each as its gradient is made.
func (r *replay) pass(unit int64, backward bool) {
	var activations []*pool.Buffer
	for _, eighths := range []int64{32, 32, 16, 16, 16, 8, 8, 8, 4, 4, 2, 1} {
		work := r.alloc(unit * eighths / 20)
		activations = append(activations, r.alloc(unit*eighths/8))
		if work.Release(); !backward && len(activations) > 1 {
			activations[0].Release()
			activations = activations[1:]
		}
	}
	gradient := r.alloc(4)
	for i := len(activations) - 1; i >= 0; i-- {
		next := r.alloc(activations[i].Size())
		gradient.Release()
		activations[i].Release()
		gradient = next
	}
	gradient.Release()
}
