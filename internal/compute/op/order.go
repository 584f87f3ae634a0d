package op

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

func inferRunning(s *Inference, axis int) {
	s.Axis(0, axis)
	s.Result(wideType(s.In[0].DType), s.In[0].Shape)
}

// linesAlong returns how many lines run along an axis, and their length.
func linesAlong(s array.Spec, axis int) (lines, n int) {
	n = s.Shape[array.Wrap(axis, s.Rank())]
	return s.Len() / max(n, 1), n
}

// CumSum is the running sum along an axis, from its end if Reverse.
type CumSum struct {
	savesNothing
	Axis    int
	Reverse bool
}

func (o CumSum) Infer(s *Inference) { inferRunning(s, o.Axis) }
func (o CumSum) CPU(r *Run)         { cpu.Scan(r.Ctx, r.Out[0], r.In[0], r.axis(o.Axis), o.Reverse, false) }

func (o CumSum) GPUWorkspace(in, _ []array.Spec) int64 {
	return cuda.ScanWorkspace(linesAlong(in[0], o.Axis))
}

func (o CumSum) GPU(r *Run) {
	cuda.Scan(r.Stream, r.Out[0], r.In[0], r.axis(o.Axis), o.Reverse, false, r.GPUWork)
}

func (o CumSum) Backward(b *Backward) {
	b.Set(0, b.Apply(CumSum{Axis: o.Axis, Reverse: !o.Reverse}, b.Grad(0)))
}

// CumProd is the running product along an axis.
type CumProd struct{ Axis int }

func (o CumProd) Infer(s *Inference) { inferRunning(s, o.Axis) }
func (o CumProd) CPU(r *Run)         { cpu.Scan(r.Ctx, r.Out[0], r.In[0], r.axis(o.Axis), false, true) }

func (o CumProd) GPUWorkspace(in, _ []array.Spec) int64 {
	if in[0].DType.IsFloat() {
		return cuda.ProductWorkspace(linesAlong(in[0], o.Axis))
	}
	return cuda.ScanWorkspace(linesAlong(in[0], o.Axis))
}

func (o CumProd) GPU(r *Run) {
	cuda.Scan(r.Stream, r.Out[0], r.In[0], r.axis(o.Axis), false, true, r.GPUWork)
}
func (CumProd) Saves(int) Saved { return SavedInputs(0) }

func (o CumProd) Backward(b *Backward) {
	x := b.widened(b.Input(0))
	b.Set(0, b.Apply(cumProdGrad(o), x, b.Apply(o, x), b.widened(b.Grad(0))))
}

// cumProdGrad takes CumProd's input, its result and the gradient of that.
type cumProdGrad struct{ Axis int }

func (o cumProdGrad) Infer(s *Inference) {
	s.Dense(0, 1, 2)
	inferRunning(s, o.Axis)
}

func cumProdGradCPU[T array.Float](o cumProdGrad, r floatRun[T]) {
	cpu.ProductGrad(r.Ctx, r.Out[0], r.axis(o.Axis), r.out(0), r.in(0), r.in(1), r.in(2))
}

func (o cumProdGrad) GPU(r *Run) {
	cuda.ProductGrad(r.Stream, r.Out[0], r.In[0], r.In[1], r.In[2], r.axis(o.Axis), r.GPUWork)
}

func (o cumProdGrad) GPUWorkspace(in, out []array.Spec) int64 {
	return CumProd(o).GPUWorkspace(in, out)
}

// ArgSort gives the indexes of the First elements along an axis, in the order of
// a stable sort in which NaN is greatest.
type ArgSort struct {
	Axis, First int
	Descending  bool
}

func (o ArgSort) Infer(s *Inference) {
	axis, shape := s.Axis(0, o.Axis), slices.Clone(s.In[0].Shape)
	if o.First < 0 || o.First > shape[axis] {
		s.Fail(errs.ErrValue, "cannot take %d elements from axis %d of shape %v", o.First, axis, shape)
	}
	shape[axis] = o.First
	s.Result(array.Int64, shape)
}

func (o ArgSort) CPUWorkspace(in, _ []array.Spec) int64 {
	lines, n := linesAlong(in[0], o.Axis)
	return cpu.RankWorkspace(lines, n, o.First)
}

func (o ArgSort) CPU(r *Run) {
	cpu.Rank(r.Ctx, r.Out[0], r.In[0], r.axis(o.Axis), o.Descending, r.Work)
}

func (o ArgSort) GPUWorkspace(in, _ []array.Spec) int64 {
	lines, n := linesAlong(in[0], o.Axis)
	return cuda.RankWorkspace(lines, n, o.First)
}

func (o ArgSort) GPU(r *Run) {
	cuda.Rank(r.Stream, r.Out[0], r.In[0], r.axis(o.Axis), o.Descending, r.GPUWork)
}

// SearchSorted finds where each element of input 1 would go in input 0, an
// ascending vector: before its equals, or After them.
type SearchSorted struct{ After bool }

func (SearchSorted) Infer(s *Inference) {
	if s.In[0].Rank() != 1 {
		s.Fail(errs.ErrShape, "the sorted tensor has shape %v, want one axis", s.In[0].Shape)
	}
	dtype := array.Promote(s.In[0].DType, s.In[1].DType)
	s.Cast(0, dtype)
	s.Cast(1, dtype)
	s.Dense(0)
	s.Result(array.Int64, s.In[1].Shape)
}

func (o SearchSorted) CPU(r *Run) { o.check(cpu.Search(r.Ctx, r.Out[0], r.In[0], r.In[1], o.After)) }

func (o SearchSorted) GPU(r *Run) {
	o.check(cuda.Search(r.Stream, r.Out[0], r.In[0], r.In[1], o.After))
}

func (o SearchSorted) check(sorted bool) {
	if !sorted {
		panic(errs.Errorf(o.Name(), errs.ErrValue, "the tensor is not in ascending order; Sort it first"))
	}
}
