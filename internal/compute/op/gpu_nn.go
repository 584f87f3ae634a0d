package op

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

func (MatMul) GPUWorkspace(in, _ []array.Spec) int64 {
	a, _, out, _ := matrixShapes(in[0].Shape, in[1].Shape)
	rank := len(out)
	return cuda.MatMulWorkspace(cuda.Products{DType: in[0].DType, Batch: array.Product(out[:rank-2]), M: out[rank-2], N: out[rank-1], K: a[len(a)-1]})
}

func (MatMul) GPU(r *Run) { multiplyOnGPU(r, r.In[1], array.View{}) }

func multiplyOnGPU(r *Run, right, bias array.View) {
	switch {
	case r.In[0].Len() > 0:
		a, b, out, _ := matrixShapes(r.In[0].Shape, right.Shape)
		cuda.MatMul(r.Stream, reshaped(r.Out[0], out), reshaped(r.In[0], a), reshaped(right, b), bias, r.GPUWork)
	case bias.DType != 0:
		cuda.Copy(r.Stream, r.Out[0], bias)
	default:
		cuda.Fill(r.Stream, r.Out[0], array.IntScalar(0))
	}
}

func (Linear) GPUWorkspace(in, out []array.Spec) int64 {
	outputs, inputs := in[1].Shape[0], in[1].Shape[1]
	return cuda.MatMulWorkspace(cuda.Products{DType: out[0].DType, Batch: 1, M: out[0].Len() / outputs, N: outputs, K: inputs})
}

func (Linear) GPU(r *Run) {
	weight := r.In[1]
	weight.Shape, weight.Strides = []int{weight.Shape[1], weight.Shape[0]}, []int{weight.Strides[1], weight.Strides[0]}
	multiplyOnGPU(r, weight, r.optional(2))
}

func (Embedding) GPU(r *Run) {
	rows := r.In[1].Shape[0]
	if i, bad := cuda.FindOutside(r.Stream, &r.In[0], 0, rows-1); bad {
		panic(cpu.BadEmbeddingRow(i, rows))
	}
	cuda.Select(r.Stream, r.Out[0], r.In[1], r.In[0], 0)
}

func (EmbeddingGrad) GPUWorkspace(in, _ []array.Spec) int64 {
	return cuda.ScatterWorkspace(1, in[0].Len())
}

func (o EmbeddingGrad) GPU(r *Run) {
	shape, index := []int{r.In[0].Len(), o.Table[1]}, r.In[0]
	index.Shape, index.Strides = shape, []int{1, 0}
	cuda.Fill(r.Stream, r.Out[0], array.IntScalar(0))
	x := cuda.Scattering{Out: r.Out[0], Index: index, Values: reshaped(r.In[1], shape), Add: true, Shared: true, Skipped: o.Of.Padding}
	x.Run(r.Stream, r.GPUWork)
}

func (o Dropout) GPU(r *Run) { cuda.Dropout(r.Stream, r.Out[0], r.In[0], o.Rate, o.Stream, o.First) }

func (o Conv2D) GPUWorkspace(in, out []array.Spec) int64 {
	return cuda.ConvWorkspace(out[0].DType, o.Geometry(in[0].Shape, in[1].Shape))
}

func (o Conv2D) GPU(r *Run) {
	cuda.Conv(r.Stream, o.Geometry(r.In[0].Shape, r.In[1].Shape), r.Out[0], r.In[0], r.In[1], r.optional(2), r.GPUWork)
}

func (o Conv2DGrad) GPUWorkspace(_, out []array.Spec) int64 {
	switch o.Input {
	case 0:
		return cuda.ConvInputGradWorkspace(out[0].DType, o.Conv)
	case 1:
		return cuda.ConvWeightGradWorkspace(out[0].DType, o.Conv)
	}
	return cuda.ConvBiasGradWorkspace(o.Conv)
}

func (o Conv2DGrad) GPU(r *Run) {
	switch o.Input {
	case 0:
		cuda.ConvInputGrad(r.Stream, o.Conv, r.Out[0], r.In[0], r.In[1], r.GPUWork)
	case 1:
		cuda.ConvWeightGrad(r.Stream, o.Conv, r.Out[0], r.In[0], r.In[1], r.GPUWork)
	default:
		cuda.ConvBiasGrad(r.Stream, o.Conv, r.Out[0], r.In[0], r.GPUWork)
	}
}

func (o Pool2D) GPUWorkspace(in, _ []array.Spec) int64 {
	if o.Max {
		return 0
	}
	return cuda.AveragePoolWorkspace(o.Geometry(in[0].Shape))
}

func (o Pool2D) GPU(r *Run) {
	if o.Max {
		cuda.MaxPool(r.Stream, o.Geometry(r.In[0].Shape), r.Out[0], r.In[0])
	} else {
		cuda.AveragePool(r.Stream, o.Geometry(r.In[0].Shape), r.Out[0], r.In[0], r.GPUWork)
	}
}

func (o Pool2DGrad) GPUWorkspace(_, _ []array.Spec) int64 {
	if !o.Of.Max {
		return 0
	}
	return cuda.MaxPoolGradWorkspace(o.Of.Geometry(o.Shape))
}

func (o Pool2DGrad) GPU(r *Run) {
	if o.Of.Max {
		cuda.MaxPoolGrad(r.Stream, o.Of.Geometry(o.Shape), r.Out[0], r.In[0], r.In[1], r.GPUWork)
	} else {
		cuda.AveragePoolGrad(r.Stream, o.Of.Geometry(o.Shape), r.Out[0], r.In[0])
	}
}
