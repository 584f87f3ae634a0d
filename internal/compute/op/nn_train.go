package op

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/cpu"
)

func init() {
	for _, logits := range []bool{false, true} {
		o := ClassLoss{ClassLoss: attr.ClassLoss{Logits: logits}}
		register(o, ClassLossGrad{Of: o})
	}
	register(SGDStep{}, AdamStep{})
}

// BinaryCrossEntropy takes probabilities and targets.
var BinaryCrossEntropy = define("BinaryCrossEntropy", 2, floating, cpu.BinaryCrossEntropy,
	fused("BinaryCrossEntropyGrad", cpu.BinaryCrossEntropyGrad, first, second),
	fused("BinaryCrossEntropyTargetGrad", cpu.BinaryCrossEntropyTargetGrad, first))

// ClassLoss gives a loss for each label. It takes the labels, scores with one more
// axis at the end for the classes, and optionally a constant weight for each class.
type ClassLoss struct {
	attr.ClassLoss
	Weighted bool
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
	s.Result(s.denseFloats(1), labels)
}

func (o ClassLoss) CPU(r *Run) {
	r.layers().ClassLoss(r.Ctx, o.ClassLoss, r.Out[0], r.In[1], r.In[0], r.optional(2))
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
	var in []Value
	for _, i := range o.reads() {
		in = append(in, b.Input(i))
	}
	b.Set(1, b.Apply(ClassLossGrad{Of: o, Shape: b.In[1].Shape}, append(in, b.Grad(0))...))
}

// ClassLossGrad takes the labels, the scores if they are logits, any weights, and
// the gradient of the losses.
type ClassLossGrad struct {
	Of    ClassLoss
	Shape []int // of the scores
}

func (o ClassLossGrad) Name() string       { return o.Of.Name() + "Grad" }
func (o ClassLossGrad) Infer(s *Inference) { s.Result(s.denseFloats(1), o.Shape) }

func (o ClassLossGrad) CPU(r *Run) {
	var in [3]array.View
	for k, i := range o.Of.reads() {
		in[i] = r.In[k]
	}
	r.layers().ClassLossGrad(r.Ctx, o.Of.ClassLoss, r.Out[0], r.In[len(r.In)-1], in[1], in[0], in[2])
}

// inferStep is the rule of an update whose last input is a gradient, and whose
// others, a parameter and its state, are all stored to.
func (s *Inference) inferStep() {
	dtype := s.denseFloats(0)
	for i := 1; i < len(s.In); i++ {
		s.wantShape(i, "state or gradient", s.In[0].Shape...)
		s.Result(dtype, s.In[0].Shape)
	}
}

// SGDStep updates a parameter, and its velocity if there is momentum.
type SGDStep struct {
	attr.SGD
	First bool
}

func (SGDStep) Name() string       { return "SGD" }
func (SGDStep) Infer(s *Inference) { s.inferStep() }

func (o SGDStep) CPU(r *Run) {
	var velocity array.View
	if o.Momentum != 0 {
		velocity = r.Out[1]
	}
	r.layers().SGDStep(o.SGD, o.First, r.Out[0], r.In[len(r.Out)], velocity)
}

// AdamStep updates a parameter and the running means of its gradient and of the
// square of that.
type AdamStep struct {
	attr.Adam
	Count int // of steps, with this one
}

func (AdamStep) Name() string       { return "Adam" }
func (AdamStep) Infer(s *Inference) { s.inferStep() }

func (o AdamStep) CPU(r *Run) {
	r.layers().AdamStep(o.Adam, o.Count, r.Out[0], r.In[3], r.Out[1], r.Out[2])
}
