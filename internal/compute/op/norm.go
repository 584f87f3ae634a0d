package op

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/cpu/norm"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

// Affine says which of a weight and a bias are a normalisation's last inputs.
type Affine struct{ Weight, Bias bool }

// positions returns where the two are among the given number of inputs, or -1.
func (a Affine) positions(inputs int) (weight, bias int) {
	weight, bias = -1, -1
	if a.Bias {
		inputs--
		bias = inputs
	}
	if a.Weight {
		weight = inputs - 1
	}
	return weight, bias
}

func (a Affine) check(s *Inference, shape ...int) {
	weight, bias := a.positions(len(s.In))
	s.wantShape(weight, "weight", shape...)
	s.wantShape(bias, "bias", shape...)
}

// savesUpTo returns the first inputs, and the weight if one follows them.
func (a Affine) savesUpTo(inputs int) Saved {
	if a.Weight {
		inputs++
	}
	return 1<<inputs - 1
}

// backward applies a gradient op, which takes the weight last and gives the gradients
// of x, the weight and the bias. It sets those of the last two, and returns all.
func (a Affine) backward(b *Backward, o Op, in ...Value) []Value {
	weight, bias := a.positions(len(b.In))
	if a.Weight {
		in = append(in, b.Input(weight))
	}
	grads := b.Builder.Apply(o, in...)
	for i, input := range []int{0, weight, bias} {
		if input >= 0 && b.Needs(input) {
			b.Set(input, grads[i])
		}
	}
	return grads
}

// BatchNorm normalises each channel, which is axis 1. In training it uses the
// batch's own mean and biased variance, and returns them too, as constants that are never halves.
// Otherwise they are its second and third inputs.
type BatchNorm struct {
	Affine
	Epsilon  float64
	Training bool
}

func (o BatchNorm) shape(x []int) attr.BatchNorm {
	return attr.BatchNorm{Size: x[0], Channels: x[1], Plane: array.Product(x[2:]), Epsilon: o.Epsilon, Training: o.Training}
}

// CheckBatch panics unless x has a batch axis and a channel axis.
func CheckBatch(x []int) {
	if len(x) < 2 || x[1] == 0 {
		panic(errs.Errorf("BatchNorm", errs.ErrShape, "the input has shape %v, want [batch channels ...] with at least one channel", x))
	}
}

func (o BatchNorm) Infer(s *Inference) {
	x := s.In[0].Shape
	CheckBatch(x)
	o.check(s, x[1])
	var dtype array.DType
	if own := s.In[0].DType; !own.IsHalf() {
		dtype = s.denseFloats(0)
	} else if dtype = s.denseFactors(); dtype == array.Float32 { // as in PyTorch, for Autocast's sake
		dtype = own
	}
	s.Result(dtype, x)
	if !o.Training {
		s.wantShape(1, "mean", x[1])
		s.wantShape(2, "variance", x[1])
		return
	}
	if array.Product(x) == x[1] {
		s.Fail(errs.ErrShape, "the input %v has one value for each channel, and training needs more; use a larger batch, or optim.DropLast", x)
	}
	s.Result(dtype.Computed(), x[1:2])
	s.Result(dtype.Computed(), x[1:2])
}

func (o BatchNorm) MayOverwrite([]array.Spec) bool { return !o.Training }

func batchNormCPU[T array.Float](o BatchNorm, r floatRun[T]) {
	mean, variance := r.in(1), r.in(2)
	if o.Training {
		mean, variance = r.out(1), r.out(2)
	}
	weight, bias := o.positions(len(r.In))
	norm.BatchForward(r.Ctx, o.shape(r.In[0].Shape), r.out(0), r.in(0), mean, variance, r.in(weight), r.in(bias))
}

func (o BatchNorm) GPUWorkspace(in, _ []array.Spec) int64 {
	return cuda.BatchNormWorkspace(o.shape(in[0].Shape))
}

func (o BatchNorm) GPU(r *Run) {
	statistics := r.In
	if o.Training {
		statistics = r.Out
	}
	weight, bias := o.positions(len(r.In))
	kernel := cuda.BatchNorm
	if r.half() != 0 {
		kernel = cuda.HalfBatchNorm
	}
	kernel(r.Stream, o.shape(r.In[0].Shape), r.Out[0], r.In[0], statistics[1], statistics[2], optional(r.In, weight), optional(r.In, bias), r.GPUWork)
}

func (o BatchNorm) Vetted() int {
	if o.Training {
		return -1
	}
	return 2
}

func (BatchNorm) Vet(s *cuda.Stream, variance array.View) {
	if channel, bad := cuda.FindInfinity(s, &variance); bad {
		panic(norm.InfiniteVariance(channel, variance.DType))
	}
}

func (o BatchNorm) Saves(int) Saved {
	if o.Training {
		return o.savesUpTo(1) | SavedOutputs(1, 2)
	}
	return o.savesUpTo(3)
}

func (o BatchNorm) Backward(b *Backward) {
	statistic := b.Input
	if o.Training {
		statistic = b.Output
	}
	grads := o.backward(b, BatchNormGrad{Of: o}, b.Grad(0), b.Input(0), statistic(1), statistic(2))
	if o.Training || !b.Needs(1) && !b.Needs(2) {
		return
	}
	// The mean moves the result as the bias does, and the variance as the weight does.
	inverse := b.Map(Rsqrt, b.Map(Add, b.Input(2), Number(o.Epsilon)))
	gain := b.Map(Neg, inverse)
	if o.Weight {
		gain = b.Map(Mul, gain, b.Input(3))
	}
	b.Set(1, b.Map(Mul, grads[2], gain))
	b.Set(2, b.Map(Mul, b.Map(Mul, grads[1], gain), b.Map(Mul, inverse, Number(0.5))))
}

// BatchNormGrad takes the gradient of the result, x, the mean, the variance and
// any weight. It gives the gradients of x, the weight and the bias.
type BatchNormGrad struct{ Of BatchNorm }

func (BatchNormGrad) Infer(s *Inference) {
	if x := s.In[1]; isHalf(x) && s.In[0].DType == x.DType { // the statistics may be wider, and promote nothing
		s.Dense(0, 1, 2, 3, 4)
		s.Result(x.DType, x.Shape)
		s.Result(array.Float32, s.In[2].Shape)
		s.Result(array.Float32, s.In[2].Shape)
		return
	}
	s.affineGrads(s.In[2].Shape)
}

func (s *Inference) affineGrads(shape []int) {
	dtype := s.denseFactors()
	s.Result(s.In[1].DType, s.In[1].Shape)
	s.Result(dtype, shape)
	s.Result(dtype, shape)
}

func batchNormGradCPU[T array.Float](o BatchNormGrad, r floatRun[T]) {
	norm.BatchGrad(r.Ctx, o.Of.shape(r.In[1].Shape), r.out(0), r.out(1), r.out(2), r.in(0), r.in(1), r.in(2), r.in(3), r.in(4))
}

func (o BatchNormGrad) GPUWorkspace(in, _ []array.Spec) int64 {
	return cuda.BatchNormGradWorkspace(o.Of.shape(in[1].Shape))
}

func (o BatchNormGrad) GPU(r *Run) {
	kernel := cuda.BatchNormGrad
	if r.half() != 0 {
		kernel = cuda.HalfBatchNormGrad
	}
	kernel(r.Stream, o.Of.shape(r.In[1].Shape), r.Out[0], r.Out[1], r.Out[2], r.In[0], r.In[1], r.In[2], r.In[3], optional(r.In, 4), r.GPUWork)
}

// RunningStats is an update of a running mean and variance, its first two inputs,
// towards those of a batch, its last two. A count of batches may come between.
type RunningStats struct {
	Momentum float64
	Count    int // of the batch's values in each channel
}

func (RunningStats) Infer(s *Inference) {
	batch := len(s.In) - 2
	running, shape := s.In[0], s.In[batch].Shape
	if !slices.Equal(running.Shape, shape) || !slices.Equal(s.In[1].Shape, shape) {
		s.Fail(errs.ErrShape, "the running mean and variance have shapes %v and %v, want %v", running.Shape, s.In[1].Shape, shape)
	}
	if !running.DType.IsFloat() {
		s.Fail(errs.ErrDType, "the running mean is %v, want "+array.FloatNames, running.DType)
	}
	s.Cast(batch, running.DType)
	s.Cast(batch+1, running.DType)
	s.Dense(0, 1, batch, batch+1)
	s.Result(running.DType, shape)
	s.Result(running.DType, shape)
	if batch > 2 {
		s.Result(array.Int64, nil)
	}
}

func runningStatsCPU[T array.Float](o RunningStats, r floatRun[T]) {
	batch, shape := len(r.In)-2, attr.BatchNorm{Size: o.Count, Channels: r.Out[0].Len(), Plane: 1}
	norm.UpdateRunning(shape, o.Momentum, r.out(0), r.out(1), r.in(batch), r.in(batch+1))
	if len(r.Out) > 2 {
		array.Elements[int64](r.Out[2])[0]++
	}
}

func (o RunningStats) GPU(r *Run) { r.launchAlone(o) }

func (o RunningStats) Batch(b *cuda.Batch, in []array.View) {
	batch := len(in) - 2
	b.Running(o.Count, o.Momentum, in[0], in[1], optional(in[:batch], 2), in[batch], in[batch+1])
}

// LayerNorm normalises over the last axes, which have the given shape.
type LayerNorm struct {
	Affine
	Epsilon float64
	Shape   []int
}

func (o LayerNorm) layer(x []int) attr.LayerNorm {
	return attr.LayerNorm{Rows: array.Product(x[:len(x)-len(o.Shape)]), Width: array.Product(o.Shape), Epsilon: o.Epsilon}
}

func (o LayerNorm) Infer(s *Inference) {
	x := s.In[0].Shape
	if len(o.Shape) == 0 || slices.Contains(o.Shape, 0) {
		s.Fail(errs.ErrShape, "there is nothing to normalise over in shape %v", o.Shape)
	}
	if len(x) < len(o.Shape) || !slices.Equal(x[len(x)-len(o.Shape):], o.Shape) {
		s.Fail(errs.ErrShape, "the input has shape %v, want one that ends in %v", x, o.Shape)
	}
	o.check(s, o.Shape...)
	s.Result(s.denseFactors(), x)
}

func (LayerNorm) MayOverwrite([]array.Spec) bool { return true }

func layerNormCPU[T array.Float](o LayerNorm, r floatRun[T]) {
	weight, bias := o.positions(len(r.In))
	norm.LayerForward(r.Ctx, o.layer(r.In[0].Shape), r.out(0), r.in(0), r.in(weight), r.in(bias))
}

func (o LayerNorm) GPU(r *Run) {
	weight, bias := o.positions(len(r.In))
	cuda.LayerNorm(o.layer(r.In[0].Shape)).Forward(r.Stream, r.Out[0], r.In[0], optional(r.In, weight), optional(r.In, bias), r.GPUWork)
}

func (o LayerNorm) GPUWorkspace(in, _ []array.Spec) int64 {
	return cuda.LayerNorm(o.layer(in[0].Shape)).Workspace()
}

func (o LayerNorm) Saves(int) Saved      { return o.savesUpTo(1) }
func (o LayerNorm) Backward(b *Backward) { o.backward(b, LayerNormGrad{Of: o}, b.Grad(0), b.Input(0)) }

// LayerNormGrad takes the gradient of the result, x and any weight. It gives the
// gradients of x, the weight and the bias.
type LayerNormGrad struct{ Of LayerNorm }

func (o LayerNormGrad) Infer(s *Inference) { s.affineGrads(o.Of.Shape) }

func (o LayerNormGrad) CPUWorkspace(in, _ []array.Spec) int64 {
	return int64(in[1].DType.Size()) * int64(norm.LayerGradWorkspace(o.Of.layer(in[1].Shape)))
}

func layerNormGradCPU[T array.Float](o LayerNormGrad, r floatRun[T]) {
	norm.LayerGrad(r.Ctx, o.Of.layer(r.In[1].Shape), r.out(0), r.out(1), r.out(2), r.in(0), r.in(1), r.in(2), r.work())
}

func (o LayerNormGrad) GPUWorkspace(in, _ []array.Spec) int64 {
	return cuda.LayerNorm(o.Of.layer(in[1].Shape)).GradWorkspace()
}

func (o LayerNormGrad) GPU(r *Run) {
	cuda.LayerNorm(o.Of.layer(r.In[1].Shape)).Grad(r.Stream, r.Out[0], r.Out[1], r.Out[2], r.In[0], r.In[1], optional(r.In, 2), r.GPUWork)
}
