package op

import "github.com/gox-notebook/gox/internal/compute/array"

// A multiplier is an op whose time goes into sums of products, rather than into moving its operands.
type multiplier interface {
	// products returns about how many multiplications it makes.
	products(in, out []array.Spec) float64
}

const (
	productsPerByte = 6       // that a device makes in the time that it moves a byte
	launchBytes     = 8 << 10 // that it moves in the time that an op takes to start
	linkSlowdown    = 8       // of a copy between devices
)

// Work estimates an op's time from its shapes alone, as the bytes that its device
// could move meanwhile. It serves to compare ops, and is the same on every machine.
func Work(o Op, in, out []array.Spec) float64 {
	var moved float64
	for _, specs := range [][]array.Spec{in, out} {
		for _, s := range specs {
			moved += float64(s.Bytes())
		}
	}
	switch o := o.(type) {
	case multiplier:
		if out[0].Len() > 0 {
			moved += o.products(in, out) / productsPerByte
		}
	case Transfer:
		moved *= linkSlowdown
	}
	return launchBytes + moved
}

// dots returns the products in a result for which each row of x is multiplied by something.
func dots(x, result array.Spec) float64 { return float64(result.Len()) * float64(x.Shape[x.Rank()-1]) }

// filters returns the products of a weight whose first axis is the channels of the images.
func filters(images, weight array.Spec) float64 {
	return float64(images.Len()) * float64(array.Product(weight.Shape[1:]))
}

// rows returns the products of each row of x with the whole of some weights.
func rows(x array.Spec, weights int) float64 {
	return float64(array.Product(x.Shape[:x.Rank()-1])) * float64(weights)
}

func (MatMul) products(in, out []array.Spec) float64          { return dots(in[0], out[0]) }
func (Linear) products(in, out []array.Spec) float64          { return dots(in[0], out[0]) }
func (QuantizedLinear) products(in, out []array.Spec) float64 { return dots(in[0], out[0]) }
func (Conv2D) products(in, out []array.Spec) float64          { return filters(out[0], in[1]) }

func (o Conv) products(in, out []array.Spec) float64 {
	if o.Transposed {
		return filters(in[0], in[1])
	}
	return filters(out[0], in[1])
}

func (o Attention) products(in, _ []array.Spec) float64 {
	s := o.shape(in)
	return float64(array.Product(s.Batch)) * float64(s.Queries) * float64(s.Keys) * float64(s.Width+s.Outputs)
}

func (Recurrent) products(in, _ []array.Spec) float64 { return rows(in[0], in[1].Len()+in[2].Len()) }

func (o LinearCrossEntropy) products(in, _ []array.Spec) float64 {
	passes := 1
	for _, ahead := range []bool{o.Ahead.Input, o.Ahead.Weight} {
		if ahead {
			passes++
		}
	}
	return rows(in[1], passes*in[2].Len())
}
