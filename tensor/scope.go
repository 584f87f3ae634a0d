package tensor

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/storage"
)

// A scope is one call of a function that is built on other ops. It frees the
// temporaries, and has errors name the function that the user called:
//
//	s := scope{name: "Outer"}
//	defer s.end()
type scope struct {
	name        string
	temporaries []*Tensor
	checks      uint64 // 1 more than core.LateChecks was at the first info, or 0
}

// temp returns t, and frees it when the scope ends.
func (s *scope) temp(t *Tensor) *Tensor {
	s.temporaries = append(s.temporaries, t)
	return t
}

// keep makes a result of a temporary, once nothing more can fail.
func (s *scope) keep(result *Tensor) *Tensor {
	s.temporaries = slices.DeleteFunc(s.temporaries, func(t *Tensor) bool { return t == result })
	return result
}

// keepBoth takes two, so that both are made before either is kept.
func (s *scope) keepBoth(a, b *Tensor) (*Tensor, *Tensor) { return s.keep(a), s.keep(b) }

func (s *scope) end() {
	for _, t := range s.temporaries {
		t.Free()
	}
	if s.checks != 0 && core.LateChecks() >= s.checks {
		core.NameChecks(s.checks-1, s.name)
	}
	if value := recover(); value != nil {
		switch err := value.(type) {
		case *Error:
			core.Rename(err, s.name)
		case *storage.OutOfMemoryError:
			err.Op = s.name
		}
		panic(value)
	}
}

func (s *scope) fail(kind error, format string, args ...any) {
	panic(errs.Errorf(s.name, kind, format, args...))
}

func (s *scope) info(t *Tensor) core.Info {
	if s.checks == 0 {
		s.checks = core.LateChecks() + 1
	}
	return t.core().MustInfo(s.name)
}

// axis returns t's shape, which must not be changed, and one of its axes counted
// from the start.
func (s *scope) axis(t *Tensor, axis int) ([]int, int) {
	shape := s.info(t).Shape
	return shape, array.CheckAxis(s.name, axis, shape)
}

// beside returns a Maker for t's device.
func (s *scope) beside(t *Tensor, dtype DType) Maker {
	return Maker{device: s.info(t).Device, dtype: array.DType(dtype)}
}

// tensorFor returns an operand of type any, as a tensor if it is a Go number. It
// is to be stored in a tensor like t, so it must be of no higher kind.
func (s *scope) tensorFor(t *Tensor, arg any) *Tensor {
	given, number := operand(s.name, arg)
	if number == (array.Scalar{}) {
		return (*Tensor)(given)
	}
	info := s.info(t)
	if !info.DType.IsFloat() && !info.DType.Has(number) {
		s.fail(ErrValue, "%v cannot hold %v", info.DType, number)
	}
	return s.temp((*Tensor)(core.Create(info.Device, op.Full{Spec: array.Spec{DType: info.DType}, Value: number})))
}

// mustHold fails if an integer dtype cannot hold all of a wider tensor's elements.
func (s *scope) mustHold(dtype array.DType, t *Tensor) {
	from := s.info(t).DType
	if dtype.Holds(from) || from.IsFloat() {
		return
	}
	if core.Tracing() {
		s.fail(ErrDType, "the value is %v, and under Trace there is no telling if %v holds it; convert one with As", from, dtype)
	}
	if lost := s.temp(s.temp(t.As(DType(dtype))).Ne(t)); s.temp(lost.Any()).Bool() && callctx.Dry() == nil {
		first := s.temp(lost.ArgMax()).Int64()
		s.fail(ErrValue, "%d is out of range for %v", s.temp(s.temp(t.Reshape(-1)).At(int(first))).Int64(), dtype)
	}
}

func apply(o op.Op, in ...*Tensor) *Tensor { return (*Tensor)(core.Apply(o, toCore(in)...)) }
