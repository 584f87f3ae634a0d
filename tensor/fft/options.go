package fft

import (
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
)

// An Option adjusts a transform. Each function lists those that it takes; any other is an
// error, never ignored. The zero Option does nothing.
type Option struct {
	name string
	set  func(*call)
}

// Length is that of the signal, along each axis. A transform cuts its input to fit, or pads it
// with zeros. It is PyTorch's n, s or length.
func Length(n ...int) Option {
	n = append([]int{}, n...)
	return Option{"Length", func(c *call) {
		if c.lengths = n; slices.ContainsFunc(n, func(n int) bool { return n < 1 }) {
			c.fail(tensor.ErrValue, "the length is %v, want at least 1", n)
		}
	}}
}

// Axis chooses the axis to transform, or the two.
func Axis(axes ...int) Option {
	axes = append([]int{}, axes...)
	return Option{"Axis", func(c *call) { c.axes = axes }}
}

// Ortho divides both a transform and its inverse by √n. Otherwise the inverse is divided by n.
func Ortho() Option { return Option{"Ortho", func(c *call) { c.normalize(1) }} }

// NormForward divides the transform by n, and not its inverse.
func NormForward() Option { return Option{"NormForward", func(c *call) { c.normalize(2) }} }

// Hop is the distance between frames. The default is a quarter of their size.
func Hop(samples int) Option { return Option{"Hop", func(c *call) { c.hop = &samples }} }

// Window multiplies each frame by a vector. A shorter one is centred among zeros.
func Window(window *tensor.Tensor) Option {
	return Option{"Window", func(c *call) {
		(*core.Tensor)(window).MustInfo(c.name)
		c.window = window
	}}
}

// NoCenter has the first frame start at the first sample. Otherwise it is centred there.
func NoCenter() Option { return Option{"NoCenter", func(c *call) { c.uncentred = true }} }

// PadWith says what a centred frame finds beyond the signal: a Go number or a [tensor.Border].
// The default is tensor.Reflect.
func PadWith(fill any) Option { return Option{"PadWith", func(c *call) { c.fill = &fill }} }

// Symmetric makes a window whose ends are equal, for a filter. Otherwise it is one period, for frames.
func Symmetric() Option { return Option{"Symmetric", func(c *call) { c.symmetric = true }} }

// From makes a window with a Maker's dtype and device.
func From(maker tensor.Maker) Option { return Option{"From", func(c *call) { c.maker = maker }} }

// A call has one function's settings and temporaries.
type call struct {
	name  string
	temps scratch.List

	axes, lengths        []int // nil unless given
	roots                int   // of the length, by which the forward transform is divided
	hop                  *int
	window               *tensor.Tensor
	fill                 *any
	uncentred, symmetric bool
	maker                tensor.Maker
}

// settle applies options, whose names must be among the space-separated ones.
func (c *call) settle(allowed string, options []Option) {
	for _, o := range options {
		if o.set == nil {
			continue
		}
		if names := strings.Fields(allowed); !slices.Contains(names, o.name) {
			c.fail(tensor.ErrValue, "the option %s does not apply; it takes %s", o.name, strings.Join(names, ", "))
		}
		o.set(c)
	}
}

// end frees the temporaries, and has an error name the function that the user called.
func (c *call) end() {
	c.temps.Free()
	if value := recover(); value != nil {
		switch err := value.(type) {
		case *tensor.Error:
			core.Rename(err, c.name)
		case *storage.OutOfMemoryError:
			err.Op = c.name
		}
		panic(value)
	}
}

func (c *call) fail(kind error, format string, args ...any) {
	panic(errs.Errorf(c.name, kind, format, args...))
}

func (c *call) info(t *tensor.Tensor) core.Info { return (*core.Tensor)(t).MustInfo(c.name) }

func (c *call) normalize(roots int) {
	if c.roots != 0 && c.roots != roots {
		c.fail(tensor.ErrValue, "got both Ortho and NormForward, want one")
	}
	c.roots = roots
}

func (c *call) rootsOf(inverse bool) int {
	if inverse {
		return 2 - c.roots
	}
	return c.roots
}

// perAxis returns the given list, which must be as long as the usual one, or else that.
func (c *call) perAxis(what string, given, usual []int) []int {
	if given == nil {
		return usual
	}
	if len(given) != len(usual) {
		c.fail(tensor.ErrValue, "got the %s %v, want %d of them", what, given, len(usual))
	}
	return given
}

func apply(o op.Op, x *tensor.Tensor) *tensor.Tensor {
	return (*tensor.Tensor)(core.Apply(o, (*core.Tensor)(x)))
}
