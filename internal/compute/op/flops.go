package op

import "github.com/gox-notebook/gox/internal/compute/array"

// Flops returns the multiplications and additions in the plain algorithm for an op whose
// work is sums of products, and 0 for any other.
func Flops(o Op, in, out []array.Spec) float64 {
	switch o := o.(type) {
	case multiplier:
		return 2 * o.products(in, out)
	case interface{ Flops() float64 }:
		return o.Flops()
	}
	return 0
}

func (o Conv2DGrad) products(in, out []array.Spec) float64 {
	switch o.Input {
	case 0:
		return filters(in[0], in[1])
	case 1:
		return filters(in[0], out[0])
	}
	return 0
}

func (o ConvGrad) products(in, out []array.Spec) float64 {
	var all [3]array.Spec
	all[o.Of], all[o.Of.others()[0]], all[o.Of.others()[1]] = out[0], in[0], in[1]
	return filters(all[convResult], all[convWeight])
}

// The gradient takes five products, one of them the scores again, where the result took two.
func (o AttentionGrad) products(in, _ []array.Spec) float64 { return 2.5 * o.Of.products(in[3:], nil) }

func (o RecurrentGrad) products(in, _ []array.Spec) float64 { return 2 * o.Of.products(in, nil) }

func (o LinearCrossEntropyGrad) products(in, _ []array.Spec) float64 {
	o.Of.Ahead = o.Wanted
	return o.Of.products(in, nil)
}

func (o TokenLinear) products(in, out []array.Spec) float64 {
	outputs := out[0].Len()
	if o.Gated {
		outputs *= 2
	}
	return float64(in[0].Len()) * float64(outputs)
}
