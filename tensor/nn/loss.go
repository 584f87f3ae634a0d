package nn

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
)

const reductions = "Summed Unreduced"

// reduce frees the terms.
func (s *settings) reduce(terms *tensor.Tensor) *tensor.Tensor {
	if s.reduction == unreduced {
		return terms
	}
	defer terms.Free()
	if s.reduction == summed {
		return s.rounded(terms.Sum())
	}
	return s.rounded(terms.Mean())
}

// widen returns a handle on x, from which to compute a loss's terms with the others. It is Float32
// under Autocast, and also where the loss will be one Float16, which a term or their sum may exceed.
func (s *settings) widen(x *tensor.Tensor, others ...*tensor.Tensor) *tensor.Tensor {
	own := infoOf(s.op, x).DType
	dtype := own
	for _, t := range plus(nil, others...) {
		dtype = array.Promote(dtype, infoOf(s.op, t).DType)
	}
	s.widened = dtype == array.Float16 && s.reduction != unreduced && !core.Autocasting()
	if s.widened || own.IsHalf() && core.Autocasting() {
		return x.As(tensor.Float32)
	}
	return alias(x)
}

// rounded frees the loss.
func (s *settings) rounded(loss *tensor.Tensor) *tensor.Tensor {
	if !s.widened {
		return loss
	}
	defer loss.Free()
	return loss.As(tensor.Float16)
}

// CrossEntropy compares logits of shape [batch classes ...] with integer labels of
// shape [batch ...], or with float probabilities of the logits' own shape. Like
// every loss, it returns the mean unless given [Summed] or [Unreduced].
// Further options: [ClassWeights], [IgnoreIndex], [LabelSmoothing].
func CrossEntropy(logits, labels *tensor.Tensor, options ...Option) *tensor.Tensor {
	s := settle("CrossEntropy", reductions+" ClassWeights IgnoreIndex LabelSmoothing", options)
	if given := infoOf(s.op, labels); given.DType.IsFloat() && slices.Equal(given.Shape, infoOf(s.op, logits).Shape) {
		return s.softCrossEntropy(logits, labels)
	}
	return s.classLoss(logits, labels, true)
}

// NLL is [CrossEntropy] of log-probabilities, such as LogSoftmax gives, and integer
// labels. Options: [ClassWeights], [IgnoreIndex], [Summed], [Unreduced].
func NLL(logProbabilities, labels *tensor.Tensor, options ...Option) *tensor.Tensor {
	return settle("NLL", reductions+" ClassWeights IgnoreIndex", options).classLoss(logProbabilities, labels, false)
}

// classesLast returns a view with the class axis at the end.
func (s *settings) classesLast(x *tensor.Tensor) *tensor.Tensor {
	rank := infoOf(s.op, x).Rank()
	if rank == 0 {
		fail(s.op, tensor.ErrShape, "the scores have no axes, want [batch classes ...]")
	}
	if rank <= 2 {
		return alias(x)
	}
	return x.MoveAxis(1, -1)
}

func (s *settings) classLoss(scores, labels *tensor.Tensor, logits bool) *tensor.Tensor {
	var temps scratch.List
	defer temps.Free()
	rows := temps.Add(s.classesLast(scores))
	if shape, got := infoOf(s.op, rows).Shape, infoOf(s.op, labels).Shape; !slices.Equal(got, shape[:len(shape)-1]) {
		fail(s.op, tensor.ErrShape, "the labels have shape %v, want %v for scores of shape %v, whose classes are on axis %d",
			got, shape[:len(shape)-1], scores.Shape(), min(1, len(shape)-1))
	}
	o := op.ClassLoss{Weighted: s.classWeights != nil, ClassLoss: attr.ClassLoss{
		Logits: logits, Smoothing: s.smoothing, Ignore: int64(s.ignore), Mean: s.reduction == averaged,
	}}
	in := plus([]*tensor.Tensor{labels, rows}, s.classWeights)
	info := infoOf(s.op, rows)
	if info.DType.IsHalf() && info.Device.Kind() == pool.KindGPU && s.classWeights == nil && core.Autocasting() && !core.Tracing() {
		o = o.Unrounded(info.DType) // a language model's logits are its largest tensor
	} else if o.Mean && info.DType.IsHalf() { // which are then widened a few rows at a time
		o.Mean = false
		return s.meanOverLabels(temps.Add(apply(o, in...)), labels)
	}
	terms := apply(o, in...)
	if o.Mean && terms.Size() > 0 {
		s.reduction = summed // the op has divided them
	}
	return s.reduce(terms)
}

// meanOverLabels divides the sum of the terms by the total weight of the labels. Both
// are at least Float32, since either may be beyond a Float16.
func (s *settings) meanOverLabels(terms, labels *tensor.Tensor) *tensor.Tensor {
	var temps scratch.List
	defer temps.Free()
	wide := tensor.DType(array.DType(terms.DType()).Computed())
	weights := temps.Add(labels.Ne(s.ignore))
	if s.classWeights != nil {
		classes := temps.Add(tensor.Where(weights, temps.Add(labels.As(tensor.Int64)), 0))
		weights = temps.Add(tensor.Where(weights, temps.Add(apply(op.IndexSelect{}, temps.Add(s.classWeights.As(wide)), classes)), 0))
	}
	sum := temps.Add(apply(op.Reduce{Kind: op.Sum, Unrounded: true}, terms))
	total := temps.Add(temps.Add(weights.Sum()).As(wide))
	return temps.Add(sum.Div(total)).As(terms.DType())
}

func (s *settings) softCrossEntropy(logits, probabilities *tensor.Tensor) *tensor.Tensor {
	if s.ignore >= 0 {
		fail(s.op, tensor.ErrValue, "IgnoreIndex applies to integer labels, not to probabilities")
	}
	var temps scratch.List
	defer temps.Free()
	logs := temps.Add(applyLast(op.Softmax{Axis: -1, Log: true}, s.widen(temps.Add(s.classesLast(logits)), probabilities, s.classWeights)))
	target, classes := temps.Add(s.classesLast(probabilities)), logs.Dim(-1)
	if s.smoothing > 0 {
		if target.DType() == tensor.Float16 && logs.DType() != tensor.Float16 { // in which a class's share may be 0
			target = temps.Add(target.As(tensor.Float32))
		}
		target = temps.Add(temps.Add(target.Mul(1 - s.smoothing)).Add(s.smoothing / float64(classes)))
	}
	if s.classWeights != nil {
		if got := s.classWeights.Shape(); !slices.Equal(got, []int{classes}) {
			fail(s.op, tensor.ErrShape, "the weights have shape %v, want [%d]: one for each class", got, classes)
		}
		target = temps.Add(target.Mul(s.classWeights))
	}
	return s.reduce(temps.Add(temps.Add(logs.Mul(target)).Sum(-1)).Neg())
}

// pairwise starts a loss of two tensors. They are not broadcast, since [n 1] against
// [n] would give a plausible wrong answer.
func pairwise(name, allowed string, x, target *tensor.Tensor, options []Option) *settings {
	s := settle(name, reductions+" "+allowed, options)
	got := infoOf(name, x)
	if want := infoOf(name, target).Shape; !slices.Equal(got.Shape, want) {
		fail(name, tensor.ErrShape, "the prediction has shape %v and the target %v, want the same; Reshape or Expand one", got.Shape, want)
	}
	if !got.DType.IsFloat() {
		fail(name, tensor.ErrDType, "the prediction is %v, want "+array.FloatNames, got.DType)
	}
	for _, weights := range plus(nil, s.weights, s.posWeights) {
		if !array.BroadcastsTo(weights.Shape(), got.Shape) {
			fail(name, tensor.ErrShape, "the weights have shape %v, which does not broadcast to %v", weights.Shape(), got.Shape)
		}
	}
	return s
}

func (s *settings) difference(prediction, target *tensor.Tensor) *tensor.Tensor {
	if array.DType(prediction.DType()).IsHalf() {
		return applyLast(op.Sub.Op(), s.widen(prediction, target), target)
	}
	return prediction.Sub(target)
}

// MSE is the mean squared difference. Options: [Summed], [Unreduced].
func MSE(prediction, target *tensor.Tensor, options ...Option) *tensor.Tensor {
	s := pairwise("MSE", "", prediction, target, options)
	difference := s.difference(prediction, target)
	return s.reduce(applyLast(op.Mul.Op(), difference, difference))
}

// L1 is the mean absolute difference. Options: [Summed], [Unreduced].
func L1(prediction, target *tensor.Tensor, options ...Option) *tensor.Tensor {
	s := pairwise("L1", "", prediction, target, options)
	return s.reduce(applyLast(op.Abs.Op(), s.difference(prediction, target)))
}

// Huber is half of the squared difference up to delta, and grows linearly beyond.
// Options: [Summed], [Unreduced].
func Huber(prediction, target *tensor.Tensor, delta float64, options ...Option) *tensor.Tensor {
	s := pairwise("Huber", "", prediction, target, options)
	return s.huber(prediction, target, s.within("delta", delta, math.SmallestNonzeroFloat64, math.MaxFloat64), 1)
}

// SmoothL1 is [Huber] divided by beta, its delta. With a beta of 0 it is [L1].
func SmoothL1(prediction, target *tensor.Tensor, beta float64, options ...Option) *tensor.Tensor {
	s := pairwise("SmoothL1", "", prediction, target, options)
	if s.within("beta", beta, 0, math.MaxFloat64) == 0 {
		return L1(prediction, target, options...)
	}
	return s.huber(prediction, target, beta, beta)
}

func (s *settings) huber(prediction, target *tensor.Tensor, delta, divisor float64) *tensor.Tensor {
	var temps scratch.List
	defer temps.Free()
	distance := temps.Add(applyLast(op.Abs.Op(), s.difference(prediction, target)))
	near := temps.Add(distance.Minimum(delta))
	rest := temps.Add(applyLast(op.Add.Op(), near.Mul(-0.5), distance))
	return s.reduce(applyLast(op.Mul.Op(), near.Div(divisor), rest))
}

// weighed frees the terms.
func (s *settings) weighed(terms *tensor.Tensor) *tensor.Tensor {
	if s.weights != nil {
		terms = applyLast(op.Mul.Op(), terms, s.weights)
	}
	return s.reduce(terms)
}

// BinaryCrossEntropy compares probabilities with targets from 0 to 1.
// Options: [Weights], [Summed], [Unreduced].
func BinaryCrossEntropy(probabilities, target *tensor.Tensor, options ...Option) *tensor.Tensor {
	s := pairwise("BinaryCrossEntropy", "Weights", probabilities, target, options)
	return s.weighed(apply(op.BinaryCrossEntropy.Op(), probabilities, target))
}

// BinaryCrossEntropyWithLogits is [BinaryCrossEntropy] of the logits' sigmoid, but
// accurate for logits of any size. Further option: [PositiveWeights].
func BinaryCrossEntropyWithLogits(logits, target *tensor.Tensor, options ...Option) *tensor.Tensor {
	s := pairwise("BinaryCrossEntropyWithLogits", "Weights PositiveWeights", logits, target, options)
	var temps scratch.List
	defer temps.Free()
	if !infoOf(s.op, target).DType.IsFloat() {
		target = temps.Add(target.As(logits.DType()))
	}
	positive := temps.Add(applyLast(op.Mul.Op(), applyLast(op.Softplus.Op(), logits.Neg()), target))
	if s.posWeights != nil {
		positive = temps.Add(applyLast(op.Mul.Op(), positive, s.posWeights))
	}
	shortfall := temps.Add(target.Sub(1))
	negative := temps.Add(applyLast(op.Mul.Op(), logits.Softplus(), shortfall))
	return s.weighed(applyLast(op.Sub.Op(), positive, negative))
}

// KLDivergence compares log-probabilities with target probabilities. It returns the
// sum divided by the length of the first axis: PyTorch's "batchmean".
// Options: [Summed], [Unreduced].
func KLDivergence(logProbabilities, target *tensor.Tensor, options ...Option) *tensor.Tensor {
	s := pairwise("KLDivergence", "", logProbabilities, target, options)
	var temps scratch.List
	defer temps.Free()
	if array.DType(target.DType()).IsHalf() {
		target = temps.Add(s.widen(target, logProbabilities))
	}
	logs := applyLast(op.Log.Op(), tensor.Where(temps.Add(target.Eq(0)), 1, target)) // so that 0·log 0 is 0
	terms := applyLast(op.Mul.Op(), applyLast(op.Sub.Op(), logs, logProbabilities), target)
	if s.reduction != averaged || terms.Rank() == 0 {
		return s.reduce(terms)
	}
	return s.rounded(temps.Add(temps.Add(terms).Sum()).Div(terms.Dim(0)))
}
