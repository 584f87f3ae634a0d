package op

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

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

func (o SGDStep) GPU(r *Run) {
	var velocity array.View
	if o.Momentum != 0 {
		velocity = r.Out[1]
	}
	cuda.SGDStep(r.Stream, o.SGD, o.First, r.Out[0], r.In[len(r.Out)], velocity)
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

func (o AdamStep) GPU(r *Run) {
	cuda.AdamStep(r.Stream, o.Adam, o.Count, r.Out[0], r.In[3], r.Out[1], r.Out[2])
}
