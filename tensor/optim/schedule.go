package optim

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/tensor"
)

// A Schedule gives the learning rate for a step, or an epoch, counted from 0. It has
// no state, so training resumes from any count:
//
//	opt.SetLR(schedule(step))
type Schedule func(step int) float64

func atLeast(op, what string, n, least int) {
	if n < least {
		fail(op, tensor.ErrValue, "the %s is %d, want at least %d", what, n, least)
	}
}

// StepDecay multiplies lr by factor after each period. With a period of 1 the decay
// is exponential.
func StepDecay(lr, factor float64, period int) Schedule {
	atLeast("StepDecay", "period", period, 1)
	return func(step int) float64 { return lr * math.Pow(factor, float64(step/period)) }
}

// Milestones multiplies lr by factor at each of the given steps.
func Milestones(lr, factor float64, steps ...int) Schedule {
	steps = slices.Sorted(slices.Values(steps))
	return func(step int) float64 {
		passed, _ := slices.BinarySearch(steps, step+1)
		return lr * math.Pow(factor, float64(passed))
	}
}

// progress goes from 0 to 1 over the given length, and then stays.
func progress(at, length float64) float64 {
	if at >= length {
		return 1
	}
	return max(at, 0) / length
}

func cosine(from, to, progress float64) float64 {
	return to + (from-to)*(1+math.Cos(math.Pi*progress))/2
}

// Linear goes in a straight line from one rate to another, which it reaches at the
// given step, and keeps.
func Linear(from, to float64, steps int) Schedule {
	atLeast("Linear", "number of steps", steps, 1)
	return func(step int) float64 {
		p := progress(float64(step), float64(steps))
		return from*(1-p) + to*p
	}
}

// Cosine is [Linear] along half of a cosine wave.
func Cosine(from, to float64, steps int) Schedule {
	atLeast("Cosine", "number of steps", steps, 1)
	return func(step int) float64 { return cosine(from, to, progress(float64(step), float64(steps))) }
}

// Warmup rises evenly to the first rate of then, over the given steps, and goes on
// with then from its start.
func Warmup(steps int, then Schedule) Schedule {
	atLeast("Warmup", "number of steps", steps, 0)
	if then == nil {
		fail("Warmup", tensor.ErrValue, "the schedule to go on with is nil")
	}
	return func(step int) float64 {
		if step < steps {
			return then(0) * float64(step+1) / float64(steps)
		}
		return then(step - steps)
	}
}

// OneCycle has the rates of PyTorch's OneCycleLR: up from peak/25 for 30% of the
// steps, then down to peak/250,000. Momentum is left alone.
func OneCycle(peak float64, steps int) Schedule {
	atLeast("OneCycle", "number of steps", steps, 1)
	top := 0.3*float64(steps) - 1
	return func(step int) float64 {
		at := float64(step)
		if at <= top {
			return cosine(peak/25, peak, progress(at, top))
		}
		return cosine(peak, peak/25e4, progress(at-top, float64(steps-1)-top))
	}
}

// OnPlateau returns a function to call with each epoch's validation loss. It
// multiplies the optimiser's rate by factor when the loss has failed, for more than
// patience calls in a row, to beat its best by 0.01%. As in PyTorch, it makes no
// cut of 1e-8 or less, so the rate never dwindles to nothing.
func OnPlateau(opt *Optimizer, factor float64, patience int) func(loss float64) {
	if opt == nil {
		fail("OnPlateau", tensor.ErrValue, "the optimiser is nil")
	}
	within("OnPlateau", "factor", factor, 0, 1)
	atLeast("OnPlateau", "patience", patience, 0)
	const leastCut = 1e-8
	threshold, failures := math.Inf(1), 0
	return func(loss float64) {
		if loss < threshold {
			threshold, failures = loss-1e-4*math.Abs(loss), 0
		} else if failures++; failures > patience {
			if lower := opt.LR() * factor; opt.LR()-lower > leastCut {
				opt.SetLR(lower)
			}
			failures = 0
		}
	}
}
