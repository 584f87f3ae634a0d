package optim

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/tensor"
)

// The line search is that of Nocedal and Wright's Numerical Optimization, with the
// constants and safeguards that PyTorch chose, so that both try the same steps.
const (
	sufficientDecrease = 1e-4
	flatness           = 0.9
	zoomTolerance      = 1e-9
)

// A line is the loss along one direction.
type line struct {
	*run
	origin, direction *tensor.Tensor
	start             point
	needed            []*tensor.Tensor // by the caller
	left              int              // evaluations
}

// search returns a point that meets the strong Wolfe conditions, or else the best that it
// has found. It leaves the parameters at the origin.
func (r *run) search(origin, direction *tensor.Tensor, start point, step float64, budget int) point {
	defer r.place(origin)
	l := line{r, origin, direction, start, slices.Clone(r.temps), budget + 1}
	last, next := start, l.at(step)
	for tries := 0; l.left > 0; tries++ {
		switch {
		case l.tooHigh(next) || tries > 1 && next.loss >= last.loss:
			return l.zoom(last, next)
		case l.flat(next):
			return next
		case next.slope >= 0:
			return l.zoom(last, next)
		}
		step = cubicMinimum(last, next, next.step+0.01*(next.step-last.step), 10*next.step)
		last, next = next, l.at(step, next.grad)
	}
	low, _ := byLoss(start, next)
	return low
}

// at evaluates a step, after freeing the gradients of earlier ones but for those listed.
func (l *line) at(step float64, kept ...*tensor.Tensor) point {
	l.keepOnly(append(kept, l.needed...)...)
	trial := l.temps.Add(l.origin.Clone())
	addScaled(trial, l.direction, step)
	l.place(trial)
	trial.Free()
	p := l.evaluate()
	p.step, p.slope = step, dot(p.grad, l.direction)
	l.left--
	return p
}

// tooHigh holds for NaN too, so that the search backs away from where the loss is undefined.
func (l *line) tooHigh(p point) bool {
	return !(p.loss <= l.start.loss+sufficientDecrease*p.step*l.start.slope)
}

func (l *line) flat(p point) bool { return math.Abs(p.slope) <= -flatness*l.start.slope }

func byLoss(a, b point) (low, high point) {
	if b.loss < a.loss {
		return b, a
	}
	return a, b
}

// zoom narrows an interval that holds a good step.
func (l *line) zoom(a, b point) point {
	low, high := byLoss(a, b)
	reach, wasNearEnd := largest(l.direction), false
	for l.left > 0 && math.Abs(high.step-low.step)*reach >= zoomTolerance {
		from, to := min(low.step, high.step), max(low.step, high.step)
		step, margin := cubicMinimum(low, high, from, to), (to-from)/10
		// A step near an end gains little, so that is not allowed twice running.
		nearEnd := min(to-step, step-from) < margin
		if nearEnd && (wasNearEnd || step <= from || step >= to) {
			step, nearEnd = min(max(step, from+margin), to-margin), false
		}
		wasNearEnd = nearEnd
		switch p := l.at(step, low.grad, high.grad); {
		case l.tooHigh(p) || p.loss >= low.loss:
			low, high = byLoss(low, p)
		case l.flat(p):
			return p
		case p.slope*(high.step-low.step) >= 0:
			low, high = p, low
		default:
			low = p
		}
	}
	return low
}

// cubicMinimum returns where, from one bound to the other, the cubic with two points' losses and
// slopes has its minimum. If it has none, that is half way.
func cubicMinimum(a, b point, from, to float64) float64 {
	if a.step > b.step {
		a, b = b, a
	}
	d1 := a.slope + b.slope - 3*(a.loss-b.loss)/(a.step-b.step)
	d2 := math.Sqrt(d1*d1 - a.slope*b.slope)
	step := b.step - (b.step-a.step)*((b.slope+d2-d1)/(b.slope-a.slope+2*d2))
	if math.IsNaN(step) {
		return (from + to) / 2
	}
	return min(max(step, from), to)
}
