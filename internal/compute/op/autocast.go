package op

import (
	"slices"

	"github.com/gox-notebook/gox/internal/compute/array"
)

// A Precision is what an op's float inputs are converted to under Autocast.
type Precision uint8

// The precisions.
const (
	AsGiven   Precision = iota
	InHalf              // the half that Autocast was given
	InFloat32           // Float32
)

// An Autocaster has its inputs converted under Autocast. Any other op takes them as given.
type Autocaster interface {
	Autocast() Precision
}

// Autocast changes the dtypes of in to those that o takes under an Autocast to half.
// It leaves an op on Float64 alone.
func Autocast(o Op, half array.DType, in []array.Spec) {
	caster, ok := o.(Autocaster)
	if !ok || caster.Autocast() == AsGiven || slices.ContainsFunc(in, func(s array.Spec) bool { return s.DType == array.Float64 }) {
		return
	}
	dtype := half
	if caster.Autocast() == InFloat32 {
		dtype = array.Float32
	}
	switch o := o.(type) {
	case Attention: // whose bias is only added to float32 scores
		_, _, _, before := o.masks(len(in))
		in = in[:before]
	case LayerNorm, GroupNorm, RMSNorm: // whose weight promotes the result, with no copy of the input
		if len(in) > 1 {
			in = in[1:]
		}
	}
	for i := range in {
		if in[i].DType.IsFloat() {
			in[i].DType = dtype
		}
	}
}

// These follow PyTorch on a GPU, and on its CPU for the ops that a GPU has no halves for.

func (MatMul) Autocast() Precision    { return InHalf }
func (Linear) Autocast() Precision    { return InHalf }
func (Conv2D) Autocast() Precision    { return InHalf }
func (Conv) Autocast() Precision      { return InHalf }
func (Recurrent) Autocast() Precision { return InHalf }
func (Attention) Autocast() Precision { return InHalf }

func (Softmax) Autocast() Precision   { return InFloat32 }
func (LayerNorm) Autocast() Precision { return InFloat32 }
func (GroupNorm) Autocast() Precision { return InFloat32 }
func (RMSNorm) Autocast() Precision   { return InFloat32 }
func (CTC) Autocast() Precision       { return InFloat32 }
func (CumSum) Autocast() Precision    { return InFloat32 }
func (CumProd) Autocast() Precision   { return InFloat32 }
func (Fourier) Autocast() Precision   { return InFloat32 }
func (Resize) Autocast() Precision    { return InFloat32 }
func (Solve) Autocast() Precision     { return InFloat32 }
func (Det) Autocast() Precision       { return InFloat32 }
func (Cholesky) Autocast() Precision  { return InFloat32 }
func (QR) Autocast() Precision        { return InFloat32 }
func (Eigh) Autocast() Precision      { return InFloat32 }
func (SVD) Autocast() Precision       { return InFloat32 }

func (o ClassLoss) Autocast() Precision {
	if o.half != 0 {
		return AsGiven
	}
	return InFloat32
}

func (m Map) Autocast() Precision {
	switch m.Func {
	case Exp, Expm1, Log, Log1p, Log2, Log10, Pow, Reciprocal, Rsqrt, Softplus, Tan, Asin, Acos, Sinh, Cosh, BinaryCrossEntropy:
		return InFloat32
	case PReLU:
		return InHalf
	}
	return AsGiven
}

func (o Reduce) Autocast() Precision {
	switch o.Kind {
	case Sum, Prod, Norm, LogSumExp:
		return InFloat32
	}
	return AsGiven
}
