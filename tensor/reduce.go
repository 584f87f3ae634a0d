package tensor

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/compute/op"
)

func (t *Tensor) reduce(kind *op.Reduction, axes []int, keep bool) *Tensor {
	o := op.Reduce{Kind: kind, Axes: slices.Clone(axes), Keep: keep}
	if kind == op.Var || kind == op.Std {
		o.Correction = 1
	}
	return t.apply(o)
}

// Sum returns the sum over the given axes, or over all if none is given.
// Integers and Bool give Int64. Floats are added in float64, so the error does
// not grow with their number.
func (t *Tensor) Sum(axes ...int) *Tensor { return t.reduce(op.Sum, axes, false) }

// SumKeep is Sum, but leaves the axes in, at length 1.
func (t *Tensor) SumKeep(axes ...int) *Tensor { return t.reduce(op.Sum, axes, true) }

// Mean returns the mean over the given axes, or all. Integers and Bool give Float32.
func (t *Tensor) Mean(axes ...int) *Tensor { return t.reduce(op.Mean, axes, false) }

// MeanKeep is Mean, but leaves the axes in, at length 1.
func (t *Tensor) MeanKeep(axes ...int) *Tensor { return t.reduce(op.Mean, axes, true) }

// Prod returns the product over the given axes, or all. Integers and Bool give Int64.
func (t *Tensor) Prod(axes ...int) *Tensor { return t.reduce(op.Prod, axes, false) }

// ProdKeep is Prod, but leaves the axes in, at length 1.
func (t *Tensor) ProdKeep(axes ...int) *Tensor { return t.reduce(op.Prod, axes, true) }

// Max returns the greatest element over the given axes, or all. NaN wins.
func (t *Tensor) Max(axes ...int) *Tensor { return t.reduce(op.Max, axes, false) }

// MaxKeep is Max, but leaves the axes in, at length 1.
func (t *Tensor) MaxKeep(axes ...int) *Tensor { return t.reduce(op.Max, axes, true) }

// Min returns the least element over the given axes, or all. NaN wins.
func (t *Tensor) Min(axes ...int) *Tensor { return t.reduce(op.Min, axes, false) }

// MinKeep is Min, but leaves the axes in, at length 1.
func (t *Tensor) MinKeep(axes ...int) *Tensor { return t.reduce(op.Min, axes, true) }

// ArgMax returns the Int64 index of the first greatest element along an axis. With
// several axes, or none for all, it counts through them in row-major order.
func (t *Tensor) ArgMax(axes ...int) *Tensor { return t.reduce(op.ArgMax, axes, false) }

// ArgMaxKeep is ArgMax, but leaves the axes in, at length 1.
func (t *Tensor) ArgMaxKeep(axes ...int) *Tensor { return t.reduce(op.ArgMax, axes, true) }

// ArgMin returns the index of the first least element, as ArgMax does.
func (t *Tensor) ArgMin(axes ...int) *Tensor { return t.reduce(op.ArgMin, axes, false) }

// ArgMinKeep is ArgMin, but leaves the axes in, at length 1.
func (t *Tensor) ArgMinKeep(axes ...int) *Tensor { return t.reduce(op.ArgMin, axes, true) }

// Any returns whether any element is non-zero over the given axes, or all.
func (t *Tensor) Any(axes ...int) *Tensor { return t.reduce(op.Any, axes, false) }

// AnyKeep is Any, but leaves the axes in, at length 1.
func (t *Tensor) AnyKeep(axes ...int) *Tensor { return t.reduce(op.Any, axes, true) }

// All returns whether every element is non-zero over the given axes, or all.
func (t *Tensor) All(axes ...int) *Tensor { return t.reduce(op.All, axes, false) }

// AllKeep is All, but leaves the axes in, at length 1.
func (t *Tensor) AllKeep(axes ...int) *Tensor { return t.reduce(op.All, axes, true) }

// Var returns the sample variance, which divides by n-1, over the given axes, or all.
func (t *Tensor) Var(axes ...int) *Tensor { return t.reduce(op.Var, axes, false) }

// VarKeep is Var, but leaves the axes in, at length 1.
func (t *Tensor) VarKeep(axes ...int) *Tensor { return t.reduce(op.Var, axes, true) }

// Std returns the square root of Var.
func (t *Tensor) Std(axes ...int) *Tensor { return t.reduce(op.Std, axes, false) }

// StdKeep is Std, but leaves the axes in, at length 1.
func (t *Tensor) StdKeep(axes ...int) *Tensor { return t.reduce(op.Std, axes, true) }

// LogSumExp returns Log(Sum(Exp(t))) over the given axes, or all, without overflow.
func (t *Tensor) LogSumExp(axes ...int) *Tensor { return t.reduce(op.LogSumExp, axes, false) }

// LogSumExpKeep is LogSumExp, but leaves the axes in, at length 1.
func (t *Tensor) LogSumExpKeep(axes ...int) *Tensor { return t.reduce(op.LogSumExp, axes, true) }

// PopVar returns the population variance, which divides by n as NumPy's var does,
// over the given axes, or all.
func (t *Tensor) PopVar(axes ...int) *Tensor { return t.population(op.Var, axes, false) }

// PopVarKeep is PopVar, but leaves the axes in, at length 1.
func (t *Tensor) PopVarKeep(axes ...int) *Tensor { return t.population(op.Var, axes, true) }

// PopStd returns the square root of PopVar.
func (t *Tensor) PopStd(axes ...int) *Tensor { return t.population(op.Std, axes, false) }

// PopStdKeep is PopStd, but leaves the axes in, at length 1.
func (t *Tensor) PopStdKeep(axes ...int) *Tensor { return t.population(op.Std, axes, true) }

func (t *Tensor) population(kind *op.Reduction, axes []int, keep bool) *Tensor {
	return t.apply(op.Reduce{Kind: kind, Axes: slices.Clone(axes), Keep: keep})
}

// Norm returns the square root of the sum of squares over the given axes, or all,
// without overflow on the way. Integers and Bool give Float32.
func (t *Tensor) Norm(axes ...int) *Tensor { return t.norm("Norm", 2, axes, false) }

// NormKeep is Norm, but leaves the axes in, at length 1.
func (t *Tensor) NormKeep(axes ...int) *Tensor { return t.norm("Norm", 2, axes, true) }

// PNorm is Norm for another power of the magnitudes. A p of 0 counts those that
// are not zero, and math.Inf(1) finds the greatest.
func (t *Tensor) PNorm(p float64, axes ...int) *Tensor { return t.norm("PNorm", p, axes, false) }

// PNormKeep is PNorm, but leaves the axes in, at length 1.
func (t *Tensor) PNormKeep(p float64, axes ...int) *Tensor { return t.norm("PNorm", p, axes, true) }

func (t *Tensor) norm(name string, p float64, axes []int, keep bool) *Tensor {
	s := scope{name: name}
	defer s.end()
	dtype := DType(s.info(t).DType.Floating())
	switch {
	case !(p >= 0):
		s.fail(ErrValue, "p is %v, want 0 or more", p)
	case p == 0:
		return s.temp(s.temp(t.Ne(0)).reduce(op.Sum, axes, keep)).As(dtype)
	case p == 1:
		return s.temp(s.temp(t.As(dtype)).Abs()).reduce(op.Sum, axes, keep)
	case math.IsInf(p, 1):
		return s.temp(s.temp(t.As(dtype)).Abs()).reduce(op.Max, axes, keep)
	}
	return t.apply(op.Reduce{Kind: op.Norm, Axes: slices.Clone(axes), Keep: keep, Power: p})
}
