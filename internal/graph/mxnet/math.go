package mxnet

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/op"
)

// functions are the operators that are one function of one input.
var functions = map[*op.Func]string{
	op.Neg: "negative", op.Abs: "abs", op.Sign: "sign", op.Floor: "floor", op.Ceil: "ceil", op.Trunc: "trunc",
	op.Sqrt: "sqrt", op.Rsqrt: "rsqrt", op.Reciprocal: "reciprocal", op.Erf: "erf",
	op.Exp: "exp", op.Expm1: "expm1", op.Log: "log", op.Log1p: "log1p", op.Log2: "log2", op.Log10: "log10",
	op.Sin: "sin", op.Cos: "cos", op.Tan: "tan", op.Asin: "arcsin", op.Acos: "arccos", op.Atan: "arctan",
	op.Sinh: "sinh", op.Cosh: "cosh", op.Tanh: "tanh", op.Asinh: "arcsinh", op.Acosh: "arccosh", op.Atanh: "arctanh",
	op.ReLU: "relu", op.Sigmoid: "sigmoid",
	op.IsNaN: "_npi_isnan", op.IsInf: "_npi_isinf", op.IsFinite: "_npi_isfinite", op.Not: "_npi_logical_not",
}

// A binary lists the names of a function of two operands. The first of each kind
// is the one that is written. Those of NumPy's family give Bool, as gox does.
type binary struct{ sameShape, broadcast, scalar, reversed string }

var binaries = map[*op.Func]binary{
	op.Add:     {"elemwise_add _Plus _plus _add", "broadcast_add broadcast_plus", "_plus_scalar _PlusScalar", ""},
	op.Sub:     {"elemwise_sub _Minus _minus _sub", "broadcast_sub broadcast_minus", "_minus_scalar _MinusScalar", "_rminus_scalar _RMinusScalar"},
	op.Mul:     {"elemwise_mul _Mul _mul", "broadcast_mul", "_mul_scalar _MulScalar", ""},
	op.Div:     {"elemwise_div _Div _div", "broadcast_div", "_div_scalar _DivScalar", "_rdiv_scalar _RDivScalar"},
	op.Mod:     {"_mod _Mod", "broadcast_mod", "_mod_scalar _ModScalar", "_rmod_scalar _RModScalar"},
	op.Pow:     {"_power _Power", "broadcast_power", "_power_scalar _PowerScalar", "_rpower_scalar _RPowerScalar"},
	op.Maximum: {"_maximum _Maximum", "broadcast_maximum", "_maximum_scalar _MaximumScalar", ""},
	op.Minimum: {"_minimum _Minimum", "broadcast_minimum", "_minimum_scalar _MinimumScalar", ""},
	op.Atan2:   {"", "_npi_arctan2", "_npi_arctan2_scalar", ""},
	op.Eq:      {"", "_npi_equal", "_npi_equal_scalar", ""},
	op.Ne:      {"", "_npi_not_equal", "_npi_not_equal_scalar", ""},
	op.Lt:      {"", "_npi_less", "_npi_less_scalar", ""},
	op.Le:      {"", "_npi_less_equal", "_npi_less_equal_scalar", ""},
	op.Gt:      {"", "_npi_greater", "_npi_greater_scalar", ""},
	op.Ge:      {"", "_npi_greater_equal", "_npi_greater_equal_scalar", ""},
	op.And:     {"", "_npi_logical_and", "", ""},
	op.Or:      {"", "_npi_logical_or", "", ""},
	op.Xor:     {"", "_npi_logical_xor", "", ""},
}

var reductions = map[*op.Reduction]string{op.Sum: "sum sum_axis", op.Mean: "mean", op.Prod: "prod", op.Max: "max max_axis", op.Min: "min min_axis"}

// firstName returns the name that is written, of several.
func firstName(names string) string {
	first, _, _ := strings.Cut(names, " ")
	return first
}

func init() {
	for f, name := range functions {
		define(name, func(*reader) Operator { return record(oneInput, f.Op()) })
	}
	for f, names := range binaries {
		define(names.sameShape, func(*reader) Operator { return sameShapes(twoInputs, f) })
		define(names.broadcast, func(*reader) Operator { return record(twoInputs, f.Op()) })
		define(names.scalar, withScalar(f, false))
		define(names.reversed, withScalar(f, true))
	}
	for kind, names := range reductions {
		define(names, reduction(kind))
	}
	define("add_n ElementWiseSum", func(a *reader) Operator { return sameShapes(a.variadic(), op.Add) })
	define("square", func(*reader) Operator {
		return unary(func(c *Context, x op.Value) op.Value { return c.Map(op.Mul, x, x) })
	})
	define("clip", func(a *reader) Operator {
		low, high := a.float(a.required("a_min"), 0), a.float(a.required("a_max"), 0)
		return unary(func(c *Context, x op.Value) op.Value {
			return c.Map(op.Clamp, x, numberFor(x, low), numberFor(x, high))
		})
	})
	choices := []Slot{{Name: "condition"}, {Name: "x"}, {Name: "y"}}
	define("where", func(*reader) Operator { return single(choices, where) })
	define("_npi_where", func(*reader) Operator { return record(choices, op.Where.Op()) })
	define("argmax", position(op.ArgMax, array.Float32))
	define("argmin", position(op.ArgMin, array.Float32))
	define("_npi_argmax", position(op.ArgMax, array.Int64))
	define("_npi_argmin", position(op.ArgMin, array.Int64))
	define("dot", product(2))
	define("batch_dot", product(3))
	define("_npi_matmul", func(*reader) Operator { return record(twoInputs, op.MatMul{}) })
	define("_zeros", constant(func(*reader) float64 { return 0 }))
	define("_ones", constant(func(*reader) float64 { return 1 }))
	define("_full", constant(func(a *reader) float64 { return a.float(a.required("value"), 0) }))
}

func sameShapes(slots []Slot, f *op.Func) Operator {
	o := single(slots, func(c *Context, in []op.Value) op.Value {
		result := in[0]
		for _, x := range in[1:] {
			if !slices.Equal(shapeOf(x), shapeOf(result)) {
				fail(errs.ErrShape, "the inputs have shapes %v and %v, want them equal", shapeOf(result), shapeOf(x))
			}
			result = c.Map(f, result, x)
		}
		return result
	})
	o.Shapes = func(data []int) [][]int { return slices.Repeat([][]int{data}, len(slots)-1) }
	return o
}

// numberFor leaves integers as integers where it can.
func numberFor(x op.Value, v float64) op.Const {
	if !x.Spec().DType.IsFloat() && v == math.Trunc(v) && math.Abs(v) <= 1<<53 {
		return op.Const(array.IntScalar(int64(v)))
	}
	return op.Number(v)
}

func withScalar(f *op.Func, reversed bool) func(*reader) Operator {
	return func(a *reader) Operator {
		a.ignore("is_int") // the number itself says
		v := a.float(a.required("scalar"), 0)
		return unary(func(c *Context, x op.Value) op.Value {
			if reversed {
				return c.Map(f, numberFor(x, v), x)
			}
			return c.Map(f, x, numberFor(x, v))
		})
	}
}

// where takes a condition of x's shape, or one for each of its rows.
func where(c *Context, in []op.Value) op.Value {
	condition, shape := cast(c, in[0], array.Bool), needRank(in[1], 1)
	if slices.Equal(shapeOf(condition), shape[:1]) {
		condition = c.Reshape(condition, append(shape[:1:1], slices.Repeat([]int{1}, len(shape)-1)...)...)
	} else if !slices.Equal(shapeOf(condition), shape) {
		fail(errs.ErrShape, "the condition has shape %v, want %v or %v", shapeOf(condition), shape, shape[:1])
	}
	return c.Map(op.Where, condition, in[1], in[2])
}

// atLeastOneAxis follows MXNet's older operators, which have no shape without axes.
func atLeastOneAxis(c *Context, x op.Value) op.Value {
	if x.Spec().Rank() == 0 {
		return c.Reshape(x, 1)
	}
	return x
}

// scalarTag has a reduction over every axis give no axes, instead of one.
const scalarTag = "__scalar__"

func reduction(kind *op.Reduction) func(*reader) Operator {
	return func(a *reader) Operator {
		axes, keep, exclude, scalar := a.axes("axis"), a.bool("keepdims", false), a.bool("exclude", false), a.bool(scalarTag, false)
		return unary(func(c *Context, x op.Value) op.Value {
			o := op.Reduce{Kind: kind, Axes: axes, Keep: keep}
			if exclude && axes != nil {
				named := array.CheckAxes("", axes, shapeOf(x))
				if o.Axes = slices.DeleteFunc(lists.Range(0, x.Spec().Rank()), named.Has); len(o.Axes) == 0 {
					return x
				}
			}
			if scalar {
				return c.One(o, x)
			}
			return atLeastOneAxis(c, c.One(o, x))
		})
	}
}

func position(kind *op.Reduction, dtype array.DType) func(*reader) Operator {
	return func(a *reader) Operator {
		o := op.Reduce{Kind: kind, Keep: a.bool("keepdims", false)}
		if a.has("axis") {
			o.Axes = []int{a.axis("axis", 0)}
		}
		if dtype == array.Int64 {
			return record(oneInput, o)
		}
		return unary(func(c *Context, x op.Value) op.Value { return atLeastOneAxis(c, cast(c, c.One(o, x), dtype)) })
	}
}

func product(rank int) func(*reader) Operator {
	return func(a *reader) Operator {
		a.choice("forward_stype", "default")
		transposed := [2]bool{a.bool("transpose_a", false), a.bool("transpose_b", false)}
		return single(twoInputs, func(c *Context, in []op.Value) op.Value {
			left, right := shapeOf(in[0]), shapeOf(in[1])
			if len(left) != rank || len(right) != rank || !slices.Equal(left[:rank-2], right[:rank-2]) {
				fail(errs.ErrShape, "the inputs have shapes %v and %v, want %d axes each, and only the last two to differ", left, right, rank)
			}
			for i, swap := range transposed {
				if swap {
					in[i] = c.One(op.Transpose{A: -2, B: -1}, in[i])
				}
			}
			return c.One(op.MatMul{}, in...)
		})
	}
}

func constant(value func(*reader) float64) func(*reader) Operator {
	return func(a *reader) Operator {
		a.ignore("ctx")
		spec := array.Spec{DType: cmp.Or(a.dtype("dtype"), array.Float32), Shape: a.tuple(a.required("shape"), 1, math.MaxInt)}
		return record(nil, op.Full{Spec: spec, Value: array.FloatScalar(value(a))})
	}
}
