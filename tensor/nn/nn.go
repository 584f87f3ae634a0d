// Package nn has layers and losses, and what works on a whole model: finding its
// parameters, moving, saving and loading it. Semantics, names in files and default
// initialisation are PyTorch's.
//
// A model is any value. Its tensors are found by walking its fields, so a struct
// of your own needs no registration:
//
//	type Net struct{ Hidden, Out *nn.Linear }
//
//	func (n *Net) Forward(x *tensor.Tensor) *tensor.Tensor {
//		return n.Out.Forward(n.Hidden.Forward(x).ReLU())
//	}
//
// Invariants:
//   - A layer of this package neither keeps, frees nor changes its input. It returns
//     a fresh handle and frees its temporaries, also when it panics.
//   - A handle that your own module was given or returned is freed for you only in
//     a cell, and only if the module provably did not keep it.
//   - Loading and moving keep each handle, and change nothing if they fail. The one
//     exception, a read that fails midway, makes the model unusable.
//   - Misuse panics with a *tensor.Error, as in an op.
package nn

import (
	"reflect"
	"strings"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/tensor"
)

// A Module is a layer or a whole model.
type Module interface {
	Forward(x *tensor.Tensor) *tensor.Tensor
}

// Func makes a function a Module. The layers that it captures are part of the model,
// as are those of any func in a field. A tensor that it captures outside a layer is
// a constant, and compiled code does not capture a package's variables.
type Func func(x *tensor.Tensor) *tensor.Tensor

// Forward calls f.
func (f Func) Forward(x *tensor.Tensor) *tensor.Tensor { return f(x) }

// Sequential applies its modules in order. They are named by position, from 0.
type Sequential []Module

// Forward frees each result once the next layer has used it, unless a module of
// your own may have kept it.
func (s Sequential) Forward(x *tensor.Tensor) *tensor.Tensor {
	p := pass{input: x, x: x}
	defer func() {
		if p.own.Free(); p.slot != nil {
			if failure := recover(); failure != nil {
				s.blame(p.slot, failure)
				panic(failure)
			}
		}
	}()
	p.through(s, 0)
	if p.own == nil {
		return alias(p.x)
	}
	p.own = nil
	return p.x
}

// A pass is a value on its way through a Sequential, and those nested in it.
type pass struct {
	input, x *tensor.Tensor
	own      *tensor.Tensor // x, if nothing else can have that handle
	slot     *Module        // of the module that is running
}

// maxNesting stops a Sequential that holds itself before the stack overflows, which
// would end the process.
const maxNesting = 100_000

func (p *pass) through(s Sequential, depth int) {
	if depth > maxNesting {
		fail("Sequential", tensor.ErrValue, "it is nested more than %d deep, so it probably holds itself", maxNesting)
	}
	summary := summarizing()
	for i, m := range s {
		from := summary.stepsSoFar()
		if nested, ok := m.(Sequential); ok {
			p.through(nested, depth+1)
		} else if !isNil(m) {
			p.slot = &s[i]
			p.step(m)
			p.slot = nil
		} else {
			fail("Sequential", tensor.ErrValue, "module %d is nil", i)
		}
		if summary != nil {
			summary.note(&s[i], p.x, layerRun{from: from, to: summary.stepsSoFar()})
		}
	}
}

func (p *pass) step(m Module) {
	if !isTidy(m) {
		p.stepUnknown(m)
		return
	}
	if layer, ok := m.(overwriter); ok && p.own != nil {
		p.x = layer.forward(p.x, applyLast)
	} else {
		p.x = m.Forward(p.x)
	}
	p.own.Free()
	p.own = p.x
}

// stepUnknown is step for a module that may keep its input or its result. Only an
// interpreter can tell that it did not.
func (p *pass) stepUnknown(m Module) {
	if p.x == p.input {
		p.x = alias(p.x) // the caller may free its own
		p.own = p.x
	}
	lent, since := (*core.Tensor)(p.own), pool.LastSerial()
	p.own = nil
	if p.x = m.Forward(p.x); (*core.Tensor)(p.x).IsTransferred(since) {
		lent.FreeUnlessEscaped()
		p.own = p.x
	}
}

// isNil also finds a layer that was declared and never made. A nil pointer to a type
// of the user's may have a Forward that works.
func isNil(m Module) bool {
	if f, ok := m.(Func); ok || m == nil {
		return f == nil
	}
	v := reflect.ValueOf(m)
	return v.Kind() == reflect.Pointer && v.IsNil() && isTidy(m)
}

// mustExist fails for a layer, such as a field of a model, that was never made.
func mustExist[T any](layer *T) {
	if layer == nil {
		name := reflect.TypeFor[T]().Name()
		fail(name, tensor.ErrValue, "the layer is nil; make it before calling Forward")
	}
}

// An overwriter is a layer whose result can take the place of its input.
type overwriter interface {
	forward(x *tensor.Tensor, run applier) *tensor.Tensor
}

var (
	ownPath = reflect.TypeFor[Func]().PkgPath()
	// libraryPath is the prefix of this package and its siblings.
	libraryPath = strings.TrimSuffix(ownPath, "nn")
	zooPath     = libraryPath + "zoo"
)

// isTidy reports whether a module is known to keep the invariants above. It goes
// by the concrete type, since a marker method would be inherited by embedding.
func isTidy(m Module) bool {
	t := reflect.TypeOf(m)
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t != reflect.TypeFor[Func]() && (t.PkgPath() == ownPath || t.PkgPath() == zooPath)
}

// An applier is apply or applyLast.
type applier func(o op.Op, in ...*tensor.Tensor) *tensor.Tensor

func apply(o op.Op, in ...*tensor.Tensor) *tensor.Tensor {
	return (*tensor.Tensor)(core.Apply(o, inner(in)...))
}

// applyLast frees the first input, and may reuse its memory.
func applyLast(o op.Op, in ...*tensor.Tensor) *tensor.Tensor {
	return (*tensor.Tensor)(core.ApplyLast(o, inner(in)...))
}

func inner(tensors []*tensor.Tensor) []*core.Tensor {
	return lists.Map(tensors, func(t *tensor.Tensor) *core.Tensor { return (*core.Tensor)(t) })
}

// plus appends the optional inputs that are present.
func plus(in []*tensor.Tensor, optional ...*tensor.Tensor) []*tensor.Tensor {
	for _, t := range optional {
		if t != nil {
			in = append(in, t)
		}
	}
	return in
}

func alias(x *tensor.Tensor) *tensor.Tensor { return apply(op.Alias{}, x) }

// infoOf describes t, whose shape must not be changed, or panics in op's name.
func infoOf(op string, t *tensor.Tensor) core.Info { return (*core.Tensor)(t).MustInfo(op) }

func fail(op string, kind error, format string, args ...any) {
	panic(errs.Errorf(op, kind, format, args...))
}
