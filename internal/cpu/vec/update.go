package vec

import (
	"math"

	"github.com/gox-notebook/gox/internal/cpu/isa"
)

// SGD has the settings of torch.optim.SGD.
type SGD struct {
	LR, Momentum, Dampening, WeightDecay float64
	Nesterov                             bool
}

// SGDStep updates param, and velocity if there is momentum, in one pass. On a
// parameter's first step, velocity is set without being read.
func SGDStep[T Float](o SGD, first bool, param, grad, velocity []T) {
	decays, moves := o.WeightDecay != 0, o.Momentum != 0
	grad = grad[:len(param)]
	if moves {
		velocity = velocity[:len(param)]
	}
	step, decay, momentum, gain := T(-o.LR), T(o.WeightDecay), T(o.Momentum), T(1-o.Dampening)
	if sgdVector(isa.Start(param), isa.Start(grad), isa.Start(velocity),
		isa.Addr(&step), isa.Addr(&decay), isa.Addr(&momentum), isa.Addr(&gain),
		bytesIn(param), decays, moves, !first, o.Nesterov, isa.Wide[T]()) {
		return
	}
	for i, g := range grad {
		if decays {
			g += param[i] * decay
		}
		if moves {
			v := g
			if !first {
				v = velocity[i]*momentum + g*gain
			}
			velocity[i] = v
			if o.Nesterov {
				v = v*momentum + g
			}
			g = v
		}
		param[i] += g * step
	}
}

// Adam has the settings of torch.optim.Adam, or with Decoupled of AdamW.
type Adam struct {
	LR, Beta1, Beta2, Epsilon, WeightDecay float64
	Decoupled                              bool
}

// AdamStep updates param and the running means of the gradient and its square in
// one pass. Steps count from 1, and the means start at zero.
func AdamStep[T Float](o Adam, count int, param, grad, mean, square []T) {
	grad, mean, square = grad[:len(param)], mean[:len(param)], square[:len(param)]
	step := T(-o.LR / (1 - math.Pow(o.Beta1, float64(count))))
	unbias := T(1 / math.Sqrt(1-math.Pow(o.Beta2, float64(count))))
	gain1, beta2, gain2, epsilon := T(1-o.Beta1), T(o.Beta2), T(1-o.Beta2), T(o.Epsilon)
	decay, decays, shrink := T(o.WeightDecay), o.WeightDecay != 0, T(1)
	if o.Decoupled {
		decays, shrink = false, T(1-o.LR*o.WeightDecay)
	}
	if adamVector(isa.Start(param), isa.Start(grad), isa.Start(mean), isa.Start(square),
		isa.Addr(&step), isa.Addr(&decay), isa.Addr(&shrink), isa.Addr(&gain1), isa.Addr(&beta2),
		isa.Addr(&gain2), isa.Addr(&unbias), isa.Addr(&epsilon), bytesIn(param), decays, isa.Wide[T]()) {
		return
	}
	for i, g := range grad {
		p := param[i] * shrink
		if decays {
			g += p * decay
		}
		mean[i] += (g - mean[i]) * gain1
		square[i] = square[i]*beta2 + g*gain2*g
		param[i] = p + mean[i]/(T(math.Sqrt(float64(square[i])))*unbias+epsilon)*step
	}
}
