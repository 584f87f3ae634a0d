package op

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

// Indexes has an input converted to Int64, and fails unless it holds integers.
func (s *Inference) Indexes(input int) {
	if s.In[input].DType == array.Bool {
		s.Fail(errs.ErrDType, "the indexes are bool, want integers; Index and MaskedSelect take a mask")
	}
	s.wholeNumbers(input, "indexes")
}

// inferPicks checks input 1 as the indexes of single elements of input 0.
func inferPicks(s *Inference, axis int) {
	axis = s.Axis(0, axis)
	s.Indexes(1)
	shape, index := s.In[0].Shape, s.In[1].Shape
	if len(index) != len(shape) {
		s.Fail(errs.ErrShape, "the indexes have shape %v, want as many axes as shape %v has", index, shape)
	}
	for other, n := range index {
		if other != axis && n > shape[other] {
			s.Fail(errs.ErrShape, "the indexes have shape %v, which may exceed shape %v only along axis %d", index, shape, axis)
		}
	}
	if shape[axis] == 0 && s.In[1].Len() > 0 {
		s.Fail(errs.ErrIndex, "every index is out of range for axis %d of shape %v", axis, shape)
	}
}

func indexing(o Op, r *Run, axis int) *cpu.Indexing {
	return &cpu.Indexing{Ctx: r.Ctx, Name: o.Name(), Out: r.Out[0], In: r.In[0], Index: r.In[1], Axis: r.axis(axis)}
}

// refusal has only what an Indexing needs to word its errors.
func refusal(o Op, shape []int, axis int) *cpu.Indexing {
	return &cpu.Indexing{Name: o.Name(), In: array.View{Spec: array.Spec{Shape: shape}}, Axis: axis}
}

// checkIndexes refuses, on a GPU, whatever in input 1 is no index
// along the axis of input 0. It returns the axis counted from the start.
func checkIndexes(o Op, r *Run, axis int) int {
	axis = r.axis(axis)
	cuda.CheckIndexes(r.Stream, r.Late, &r.In[1], 0, r.In[0].Shape[axis]-1, refusal(o, r.In[0].Shape, axis).BadIndex)
	return axis
}

// along returns a shape of the given rank whose sizes are 1, but for one.
func along(axis, rank, n int) []int {
	shape := slices.Repeat([]int{1}, rank)
	shape[axis] = n
	return shape
}

// Gather picks an element of input 0 for each index in input 1, which stands in
// for its own position along the axis.
type Gather struct{ Axis int }

func (o Gather) Infer(s *Inference) {
	inferPicks(s, o.Axis)
	s.Result(s.In[0].DType, s.In[1].Shape)
}

func (o Gather) CPU(r *Run) { indexing(o, r, o.Axis).Gather() }

func (o Gather) GPU(r *Run) {
	cuda.Gather(r.Stream, r.Out[0], r.In[0], r.In[1], checkIndexes(o, r, o.Axis))
}

func (Gather) Saves(int) Saved { return SavedInputs(1) }

func (o Gather) Backward(b *Backward) {
	b.scatterBack(Scatter{Axis: array.Wrap(o.Axis, b.In[0].Rank()), Add: true, checked: true}, b.Input(1), b.Grad(0))
}

// scatterBack gives input 0 the gradient that o makes of zeros.
func (b *Backward) scatterBack(o Scatter, index, values Value) {
	if total := b.totalOf(0, index.Spec().Shape[o.Axis]); total != nil {
		total.addPicks(o, index, values)
	} else {
		b.Set(0, b.Apply(o, b.filled(b.In[0].DType, b.In[0].Shape, 0), index, values))
	}
}

// Scatter is input 0 with input 2 stored, or added, where Gather would read for
// the indexes in input 1. Of several values stored in one place, the last stays.
type Scatter struct {
	Axis int
	Add  bool

	// What a gradient knows of its indexes, which spares a GPU a wait and some sorting.
	checked bool
	slices  bool // they vary only along the axis

	inPlace bool // it stores or adds a few values, and need not touch the rest
}

// Put is Scatter along the first axis, for ApplyInPlace.
var Put = Scatter{inPlace: true}

func (o Scatter) MayOverwrite([]array.Spec) bool { return o.inPlace }

func (o Scatter) Name() string {
	if o.Add {
		return "ScatterAdd"
	}
	return "Scatter"
}

func init() { register(Scatter{Add: true}) }

func (o Scatter) Infer(s *Inference) {
	inferPicks(s, o.Axis)
	target, index, values := s.In[0], s.In[1], s.In[2]
	if !array.BroadcastsTo(values.Shape, index.Shape) {
		s.Fail(errs.ErrShape, "the values have shape %v, which does not broadcast to the indexes' %v", values.Shape, index.Shape)
	}
	if values.DType.Kind() > target.DType.Kind() {
		s.Fail(errs.ErrDType, "the values are %v, but the tensor is %v; convert one with As", values.DType, target.DType)
	}
	if o.Add && target.DType == array.Bool {
		s.Fail(errs.ErrDType, "not defined for bool; convert it with As")
	}
	s.Cast(2, target.DType)
	s.Result(target.DType, target.Shape)
}

// maxFloat32Terms is the most values that are ever added to one element in float32.
const maxFloat32Terms = 1 << 16

// CPUWorkspace asks for float64 sums where many values may meet. It is not worth
// their memory for a few values in a large tensor, such as an embedding's rows.
func (o Scatter) CPUWorkspace(in, out []array.Spec) int64 {
	axis := array.Wrap(o.Axis, in[0].Rank())
	if o.Add && isHalf(in[0]) {
		return cpu.AddHalvesWorkspace(o.lines(in[1]))
	}
	if n := in[1].Shape[axis]; o.Add && !o.inPlace && in[0].DType == array.Float32 && n > min(max(in[0].Shape[axis], 256), maxFloat32Terms) {
		return 2 * out[0].Bytes()
	}
	return 0
}

func (o Scatter) CPU(r *Run) {
	x := indexing(o, r, o.Axis)
	if !o.Add || !x.Out.DType.IsHalf() {
		x.Scatter(r.In[2], o.Add, r.Work)
		return
	}
	if !x.Out.Is(&x.In) {
		r.Copy(x.Out, x.In)
	}
	x.AddHalves(r.In[2], o.slices, nil, r.Work)
}

// lines returns how many different lines of indexes there are, and their length.
func (o Scatter) lines(index array.Spec) (lines, n int) {
	if lines, n = linesAlong(index, o.Axis); o.slices {
		lines = min(lines, 1)
	}
	return lines, n
}

func (o Scatter) GPUWorkspace(in, _ []array.Spec) int64 {
	lines, count := o.lines(in[1])
	return cuda.ScatterWorkspace(in[1].Len(), lines, count)
}

func (o Scatter) GPU(r *Run) {
	if !o.checked {
		checkIndexes(o, r, o.Axis)
	}
	if !r.Out[0].Is(&r.In[0]) {
		cuda.Copy(r.Stream, r.Out[0], r.In[0])
	}
	x := cuda.Scattering{Out: r.Out[0], Index: r.In[1], Values: r.In[2], Axis: r.axis(o.Axis), Add: o.Add, Shared: o.slices, Skipped: -1}
	x.Run(r.Stream, r.GPUWork)
}

func (o Scatter) Saves(input int) Saved {
	if o.Add && input == 0 {
		return 0
	}
	return SavedInputs(1)
}

func (o Scatter) Backward(b *Backward) {
	if b.Needs(0) && o.Add {
		b.Set(0, b.Grad(0))
	} else if b.Needs(0) {
		b.Set(0, b.Apply(o, b.Grad(0), b.Input(1), b.filled(b.In[0].DType, nil, 0)))
	}
	if !b.Needs(2) {
		return
	}
	gather := Gather{Axis: o.Axis}
	grad := b.Apply(gather, b.Grad(0), b.Input(1))
	if axis := array.Wrap(o.Axis, b.In[0].Rank()); !o.Add && b.In[1].Shape[axis] > 1 {
		// A value that a later one replaced has no effect.
		n := b.In[1].Shape[axis]
		turn := b.Reshape(b.Apply(Arange{DType: array.Int64, Len: n}), along(axis, b.In[0].Rank(), n)...)
		last := b.Apply(o, b.filled(array.Int64, b.In[0].Shape, -1), b.Input(1), turn)
		grad = b.Map(Where, b.Map(Eq, b.Apply(gather, last, b.Input(1)), turn), grad, Number(0))
	}
	b.Set(2, grad)
}

// IndexSelect picks whole slices of input 0. The axes of the indexes, input 1,
// take the place of the given one.
type IndexSelect struct {
	Axis    int
	checked bool
}

// InRange returns o for indexes that the library made, so that a GPU need not check them.
func (o IndexSelect) InRange() IndexSelect {
	o.checked = true
	return o
}

func (o IndexSelect) Infer(s *Inference) {
	axis, shape := s.Axis(0, o.Axis), s.In[0].Shape
	s.Indexes(1)
	s.Dense(1)
	s.Result(s.In[0].DType, slices.Concat(shape[:axis], s.In[1].Shape, shape[axis+1:]))
}

func (o IndexSelect) CPU(r *Run) { indexing(o, r, o.Axis).Select() }

func (o IndexSelect) GPU(r *Run) {
	if !o.checked {
		checkIndexes(o, r, o.Axis)
	}
	cuda.Select(r.Stream, r.Out[0], r.In[0], r.In[1], r.axis(o.Axis))
}

func (IndexSelect) Saves(int) Saved { return SavedInputs(1) }

func (o IndexSelect) Backward(b *Backward) {
	in, n := b.In[0], b.In[1].Len()
	if in.Len() == 0 {
		return
	}
	axis, shape := array.Wrap(o.Axis, in.Rank()), slices.Clone(in.Shape)
	shape[axis] = n
	index := b.Apply(Expand{Shape: shape}, b.Reshape(b.Input(1), along(axis, in.Rank(), n)...))
	b.scatterBack(Scatter{Axis: axis, Add: true, checked: true, slices: true}, index, b.Reshape(b.Grad(0), shape...))
}

// WrapIndex checks indexes for an axis of a shape, and counts the negative ones
// from its end.
type WrapIndex struct {
	Axis  int
	Shape []int
}

func (WrapIndex) Infer(s *Inference) {
	s.Indexes(0)
	s.Result(array.Int64, s.In[0].Shape)
}

func (o WrapIndex) CPU(r *Run) { o.indexing(r).Wrap() }

var wrapIndex = gpu{Integers: "i64(p) < 0 ? T(p + q) : p"}.Forms()

func (o WrapIndex) GPU(r *Run) {
	n := o.Shape[o.Axis]
	cuda.CheckIndexes(r.Stream, r.Late, &r.In[0], -n, n-1, refusal(o, o.Shape, o.Axis).OutOfRange)
	cuda.Map(r.Stream, wrapIndex, array.Int64, &r.Out[0], cuda.Operand{View: &r.In[0]}, cuda.Operand{Constant: array.IntScalar(int64(n))})
}

func (o WrapIndex) indexing(r *Run) *cpu.Indexing {
	of := array.View{Spec: array.Spec{Shape: o.Shape}}
	return &cpu.Indexing{Ctx: r.Ctx, Name: o.Name(), Out: r.Out[0], In: of, Index: r.In[0], Axis: o.Axis}
}

// Positions lists where, in row-major order, its input is not zero. A shape rule
// sees no data, so the caller counts them first.
type Positions struct{ Count int }

func (o Positions) Infer(s *Inference) {
	s.Cast(0, array.Bool)
	s.Result(array.Int64, []int{o.Count})
}

func (o Positions) CPU(r *Run) { o.check(cpu.Positions(r.Ctx, r.Out[0], r.In[0])) }
func (o Positions) GPU(r *Run) { o.check(cuda.Positions(r.Stream, r.Out[0], r.In[0], r.GPUWork)) }

func (Positions) GPUWorkspace(in, _ []array.Spec) int64 { return cuda.PositionsWorkspace(in[0].Len()) }

func (o Positions) check(asCounted bool) {
	if !asCounted {
		panic(errs.Errorf(o.Name(), errs.ErrValue, "the mask was changed while it was being read"))
	}
}

// Embedding replaces each index in its first input by that row of its second.
type Embedding struct {
	Padding int // a row that gets no gradient, or -1
}

func (o Embedding) Infer(s *Inference) {
	table := s.In[1].Shape
	if len(table) != 2 || table[1] == 0 {
		s.Fail(errs.ErrShape, "the weight has shape %v, want [rows width] with a width of at least 1", table)
	}
	if o.Padding >= table[0] {
		s.Fail(errs.ErrIndex, "the padding index %d is out of range for a table of %d rows", o.Padding, table[0])
	}
	s.wholeNumbers(0, "indexes")
	s.Result(s.denseFloats(1), slices.Concat(s.In[0].Shape, table[1:]))
}

func (Embedding) CPU(r *Run) { cpu.Embedding(r.Ctx, r.Out[0], r.In[1], array.Elements[int64](r.In[0])) }

func (Embedding) GPU(r *Run) {
	rows := r.In[1].Shape[0]
	cuda.CheckIndexes(r.Stream, r.Late, &r.In[0], 0, rows-1, func(i int64) *errs.Error { return cpu.BadEmbeddingRow(i, rows) })
	cuda.Select(r.Stream, r.Out[0], r.In[1], r.In[0], 0)
}
func (Embedding) Saves(int) Saved { return SavedInputs(0) }

func (o Embedding) Backward(b *Backward) {
	total := b.totalOf(1, b.In[0].Len())
	if total == nil {
		b.Set(1, b.Apply(EmbeddingGrad{Of: o, Table: b.In[1].Shape}, b.Input(0), b.Grad(0)))
		return
	}
	shape := []int{b.In[0].Len(), b.In[1].Shape[1]}
	index, rows := b.Reshape(b.Input(0), shape[0], 1), b.Reshape(b.Grad(0), shape...)
	if o.Padding >= 0 {
		rows = b.Map(Where, b.Map(Eq, index, whole(o.Padding)), Number(0), rows)
	}
	total.addPicks(Scatter{Add: true, checked: true, slices: true}, b.Apply(Expand{Shape: shape}, index), rows)
}

// EmbeddingGrad takes the indexes and the gradient of the result.
type EmbeddingGrad struct {
	Of    Embedding
	Table []int
}

func (o EmbeddingGrad) Infer(s *Inference) { s.Result(s.denseFloats(1), o.Table) }

func (EmbeddingGrad) CPUWorkspace(in, out []array.Spec) int64 {
	if isHalf(out[0]) {
		return cpu.AddHalvesWorkspace(1, in[0].Len())
	}
	return 0
}

func (o EmbeddingGrad) CPU(r *Run) {
	r.fill(r.Out[0], array.IntScalar(0))
	rows, padding := array.Elements[int64](r.In[0]), int64(o.Of.Padding)
	switch r.Out[0].DType {
	case array.Float32:
		cpu.EmbeddingGrad(r.Ctx, elementsOf[float32](r.Out, 0), elementsOf[float32](r.In, 1), rows, o.Table[0], o.Table[1], padding)
	case array.Float64:
		cpu.EmbeddingGrad(r.Ctx, elementsOf[float64](r.Out, 0), elementsOf[float64](r.In, 1), rows, o.Table[0], o.Table[1], padding)
	default:
		index, values := o.scattered(r)
		x := cpu.Indexing{Ctx: r.Ctx, Name: o.Of.Name(), Out: r.Out[0], In: r.Out[0], Index: index}
		x.AddHalves(values, true, &padding, r.Work)
	}
}

// scattered returns the inputs as the matrices that a Scatter would take.
func (o EmbeddingGrad) scattered(r *Run) (index, values array.View) {
	index = r.In[0]
	index.Shape, index.Strides = []int{index.Len(), o.Table[1]}, []int{1, 0}
	return index, reshaped(r.In[1], index.Shape)
}

func (EmbeddingGrad) GPUWorkspace(in, _ []array.Spec) int64 {
	return cuda.ScatterWorkspace(in[1].Len(), 1, in[0].Len())
}

func (o EmbeddingGrad) GPU(r *Run) {
	index, values := o.scattered(r)
	cuda.Fill(r.Stream, r.Out[0], array.IntScalar(0))
	x := cuda.Scattering{Out: r.Out[0], Index: index, Values: values, Add: true, Shared: true, Skipped: o.Of.Padding}
	x.Run(r.Stream, r.GPUWork)
}

func (EmbeddingGrad) Saves(int) Saved { return SavedInputs(0) }

func (o EmbeddingGrad) Backward(b *Backward) {
	rows := b.Apply(o.Of, b.Input(0), b.Grad(0))
	if o.Of.Padding >= 0 {
		rows = b.Map(Where, b.Map(Eq, b.unsqueezed(b.Input(0), -1), whole(o.Of.Padding)), Number(0), rows)
	}
	b.Set(1, rows)
}
