package conformance

import (
	"flag"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/dev/gputest"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
)

type tensors = []*tensor.Tensor

// checks are for what PyTorch cannot give values for, such as random draws. Any
// file may add to it from init. The ops that they run count as covered.
var checks = map[string]func(t *testing.T, on tensor.Maker){}

// eachBackEnd runs test on each set of CPU kernels or, if one is asked for, on a GPU.
// The device is not the default one, so that an op which ignores it is caught.
func eachBackEnd(t *testing.T, test func(t *testing.T, device *storage.Device)) {
	if gputest.Enabled() {
		t.Run("gpu", func(t *testing.T) { test(t, gputest.GPU(t, 0)) })
		return
	}
	isatest.Each(t, func(t *testing.T) { test(t, storage.CPU(1)) })
}

func TestConformance(t *testing.T) {
	seen := new(observer)
	defer callctx.Bind(callctx.Current().WithRecorder(seen)).Restore()
	paths, _ := filepath.Glob("testdata/*.jsonl")
	eachBackEnd(t, func(t *testing.T, device *storage.Device) {
		for _, path := range paths {
			t.Run(strings.TrimSuffix(filepath.Base(path), ".jsonl"), func(t *testing.T) {
				for _, c := range readCases(t, path) {
					if err := c.check(device); err != nil {
						t.Errorf("%v: %v", c, err)
					}
				}
			})
		}
		for name, check := range checks {
			t.Run(name, func(t *testing.T) { check(t, tensor.On(device)) })
		}
	})
	if strings.Contains(flag.Lookup("test.run").Value.String(), "/") {
		return // only some cases were asked for
	}
	for _, name := range opNames {
		if _, ok := seen.names.LoadAndDelete(name); !ok {
			t.Errorf("no case runs the op %s", name)
		}
	}
	for name := range seen.names.Range {
		t.Errorf("the op %s is not registered", name)
	}
}

var opNames = op.Names()

// An observer notes which ops run outside Grad's function, and in its backward pass.
type observer struct{ names sync.Map }

func (o *observer) RecorderName() string                { return "the conformance test" }
func (o *observer) Record(r op.Op, _, _ []core.Operand) { o.names.Store(r.Name(), true) }
func (o *observer) RecordWrite(_, _ *core.Operand)      {}
func (o *observer) Watches(name string, _ *core.Operand, _ []core.Operand) bool {
	if _, registered := slices.BinarySearch(opNames, name); registered {
		o.names.Store(name, true)
	}
	return false
}

func (c testCase) check(device *storage.Device) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("panic: %v", value)
		}
	}()
	call, given := c.bind(device), c.inputs()
	// A short run is for the race detector, to which more layouts and finite
	// differences would show nothing new: every case is too small for threads.
	chosen := layouts
	if testing.Short() {
		chosen = layouts[len(layouts)-1:]
	}
	for _, layout := range chosen {
		if err := c.checkLayout(device, call, given, layout); err != nil {
			return fmt.Errorf("%s: %w", layout.name, err)
		}
	}
	return nil
}

func (c testCase) checkLayout(device *storage.Device, call func(tensors) tensors, given []stored, layout layout) error {
	var inputs tensors
	for _, in := range given {
		inputs = append(inputs, layout.arrange(in.on(device)))
	}
	defer freeAll(inputs)
	if c.Grads != nil {
		if err := c.checkGradients(device, call, inputs, layout.name == "dense"); err != nil {
			return err
		}
	}

	since := newestBuffer(device)
	results := call(inputs)
	if err := c.compareAll("result", device, results, c.Want); err != nil {
		return err
	}
	freeAll(results)
	for _, b := range (*pool.Device)(device).Buffers() {
		if b.ID > since {
			return fmt.Errorf("a temporary of %d bytes was not freed", b.Bytes)
		}
	}
	for i, in := range given {
		if i == 0 && c.Mutates {
			continue
		}
		if err := compare(inputs[i], in, func(got, want []float64) error { return compareFloats(got, want, 0) }); err != nil {
			return fmt.Errorf("input %d changed: %w", i, err)
		}
	}
	return nil
}

func newestBuffer(device *storage.Device) uint64 {
	marker := tensor.On(device).Zeros(0)
	defer marker.Free()
	return (*core.Tensor)(marker).MustInfo("marker").BufferID
}

func freeAll(list tensors) {
	for _, t := range list {
		t.Free()
	}
}

func isFloat(t *tensor.Tensor) bool { return t.DType() >= tensor.Float32 }

func (c testCase) compareAll(what string, device *storage.Device, got tensors, want []int) error {
	if len(got) != len(want) {
		return fmt.Errorf("got %d %ss, want %d", len(got), what, len(want))
	}
	// Whatever passes through float32 is no more precise than that.
	tolerance := 1e-12
	for _, i := range c.Want {
		if c.tensors[i].DType == "float32" && what == "gradient" {
			tolerance = 4e-6
		}
	}
	for i, t := range got {
		if t.Device() != device {
			return fmt.Errorf("%s %d is on %v", what, i, t.Device())
		}
		own := tolerance
		if t.DType() == tensor.Float32 {
			own = 4e-6
		}
		floats := func(got, want []float64) error {
			if h := halfOf(t.DType()); h.dtype != 0 {
				return compareFloats(got, want, (c.Slack-1)*h.ulp)
			}
			if c.Relative != "" {
				return c.compareCorner(got, want, own*c.Slack, t.DType(), what == "gradient")
			}
			return compareFloats(got, want, own*c.Slack)
		}
		if err := compare(t, c.tensors[want[i]], floats); err != nil {
			return fmt.Errorf("%s %d: %w", what, i, err)
		}
	}
	return nil
}

func compare(got *tensor.Tensor, stored stored, floats func(got, want []float64) error) error {
	want := stored.on(storage.CPU(0))
	defer want.Free()
	if got.DType() != want.DType() || !slices.Equal(got.Shape(), want.Shape()) {
		return fmt.Errorf("got %v %v, want %v %v", got.DType(), got.Shape(), want.DType(), want.Shape())
	}
	if !isFloat(got) {
		if !slices.Equal(got.Int64s(), want.Int64s()) {
			return fmt.Errorf("got %v, want %v", got.Int64s(), want.Int64s())
		}
		return nil
	}
	return floats(got.Float64s(), want.Float64s())
}

// compareFloats allows a relative error, or an absolute one for values under 1.
func compareFloats(got, want []float64, tolerance float64) error {
	for i, w := range want {
		g := got[i]
		if g != w && (!math.IsNaN(g) || !math.IsNaN(w)) && (math.IsInf(w, 0) || !(math.Abs(g-w) <= tolerance*max(1, math.Abs(w)))) {
			return fmt.Errorf("element %d is %v, want %v", i, g, w)
		}
	}
	return nil
}

// A layout rearranges a tensor in memory, and frees the original.
type layout struct {
	name    string
	arrange func(*tensor.Tensor) *tensor.Tensor
}

var layouts = []layout{
	{"dense", func(t *tensor.Tensor) *tensor.Tensor { return t }},
	{"column-major", func(t *tensor.Tensor) *tensor.Tensor {
		axes := make([]int, t.Rank())
		for i := range axes {
			axes[i] = -1 - i
		}
		reverse := func(t *tensor.Tensor) *tensor.Tensor { return t.Permute(axes...) }
		return through(t, reverse, (*tensor.Tensor).Clone, reverse)
	}},
	{"offset", func(t *tensor.Tensor) *tensor.Tensor {
		defer t.Free()
		view := through(filler(t, append([]int{3}, t.Shape()...)), func(t *tensor.Tensor) *tensor.Tensor { return t.At(1) })
		view.Assign(t)
		return view
	}},
	{"with gaps", func(t *tensor.Tensor) *tensor.Tensor {
		defer t.Free()
		shape := t.Shape()
		for axis := range shape {
			shape[axis] = 2*shape[axis] + 1
		}
		view := filler(t, shape)
		for axis, n := range shape {
			view = through(view, func(t *tensor.Tensor) *tensor.Tensor { return t.SliceStep(axis, 1, n, 2) })
		}
		view.Assign(t)
		return view
	}},
}

// filler returns values that would spoil a result if they were read.
func filler(like *tensor.Tensor, shape []int) *tensor.Tensor {
	value := 99.0
	if isFloat(like) {
		value = math.NaN()
	}
	return tensor.On(like.Device()).Of(like.DType()).Full(value, shape...)
}

// through applies each step in turn, freeing t and every result but the last.
func through(t *tensor.Tensor, steps ...func(*tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	for _, step := range steps {
		defer t.Free()
		t = step(t)
	}
	return t
}
