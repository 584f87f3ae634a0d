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
	cuda.Softmax(r.Stream, r.Out[0], r.In[0], r.axis(o.Axis), o.Log)
}

func (Softmax) Saves(int) Saved { return SavedOutputs(0) }

func (o Softmax) Backward(b *Backward) {
	g, y, sum := b.Grad(0), b.Output(0), Reduce{Kind: Sum, Axes: []int{o.Axis}, Keep: true}
	if o.Log {
		b.Set(0, b.Map(Sub, g, b.Map(Mul, b.Map(Exp, y), b.Apply(sum, g))))
	} else {
		b.Set(0, b.Map(Mul, y, b.Map(Sub, g, b.Apply(sum, b.Map(Mul, g, y)))))
	}
}
