package nn

import (
	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/ranks"
)

// Layers without parameters. In a Forward method of your own, call the tensor's
// method of the same name.
type (
	// Identity passes its input on.
	Identity struct{}
	// Flatten merges all axes but the first.
	Flatten struct{}
	// ReLU is max(x, 0).
	ReLU struct{}
	// LeakyReLU multiplies negative values by a slope. LeakyReLU{} has 0.01.
	LeakyReLU struct{ slope choice }
	// ELU is alpha·(eˣ-1) for negative values. ELU{} has an alpha of 1.
	ELU struct{ alpha choice }
	// GELU is x·Φ(x), in its exact form.
	GELU struct{}
	// GELUTanh is its approximation by a tanh, which GPT-2 has.
	GELUTanh struct{}
	// SiLU is x·sigmoid(x).
	SiLU struct{}
	// Sigmoid is 1/(1+e⁻ˣ).
	Sigmoid struct{}
	// Tanh is the hyperbolic tangent.
	Tanh struct{}
	// Softplus is log(1+eˣ).
	Softplus struct{}
	// Softmax works along an axis. Softmax{} has the last.
	Softmax struct{ axis choice }
	// LogSoftmax is the logarithm of Softmax.
	LogSoftmax struct{ axis choice }
)

// A choice tells a chosen zero from no choice.
type choice struct {
	value  float64
	chosen bool
}

func (c choice) or(usual float64) float64 {
	if c.chosen {
		return c.value
	}
	return usual
}

// NewLeakyReLU returns the layer with another slope.
func NewLeakyReLU(slope float64) LeakyReLU { return LeakyReLU{choice{slope, true}} }

// NewELU returns the layer with another alpha.
func NewELU(alpha float64) ELU { return ELU{choice{alpha, true}} }

// NewSoftmax returns the layer for another axis.
func NewSoftmax(axis int) Softmax { return Softmax{choice{float64(axis), true}} }

// NewLogSoftmax returns the layer for another axis.
func NewLogSoftmax(axis int) LogSoftmax { return LogSoftmax{choice{float64(axis), true}} }

// Forward returns a view of x.
func (Identity) Forward(x *tensor.Tensor) *tensor.Tensor { return alias(x) }

// Forward maps [batch ...] to [batch features].
func (Flatten) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Flatten(1) }

// Forward applies the function.
func (ReLU) Forward(x *tensor.Tensor) *tensor.Tensor { return x.ReLU() }

// Forward applies the function.
func (l LeakyReLU) Forward(x *tensor.Tensor) *tensor.Tensor {
	return x.LeakyReLU(l.slope.or(0.01))
}

// Forward applies the function.
func (e ELU) Forward(x *tensor.Tensor) *tensor.Tensor { return x.ELU(e.alpha.or(1)) }

// Forward applies the function.
func (GELU) Forward(x *tensor.Tensor) *tensor.Tensor { return x.GELU() }

// Forward applies the function.
func (GELUTanh) Forward(x *tensor.Tensor) *tensor.Tensor { return x.GELUTanh() }

// Forward applies the function.
func (SiLU) Forward(x *tensor.Tensor) *tensor.Tensor { return x.SiLU() }

// Forward applies the function.
func (Sigmoid) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Sigmoid() }

// Forward applies the function.
func (Tanh) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Tanh() }

// Forward applies the function.
func (Softplus) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Softplus() }

// Forward applies the function.
func (s Softmax) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Softmax(int(s.axis.or(-1))) }

// Forward applies the function.
func (s LogSoftmax) Forward(x *tensor.Tensor) *tensor.Tensor {
	return x.LogSoftmax(int(s.axis.or(-1)))
}

func (ReLU) forward(x *tensor.Tensor, run applier) *tensor.Tensor    { return run(op.ReLU.Op(), x) }
func (GELU) forward(x *tensor.Tensor, run applier) *tensor.Tensor    { return run(op.GELU.Op(), x) }
func (SiLU) forward(x *tensor.Tensor, run applier) *tensor.Tensor    { return run(op.SiLU.Op(), x) }
func (Sigmoid) forward(x *tensor.Tensor, run applier) *tensor.Tensor { return run(op.Sigmoid.Op(), x) }
func (Tanh) forward(x *tensor.Tensor, run applier) *tensor.Tensor    { return run(op.Tanh.Op(), x) }

func (GELUTanh) forward(x *tensor.Tensor, run applier) *tensor.Tensor {
	return run(op.GELUTanh.Op(), x)
}

// PReLU multiplies negative values by slopes that are learnt.
type PReLU struct {
	Weight *tensor.Tensor // [channels], or [1] for all of them
}

// NewPReLU returns a layer for [batch channels ...] whose slopes start at 0.25. With 1 for
// the channels it has one slope, and takes any shape.
func NewPReLU(channels int) *PReLU {
	(&settings{op: "NewPReLU"}).positive("number of channels", channels)
	return &PReLU{tensor.Full(0.25, channels)}
}

// Forward applies the function.
func (p *PReLU) Forward(x *tensor.Tensor) *tensor.Tensor {
	mustExist(p)
	return observed(p, x.PReLU(p.Weight))
}

// Dropout zeroes each element with probability Rate while Training, and scales the
// rest by 1/(1-Rate). It keeps no mask: the backward pass draws the same one again.
type Dropout struct {
	Rate     float64
	Training bool

	mode   mode
	member *member // in a replica
}

// NewDropout returns a layer that is not yet training.
func NewDropout(rate float64) *Dropout {
	return &Dropout{Rate: (&settings{op: "NewDropout"}).within("rate", rate, 0, 1)}
}

// Forward returns a view of x unless the layer is training.
func (d *Dropout) Forward(x *tensor.Tensor) *tensor.Tensor { return d.forward(x, apply) }

func (d *Dropout) forward(x *tensor.Tensor, run applier) *tensor.Tensor {
	mustExist(d)
	if o, drops := d.draw(func() int { return infoOf("Dropout", x).Len() }); drops {
		return observed(d, run(o, x))
	}
	return d.passed(observed(d, run(op.Alias{}, x)))
}

// passed is called with a result that had no dropout, and returns it.
func (d *Dropout) passed(y *tensor.Tensor) *tensor.Tensor {
	if d.Rate != 0 {
		d.mode.report(y, "dropout", false)
	}
	return y
}

// draw returns the op for so many elements, or false if the layer drops none.
func (d *Dropout) draw(count func() int) (op.Dropout, bool) {
	if !d.Training || d.Rate == 0 {
		return op.Dropout{}, false
	}
	if summarizing() != nil { // the memory of training, with no draw
		return op.Dropout{}, true
	}
	if d.member == nil {
		d.mode.choose()
	}
	if job := ranks.BatchOf(callctx.Current()); job != nil {
		stream, first := job.Draw(count())
		return op.Dropout{Rate: d.Rate, Stream: stream, First: first}, true
	}
	if m := d.member.orCaller(); m == nil {
		return op.Dropout{Rate: d.Rate, Stream: core.NextStream()}, true
	} else if m.layer == uncopied {
		stream, first := m.draw(count())
		return op.Dropout{Rate: d.Rate, Stream: stream, First: first}, true
	}
	// Each replica takes its own part of the draws that one device would make.
	own := share{count: count()}
	d.member.meet(&own, func(shares []*share) {
		next := d.member.nextMask(lists.Sum(shares, func(s *share) int { return s.count }))
		for _, s := range shares {
			s.mask = next
			next.first += s.count
		}
	})
	return op.Dropout{Rate: d.Rate, Stream: own.stream, First: own.first}, true
}

// Drop does what [Dropout] does.
func Drop(x *tensor.Tensor, rate float64, training bool) *tensor.Tensor {
	d := Dropout{Rate: (&settings{op: "Drop"}).within("rate", rate, 0, 1), Training: training, mode: callersMode()}
	return d.Forward(x)
}
