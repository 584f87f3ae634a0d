package optim

import (
	"iter"

	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
)

// A BatchOption adjusts [Batches].
type BatchOption struct{ inOrder, dropLast bool }

// InOrder turns shuffling off.
func InOrder() BatchOption { return BatchOption{inOrder: true} }

// DropLast leaves out a last batch that would be short.
func DropLast() BatchOption { return BatchOption{dropLast: true} }

// Batches yields copies of matching rows of x and y, size at a time. Each pass over
// it is one epoch, in a new order that tensor.Seed makes repeatable. y may be nil.
//
//	for x, y := range optim.Batches(images, labels, 64) { ... }
func Batches(x, y *tensor.Tensor, size int, options ...BatchOption) iter.Seq2[*tensor.Tensor, *tensor.Tensor] {
	atLeast("Batches", "size", size, 1)
	if x.Rank() == 0 {
		fail("Batches", tensor.ErrShape, "the inputs have no axes")
	}
	rows := x.Dim(0)
	if y != nil && (y.Rank() == 0 || y.Dim(0) != rows) {
		fail("Batches", tensor.ErrShape, "the inputs have shape %v and the targets %v, want as many rows in each", x.Shape(), y.Shape())
	}
	end, makeOrder := rows, tensor.Maker.RandPerm
	for _, o := range options {
		if o.dropLast {
			end = rows - rows%size
		}
		if o.inOrder {
			makeOrder = tensor.Maker.Arange
		}
	}
	return func(yield func(x, y *tensor.Tensor) bool) {
		order := makeOrder(tensor.On(x.Device()).Of(tensor.Int64), rows)
		defer order.Free()
		for lo := 0; lo < end; lo += min(size, end-lo) {
			if !yield(batch(x, y, order, lo, lo+min(size, end-lo))) {
				return
			}
		}
	}
}

func batch(x, y, order *tensor.Tensor, lo, hi int) (inputs, targets *tensor.Tensor) {
	var temps, made scratch.List
	defer temps.Free()
	defer made.Free()
	rows := temps.Add(order.Slice(0, lo, hi))
	inputs = made.Add(x.IndexSelect(0, rows))
	if y != nil {
		targets = y.IndexSelect(0, temps.Add(rows.To(y.Device())))
	}
	made.Keep()
	return inputs, targets
}
