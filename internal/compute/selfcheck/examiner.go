// Package selfcheck compares a GPU's kernels with the CPU's, a family at a time. Package cuda
// says when, and what follows from a failure.
//
// Each op runs on both, from the same inputs, and so does each op of its gradient. What
// goes on to the next op is the CPU's result, so errors do not add up.
//
// Invariants:
//   - It makes no tensor, takes nothing from a pool, and draws from no shared sequence.
//   - A family's inputs are the same in every process.
package selfcheck

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
)

func init() { cuda.Examine = examine }

// longRounds is how many sizes the long form tries.
const longRounds = 4

func examine(t *cuda.Trial) error {
	e := &examiner{Trial: t, random: rand.New(rand.NewPCG(1, 2))}
	for e.round = range longRounds {
		if e.round == 0 || t.Long {
			cases[t.Family.Name](e)
		}
	}
	return nil
}

// An examiner is an op.Builder. It panics with an error at the first difference.
type examiner struct {
	*cuda.Trial
	random  *rand.Rand
	round   int
	slack   float64       // a tolerance to use if it is more than the dtype's
	routine *cuda.Routine // unless it is nil, ops are replayed
	shift   int           // bytes by which the GPU's operands are moved
}

// A value is in the host's memory.
type value struct {
	array.View
	data  []byte // from Base on
	onGPU []byte // the GPU's own form of it, if that is not the CPU's
}

func (v *value) Spec() array.Spec { return v.View.Spec }

const alignment = 256

func aligned(n int) int { return (n + alignment - 1) &^ (alignment - 1) }

func alignedBytes(n int) []byte {
	data := make([]byte, n+alignment)
	return data[-uintptr(unsafe.Pointer(&data[0]))%alignment:][:n]
}

func newValue(spec array.Spec) *value {
	data := alignedBytes(int(spec.Bytes()))
	return &value{View: array.ViewOf(data, spec), data: data}
}

// as returns a dense copy.
func (v *value) as(dtype array.DType) *value {
	to := newValue(array.Spec{DType: dtype, Shape: v.Shape})
	if to.Len() > 0 {
		cpu.Copy(nil, to.View, v.View)
	}
	return to
}

func (v *value) floats() []float64 { return array.Elements[float64](v.as(array.Float64).View) }

func viewsOf(values []*value) []array.View {
	return lists.Map(values, func(v *value) array.View { return v.View })
}

// prepare applies the shape rule, and converts the inputs as it asks.
func prepare(o op.Op, given []op.Value) (in []*value, rule *op.Inference) {
	rule = &op.Inference{In: lists.Map(given, op.Value.Spec)}
	rule.Infer(o)
	for i := range given {
		v := given[i].(*value)
		if dtype := rule.In[i].DType; dtype != v.DType || rule.NeedsDense(i) && !v.IsDense() {
			v = v.as(dtype)
		}
		in = append(in, v)
	}
	return in, rule
}

func onCPU(o op.Op, in []*value, rule *op.Inference) []*value {
	out := lists.Map(rule.Out, newValue)
	if _, updates := o.(op.Batcher); updates {
		out = lists.Map(in[:len(out)], func(v *value) *value { return v.as(v.DType) })
		in = slices.Concat(out, in[len(out):])
	}
	run := op.Run{In: viewsOf(in), Out: viewsOf(out), Work: alignedBytes(int(op.WorkspaceOf(o, pool.KindCPU, rule.In, rule.Out)))}
	run.Launch(o)
	return out
}

// onGPU lays the operands out with gaps, and checks that only the results are written.
func (e *examiner) onGPU(o op.Op, in []*value, rule *op.Inference) []*value {
	_, updates := o.(op.Batcher)
	out, image := lists.Map(rule.Out, newValue), make([]byte, e.shift)
	var offsets []int
	for i, v := range slices.Concat(in, out) {
		if updates && i >= len(in) {
			offsets = append(offsets, offsets[i-len(in)])
			continue
		}
		at := len(image)
		offsets, image = append(offsets, at), append(image, bytes.Repeat([]byte{0xff}, aligned(len(v.data)+1))...)
		if i < len(in) {
			copy(image[at:], v.data)
			copy(image[at:], v.onGPU)
		}
	}
	work := op.WorkspaceOf(o, pool.KindGPU, rule.In, rule.Out)
	base, views := e.Memory(image, int64(len(image))+work), viewsOf(slices.Concat(in, out))
	for i := range views {
		views[i].Base = pointer(base + cuda.Ptr(offsets[i]))
	}
	launch := func() {
		run := op.Run{In: slices.Clone(views[:len(in)]), Out: slices.Clone(views[len(in):]), Stream: e.Stream}
		run.SetWork(pointer(base+cuda.Ptr(len(image))), work)
		run.Launch(o)
	}
	if e.routine == nil {
		launch()
	} else {
		e.Stream.Replay(e.routine, func() {
			for range 4 { // fewer launches would not make a graph
				launch()
			}
		})
	}
	after := make([]byte, len(image))
	e.Stream.Download(after, base)
	for i, v := range out {
		at := offsets[len(in)+i]
		copy(v.data, after[at:])
		copy(image[at:], v.data)
	}
	if !bytes.Equal(after, image) {
		panic(fmt.Errorf("%s changed memory outside its results", describe(o, rule)))
	}
	return out
}

func pointer(at cuda.Ptr) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&at)) }

func describe(o op.Op, rule *op.Inference) string {
	text := o.Name()
	for i, spec := range rule.In[:min(4, len(rule.In))] {
		text += fmt.Sprintf("%s %v %v", []string{" of", ","}[min(i, 1)], spec.DType, spec.Shape)
	}
	return text
}

// tolerances allow for another order of summation, a GPU's approximate functions, and a few roundings to a half.
var tolerances = [array.NumDTypes]float64{array.Float64: 1e-9, array.Float32: 2e-4, array.Float16: 5e-3, array.BFloat16: 4e-2}

// differ returns the first element that is off by more than a share of its own size and of the usual one, or -1.
func differ(got, want []float64, tolerance float64) int {
	usual := 0.0
	for _, w := range want {
		if w-w == 0 {
			usual += math.Abs(w) / float64(len(want))
		}
	}
	for i, w := range want {
		g := got[i]
		if near := w-w == 0 && math.Abs(g-w) <= tolerance*(math.Abs(w)+usual); !near && g != w && (!math.IsNaN(g) || !math.IsNaN(w)) {
			return i
		}
	}
	return -1
}

func (e *examiner) compare(o op.Op, rule *op.Inference, got, want []*value) {
	tolerance := e.slack
	for _, spec := range slices.Concat(rule.In, rule.Out) {
		tolerance = max(tolerance, tolerances[spec.DType])
	}
	for i := range want {
		if layer, ok := o.(op.Recurrent); ok && i > layer.States() { // its history
			want[i].onGPU = got[i].data
			continue
		}
		if e.Compared++; bytes.Equal(got[i].data, want[i].data) {
			continue
		}
		allowed := tolerance
		if !want[i].DType.IsFloat() {
			allowed = 0
		}
		g, w := got[i].floats(), want[i].floats()
		if at := differ(g, w, allowed); at >= 0 {
			panic(fmt.Errorf("%s gave %.7g in element %d of result %d, want %.7g", describe(o, rule), g[at], at, i, w[at]))
		}
	}
}

func (e *examiner) Apply(o op.Op, given ...op.Value) []op.Value {
	in, rule := prepare(o, given)
	if viewer, ok := o.(op.Viewer); ok {
		v := *in[0]
		strides, offset, ok := viewer.View(v.View, rule.Out[0].Shape)
		if !ok {
			return e.Apply(o, v.as(v.DType))
		}
		v.View.Spec, v.Strides, v.Offset = rule.Out[0], strides, offset
		return []op.Value{&v}
	}
	want := onCPU(o, in, rule)
	e.compare(o, rule, e.onGPU(o, in, rule), want)
	return lists.Map(want, func(v *value) op.Value { return v })
}

func (e *examiner) ApplyLast(o op.Op, in ...op.Value) op.Value { return e.Apply(o, in...)[0] }

// both checks an op, and the gradients of its float inputs.
func (e *examiner) both(o op.Op, given ...op.Value) {
	in, rule := prepare(o, given)
	b := &op.Backward{In: rule.In, Out: rule.Out, Builder: e, InGrads: make([]op.Value, len(in))}
	b.SavedIn = lists.Map(in, func(v *value) op.Value { return v })
	b.SavedOut = e.Apply(o, b.SavedIn...)
	b.OutGrads = lists.Map(rule.Out, func(s array.Spec) op.Value { return e.any(s.DType, s.Shape...) })
	b.Needed = lists.Map(rule.In, func(s array.Spec) bool { return s.DType.IsFloat() })
	o.(op.Differentiable).Backward(b)
}

// replay calls f for a routine's plain run, the one that makes its graph, and one that moves the graph's operands.
func (e *examiner) replay(f func()) {
	e.routine = &cuda.Routine{Name: "the self-check"}
	defer func() {
		e.Forget(e.routine)
		e.routine, e.shift = nil, 0
	}()
	for run := range 3 {
		e.shift = run * alignment
		f()
	}
}

// filled returns a value whose elements f gives, in row-major order.
func filled(dtype array.DType, shape []int, f func(i int) float64) *value {
	v := newValue(array.Spec{DType: array.Float64, Shape: shape})
	elements := array.Elements[float64](v.View)
	for i := range elements {
		elements[i] = f(i)
	}
	return v.as(dtype)
}

func (e *examiner) between(low, high float64, dtype array.DType, shape ...int) *value {
	return filled(dtype, shape, func(int) float64 { return low + (high-low)*e.random.Float64() })
}

// below returns whole numbers from 0.
func (e *examiner) below(n int, dtype array.DType, shape ...int) *value {
	return filled(dtype, shape, func(int) float64 { return float64(e.random.IntN(n)) })
}

func (e *examiner) any(dtype array.DType, shape ...int) *value {
	if dtype.IsFloat() {
		return e.between(-1, 1, dtype, shape...)
	}
	return e.below(4, dtype, shape...)
}

func (e *examiner) turned(v *value, a, b int) op.Value {
	return e.ApplyLast(op.Transpose{A: a, B: b}, v)
}

// size returns n in the first round, and more in each later one.
func (e *examiner) size(n int) int { return n + e.round*(n/3+1) }
