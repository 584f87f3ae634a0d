package op

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

// RMSpropStep updates a parameter, the running mean of its gradient's square, its velocity
// if there is momentum, and the running mean of its gradient if it is centered.
type RMSpropStep struct{ attr.RMSprop }

func (RMSpropStep) Name() string       { return "RMSprop" }
func (RMSpropStep) Infer(s *Inference) { s.inferStep() }

// places returns which outputs are the velocity and the mean, or -1.
func (o RMSpropStep) places() (velocity, mean int) {
	velocity, mean = -1, -1
	if o.Momentum != 0 {
		velocity = 2
	}
	if o.Centered {
		mean = max(2, velocity+1)
	}
	return velocity, mean
}

func rmspropStepCPU[T array.Float](o RMSpropStep, r floatRun[T]) {
	velocity, mean := o.places()
	cpu.InPieces([5][]T{r.out(0), r.in(len(r.Out)), r.out(1), r.out(velocity), r.out(mean)}, func(p [5][]T) {
		vec.RMSpropStep(o.RMSprop, p[0], p[1], p[2], p[3], p[4])
	})
}

func (o RMSpropStep) GPU(r *Run) { r.launchAlone(o) }

func (o RMSpropStep) Batch(b *cuda.Batch, in []array.View) {
	velocity, mean := o.places()
	b.RMSprop(o.RMSprop, in[0], in[len(in)-1], in[1], optional(in, velocity), optional(in, mean))
}
