package op

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

// Softmax is exp(x) scaled to sum to 1 along an axis, or the logarithm of that.
type Softmax struct {
	Axis int
	Log  bool
}

func (o Softmax) Name() string {
	if o.Log {
		return "LogSoftmax"
	}
	return "Softmax"
}

func init() { register(Softmax{Log: true}) }

func (o Softmax) Infer(s *Inference) {
	s.Axis(0, o.Axis)
	s.Cast(0, s.In[0].DType.Floating())
	s.Dense(0)
	s.likeInput()
}

func (Softmax) MayOverwrite([]array.Spec) bool { return true }

func softmaxCPU[T array.Float](o Softmax, r floatRun[T]) {
	shape, axis := r.In[0].Shape, r.axis(o.Axis)
	cpu.Softmax(r.Ctx, r.out(0), r.in(0), shape[axis], array.Product(shape[axis+1:]), o.Log)
}

func (o Softmax) GPU(r *Run) {
	cuda.Softmax(r.Stream, r.Out[0], r.In[0], r.axis(o.Axis), o.Log, r.GPUWork)
}

func (o Softmax) GPUWorkspace(in, _ []array.Spec) int64 {
	return cuda.RowsWorkspace(linesAlong(in[0], o.Axis))
}

func (Softmax) Saves(int) Saved { return SavedOutputs(0) }

func (o Softmax) Backward(b *Backward) {
	g, y := b.expr(b.Grad(0)), b.expr(b.Output(0))
	switch {
	case !b.Differentiated:
		b.Set(0, b.Builder.ApplyLast(SoftmaxGrad{Of: o}, g.v, y.v))
	case o.Log:
		b.Set(0, g.minus(y.then(Exp).times(g.reduced(Sum, o.Axis))).v)
	default:
		b.Set(0, y.times(g.minus(g.times(y).reduced(Sum, o.Axis))).v)
	}
}

// SoftmaxGrad takes the gradient of the result, and the result.
type SoftmaxGrad struct{ Of Softmax }

func (o SoftmaxGrad) Infer(s *Inference) {
	s.Axis(0, o.Of.Axis)
	s.wantShape(1, "result", s.In[0].Shape...)
	s.Result(s.denseFloats(0), s.In[0].Shape)
}

func (SoftmaxGrad) MayOverwrite([]array.Spec) bool { return true }

func (o SoftmaxGrad) FreeAxes(in, out []array.Spec) []array.AxisSet { return o.Of.FreeAxes(in, out) }

func softmaxGradCPU[T array.Float](o SoftmaxGrad, r floatRun[T]) {
	shape, axis := r.In[0].Shape, r.axis(o.Of.Axis)
	cpu.SoftmaxGrad(r.Ctx, r.out(0), r.in(0), r.in(1), shape[axis], array.Product(shape[axis+1:]), o.Of.Log)
}

func (o SoftmaxGrad) GPU(r *Run) {
	cuda.SoftmaxGrad(r.Stream, r.Out[0], r.In[0], r.In[1], r.axis(o.Of.Axis), o.Of.Log, r.GPUWork)
}

func (o SoftmaxGrad) GPUWorkspace(in, out []array.Spec) int64 { return o.Of.GPUWorkspace(in, out) }
