// Package rows has what optim.Batches and dataset.Loader share: batches of matching rows of
// inputs and targets, where the targets may be nil.
package rows

import (
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
)

// Count returns how many rows there are, or panics in op's name.
func Count(op string, x, y *tensor.Tensor) int {
	if x.Rank() == 0 {
		panic(errs.Errorf(op, tensor.ErrShape, "the inputs have no axes"))
	}
	if y != nil && (y.Rank() == 0 || y.Dim(0) != x.Dim(0)) {
		panic(errs.Errorf(op, tensor.ErrShape, "the inputs have shape %v and the targets %v, want as many rows in each", x.Shape(), y.Shape()))
	}
	return x.Dim(0)
}

// Select copies the rows at the indexes, which are in range and may be on any device.
func Select(x, y, indexes *tensor.Tensor) (inputs, targets *tensor.Tensor) {
	var temps, made scratch.List
	defer temps.Free()
	defer made.Free()
	inputs = made.Add(pick(x, temps.Add(indexes.To(x.Device()))))
	if y != nil {
		targets = pick(y, temps.Add(indexes.To(y.Device())))
	}
	made.Keep()
	return inputs, targets
}

func pick(from, indexes *tensor.Tensor) *tensor.Tensor {
	return (*tensor.Tensor)(core.Apply(op.IndexSelect{}.InRange(), (*core.Tensor)(from), (*core.Tensor)(indexes)))
}
