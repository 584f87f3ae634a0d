package op

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

func (Reduce) GPUWorkspace(in, out []array.Spec) int64 {
	return cuda.ReduceWorkspace(out[0].Len(), in[0].Len()/out[0].Len())
}

func (o Reduce) GPU(r *Run) {
	if !cuda.HasReduction(o.Name()) {
		panic(NoGPUKernel(o.Name(), ""))
	}
	reduction := cuda.Reduction{Name: o.Name(), Out: r.Out[0], In: r.In[0], Axes: o.axes(r.In[0].Shape), Correction: o.Correction, Power: o.Power}
	reduction.Run(r.Stream, r.GPUWork)
}

func (o Softmax) GPU(r *Run) {
	cuda.Softmax(r.Stream, r.Out[0], r.In[0], array.Wrap(o.Axis, r.In[0].Rank()), o.Log)
}

// linesAlong returns how many lines run along an axis, and their length.
func linesAlong(s array.Spec, axis int) (lines, n int) {
	n = s.Shape[array.Wrap(axis, s.Rank())]
	return s.Len() / max(n, 1), n
}

func (o CumSum) GPUWorkspace(in, _ []array.Spec) int64 {
	return cuda.ScanWorkspace(linesAlong(in[0], o.Axis))
}

func (o CumSum) GPU(r *Run) {
	cuda.Scan(r.Stream, r.Out[0], r.In[0], array.Wrap(o.Axis, r.In[0].Rank()), o.Reverse, false, r.GPUWork)
}

func (o CumProd) GPUWorkspace(in, _ []array.Spec) int64 {
	return cuda.ScanWorkspace(linesAlong(in[0], o.Axis))
}

func (o CumProd) GPU(r *Run) {
	cuda.Scan(r.Stream, r.Out[0], r.In[0], array.Wrap(o.Axis, r.In[0].Rank()), false, true, r.GPUWork)
}

func (o cumProdGrad) GPU(r *Run) {
	cuda.ProductGrad(r.Stream, r.Out[0], r.In[0], r.In[1], r.In[2], array.Wrap(o.Axis, r.In[0].Rank()))
}

func (o ArgSort) GPUWorkspace(in, _ []array.Spec) int64 {
	lines, n := linesAlong(in[0], o.Axis)
	return cuda.RankWorkspace(lines, n, o.First)
}

func (o ArgSort) GPU(r *Run) {
	cuda.Rank(r.Stream, r.Out[0], r.In[0], array.Wrap(o.Axis, r.In[0].Rank()), o.Descending, r.GPUWork)
}

func (o SearchSorted) GPU(r *Run) {
	if !cuda.Search(r.Stream, r.Out[0], r.In[0], r.In[1], o.After) {
		panic(o.unsorted())
	}
}
