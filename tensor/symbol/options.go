package symbol

import (
	"maps"
	"slices"

	"github.com/gox-notebook/gox/tensor"
)

// An Option adjusts Bind or Hybridize. One that does not apply to the call is an
// error. The zero Option does nothing.
type Option struct {
	name, of string
	apply    func(*settings)
}

type settings struct {
	args                    map[string]*tensor.Tensor
	grad                    bool
	wanted                  []string
	recompute, allowMissing bool
	shareWith               *Executor
	static                  bool
}

func settle(op string, options []Option) (s settings) {
	for _, o := range options {
		if o.apply == nil {
			continue
		}
		if o.of != op {
			fail(op, tensor.ErrValue, "symbol.%s applies only to %s", o.name, o.of)
		}
		o.apply(&s)
	}
	return s
}

// Args gives an executor its weights, statistics and labels. It uses these very
// handles and never frees them. Names that the graph does not have are passed over.
func Args(args map[string]*tensor.Tensor) Option {
	args = maps.Clone(args)
	return Option{"Args", "Bind", func(s *settings) {
		if s.args == nil {
			s.args = map[string]*tensor.Tensor{}
		}
		maps.Copy(s.args, args)
	}}
}

// AllowMissing has an executor make the weights and labels that [Args] lacks.
func AllowMissing() Option {
	return Option{"AllowMissing", "Bind", func(s *settings) { s.allowMissing = true }}
}

// WithGrad binds for training: Forward uses each batch's statistics and dropout,
// and Backward gives the gradients of the named variables, or if there are none, of
// every weight.
func WithGrad(names ...string) Option {
	names = slices.Clone(names)
	return Option{"WithGrad", "Bind", func(s *settings) { s.grad, s.wanted = true, append(s.wanted, names...) }}
}

// Recompute has training keep about √n of its n activations, and compute the rest
// again in Backward. That costs one more forward pass, and gives the same gradients.
func Recompute() Option {
	return Option{"Recompute", "Bind", func(s *settings) { s.recompute = true }}
}

// ShareArena has an executor use the arena of another, of any graph, so that the two
// need only the larger. Their passes take turns, and Backward must come before the
// other's next Forward.
func ShareArena(with *Executor) Option {
	return Option{"ShareArena", "Bind", func(s *settings) {
		if s.shareWith = with; with == nil {
			fail("Bind", tensor.ErrValue, "ShareArena: the executor is nil")
		}
	}}
}

// StaticAlloc has a hybridized module keep one arena between calls, no larger than
// its largest cached plan needs. A call that finds it in use borrows from the pool.
func StaticAlloc() Option {
	return Option{"StaticAlloc", "Hybridize", func(s *settings) { s.static = true }}
}
