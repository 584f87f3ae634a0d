package vec

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
)

func widen[T Float](x []T) []float64 {
	wide := make([]float64, len(x))
	for i, v := range x {
		wide[i] = float64(v)
	}
	return wide
}

func offOr(t *rapid.T, name string, value float64) float64 {
	return rapid.SampledFrom([]float64{0, value}).Draw(t, name)
}

// The references follow the algorithms in PyTorch's documentation.

func sgdSteps[T Float](t *rapid.T) {
	r, n := isatest.Source(t), rapid.IntRange(0, 30).Draw(t, "length")
	o := attr.SGD{LR: 0.1, Momentum: offOr(t, "momentum", 0.9), Dampening: offOr(t, "dampening", 0.3), WeightDecay: offOr(t, "decay", 0.2)}
	o.Nesterov = o.Momentum != 0 && rapid.Bool().Draw(t, "nesterov")
	param, buffer := isatest.Fence(t, isatest.Uniform[T](r, n)), make([]float64, n)
	var velocity []T
	if o.Momentum != 0 {
		velocity = isatest.Fence(t, isatest.NaNs[T](n))
	}
	want := widen(param)
	for step := range 3 {
		grad := isatest.Uniform[T](r, n)
		SGDStep(o, step == 0, param, grad, velocity)
		for i := range want {
			g := float64(grad[i]) + o.WeightDecay*want[i]
			if buffer[i] = o.Momentum*buffer[i] + (1-o.Dampening)*g; step == 0 {
				buffer[i] = g
			}
			if o.Nesterov {
				g += o.Momentum * buffer[i]
			} else if o.Momentum != 0 {
				g = buffer[i]
			}
			want[i] -= o.LR * g
		}
		isatest.Near(t, "param", param, want, 8)
		isatest.Near(t, "velocity", velocity, buffer[:len(velocity)], 8)
	}
}

func TestSGD(t *testing.T) { isatest.Check(t, sgdSteps[float32], sgdSteps[float64]) }

func adamSteps[T Float](t *rapid.T) {
	r, n := isatest.Source(t), rapid.IntRange(0, 30).Draw(t, "length")
	o := attr.Adam{LR: 0.1, Beta1: 0.9, Beta2: 0.99, Epsilon: 0.01, WeightDecay: offOr(t, "decay", 0.2), Decoupled: rapid.Bool().Draw(t, "AdamW")}
	param, mean, square := isatest.Fence(t, isatest.Uniform[T](r, n)), isatest.Fenced[T](t, n), isatest.Fenced[T](t, n)
	want, m, v := widen(param), make([]float64, n), make([]float64, n)
	for step := 1; step <= 3; step++ {
		grad := isatest.Uniform[T](r, n)
		AdamStep(o, step, param, grad, mean, square)
		for i, g := range widen(grad) {
			if o.Decoupled {
				want[i] -= o.LR * o.WeightDecay * want[i]
			} else {
				g += o.WeightDecay * want[i]
			}
			m[i], v[i] = o.Beta1*m[i]+(1-o.Beta1)*g, o.Beta2*v[i]+(1-o.Beta2)*g*g
			mHat, vHat := m[i]/(1-math.Pow(o.Beta1, float64(step))), v[i]/(1-math.Pow(o.Beta2, float64(step)))
			want[i] -= o.LR * mHat / (math.Sqrt(vHat) + o.Epsilon)
		}
		isatest.Near(t, "param", param, want, 8)
		isatest.Near(t, "mean", mean, m, 8)
		isatest.Near(t, "square", square, v, 8)
	}
}

func TestAdam(t *testing.T) { isatest.Check(t, adamSteps[float32], adamSteps[float64]) }

func decayToZero[T Float](t *testing.T) {
	least, nan := T(0x1p-126), T(math.NaN())
	if wide := 0x1p-1022; isa.Wide[T]() {
		least = T(wide)
	}
	state := func() []T { return []T{least, -least, 2 * least, -4 * least, nan} }
	velocity, mean, square, want := state(), state(), state(), []T{0, 0, least, -2 * least, nan}
	SGDStep(attr.SGD{Momentum: 0.5}, false, make([]T, 5), make([]T, 5), velocity)
	AdamStep(attr.Adam{Beta1: 0.5, Beta2: 0.5, Epsilon: 1}, 2, make([]T, 5), make([]T, 5), mean, square)
	isatest.Identical(t, "the velocity, mean and square", slices.Concat(velocity, mean, square), slices.Repeat(want, 3))
}

func TestStateIsNeverSubnormal(t *testing.T) {
	isatest.Each(t, func(t *testing.T) {
		decayToZero[float32](t)
		decayToZero[float64](t)
	})
}
