package tensor

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
)

// Gather returns one element of t for each index: along axis 1 of a matrix, the
// result's [i][j] is t[i][index[i][j]]. The indexes are integers from 0, in a
// tensor that has as many axes as t and is no longer along the others.
func (t *Tensor) Gather(axis int, index *Tensor) *Tensor {
	return apply(op.Gather{Axis: axis}, t, index)
}

// Scatter returns a copy of t with values stored where Gather would read. values
// is a Go number, or a *Tensor that broadcasts to index's shape. If an index is
// repeated, the last value stays.
func (t *Tensor) Scatter(axis int, index *Tensor, values any) *Tensor {
	return t.scatter(op.Scatter{Axis: axis}, index, values)
}

// ScatterAdd is Scatter, but adds the values, however often an index is repeated.
func (t *Tensor) ScatterAdd(axis int, index *Tensor, values any) *Tensor {
	return t.scatter(op.Scatter{Axis: axis, Add: true}, index, values)
}

func (t *Tensor) scatter(o op.Scatter, index *Tensor, values any) *Tensor {
	s := scope{name: o.Name()}
	defer s.end()
	return apply(o, t, index, s.tensorFor(t, values))
}

// IndexSelect returns a copy of the slices along an axis that index names, with
// integers from 0: x.IndexSelect(0, rows) is a batch of x's rows. The axes of
// index, which may have any number, take the place of the given one.
func (t *Tensor) IndexSelect(axis int, index *Tensor) *Tensor {
	return apply(op.IndexSelect{Axis: axis}, t, index)
}

// IndexAdd returns a copy of t with values added to the slices that IndexSelect
// would read, for a vector of indexes.
func (t *Tensor) IndexAdd(axis int, index *Tensor, values any) *Tensor {
	s := scope{name: "IndexAdd"}
	defer s.end()
	shape, axis := s.axis(t, axis)
	if s.info(index).Rank() != 1 {
		s.fail(ErrShape, "the indexes have shape %v, want one axis", index.Shape())
	}
	n := index.Size()
	column := s.temp(index.Reshape(resized(withRank(nil, len(shape)), axis, n)...))
	return t.ScatterAdd(axis, s.temp(column.Expand(resized(shape, axis, n)...)), values)
}

// Index returns a copy of t[i, j, ...], as NumPy reads that for tensors. Integer
// indexes are for one axis each, are broadcast together, and count from the end
// if negative. A Bool mask is for as many axes as it has, and picks where it is true.
//
//	x.Index(labels.Eq(3))  // the rows whose label is 3
//	x.Index(rows, columns) // one element for each pair
func (t *Tensor) Index(indexes ...*Tensor) *Tensor {
	s := scope{name: "Index"}
	defer s.end()
	merged, positions := s.locate(t, indexes)
	return merged.IndexSelect(0, positions)
}

// IndexPut returns a copy of t with values stored where Index would read. values
// is a Go number, or a *Tensor that broadcasts to the shape that Index gives. If
// an index is repeated, the last value stays.
func (t *Tensor) IndexPut(values any, indexes ...*Tensor) *Tensor {
	s := scope{name: "IndexPut"}
	defer s.end()
	merged, places, source := s.locateValues(t, values, indexes)
	return s.temp(merged.Scatter(0, places, source)).Reshape(t.Shape()...)
}

// IndexAssign stores values where Index would read, in t itself: it is t[index] = values.
// It is to IndexPut as AddInPlace is to Add.
func (t *Tensor) IndexAssign(index *Tensor, values any) {
	s := scope{name: "IndexAssign"}
	defer s.end()
	info, mask := s.info(t), s.info(index)
	source := s.tensorFor(t, values)
	if core.Tracing() && mask.DType == array.Bool && s.info(source).Rank() == 0 && slices.Equal(mask.Shape, info.Shape[:min(mask.Rank(), info.Rank())]) {
		// A trace cannot count a mask's elements, and one value needs no count.
		t.Assign(s.temp(t.MaskedFill(s.temp(index.Reshape(slices.Concat(mask.Shape, slices.Repeat([]int{1}, info.Rank()-mask.Rank()))...)), source)))
		return
	}
	if s.info(source).BufferID == info.BufferID {
		source = s.temp(source.Clone()) // or a value could be replaced before it is read
	}
	merged, places, source := s.locateValues(t, s.filling(t, source), []*Tensor{index})
	core.ApplyInPlace(s.name, op.Put, merged.core(), places.core(), source.core())
	if core.Tracing() || s.info(merged).BufferID != info.BufferID { // t's layout allowed no view
		t.Assign(s.temp(merged.Reshape(info.Shape...)))
	}
}

// locateValues returns the operands of a Scatter along the first axis.
func (s *scope) locateValues(t *Tensor, values any, indexes []*Tensor) (merged, places, source *Tensor) {
	merged, positions := s.locate(t, indexes)
	source, shape, n := s.tensorFor(t, values), merged.Shape(), positions.Size()
	picked := slices.Concat(positions.Shape(), shape[1:])
	if !array.BroadcastsTo(s.info(source).Shape, picked) {
		s.fail(ErrShape, "cannot write shape %v into shape %v", source.Shape(), picked)
	}
	shape[0] = n
	column := s.temp(positions.Reshape(resized(withRank(nil, len(shape)), 0, n)...))
	return merged, s.temp(column.Expand(shape...)), s.temp(s.temp(source.Expand(picked...)).Reshape(shape...))
}

// locate returns t with the indexed axes merged into one, and positions along that.
func (s *scope) locate(t *Tensor, indexes []*Tensor) (merged, positions *Tensor) {
	shape, axis := s.info(t).Shape, 0
	if len(indexes) == 0 {
		s.fail(ErrValue, "got no indexes, want at least one")
	}
	for _, index := range indexes {
		info, end := s.info(index), axis+1
		if info.DType == array.Bool {
			end = axis + info.Rank()
		}
		switch {
		case end > len(shape):
			s.fail(ErrIndex, "got indexes for %d axes of shape %v, want at most %d", end, shape, len(shape))
		case info.DType != array.Bool:
			index = s.temp(index.apply(op.WrapIndex{Axis: axis, Shape: shape}))
		case !slices.Equal(info.Shape, shape[axis:end]):
			s.fail(ErrShape, "the mask has shape %v, want %v to index shape %v from axis %d", info.Shape, shape[axis:end], shape, axis)
		default:
			index = s.positions(index)
		}
		if positions != nil {
			index = s.temp(s.temp(positions.Mul(array.Product(shape[axis:end]))).Add(index))
		}
		positions, axis = index, end
	}
	return s.temp(t.Reshape(slices.Concat([]int{array.Product(shape[:axis])}, shape[axis:])...)), positions
}

// positions returns where, in row-major order, t is not zero.
func (s *scope) positions(t *Tensor) *Tensor {
	mask := s.temp(t.As(Bool))
	count := int(s.temp(mask.Sum()).Int64())
	if callctx.Guess("a mask is taken to select every element") {
		count = mask.Size()
	}
	return s.temp(mask.apply(op.Positions{Count: count}))
}

// NonZero returns the Int64 indexes of the elements that are not zero, in
// row-major order: a row for each element, with a column for each axis.
func (t *Tensor) NonZero() *Tensor {
	s := scope{name: "NonZero"}
	defer s.end()
	shape, column := s.info(t).Shape, s.temp(s.positions(t).Unsqueeze(1))
	if len(shape) == 1 {
		return column.Detach()
	}
	if len(shape) == 0 || column.Size() == 0 {
		return s.beside(t, Int64).Zeros(column.Size(), len(shape))
	}
	on := s.beside(t, Int64)
	return s.temp(column.FloorDiv(s.temp(on.From(array.DenseStrides(shape))))).Mod(s.temp(on.From(shape)))
}

func (s *scope) checkMask(mask *Tensor) {
	if dtype := s.info(mask).DType; dtype != array.Bool {
		s.fail(ErrDType, "the mask is %v, want bool", dtype)
	}
}

// MaskedSelect returns, as a vector, the elements where a Bool mask is true. The
// two are broadcast together. To pick whole rows, use Index.
func (t *Tensor) MaskedSelect(mask *Tensor) *Tensor {
	s := scope{name: "MaskedSelect"}
	defer s.end()
	s.checkMask(mask)
	shape, ok := array.Broadcast(s.info(t).Shape, s.info(mask).Shape)
	if !ok {
		s.fail(ErrShape, "shape %v and the mask's %v do not broadcast; Index picks whole rows", t.Shape(), mask.Shape())
	}
	return s.temp(t.Expand(shape...)).Index(s.temp(mask.Expand(shape...)))
}

// MaskedFill returns a copy of t with value where a Bool mask is true. value is a
// Go number or a *Tensor; it and the mask are broadcast to t's shape.
func (t *Tensor) MaskedFill(mask *Tensor, value any) *Tensor {
	s := scope{name: "MaskedFill"}
	defer s.end()
	s.checkMask(mask)
	info, fill := s.info(t), s.tensorFor(t, value)
	for _, operand := range []*Tensor{mask, fill} {
		if shape := s.info(operand).Shape; !array.BroadcastsTo(shape, info.Shape) {
			s.fail(ErrShape, "shape %v does not broadcast to the tensor's %v", shape, info.Shape)
		}
	}
	return Where(mask, s.filling(t, fill), t)
}

// filling returns value in t's dtype, which must be of no lower kind and hold it.
func (s *scope) filling(t, value *Tensor) *Tensor {
	from, to := s.info(value).DType, s.info(t).DType
	if from.Kind() > to.Kind() {
		s.fail(ErrDType, "the value is %v, but the tensor is %v; convert one with As", from, to)
	}
	s.mustHold(to, value)
	return s.temp(value.As(DType(to)))
}

// OneHot returns Int64 with a new last axis of the given length, along which it
// is 1 at the index that t holds and 0 elsewhere.
func (t *Tensor) OneHot(classes int) *Tensor {
	s := scope{name: "OneHot"}
	defer s.end()
	if classes < 1 {
		s.fail(ErrValue, "got %d classes, want 1 or more", classes)
	}
	zeros := s.temp(s.temp(s.beside(t, Int64).Zeros()).Expand(append(t.Shape(), classes)...))
	return zeros.Scatter(-1, s.temp(t.Unsqueeze(-1)), 1)
}

// Triu returns a copy of the matrices in the last two axes with zeros below a
// diagonal, which is numbered as for Diagonal.
func (t *Tensor) Triu(offset int) *Tensor { return t.triangle("Triu", op.Ge, offset) }

// Tril is Triu, but with zeros above the diagonal.
func (t *Tensor) Tril(offset int) *Tensor { return t.triangle("Tril", op.Le, offset) }

func (t *Tensor) triangle(name string, keeps *op.Func, offset int) *Tensor {
	s := scope{name: name}
	defer s.end()
	shape, axis := s.axis(t, -2)
	rows, columns, on := shape[axis], shape[axis+1], s.beside(t, Int64)
	diagonal := s.temp(s.temp(s.temp(on.Arange(rows)).Add(min(max(offset, -rows), columns))).Unsqueeze(1))
	return Where(s.temp(s.temp(on.Arange(columns)).with(keeps, diagonal)), t, false)
}
