package op

import (
	"unsafe"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

func (m Map) GPU(r *Run) {
	dtype := r.In[0].DType
	if m.Func.rule == selecting {
		dtype = r.Out[0].DType
	}
	if !cuda.HasFunction(m.Func.name, dtype) {
		panic(NoGPUKernel(m.Func.name, dtype.String()))
	}
	var operands [cuda.MaxOperands]cuda.Operand
	for operand := range m.Func.arity {
		if m.isConstant(operand) {
			operands[operand].Constant = m.Constants[operand]
		} else {
			operands[operand].View = &r.In[m.input(operand)]
		}
	}
	cuda.Map(r.Stream, m.Func.name, dtype, &r.Out[0], operands[:m.Func.arity]...)
}

func (Clone) GPU(r *Run) { cuda.Copy(r.Stream, r.Out[0], r.In[0]) }
func (Cast) GPU(r *Run)  { cuda.Copy(r.Stream, r.Out[0], r.In[0]) }

func (o Embed) GPU(r *Run) {
	cuda.Fill(r.Stream, r.Out[0], array.IntScalar(0))
	cuda.Copy(r.Stream, o.part(r), r.In[0])
}

func (o Concat) GPU(r *Run) {
	o.eachPart(r, func(part, in array.View) { cuda.Copy(r.Stream, part, in) })
}

func (o Flip) GPU(r *Run) {
	cuda.Flip(r.Stream, r.Out[0], r.In[0], array.CheckAxes(o.Name(), o.Axes, r.In[0].Shape))
}

func (o require) GPU(r *Run) {
	if _, found := cuda.FindOutside(r.Stream, &r.In[1], 0, 0); found {
		panic(o.failure())
	}
	cuda.Copy(r.Stream, r.Out[0], r.In[0])
}

func (o Full) GPU(r *Run)     { cuda.Fill(r.Stream, r.Out[0], o.Value) }
func (Arange) GPU(r *Run)     { cuda.Arange(r.Stream, r.Out[0]) }
func (o Linspace) GPU(r *Run) { cuda.Linspace(r.Stream, r.Out[0], o.First.Float(), o.Last.Float()) }

func (o Eye) GPU(r *Run) {
	cuda.Fill(r.Stream, r.Out[0], array.IntScalar(0))
	cuda.Fill(r.Stream, o.diagonal(r), array.IntScalar(1))
}

func (o Literal) GPU(r *Run) {
	r.Stream.Upload(cuda.Addr(&r.Out[0]), unsafe.Slice(unsafe.StringData(o.Data), len(o.Data)))
	if o.Spec.DType == array.Bool { // a file may have any byte for true
		cuda.Copy(r.Stream, r.Out[0], r.Out[0])
	}
}

func (o Rand) GPU(r *Run)    { cuda.Uniform(r.Stream, r.Out[0], o.Stream) }
func (o Randn) GPU(r *Run)   { cuda.Normal(r.Stream, r.Out[0], o.Stream) }
func (o RandInt) GPU(r *Run) { cuda.Integers(r.Stream, r.Out[0], o.Stream, o.Low, o.High) }

func (o RandPerm) GPUWorkspace(_, _ []array.Spec) int64 { return cuda.PermutationWorkspace(o.N) }
func (o RandPerm) GPU(r *Run)                           { cuda.Permutation(r.Stream, r.Out[0], o.Stream, r.GPUWork) }
