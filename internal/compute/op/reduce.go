package op

import (
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
)

// A Reduction is the record of a way to reduce axes. Reduce applies it.
type Reduction struct {
	name     string
	kernels  cpu.Reducers // an input with no kernel is converted to Float32
	result   func(in array.DType) array.DType
	nonEmpty bool // it has no value for no elements
	saves    Saved
	gradient func(r *reduceGrad) Value
}

func reduction(r Reduction) *Reduction {
	register(Reduce{Kind: &r})
	return &r
}

func sameType(d array.DType) array.DType { return d }
func indexType(array.DType) array.DType  { return array.Int64 }
func boolType(array.DType) array.DType   { return array.Bool }
func wideType(d array.DType) array.DType { return array.Promote(d, array.Int64) }

var inputAndOutput = SavedInputs(0) | SavedOutputs(0)

// The reductions.
var (
	Sum       = reduction(Reduction{name: "Sum", kernels: cpu.Sum, result: wideType})
	Mean      = reduction(Reduction{name: "Mean", kernels: cpu.Mean, result: array.DType.Floating})
	Prod      = reduction(Reduction{name: "Prod", kernels: cpu.Prod, result: wideType, saves: SavedInputs(0)})
	Max       = reduction(Reduction{name: "Max", kernels: cpu.Max, result: sameType, nonEmpty: true, saves: inputAndOutput})
	Min       = reduction(Reduction{name: "Min", kernels: cpu.Min, result: sameType, nonEmpty: true, saves: inputAndOutput})
	ArgMax    = reduction(Reduction{name: "ArgMax", kernels: cpu.ArgMax, result: indexType, nonEmpty: true})
	ArgMin    = reduction(Reduction{name: "ArgMin", kernels: cpu.ArgMin, result: indexType, nonEmpty: true})
	Any       = reduction(Reduction{name: "Any", kernels: cpu.Any, result: boolType})
	All       = reduction(Reduction{name: "All", kernels: cpu.All, result: boolType})
	Var       = reduction(Reduction{name: "Var", kernels: cpu.Var, result: array.DType.Floating, saves: SavedInputs(0)})
	Std       = reduction(Reduction{name: "Std", kernels: cpu.Std, result: array.DType.Floating, saves: inputAndOutput})
	Norm      = reduction(Reduction{name: "Norm", kernels: cpu.Norm, result: sameType, saves: inputAndOutput})
	LogSumExp = reduction(Reduction{name: "LogSumExp", kernels: cpu.LogSumExp, result: sameType, saves: inputAndOutput})
)

// These gradients use reductions themselves, which an initialiser cannot.
func init() {
	Sum.gradient, Mean.gradient, Prod.gradient = sumGrad, meanGrad, prodGrad
	Max.gradient, Min.gradient = extremeGrad, extremeGrad
	Norm.gradient = normGrad
	Var.gradient, Std.gradient, LogSumExp.gradient = varGrad, stdGrad, logSumExpGrad
}

// Reduce reduces the given axes, or all if there are none. With Keep they stay,
// at length 1.
type Reduce struct {
	Kind       *Reduction
	Axes       []int
	Keep       bool
	Correction int     // taken from the count by Var and Std
	Power      float64 // of Norm: positive and finite
}

func (o Reduce) Name() string { return o.Kind.name }

func (o Reduce) axes(shape []int) array.AxisSet { return array.CheckAxes(o.Name(), o.Axes, shape) }

// shape returns the result's shape, and how many elements go into each of its own.
func (o Reduce) shape(in []int, keep bool) (shape []int, count int) {
	axes := o.axes(in)
	shape, count = make([]int, 0, len(in)), 1
	for axis, n := range in {
		if !axes.Has(axis) {
			shape = append(shape, n)
			continue
		}
		if count *= n; keep {
			shape = append(shape, 1)
		}
	}
	return shape, count
}

func (o Reduce) Infer(s *Inference) {
	shape, count := o.shape(s.In[0].Shape, o.Keep)
	if count == 0 && o.Kind.nonEmpty {
		s.Fail(errs.ErrShape, "there is nothing to choose from: shape %v is empty along a reduced axis", s.In[0].Shape)
	}
	if o.Kind.kernels[s.In[0].DType] == nil {
		s.Cast(0, array.Float32)
	}
	s.Result(o.Kind.result(s.In[0].DType), shape)
}

func (o Reduce) CPU(r *Run) {
	in := r.In[0]
	o.Kind.kernels[in.DType](cpu.Reduction{Ctx: r.Ctx, Out: r.Out[0], In: in, Axes: o.axes(in.Shape), Correction: o.Correction, Power: o.Power})
}

func (o Reduce) Saves(int) Saved { return o.Kind.saves }

func (o Reduce) Backward(b *Backward) {
	r := &reduceGrad{Backward: b, op: o}
	r.kept, r.count = o.shape(b.In[0].Shape, true)
	if b.In[0].Len() > 0 {
		b.Set(0, o.Kind.gradient(r))
	}
}

// A reduceGrad gives values in a shape that broadcasts against the input.
type reduceGrad struct {
	*Backward
	op    Reduce
	kept  []int
	count int
}

func (r *reduceGrad) grad() Value   { return r.Reshape(r.Grad(0), r.kept...) }
func (r *reduceGrad) result() Value { return r.Reshape(r.Output(0), r.kept...) }

func (r *reduceGrad) reduce(kind *Reduction, v Value) Value {
	return r.Apply(Reduce{Kind: kind, Axes: r.op.Axes, Keep: true}, v)
}

func (r *reduceGrad) spread(v Value) Value { return r.Apply(Expand{Shape: r.In[0].Shape}, v) }

func sumGrad(r *reduceGrad) Value { return r.spread(r.grad()) }

func meanGrad(r *reduceGrad) Value { return r.spread(r.Map(Div, r.grad(), Number(float64(r.count)))) }

// prodGrad needs the product of all the other elements, which division cannot
// give beside a zero.
func prodGrad(r *reduceGrad) Value {
	isZero := r.Map(Eq, r.Input(0), Number(0))
	factors := r.widened(r.Map(Where, isZero, Number(1), r.Input(0)))
	others := r.Map(Div, r.Map(Mul, r.grad(), r.reduce(Prod, factors)), factors)
	noOtherZero := r.Map(Eq, r.reduce(Sum, isZero), isZero)
	return r.Map(Where, noOtherZero, others, Number(0))
}

// extremeGrad shares the gradient among equals.
func extremeGrad(r *reduceGrad) Value {
	chosen := r.Map(Eq, r.Input(0), r.result())
	return r.Map(Mul, r.Map(Div, r.grad(), r.reduce(Sum, chosen)), chosen)
}

func (r *reduceGrad) deviations() Value { return r.Map(Sub, r.Input(0), r.reduce(Mean, r.Input(0))) }

// perFreedom divides by the degrees of freedom.
func (r *reduceGrad) perFreedom(v Value) Value {
	return r.Map(Div, v, Number(float64(max(0, r.count-r.op.Correction))))
}

func varGrad(r *reduceGrad) Value {
	return r.Map(Mul, r.deviations(), r.perFreedom(r.Map(Mul, r.grad(), Number(2))))
}

// stdGrad divides the deviations, since a small gradient over a large result may underflow.
func stdGrad(r *reduceGrad) Value {
	isFlat := r.Map(Eq, r.result(), Number(0))
	scores := r.Map(Div, r.deviations(), r.Map(Where, isFlat, Number(1), r.result()))
	return r.Map(Mul, scores, r.perFreedom(r.Map(Where, isFlat, Number(0), r.grad())))
}

// logSumExpGrad scales the shares to sum to 1, since a large result has lost to
// rounding what it had above the greatest element.
func logSumExpGrad(r *reduceGrad) Value {
	shares := r.Map(Exp, r.Map(Sub, r.Input(0), r.result()))
	total := r.reduce(Sum, shares)
	total = r.Map(Where, r.Map(IsNaN, total), Number(1), total) // beside an infinity, the others get 0
	return r.Map(Mul, shares, r.Map(Div, r.grad(), total))
}

// normGrad is zero at an element that is zero, where there may be a kink.
func normGrad(r *reduceGrad) Value {
	x, norm := r.Input(0), r.result()
	if r.op.Power != 1 && r.op.Power != 2 {
		x = r.widened(x)
	}
	share := r.Map(Div, x, r.Map(Where, r.Map(Eq, norm, Number(0)), Number(1), norm))
	if r.op.Power != 2 {
		size := r.Map(Pow, r.Map(Abs, share), Number(r.op.Power-1))
		share = r.Map(Where, r.Map(Eq, x, Number(0)), Number(0), r.Map(Mul, r.Map(Sign, x), size))
	}
	return r.Map(Mul, share, r.grad())
}
