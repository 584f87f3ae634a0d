package conformance

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/dev/gputest"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
)

func TestEveryOpHasAGPUKernel(t *testing.T) {
	for _, name := range op.Names() {
		_, computes := op.Lookup(name).(op.CPUKernel)
		if _, onGPU := op.Lookup(name).(op.GPUKernel); computes && !onGPU && name != (op.Transfer{}).Name() { // which dispatch runs itself
			t.Errorf("%s has none", name)
		}
	}
}

// A trial compares records on a GPU and on the CPU, at sizes that the table lacks.
type trial struct {
	*testing.T
	*rand.Rand
	gpu *storage.Device
}

func newTrial(t *testing.T) trial {
	gpu := gputest.GPU(t, 0)
	tensor.Seed(1)
	return trial{t, rand.New(rand.NewPCG(1, 2)), gpu}
}

var (
	floatTypes  = []tensor.DType{tensor.Float32, tensor.Float64}
	numberTypes = []tensor.DType{tensor.Uint8, tensor.Int32, tensor.Int64, tensor.Float32, tensor.Float64}
	allTypes    = append([]tensor.DType{tensor.Bool, tensor.Float16, tensor.BFloat16}, numberTypes...)
)

func oneOf[T any](t trial, choices ...T) T { return choices[t.IntN(len(choices))] }

// whole returns small whole numbers, whose sums are exact in any order, and which tie.
func whole(dtype tensor.DType, shape ...int) *tensor.Tensor {
	low, high := -4, 5
	switch dtype {
	case tensor.Bool:
		low, high = 0, 2
	case tensor.Uint8:
		low, high = 0, 256
	}
	return tensor.Of(dtype).RandInt(low, high, shape...)
}

// normal is whole for a dtype that is not a float.
func normal(dtype tensor.DType, shape ...int) *tensor.Tensor {
	if dtype < tensor.Float32 {
		return whole(dtype, shape...)
	}
	return tensor.Of(dtype).Randn(shape...)
}

var awkward = []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, math.Copysign(0, -1)}

// spiked puts a few awkward values in x, if it has floats.
func (t trial) spiked(x *tensor.Tensor) *tensor.Tensor {
	if !isFloat(x) || x.Size() == 0 {
		return x
	}
	values := x.Float64s()
	for range t.IntN(4) {
		values[t.IntN(len(values))] = oneOf(t, awkward...)
	}
	return tensor.Like(x).From(values).Reshape(x.Shape()...)
}

// onGPU copies x, in any layout.
func (t trial) onGPU(x *tensor.Tensor) *tensor.Tensor {
	moved := x.To(t.gpu)
	switch choice := t.IntN(6); {
	case choice == 0 && x.Size()<<x.Rank() < 1<<18:
		return layouts[3].arrange(moved)
	case choice == 1:
		return layouts[1].arrange(moved)
	case choice == 2: // dense, but not aligned
		defer moved.Free()
		view := through(filler(moved, []int{x.Size() + 1}),
			func(all *tensor.Tensor) *tensor.Tensor { return all.Slice(0, 1, x.Size()+1) },
			func(rest *tensor.Tensor) *tensor.Tensor { return rest.Reshape(x.Shape()...) })
		view.Assign(moved)
		return view
	}
	return moved
}

func applyRecord(o op.Op, device *storage.Device, in tensors) (out tensors) {
	if len(in) == 0 {
		return tensors{(*tensor.Tensor)(core.Create((*pool.Device)(device), o))}
	}
	for _, result := range core.ApplyAll(o, cores(in)...) {
		out = append(out, (*tensor.Tensor)(result))
	}
	return out
}

func cores(in tensors) (list []*core.Tensor) {
	for _, x := range in {
		list = append(list, (*core.Tensor)(x))
	}
	return list
}

// agree is agreeOn for a record.
func (t trial) agree(slack float64, o op.Op, in ...*tensor.Tensor) error {
	t.Helper()
	what := fmt.Sprintf("%s %.200s", o.Name(), fmt.Sprintf("%+v", o))
	return t.agreeOn(what, slack, func(device *storage.Device, in tensors) tensors { return applyRecord(o, device, in) }, in...)
}

// agreeOn wants the CPU's results from a GPU, within slack times the table's
// tolerance, and the same ones again. Or it wants the CPU's error, which it returns.
func (t trial) agreeOn(what string, slack float64, run func(*storage.Device, tensors) tensors, in ...*tensor.Tensor) error {
	t.Helper()
	var moved, want, got, again tensors
	defer func() { freeAll(slices.Concat(moved, want, got, again)) }()
	for _, x := range in {
		moved = append(moved, t.onGPU(x))
		what += fmt.Sprint(" ", x.DType(), x.Shape())
	}
	wantErr := tensor.Try(func() { want = run(storage.CPU(0), in) })
	err := tensor.Try(func() { got, again = run(t.gpu, moved), run(t.gpu, moved) })
	if fmt.Sprint(err) != fmt.Sprint(wantErr) {
		t.Errorf("%s: got the error %v, want %v", what, err, wantErr)
		return wantErr
	}
	for i := range got {
		if err := errors.Join(differ(got[i], want[i], slack), differ(again[i], got[i], 0)); err != nil {
			t.Errorf("%s: result %d: %v", what, i, err)
		}
	}
	return wantErr
}

// must fails the test if a comparison was only one of errors.
func (t trial) must(err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func differ(got, want *tensor.Tensor, slack float64) error {
	if got.DType() != want.DType() || !slices.Equal(got.Shape(), want.Shape()) {
		return fmt.Errorf("got %v %v, want %v %v", got.DType(), got.Shape(), want.DType(), want.Shape())
	}
	switch got.DType() {
	case tensor.Float32:
		return compareFloats(got.Float64s(), want.Float64s(), slack*4e-6)
	case tensor.Float16, tensor.BFloat16: // any slack may change the rounding
		return compareFloats(got.Float64s(), want.Float64s(), math.Ceil(min(slack, 1))*halfOf(got.DType()).ulp)
	case tensor.Float64:
		return compareFloats(got.Float64s(), want.Float64s(), slack*1e-12)
	}
	wanted := want.Int64s()
	for i, v := range got.Int64s() {
		if v != wanted[i] {
			return fmt.Errorf("element %d is %d, want %d", i, v, wanted[i])
		}
	}
	return nil
}

// shape returns up to four sizes, near the edges of warps, blocks and tiles.
func (t trial) shape(most int) []int {
	shape := make([]int, 1+t.IntN(4))
	for _, axis := range t.Perm(len(shape)) {
		shape[axis] = min(most, oneOf(t, 1, 2, 3, 4, 7, 8, 16, 31, 32, 33, 64, 100, 255, 257, 1024, 1027, 2049, 5000, 70_001))
		most /= shape[axis]
	}
	return shape
}
