package op

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

// checkIndexes waits for the stream, and panics unless input 1 has only indexes
// along the axis of input 0. It returns the axis counted from the start.
func checkIndexes(o Op, r *Run, axis int) int {
	axis = array.Wrap(axis, r.In[0].Rank())
	if i, bad := cuda.FindOutside(r.Stream, &r.In[1], 0, r.In[0].Shape[axis]-1); bad {
		panic(indexing(o, r, axis).BadIndex(i))
	}
	return axis
}

func (o Gather) GPU(r *Run) {
	cuda.Gather(r.Stream, r.Out[0], r.In[0], r.In[1], checkIndexes(o, r, o.Axis))
}

func (o IndexSelect) GPU(r *Run) {
	cuda.Select(r.Stream, r.Out[0], r.In[0], r.In[1], checkIndexes(o, r, o.Axis))
}

func (o Scatter) GPUWorkspace(in, _ []array.Spec) int64 {
	lines, n := linesAlong(in[1], o.Axis)
	if o.slices {
		lines = min(lines, 1)
	}
	return cuda.ScatterWorkspace(lines, n)
}

func (o Scatter) GPU(r *Run) {
	if !o.checked {
		checkIndexes(o, r, o.Axis)
	}
	if !r.Out[0].Is(&r.In[0]) {
		cuda.Copy(r.Stream, r.Out[0], r.In[0])
	}
	x := cuda.Scattering{Out: r.Out[0], Index: r.In[1], Values: r.In[2], Axis: array.Wrap(o.Axis, r.In[0].Rank()), Add: o.Add, Shared: o.slices, Skipped: -1}
	x.Run(r.Stream, r.GPUWork)
}

func (o WrapIndex) GPU(r *Run) {
	n := o.Shape[o.Axis]
	if i, bad := cuda.FindOutside(r.Stream, &r.In[0], -n, n-1); bad {
		panic(o.indexing(r).OutOfRange(i))
	}
	cuda.Map(r.Stream, o.Name(), array.Int64, &r.Out[0], cuda.Operand{View: &r.In[0]}, cuda.Operand{Constant: array.IntScalar(int64(n))})
}

func (Positions) GPUWorkspace(in, _ []array.Spec) int64 { return cuda.PositionsWorkspace(in[0].Len()) }

func (o Positions) GPU(r *Run) {
	if !cuda.Positions(r.Stream, r.Out[0], r.In[0], r.GPUWork) {
		panic(o.changed())
	}
}

func (o CheckLabels) GPU(r *Run) {
	if label, bad := cuda.FindBadClass(r.Stream, &r.In[0], o.Classes, o.Ignore); bad {
		panic(o.badLabel(label))
	}
	cuda.Copy(r.Stream, r.Out[0], r.In[0])
}
