package tensor

import (
	"math"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/op"
)

func (t *Tensor) argSort(name string, axis int, descending bool) *Tensor {
	s := scope{name: name}
	defer s.end()
	shape, axis := s.axis(t, axis)
	return t.apply(op.ArgSort{Axis: axis, First: shape[axis], Descending: descending})
}

func (t *Tensor) sort(name string, axis int, descending bool) *Tensor {
	s := scope{name: name}
	defer s.end()
	return t.Gather(axis, s.temp(t.argSort(name, axis, descending)))
}

// Sort returns a copy in ascending order along an axis. NaN is greatest.
func (t *Tensor) Sort(axis int) *Tensor { return t.sort("Sort", axis, false) }

// SortDescending is Sort, but with the greatest first.
func (t *Tensor) SortDescending(axis int) *Tensor { return t.sort("SortDescending", axis, true) }

// ArgSort returns the Int64 indexes with which Gather sorts t along an axis.
// Equal elements keep their order.
func (t *Tensor) ArgSort(axis int) *Tensor { return t.argSort("ArgSort", axis, false) }

// ArgSortDescending is ArgSort, but with the greatest first.
func (t *Tensor) ArgSortDescending(axis int) *Tensor {
	return t.argSort("ArgSortDescending", axis, true)
}

// TopK returns the k greatest elements along an axis, in the order of
// SortDescending, and their Int64 indexes.
func (t *Tensor) TopK(axis, k int) (values, indexes *Tensor) {
	return t.first("TopK", op.ArgSort{Axis: axis, First: k, Descending: true})
}

// BottomK is TopK for the least elements, in the order of Sort.
func (t *Tensor) BottomK(axis, k int) (values, indexes *Tensor) {
	return t.first("BottomK", op.ArgSort{Axis: axis, First: k})
}

func (t *Tensor) first(name string, o op.ArgSort) (values, indexes *Tensor) {
	s := scope{name: name}
	defer s.end()
	indexes = s.temp(t.apply(o))
	return s.keepBoth(s.temp(t.Gather(o.Axis, indexes)), indexes)
}

// Median returns the middle element over the given axes, or all, or NaN if any
// is. Of two in the middle it is the lower, as in PyTorch; Quantile(0.5) is their mean.
func (t *Tensor) Median(axes ...int) *Tensor {
	s := scope{name: "Median"}
	defer s.end()
	n, nth := s.ranked(t, axes)
	return nth((n - 1) / 2).Clone()
}

// Quantile returns the value below which the fraction q of the elements lie, over
// the given axes, or all, or NaN if any is. It interpolates linearly between two
// elements. Integers and Bool give Float32.
func (t *Tensor) Quantile(q float64, axes ...int) *Tensor {
	s := scope{name: "Quantile"}
	defer s.end()
	if !(q >= 0 && q <= 1) {
		s.fail(ErrValue, "q is %v, want 0 to 1", q)
	}
	n, nth := s.ranked(s.temp(t.As(DType(s.info(t).DType.Floating()))), axes)
	whole, part := math.Modf(q * float64(n-1))
	low := nth(int(whole))
	if part == 0 {
		return low.Clone()
	}
	// Adding to low is exact between equals, but not defined beside an infinity.
	high := nth(int(whole) + 1)
	gap := s.temp(high.Sub(low))
	weighed := s.temp(s.temp(low.Mul(1 - part)).Add(s.temp(high.Mul(part))))
	return Where(s.temp(gap.IsFinite()), s.temp(low.Add(s.temp(gap.Mul(part)))), weighed)
}

// ranked sorts each group of elements that a reduction over the axes would make.
// It returns their length, and a function for the i-th of each, or its NaN.
func (s *scope) ranked(t *Tensor, axes []int) (int, func(i int) *Tensor) {
	shape := s.info(t).Shape
	chosen, n := array.CheckAxes(s.name, axes, shape), 1
	var kept, reduced, keptShape []int
	for axis, size := range shape {
		if chosen.Has(axis) {
			reduced, n = append(reduced, axis), n*size
		} else {
			kept, keptShape = append(kept, axis), append(keptShape, size)
		}
	}
	if n == 0 {
		s.fail(ErrShape, "there is nothing to choose from: shape %v is empty along a reduced axis", shape)
	}
	groups := s.temp(s.temp(t.Permute(append(kept, reduced...)...)).Reshape(append(keptShape, n)...))
	order := s.temp(groups.ArgSort(-1))
	at := func(i int) *Tensor {
		return s.temp(s.temp(groups.Gather(-1, s.temp(order.Slice(-1, i, i+1)))).Squeeze(-1))
	}
	return n, func(i int) *Tensor {
		last := at(n - 1)
		return s.temp(Where(s.temp(last.Ne(last)), last, at(i)))
	}
}

// Unique returns the distinct elements as an ascending vector, and how often each
// occurs, as Int64. Every NaN is distinct.
func (t *Tensor) Unique() (values, counts *Tensor) {
	s := scope{name: "Unique"}
	defer s.end()
	n := s.info(t).Len()
	sorted := s.temp(s.temp(t.Reshape(n)).Sort(0))
	changes := s.temp(s.temp(sorted.Slice(0, 1, n)).Ne(s.temp(sorted.Slice(0, 0, -1))))
	bounds := s.positions(s.temp(changes.PadWith(0, min(n, 1), 1, true)))
	return s.keepBoth(s.temp(sorted.IndexSelect(0, s.temp(bounds.Slice(0, 0, -1)))), s.temp(bounds.Diff(0)))
}

// BinCount returns how many elements of t equal each of 0, 1, ..., n-1, as Int64.
// They must be integers in that range.
func (t *Tensor) BinCount(n int) *Tensor {
	s := scope{name: "BinCount"}
	defer s.end()
	return s.temp(s.beside(t, Int64).Zeros(n)).ScatterAdd(0, s.temp(t.Flatten(0)), 1)
}

// SearchSorted returns, for each of values, how many elements of the ascending
// vector t are less than it: the Int64 index at which to insert it.
func (t *Tensor) SearchSorted(values *Tensor) *Tensor { return apply(op.SearchSorted{}, t, values) }

// CumSum returns running sums along each of the given axes in turn, or along the
// flattened tensor if none is given. Integers and Bool give Int64. Floats are
// added in float64.
func (t *Tensor) CumSum(axes ...int) *Tensor {
	return t.running("CumSum", axes, func(axis int) op.Op { return op.CumSum{Axis: axis} })
}

// CumProd returns running products, as CumSum does sums.
func (t *Tensor) CumProd(axes ...int) *Tensor {
	return t.running("CumProd", axes, func(axis int) op.Op { return op.CumProd{Axis: axis} })
}

func (t *Tensor) running(name string, axes []int, along func(axis int) op.Op) *Tensor {
	s := scope{name: name}
	defer s.end()
	if len(axes) == 0 {
		return s.temp(t.Flatten(0)).apply(along(0))
	}
	array.CheckAxes(name, axes, s.info(t).Shape)
	for _, axis := range axes[1:] {
		t = s.temp(t.apply(along(axis)))
	}
	return t.apply(along(axes[0]))
}

// Diff returns each element less the one before it along an axis, which becomes
// shorter by one.
func (t *Tensor) Diff(axis int) *Tensor {
	s := scope{name: "Diff"}
	defer s.end()
	return s.temp(t.Slice(axis, 1, math.MaxInt)).Sub(s.temp(t.Slice(axis, 0, -1)))
}
