package op

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

func (o BatchNorm) GPUWorkspace(in, _ []array.Spec) int64 {
	return cuda.BatchNormWorkspace(o.shape(in[0].Shape))
}

func (o BatchNorm) GPU(r *Run) {
	statistics := r.In
	if o.Training {
		statistics = r.Out
	}
	weight, bias := o.positions(len(r.In))
	cuda.BatchNorm(r.Stream, o.shape(r.In[0].Shape), r.Out[0], r.In[0], statistics[1], statistics[2], r.optional(weight), r.optional(bias), r.GPUWork)
}

func (o BatchNormGrad) GPUWorkspace(in, _ []array.Spec) int64 {
	return cuda.BatchNormGradWorkspace(o.Of.shape(in[1].Shape))
}

func (o BatchNormGrad) GPU(r *Run) {
	cuda.BatchNormGrad(r.Stream, o.Of.shape(r.In[1].Shape), r.Out[0], r.Out[1], r.Out[2], r.In[0], r.In[1], r.In[2], r.In[3], r.optional(4), r.GPUWork)
}

func (o RunningStats) GPU(r *Run) {
	var batches array.View
	if len(r.Out) > 2 {
		batches = r.Out[2]
	}
	batch := r.In[len(r.In)-2:]
	cuda.UpdateRunning(r.Stream, o.Count, o.Momentum, r.Out[0], r.Out[1], batches, batch[0], batch[1])
}

func (o LayerNorm) GPU(r *Run) {
	weight, bias := o.positions(len(r.In))
	cuda.LayerNorm(r.Stream, o.layer(r.In[0].Shape), r.Out[0], r.In[0], r.optional(weight), r.optional(bias))
}

func (o LayerNormGrad) GPUWorkspace(in, _ []array.Spec) int64 {
	return cuda.LayerNormGradWorkspace(o.Of.layer(in[1].Shape))
}

func (o LayerNormGrad) GPU(r *Run) {
	cuda.LayerNormGrad(r.Stream, o.Of.layer(r.In[1].Shape), r.Out[0], r.Out[1], r.Out[2], r.In[0], r.In[1], r.optional(2), r.GPUWork)
}

func (o ClassLoss) GPUWorkspace(in, _ []array.Spec) int64 {
	return cuda.ClassLossWorkspace(o.ClassLoss, in[0].Len())
}

func (o ClassLoss) GPU(r *Run) {
	loss := cuda.ClassLoss{ClassLoss: o.ClassLoss, Labels: r.In[0], Scores: r.In[1], Weights: r.optional(2)}
	loss.Forward(r.Stream, r.Out[0], r.GPUWork)
}

func (o ClassLossGrad) GPUWorkspace(in, out []array.Spec) int64 { return o.Of.GPUWorkspace(in, out) }

func (o ClassLossGrad) GPU(r *Run) {
	var in [3]array.View
	for k, i := range o.Of.reads() {
		in[i] = r.In[k]
	}
	loss := cuda.ClassLoss{ClassLoss: o.Of.ClassLoss, Labels: in[0], Scores: in[1], Weights: in[2]}
	loss.Grad(r.Stream, r.Out[0], r.In[len(r.In)-1], r.GPUWork)
}

func (o SGDStep) GPU(r *Run) {
	var velocity array.View
	if o.Momentum != 0 {
		velocity = r.Out[1]
	}
	cuda.SGDStep(r.Stream, o.SGD, o.First, r.Out[0], r.In[len(r.Out)], velocity)
}

func (o AdamStep) GPU(r *Run) {
	cuda.AdamStep(r.Stream, o.Adam, o.Count, r.Out[0], r.In[3], r.Out[1], r.Out[2])
}
