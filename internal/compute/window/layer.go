package window

import "fmt"

// A Conv describes a convolution. Groups divides In and Out, the channel counts.
type Conv struct {
	Batch, In, Out, Groups int
	H, W                   Axis
}

// InPlane returns the number of positions in an image of the input.
func (c *Conv) InPlane() int { return c.H.Size * c.W.Size }

// OutPlane returns the number of positions in an image of the output.
func (c *Conv) OutPlane() int { return c.H.Out() * c.W.Out() }

// Taps returns the number of positions in the kernel.
func (c *Conv) Taps() int { return c.H.Kernel * c.W.Kernel }

// Depth returns the number of weights of one output channel.
func (c *Conv) Depth() int { return c.In / c.Groups * c.Taps() }

// MustBeValid panics unless c is a convolution.
func (c *Conv) MustBeValid() {
	valid := func(a *Axis) bool { return a.valid() && !a.Ceil && a.Adaptive == 0 }
	if min(c.Batch, c.In, c.Out) < 0 || c.Groups < 1 || c.In%c.Groups != 0 || c.Out%c.Groups != 0 || !valid(&c.H) || !valid(&c.W) {
		panic(fmt.Sprintf("conv: invalid shape %+v", *c))
	}
}

// MustFit panics unless the lengths are those of the input, weights and output.
func (c *Conv) MustFit(input, weights, output int) {
	c.MustBeValid()
	got, want := [3]int{input, weights, output}, [3]int{c.Batch * c.In * c.InPlane(), c.Out * c.Depth(), c.Batch * c.Out * c.OutPlane()}
	if got != want {
		panic(fmt.Sprintf("conv: the input, weights and output have %v elements, want %v", got, want))
	}
}

// A Pool describes a pooling of Planes images: batch times channels.
type Pool struct {
	Planes int
	H, W   Axis
	// CountPadding divides averages by the window's size with its padding, as
	// PyTorch's count_include_pad does.
	CountPadding bool
}

// InPlane returns the number of positions in an image of the input.
func (p *Pool) InPlane() int { return p.H.Size * p.W.Size }

// MustFit panics unless the lengths are those of the input and output.
func (p *Pool) MustFit(input, output int) {
	if p.Planes < 0 || !p.H.valid() || !p.W.valid() {
		panic(fmt.Sprintf("pooling: invalid shape %+v", *p))
	}
	got, want := [2]int{input, output}, [2]int{p.Planes * p.InPlane(), p.Planes * p.H.Out() * p.W.Out()}
	if got != want {
		panic(fmt.Sprintf("pooling: the input and output have %v elements, want %v", got, want))
	}
}
