package op

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

// inferStep is the rule of an update whose last input is a gradient, and whose
// others, a parameter and its state, are all stored to. Halves and Float32 may be mixed.
func (s *Inference) inferStep() {
	if !slices.ContainsFunc(s.In, func(in array.Spec) bool { return in.DType.Computed() != array.Float32 }) {
		s.Dense(lists.Range(0, len(s.In))...)
	} else {
		s.denseFloats(0)
	}
	for i := 1; i < len(s.In); i++ {
		s.wantShape(i, "state or gradient", s.In[0].Shape...)
		s.Result(s.In[i-1].DType, s.In[0].Shape)
	}
}

// SGDStep updates a parameter, and its velocity if there is momentum.
type SGDStep struct {
	attr.SGD
	First bool
}

func (SGDStep) Name() string       { return "SGD" }
func (SGDStep) Infer(s *Inference) { s.inferStep() }

func sgdStepCPU[T array.Float](o SGDStep, r floatRun[T]) {
	cpu.InPieces([5][]T{r.out(0), r.in(len(r.Out)), r.out(1)}, func(p [5][]T) { vec.SGDStep(o.SGD, o.First, p[0], p[1], p[2]) })
}

func (o SGDStep) GPU(r *Run) { r.launchAlone(o) }

func (o SGDStep) Batch(b *cuda.Batch, in []array.View) {
	last := len(in) - 1
	b.SGD(o.SGD, o.First, in[0], in[last], optional(in[:last], 1))
}

// AdamStep updates a parameter and the running means of its gradient and of the
// square of that.
type AdamStep struct {
	attr.Adam
	Count int // of steps, with this one
}

func (AdamStep) Name() string       { return "Adam" }
func (AdamStep) Infer(s *Inference) { s.inferStep() }

func adamStepCPU[T array.Float](o AdamStep, r floatRun[T]) {
	cpu.InPieces([5][]T{r.out(0), r.in(3), r.out(1), r.out(2)}, func(p [5][]T) { vec.AdamStep(o.Adam, o.Count, p[0], p[1], p[2], p[3]) })
}

func (o AdamStep) GPU(r *Run) { r.launchAlone(o) }

func (o AdamStep) Batch(b *cuda.Batch, in []array.View) {
	b.Adam(o.Adam, o.Count, in[0], in[3], in[1], in[2])
}

// launchAlone is the GPU kernel of a Batcher.
func (r *Run) launchAlone(o Batcher) {
	var b cuda.Batch
	o.Batch(&b, slices.Concat(r.Out, r.In[len(r.Out):]))
	b.Launch(r.Stream, cuda.Gate{})
}
