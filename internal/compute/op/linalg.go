package op

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cpu/linalg"
)

// matrices is the shape of a batch of them.
type matrices struct {
	batch      []int
	rows, cols int
}

func matricesOf(s array.Spec) matrices {
	rank := s.Rank()
	return matrices{s.Shape[:rank-2], s.Shape[rank-2], s.Shape[rank-1]}
}

func (m matrices) with(sizes ...int) []int { return slices.Concat(m.batch, sizes) }
func (m matrices) least() int              { return min(m.rows, m.cols) }

// inferMatrices checks input 0, and has integers converted to Float32.
func inferMatrices(s *Inference, square bool) (matrices, array.DType) {
	in := s.In[0]
	if in.Rank() < 2 {
		s.Fail(errs.ErrShape, "got shape %v, want matrices in the last two axes", in.Shape)
	}
	m := matricesOf(in)
	if square && m.rows != m.cols {
		s.Fail(errs.ErrShape, "got shape %v, want square matrices in the last two axes", in.Shape)
	}
	s.Cast(0, in.DType.Floating())
	return m, in.DType.Floating()
}

// A factorisation needs float64 space for each matrix: a copy, and some more.
type factorisation interface {
	Op
	extraSpace(m matrices, in []array.Spec) int
}

func spaceFor(o factorisation, in []array.Spec) int {
	m := matricesOf(in[0])
	return m.rows*m.cols + o.extraSpace(m, in)
}

func factoring(o factorisation, r *Run) *cpu.Factoring {
	space := spaceFor(o, lists.Map(r.In, func(v array.View) array.Spec { return v.Spec }))
	return &cpu.Factoring{Ctx: r.Ctx, Name: o.Name(), In: r.In, Out: r.Out, Work: r.Work, Space: space}
}

func (b *Backward) transposed(v Value) Value { return b.Apply(Transpose{A: -1, B: -2}, v) }

func (b *Backward) product(first Value, rest ...Value) Value {
	for _, v := range rest {
		first = b.Apply(MatMul{}, first, v)
	}
	return first
}

// unsqueezed gives v a new axis, counted from the end.
func (b *Backward) unsqueezed(v Value, axis int) Value {
	shape := v.Spec().Shape
	return b.Reshape(v, slices.Insert(slices.Clone(shape), len(shape)+1+axis, 1)...)
}

// mirrored returns the symmetric matrices that have v's lower triangles.
func (b *Backward) mirrored(v Value) Value {
	index := b.Apply(Arange{DType: array.Int64, Len: matricesOf(v.Spec()).rows})
	return b.Map(Where, b.Map(Ge, b.unsqueezed(index, -1), index), v, b.transposed(v))
}

// solve returns a⁻¹·v, for the gradient of an op.
func (b *Backward) solve(of Op, a, v Value) Value {
	return b.Apply(Solve{GradientOf: of.Name()}, a, v)
}

func (b *Backward) inverse(of Op, a Value) Value {
	spec := a.Spec()
	return b.solve(of, a, b.Apply(Expand{Shape: spec.Shape}, b.Apply(Eye{DType: spec.DType, N: matricesOf(spec).rows})))
}

// Solve finds the matrices x for which input 0 · x = input 1. The two have the
// same batch axes.
type Solve struct {
	// GradientOf names the op whose gradient this is part of. A gradient may be
	// huge or not finite, so it refuses only a matrix that is exactly singular.
	GradientOf string
}

func (Solve) Infer(s *Inference) {
	given := s.In[0].DType
	m, _ := inferMatrices(s, true)
	right := s.In[1].Shape
	if len(right) != s.In[0].Rank() || !slices.Equal(right[:len(right)-1], m.with(m.rows)) {
		s.Fail(errs.ErrShape, "shapes %v and %v do not match: the right-hand side must have %d rows", s.In[0].Shape, right, m.rows)
	}
	// Input 0 keeps its dtype, which says how near to singular it may be.
	dtype := array.Promote(given, s.In[1].DType).Floating()
	if s.Cast(1, dtype); dtype.IsHalf() {
		s.Cast(0, dtype)
	}
	s.Result(dtype, right)
}

func (Solve) extraSpace(m matrices, in []array.Spec) int {
	return m.rows*matricesOf(in[1]).cols + linalg.LUSpace(m.rows)
}

func (o Solve) nameInErrors() string {
	if o.GradientOf != "" {
		return "the gradient of " + o.GradientOf
	}
	return o.Name()
}

// limit returns the condition number at which rounding a's elements could change the answer entirely.
func (o Solve) limit(a array.Spec) float64 {
	switch {
	case o.GradientOf != "":
		return math.Inf(1)
	case a.DType == array.Float32:
		// The 1-norm overstates the condition of a large matrix, and the work itself is in float64.
		return 0x1p23 * max(1, float64(matricesOf(a).rows)/8)
	}
	return 0x1p52
}

func (o Solve) CPU(r *Run) {
	f := factoring(o, r)
	f.Name = o.nameInErrors()
	f.Solve(o.limit(r.In[0].Spec))
}

func (Solve) Saves(input int) Saved {
	if input == 0 {
		return inputAndOutput
	}
	return SavedInputs(0)
}

func (o Solve) Backward(b *Backward) {
	right := b.solve(o, b.transposed(b.Input(0)), b.Grad(0))
	if b.Needs(0) {
		b.Set(0, b.Map(Neg, b.product(right, b.transposed(b.Output(0)))))
	}
	if b.Needs(1) {
		b.Set(1, right)
	}
}

// Det is the determinant. With Log it has two outputs: the sign, and the
// logarithm of the magnitude.
type Det struct{ Log bool }

func (o Det) Name() string {
	if o.Log {
		return "LogDet"
	}
	return "Det"
}

func init() { register(Det{Log: true}) }

func (o Det) Infer(s *Inference) {
	m, dtype := inferMatrices(s, true)
	if s.Result(dtype, m.batch); o.Log {
		s.Result(dtype, m.batch)
	}
}

func (Det) extraSpace(m matrices, _ []array.Spec) int { return linalg.LUSpace(m.rows) }
func (o Det) CPU(r *Run)                              { factoring(o, r).Det(o.Log) }

func (Det) Saves(int) Saved { return SavedInputs(0) }

func (o Det) Backward(b *Backward) {
	var slope Value
	if o.Log {
		slope = b.transposed(b.inverse(o, b.Input(0)))
	} else {
		slope = b.Apply(cofactors{}, b.Input(0))
	}
	b.Set(0, b.Map(Mul, slope, b.unsqueezed(b.unsqueezed(b.Grad(len(b.Out)-1), -1), -1)))
}

// cofactors is the slope of the determinant, which a singular matrix has too.
type cofactors struct{}

func (cofactors) Infer(s *Inference) {
	_, dtype := inferMatrices(s, true)
	s.Result(dtype, s.In[0].Shape)
}

func (cofactors) extraSpace(m matrices, _ []array.Spec) int { return linalg.AdjugateSpace(m.rows) }
func (o cofactors) CPU(r *Run)                              { factoring(o, r).Cofactors() }

// Cholesky is the lower triangular l for which l·lᵀ is the symmetric input.
type Cholesky struct{}

func (Cholesky) Infer(s *Inference) {
	_, dtype := inferMatrices(s, true)
	s.Result(dtype, s.In[0].Shape)
}

func (Cholesky) extraSpace(matrices, []array.Spec) int { return 0 }
func (o Cholesky) CPU(r *Run)                          { factoring(o, r).Cholesky() }
func (Cholesky) Saves(int) Saved                       { return SavedOutputs(0) }

// Backward is ½ l⁻ᵀ · mirrored(lᵀ·g) · l⁻¹.
func (o Cholesky) Backward(b *Backward) {
	upper := b.transposed(b.Output(0))
	half := b.solve(o, upper, b.Map(Mul, b.mirrored(b.product(upper, b.Grad(0))), Number(0.5)))
	b.Set(0, b.solve(o, upper, b.transposed(half)))
}

// QR is the reduced factorisation: orthonormal columns, and an upper triangle.
type QR struct{}

func (QR) Infer(s *Inference) {
	m, dtype := inferMatrices(s, false)
	s.Result(dtype, m.with(m.rows, m.least()))
	s.Result(dtype, m.with(m.least(), m.cols))
}

func (QR) extraSpace(m matrices, _ []array.Spec) int { return linalg.LQSpace(m.cols, m.rows) }
func (o QR) CPU(r *Run)                              { factoring(o, r).QR() }
func (QR) Saves(int) Saved                           { return SavedOutputs(0, 1) }

// Backward is (gq + q · mirrored(r·grᵀ - gqᵀ·q)) · r⁻ᵀ. The further columns of a
// wide matrix do not affect q, and their part of r is qᵀ times them.
func (o QR) Backward(b *Backward) {
	m, q, gq := matricesOf(b.In[0]), b.Output(0), b.Grad(0)
	square, further := Slice{Axis: -1, Hi: m.least(), Step: 1}, Slice{Axis: -1, Lo: m.least(), Hi: m.cols, Step: 1}
	r, gr, gFurther := b.Apply(square, b.Output(1)), b.Apply(square, b.Grad(1)), b.Apply(further, b.Grad(1))
	if m.cols > m.rows {
		gq = b.Map(Add, gq, b.product(q, b.product(b.Apply(further, b.Output(1)), b.transposed(gFurther))))
	}
	mixed := b.mirrored(b.Map(Sub, b.product(r, b.transposed(gr)), b.product(b.transposed(gq), q)))
	grad := b.transposed(b.solve(o, r, b.transposed(b.Map(Add, gq, b.product(q, mixed)))))
	b.Set(0, b.Apply(Concat{Axis: -1}, grad, b.product(q, gFurther)))
}
