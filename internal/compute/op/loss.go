package op

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

// BinaryCrossEntropy takes probabilities and targets. The bounds are PyTorch's, and
// keep the loss and its slope finite at 0 and 1.
var BinaryCrossEntropy = binary(floating, cpu.Each(binaryCrossEntropy),
	gpu{Doubles: "(q - 1) * bounded(log1p(-p)) - q * bounded(log(p))", Domain: cuda.Probabilities},
	fused(cpu.Each(func(g, p, t float64) float64 { return g * (p - t) / max(p*(1-p), float64(float32(1e-12))) }),
		gpu{Doubles: "p * (q - r) / maximum(q * (1 - q), double(1e-12f))"}, first, second),
	fusedAs("BinaryCrossEntropyTargetGrad", cpu.Each(func(g, p float64) float64 { return g * (max(math.Log1p(-p), -100) - max(math.Log(p), -100)) }),
		gpu{Doubles: "p * (bounded(log1p(-q)) - bounded(log(q)))"}, first))

func binaryCrossEntropy(p, t float64) float64 {
	if !(p >= 0 && p <= 1) {
		panic(errs.Errorf("BinaryCrossEntropy", errs.ErrValue, "the probability %v is not from 0 to 1; for logits use BinaryCrossEntropyWithLogits", p))
	}
	if !(t >= 0 && t <= 1) {
		panic(errs.Errorf("BinaryCrossEntropy", errs.ErrValue, "the target %v is not from 0 to 1", t))
	}
	return (t-1)*max(math.Log1p(-p), -100) - t*max(math.Log(p), -100)
}

// ClassLoss gives a loss for each label. It takes the labels, scores with one more
// axis at the end for the classes, and optionally a constant weight for each class.
type ClassLoss struct {
	attr.ClassLoss
	Weighted bool
	checked  bool        // the labels are, so a GPU need not wait
	half     array.DType // see Unrounded
}

// Unrounded returns o for scores in that half, which it takes as they are. The losses are Float32, and
// the scores' gradient is the half. So it does what Autocast would, with no copy of the scores.
func (o ClassLoss) Unrounded(half array.DType) ClassLoss {
	o.half = half
	return o
}

func (o ClassLoss) Name() string { return o.ClassLoss.Name() }

func init() {
	crossEntropy := ClassLoss{ClassLoss: attr.ClassLoss{Logits: true}}
	register(crossEntropy)
	register(ClassLossGrad{Of: crossEntropy})
}

func (o ClassLoss) Infer(s *Inference) {
	labels, scores := s.In[0].Shape, s.In[1].Shape
	if len(scores) != len(labels)+1 || !slices.Equal(scores[:len(labels)], labels) || scores[len(labels)] == 0 {
		s.Fail(errs.ErrShape, "labels of shape %v do not match scores of shape %v", labels, scores)
	}
	if classes := scores[len(labels):]; o.Weighted && !slices.Equal(s.In[2].Shape, classes) {
		s.Fail(errs.ErrShape, "the weights have shape %v, want %v: one for each class", s.In[2].Shape, classes)
	}
	s.wholeNumbers(0, "labels")
	dtype := s.denseFloats(1)
	if o.half != 0 {
		s.Cast(1, o.half)
		dtype = array.Float32
	}
	s.Result(dtype, labels)
}

func classLossCPU[T array.Float](o ClassLoss, r floatRun[T]) {
	cpu.ClassLosses(r.Ctx, o.ClassLoss, r.out(0), r.in(1), array.Elements[int64](r.In[0]), r.in(2))
}

func (o ClassLoss) GPUWorkspace(in, _ []array.Spec) int64 {
	return cuda.ClassLossWorkspace(o.ClassLoss, in[0].Len(), in[1].Shape[in[1].Rank()-1])
}

func (o ClassLoss) GPU(r *Run) {
	if scores := r.In[1].Shape; !o.checked {
		cuda.CheckLabels(r.Stream, r.Late, o.ClassLoss, scores[len(scores)-1], &r.In[0])
	}
	loss := cuda.ClassLoss{ClassLoss: o.ClassLoss, Labels: r.In[0], Scores: r.In[1], Weights: optional(r.In, 2)}
	loss.Forward(r.Stream, r.Out[0], r.GPUWork)
}

// reads lists the inputs that the gradient needs.
func (o ClassLoss) reads() []int {
	inputs := []int{0}
	if o.Logits {
		inputs = append(inputs, 1)
	}
	if o.Weighted {
		inputs = append(inputs, 2)
	}
	return inputs
}

func (o ClassLoss) Saves(int) Saved { return SavedInputs(o.reads()...) }

func (o ClassLoss) Backward(b *Backward) {
	if o.Weighted && b.Needs(2) {
		panic(errs.Errorf(o.Name(), errs.ErrGrad, "the class weights have no gradient; Detach them"))
	}
	in := lists.Map(o.reads(), b.Input)
	b.Set(1, b.Apply(ClassLossGrad{Of: o, Shape: b.In[1].Shape}, append(in, b.Grad(0))...))
}

// ClassLossGrad takes the labels, the scores if they are logits, any weights, and
// the gradient of the losses.
type ClassLossGrad struct {
	Of    ClassLoss
	Shape []int // of the scores
}

func (o ClassLossGrad) Name() string { return o.Of.Name() + "Grad" }

func (o ClassLossGrad) Infer(s *Inference) {
	dtype := s.denseFloats(1)
	if scores, _ := o.positions(); o.Of.half != 0 {
		if dtype = o.Of.half; scores >= 0 {
			s.Cast(scores, dtype)
		}
	}
	s.Result(dtype, o.Shape)
}

func classLossGradCPU[T array.Float](o ClassLossGrad, r floatRun[T]) {
	scores, weights := o.positions()
	cpu.ClassLossGrad(r.Ctx, o.Of.ClassLoss, r.out(0), r.in(len(r.In)-1), r.in(scores), array.Elements[int64](r.In[0]), r.in(weights))
}

func (o ClassLossGrad) GPUWorkspace(in, out []array.Spec) int64 {
	return o.Of.GPUWorkspace([]array.Spec{in[0], out[0]}, nil)
}

func (o ClassLossGrad) GPU(r *Run) {
	scores, weights := o.positions()
	loss := cuda.ClassLoss{ClassLoss: o.Of.ClassLoss, Labels: r.In[0], Scores: optional(r.In, scores), Weights: optional(r.In, weights)}
	loss.Grad(r.Stream, r.Out[0], r.In[len(r.In)-1], r.GPUWork)
}

// positions returns where the two are among the inputs, or -1.
func (o ClassLossGrad) positions() (scores, weights int) {
	reads := o.Of.reads()
	return slices.Index(reads, 1), slices.Index(reads, 2)
}

// CheckLabels converts class numbers, which MXNet holds as floats, to Int64. One
// that is neither a class nor ignored is an error.
type CheckLabels struct {
	Classes int
	Ignore  array.Scalar // or none
}

func (CheckLabels) Infer(s *Inference) {
	s.Cast(0, array.Float64)
	s.Dense(0)
	s.Result(array.Int64, s.In[0].Shape)
}

func (o CheckLabels) CPU(r *Run) {
	for _, label := range array.Elements[float64](r.In[0]) {
		isClass := label >= 0 && label < float64(o.Classes) && label == float64(int64(label))
		if !isClass && (o.Ignore.DType() == 0 || label != o.Ignore.Float()) {
			panic(o.badLabel(label))
		}
	}
	cpu.Copy(r.Ctx, r.Out[0], r.In[0])
}

func (o CheckLabels) GPU(r *Run) {
	cuda.CheckClasses(r.Stream, r.Late, &r.In[0], o.Classes, o.Ignore, o.badLabel)
	cuda.Copy(r.Stream, r.Out[0], r.In[0])
}

func (o CheckLabels) badLabel(label float64) *errs.Error {
	return errs.Errorf("SoftmaxOutput", errs.ErrIndex, "got the label %v, want a whole number from 0 to %d", label, o.Classes-1)
}
