package op

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
)

// These are the ops with fused gradients, in terms of others. See Decomposable.

// standardized returns x less its mean over the axes, divided by its deviation.
func (x expr) standardized(epsilon float64, axes ...int) expr {
	return x.minus(x.reduced(Mean, axes...)).overRMS(epsilon, axes...)
}

// overRMS divides x by the root of its mean square. It first scales x by a constant, so
// that the squares do not overflow.
func (x expr) overRMS(epsilon float64, axes ...int) expr {
	reach := x.apply(Detach{}).then(Abs).reduced(Max, axes...).then(Maximum, 1)
	x = x.over(reach)
	return x.times(x.squared().reduced(Mean, axes...).plus(reach.then(Reciprocal).squared().times(epsilon)).then(Rsqrt))
}

// applied returns y with any weight and bias, which are given a shape that broadcasts.
func (a Affine) applied(b *Backward, y expr, shape []int) []Value {
	weight, bias := a.positions(len(b.In))
	if a.Weight {
		y = y.times(b.Reshape(b.Input(weight), shape...))
	}
	if a.Bias {
		y = y.plus(b.Reshape(b.Input(bias), shape...))
	}
	return []Value{y.v}
}

func (o BatchNorm) Decompose(b *Backward) []Value {
	x, rank := b.expr(b.Input(0)), b.In[0].Rank()
	shape := along(1, rank, b.In[0].Shape[1])
	if o.Training {
		return o.applied(b, x.standardized(o.Epsilon, append([]int{0}, lists.Range(2, rank)...)...), shape)
	}
	scale := b.expr(b.Input(2)).plus(o.Epsilon).then(Rsqrt).reshaped(shape...)
	return o.applied(b, x.minus(b.Reshape(b.Input(1), shape...)).times(scale), shape)
}

func (o LayerNorm) Decompose(b *Backward) []Value {
	return o.applied(b, b.expr(b.Input(0)).standardized(o.Epsilon, lists.Range(-len(o.Shape), 0)...), o.Shape)
}

func (o ClassLoss) Decompose(b *Backward) []Value {
	labels := b.expr(b.unsqueezed(b.Input(0), -1))
	counts := labels.then(Ne, Const(array.IntScalar(o.Ignore)))
	labels = counts.choose(labels, whole(0))
	scores := counts.choose(b.Input(1), 0) // an ignored row may hold anything
	if o.half != 0 {
		scores = scores.apply(Cast{DType: array.Float32})
	}
	if o.Logits {
		scores = scores.apply(Softmax{Axis: -1, Log: true})
	}
	weight := counts.apply(Cast{DType: scores.v.Spec().DType})
	if o.Weighted {
		weight = weight.times(b.Apply(IndexSelect{}, b.Input(2), labels.v))
	}
	loss := b.expr(b.Apply(Gather{Axis: -1}, scores.v, labels.v)).times(weight).times(o.Smoothing - 1)
	if o.Smoothing > 0 {
		if o.Weighted {
			scores = scores.times(b.Input(2))
		}
		loss = loss.minus(counts.choose(scores.reduced(Mean, -1), 0).times(o.Smoothing))
	}
	if o.Mean {
		loss = loss.over(weight.reduced(Sum))
	}
	return []Value{loss.reshaped(b.Out[0].Shape...).v}
}

// Decompose doubles the length of each product in turn. It never divides, so zeros are like any number.
func (o CumProd) Decompose(b *Backward) []Value {
	y := b.expr(b.widened(b.Input(0)))
	_, n := linesAlong(b.In[0], o.Axis)
	for done := 1; done < n; done *= 2 {
		longer := y.sliced(o.Axis, done, n).times(y.sliced(o.Axis, 0, n-done))
		y.v = b.Apply(Concat{Axis: o.Axis}, y.sliced(o.Axis, 0, done).v, longer.v)
	}
	return []Value{y.v}
}

func (x expr) sliced(axis, lo, hi int) expr {
	return x.apply(Slice{Axis: axis, Lo: lo, Hi: hi, Step: 1})
}

// others returns, for each element, the product of the others along an axis. It never divides.
func (x expr) others(axis int) expr {
	spec, flip := x.v.Spec(), Flip{Axes: []int{axis}}
	first := slices.Clone(spec.Shape)
	first[array.Wrap(axis, len(first))] = 1
	before := func(x expr) expr {
		shifted := x.b.Apply(Concat{Axis: axis}, x.b.filled(spec.DType, first, 1), x.sliced(axis, 0, -1).v)
		return x.b.expr(shifted).apply(CumProd{Axis: axis})
	}
	return before(x).times(before(x.apply(flip)).apply(flip))
}

// smoothProdGrad is prodGrad without the choices, which would hide that a product
// with a zero in it changes with that zero.
func smoothProdGrad(r *reduceGrad) Value {
	result, factors, axes := r.expr(r.widened(r.grad())), r.expr(r.widened(r.Input(0))), r.op.axes(r.In[0].Shape)
	for axis := range r.In[0].Shape {
		if axes.Has(axis) {
			result, factors = result.times(factors.others(axis)), factors.reduced(r.op.Kind, axis)
		}
	}
	return result.v
}

// Decompose needs an inverse, so a singular matrix has only two derivatives of Det.
func (cofactors) Decompose(b *Backward) []Value {
	det := b.unsqueezed(b.unsqueezed(b.Apply(Det{}, b.Input(0)), -1), -1)
	return []Value{b.Map(Mul, det, b.transposed(b.inverse(Det{}, b.Input(0))))}
}

func (cofactors) Saves(int) Saved { return SavedInputs(0) }

// Backward works where the matrix is diagonal. There each second derivative of the
// determinant is a product of all but two singular values, whatever the rank.
func (cofactors) Backward(b *Backward) {
	parts := b.Builder.Apply(SVD{Vectors: true}, b.widened(b.Input(0)))
	values, u, vt := parts[0], parts[1], parts[2]
	eye := b.expr(b.Apply(Eye{DType: array.Bool, N: matricesOf(b.In[0]).rows}))
	products := eye.choose(0, eye.choose(1, b.unsqueezed(values, -2)).others(-1))
	m := b.product(b.transposed(u), b.Grad(0), b.transposed(vt))
	diagonal := products.times(b.unsqueezed(b.Apply(Diagonal{A: -2, B: -1}, m), -2)).reduced(Sum, -1)
	middle := eye.choose(diagonal, products.times(b.transposed(m)).negated())
	sign := b.unsqueezed(b.unsqueezed(b.Apply(Det{}, b.product(u, vt)), -1), -1)
	b.Set(0, b.Map(Mul, b.product(u, middle.v, vt), sign))
}
