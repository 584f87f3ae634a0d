package tensor

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/op"
)

// Assign sets t's elements to a Go number, or to those of a *Tensor, which is
// broadcast and converted, and may overlap t or be on another device. Every view
// of those elements sees the change:
//
//	x.Slice(0, 2, 4).Assign(0)
//
// Like the in-place methods, it either changes all of the elements or none.
func (t *Tensor) Assign(u any) {
	source, constant := operand("Assign", u)
	if constant != (array.Scalar{}) {
		info := t.core().MustInfo("Assign")
		source = Maker{device: info.Device}.create("Assign", op.Full{Spec: array.Spec{DType: info.DType}, Value: constant}).core()
		defer source.Free()
	}
	core.Assign("Assign", t.core(), source)
}

func (t *Tensor) inPlace(name string, f *op.Func, operands ...any) {
	m := op.Map{Func: f}
	in := t.bind(name, &m, make([]*core.Tensor, 0, cpu.MaxOperands), operands)
	core.ApplyInPlace(name, m.Op(), in...)
}

// AddInPlace sets t to t + u. The result must have t's shape, and cannot be a
// float if t is not.
func (t *Tensor) AddInPlace(u any) { t.inPlace("AddInPlace", op.Add, u) }

// SubInPlace sets t to t - u, as AddInPlace does.
func (t *Tensor) SubInPlace(u any) { t.inPlace("SubInPlace", op.Sub, u) }

// MulInPlace sets t to t * u, as AddInPlace does.
func (t *Tensor) MulInPlace(u any) { t.inPlace("MulInPlace", op.Mul, u) }

// DivInPlace sets t to t / u, as AddInPlace does.
func (t *Tensor) DivInPlace(u any) { t.inPlace("DivInPlace", op.Div, u) }

// ModInPlace sets t to t % u, as AddInPlace does.
func (t *Tensor) ModInPlace(u any) { t.inPlace("ModInPlace", op.Mod, u) }

// PowInPlace sets t to t to the power u, as AddInPlace does.
func (t *Tensor) PowInPlace(u any) { t.inPlace("PowInPlace", op.Pow, u) }

// ClampInPlace limits t to the range from low to high, as AddInPlace does.
func (t *Tensor) ClampInPlace(low, high any) { t.inPlace("ClampInPlace", op.Clamp, low, high) }

// ReLUInPlace sets t's negative elements to 0.
func (t *Tensor) ReLUInPlace() { t.inPlace("ReLUInPlace", op.ReLU) }
