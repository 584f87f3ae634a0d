package nn

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
)

const maskOptions = "Causal Allow KeyPadding ScoreBias Scale"

// Attention returns softmax(query·keyᵀ/√width)·value, for a query of shape
// [... queries width], a key [... keys width] and a value [... keys outputs].
// A query from which every key is hidden gives zeros.
// Options: [Causal], [Allow], [KeyPadding], [ScoreBias], [Scale], [DropRate].
func Attention(query, key, value *tensor.Tensor, options ...Option) *tensor.Tensor {
	s := settle("Attention", maskOptions+" DropRate", options)
	q, k, v := infoOf(s.op, query).Shape, infoOf(s.op, key).Shape, infoOf(s.op, value).Shape
	if min(len(q), len(k), len(v)) < 2 || q[len(q)-1] != k[len(k)-1] || k[len(k)-2] != v[len(v)-2] {
		fail(s.op, tensor.ErrShape, "got shapes %v, %v and %v, want [... queries width], [... keys width] and [... keys outputs]", q, k, v)
	}
	return s.attend(query, key, value, &Dropout{Rate: s.dropRate, Training: true})
}

func (s *settings) attend(query, key, value *tensor.Tensor, dropout *Dropout) *tensor.Tensor {
	var temps scratch.List
	defer temps.Free()
	scale := 1 / math.Sqrt(float64(query.Dim(-1)))
	if s.scale != nil {
		scale = *s.scale
	}
	scaled := temps.Add(query.Mul(scale))
	scores := temps.Add(scaled.MatMul(temps.Add(key.T())))
	scaled.Free()
	bias, blind := s.bias(&temps, scores)
	if bias != nil {
		scores = temps.Add(applyLast(op.Add.Op(), scores, bias))
		bias.Free()
	}
	weights := temps.Add(dropout.forward(applyLast(op.Softmax{Axis: -1}, scores), applyLast))
	if blind == nil {
		return weights.MatMul(value)
	}
	return tensor.Where(blind, 0, temps.Add(weights.MatMul(value)))
}

// bias returns what the masks add to the scores, or nil. blind marks the queries
// that see no key, if there can be any; their bias is 0, so that no NaN arises.
func (s *settings) bias(temps *scratch.List, scores *tensor.Tensor) (bias, blind *tensor.Tensor) {
	if !s.causal && s.allow == nil && s.keyPadding == nil && s.scoring == nil {
		return nil, nil
	}
	shape, on, hidden := scores.Shape(), tensor.On(scores.Device()), math.Inf(-1)
	check := func(name string, mask *tensor.Tensor, isBool bool) {
		switch info := infoOf(s.op, mask); {
		case isBool && info.DType != array.Bool:
			fail(s.op, tensor.ErrDType, "the mask of %s is %v, want bool; ScoreBias takes floats", name, info.DType)
		case !isBool && !info.DType.IsFloat():
			fail(s.op, tensor.ErrDType, "the mask of %s is %v, want floats; Allow takes bool", name, info.DType)
		case !array.BroadcastsTo(info.Shape, shape):
			fail(s.op, tensor.ErrShape, "the mask of %s has shape %v, which does not broadcast to the scores' %v", name, info.Shape, shape)
		}
	}
	queries, keys := shape[len(shape)-2], shape[len(shape)-1]
	bias = temps.Add(on.Of(scores.DType()).Zeros(1, 1))
	if s.scoring != nil {
		check("ScoreBias", s.scoring, false)
		bias = temps.Add(temps.Add(s.scoring.As(scores.DType())).Add(bias))
	}
	if s.causal {
		positions := func(n int) *tensor.Tensor { return temps.Add(on.Of(tensor.Int64).Arange(n)) }
		later := temps.Add(positions(keys).Gt(temps.Add(positions(queries).Unsqueeze(1))))
		bias = temps.Add(tensor.Where(later, hidden, bias))
	}
	if s.allow != nil {
		check("Allow", s.allow, true)
		bias = temps.Add(tensor.Where(s.allow, bias, hidden))
	}
	if s.keyPadding != nil {
		mask := s.keyPadding
		if mask.Rank() == 2 && len(shape) > 2 && slices.Equal(mask.Shape(), []int{shape[0], keys}) {
			mask = temps.Add(mask.Reshape(slices.Concat(shape[:1], slices.Repeat([]int{1}, len(shape)-2), []int{keys})...))
		} else if !slices.Equal(mask.Shape(), []int{keys}) {
			fail(s.op, tensor.ErrShape, "the mask of KeyPadding has shape %v, want [batch keys] for scores of shape %v", mask.Shape(), shape)
		}
		check("KeyPadding", mask, true)
		bias = temps.Add(tensor.Where(mask, hidden, bias))
	}
	if s.allow == nil && s.keyPadding == nil && s.scoring == nil {
		return bias, nil // every query sees the first key
	}
	blind = temps.Add(temps.Add(bias.Eq(hidden)).AllKeep(-1))
	return temps.Add(tensor.Where(blind, 0, bias)), blind
}

// MultiheadAttention is PyTorch's layer with batch_first: it takes sequences of
// shape [batch length width], or one of shape [length width].
type MultiheadAttention struct {
	InProjWeight *tensor.Tensor // [3·width width]: for queries, keys and values
	InProjBias   *tensor.Tensor // [3·width], or nil
	OutProj      *Linear

	heads   int
	causal  bool
	dropout Dropout
}

// NewMultiheadAttention returns a layer whose heads share the width equally.
// Options: [Causal], [NoBias], and [DropRate], which applies while training.
func NewMultiheadAttention(width, heads int, options ...Option) *MultiheadAttention {
	s := settle("NewMultiheadAttention", "Causal NoBias DropRate", options)
	s.positive("width and number of heads", width, heads)
	if width%heads != 0 {
		fail(s.op, tensor.ErrShape, "a width of %d cannot be split among %d heads", width, heads)
	}
	var made scratch.List
	defer made.Free()
	a := &MultiheadAttention{heads: heads, causal: s.causal, dropout: Dropout{Rate: s.dropRate}}
	a.InProjWeight = uniform(&made, math.Sqrt(6/float64(4*width)), 3*width, width) // Glorot's bound
	a.OutProj = &Linear{Weight: uniform(&made, 1/math.Sqrt(float64(width)), width, width)}
	if !s.noBias {
		a.InProjBias, a.OutProj.Bias = made.Add(tensor.Zeros(3*width)), made.Add(tensor.Zeros(width))
	}
	made.Keep()
	return a
}

// Forward has a sequence attend to itself.
func (a *MultiheadAttention) Forward(x *tensor.Tensor) *tensor.Tensor { return a.Attend(x, x, x) }

// Attend returns a vector for each query. The scores, to which masks are broadcast,
// have shape [batch heads queries keys]. For a batch, a mask of three axes is ambiguous,
// and an error, unless the first has length 1.
// Options: [Causal], [Allow], [KeyPadding], [ScoreBias], [Scale].
func (a *MultiheadAttention) Attend(query, key, value *tensor.Tensor, options ...Option) *tensor.Tensor {
	mustExist(a)
	s := settle("MultiheadAttention", maskOptions, options)
	s.causal = s.causal || a.causal
	if a.heads == 0 {
		fail(s.op, tensor.ErrValue, "make the layer with NewMultiheadAttention")
	}
	width := a.InProjWeight.Dim(-1)
	q, k, v := infoOf(s.op, query).Shape, infoOf(s.op, key).Shape, infoOf(s.op, value).Shape
	if rank := len(q); rank != 2 && rank != 3 || len(k) != rank || !slices.Equal(k, v) ||
		q[rank-1] != width || k[rank-1] != width || !slices.Equal(q[:rank-2], k[:rank-2]) {
		fail(s.op, tensor.ErrShape, "got shapes %v, %v and %v, want [batch queries %d], then [batch keys %[4]d] twice", q, k, v, width)
	}
	var temps, projections scratch.List
	defer temps.Free()
	defer projections.Free()
	batch := array.Product(q[:len(q)-2])
	for _, mask := range plus(nil, s.allow, s.scoring) {
		if shape := mask.Shape(); len(shape) == 3 && shape[0] > 1 && batch > 1 {
			fail(s.op, tensor.ErrShape, "a mask of shape %v could be for each sequence or for each head; make it [batch 1 queries keys] or [1 heads queries keys] with Unsqueeze", shape)
		}
	}
	project := func(x *tensor.Tensor, part int) *tensor.Tensor {
		var bias *tensor.Tensor
		if a.InProjBias != nil {
			bias = temps.Add(a.InProjBias.Slice(0, part*width, (part+1)*width))
		}
		y := projections.Add(Affine(x, temps.Add(a.InProjWeight.Slice(0, part*width, (part+1)*width)), bias))
		y = projections.Add(y.Reshape(batch, x.Dim(-2), a.heads, width/a.heads))
		return projections.Add(y.Transpose(1, 2))
	}
	y := temps.Add(s.attend(project(query, 0), project(key, 1), project(value, 2), &a.dropout))
	projections.Free()
	y = temps.Add(applyLast(op.Reshape{Shape: q}, applyLast(op.Transpose{A: 1, B: 2}, y)))
	return observed(a, a.OutProj.Forward(y))
}
