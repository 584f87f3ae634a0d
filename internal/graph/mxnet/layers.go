package mxnet

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/graph"
)

func init() {
	define("Convolution Convolution_v1", convolution)
	define("FullyConnected", fullyConnected)
	define("Embedding", embedding)
	define("BatchNorm BatchNorm_v1", batchNorm)
	define("LayerNorm", layerNorm)
	define("L2Normalization", l2Normalization)
	define("LRN", localResponseNorm)
	define("Dropout", dropout)
}

var weightAndBias = []Slot{{Name: "data"}, {Name: "weight", Role: graph.Weight}, {Name: "bias", Role: graph.Bias}}

func (a *reader) weightSlots() []Slot {
	if a.bool("no_bias", false) {
		return weightAndBias[:2]
	}
	return weightAndBias
}

// asImages runs f on x as [batch channels rows columns], where a signal is one row.
func asImages(c *Context, x op.Value, axes int, f func(images op.Value) op.Value) op.Value {
	shape := shapeOf(x)
	if len(shape) != 2+axes {
		fail(errs.ErrShape, "the input has shape %v, want %d axes for a kernel of %d", shape, 2+axes, axes)
	}
	if axes == 2 {
		return f(x)
	}
	y := f(asRow(c, x))
	return c.Reshape(y, slices.Delete(slices.Clone(shapeOf(y)), 2, 3)...)
}

func asRow(c *Context, x op.Value) op.Value {
	return c.Reshape(x, slices.Insert(slices.Clone(shapeOf(x)), 2, 1)...)
}

func convolution(a *reader) Operator {
	a.ignore("workspace", "cudnn_tune", "cudnn_off")
	kernel, axes := a.kernel()
	filters := a.count("num_filter")
	conv := op.Conv2D{
		Sliding: op.Sliding{Stride: a.pair("stride", axes, 1), Padding: a.pair("pad", axes, 0), Dilation: a.pair("dilate", axes, 1)},
		Groups:  a.int("num_group", 1, 1, maxSetting),
	}
	if filters%conv.Groups != 0 {
		a.reject("num_group", "a divisor of num_filter")
	}
	o := single(a.weightSlots(), func(c *Context, in []op.Value) op.Value {
		return asImages(c, in[0], axes, func(images op.Value) op.Value {
			if in[0] = images; axes == 1 {
				in[1] = asRow(c, in[1])
			}
			return c.One(conv, in...)
		})
	})
	o.Shapes = func(data []int) [][]int {
		channels := -1
		if len(data) == 2+axes {
			channels = data[1] / conv.Groups
		} else if data != nil {
			fail(errs.ErrShape, "the input has shape %v, want %d axes for a kernel of %d", data, 2+axes, axes)
		}
		return [][]int{append([]int{filters, channels}, kernel[2-axes:]...), {filters}}
	}
	return o
}

func fullyConnected(a *reader) Operator {
	hidden, flat := a.count("num_hidden"), a.bool("flatten", true)
	o := single(a.weightSlots(), func(c *Context, in []op.Value) op.Value {
		if flat {
			in[0] = flatten(c, in[0])
		}
		return c.One(op.Linear{}, in...)
	})
	o.Shapes = func(data []int) [][]int {
		width := graph.Size(data, -1)
		if flat && len(data) > 0 {
			width = array.Product(data[1:])
		}
		return [][]int{{hidden, width}, {hidden}}
	}
	return o
}

func embedding(a *reader) Operator {
	a.ignore("sparse_grad", "dtype") // the weight has its own
	rows, width := a.count("input_dim"), a.count("output_dim")
	o := single(weightAndBias[:2], func(c *Context, in []op.Value) op.Value {
		return c.One(op.Embedding{Padding: -1}, cast(c, in[0], array.Int64), in[1])
	})
	o.Shapes = func([]int) [][]int { return [][]int{{rows, width}} }
	return o
}

var normSlots = []Slot{
	{Name: "data"}, {Name: "gamma", Role: graph.Gain}, {Name: "beta", Role: graph.Bias},
	{Name: "moving_mean", Role: graph.Mean}, {Name: "moving_var", Role: graph.Variance},
}

// perChannel gives each parameter one value for each index along an axis.
func perChannel(axis, parameters int) func([]int) [][]int {
	return func(data []int) [][]int {
		if data != nil {
			array.CheckAxis("", axis, data)
		}
		return slices.Repeat([][]int{{graph.Size(data, axis)}}, parameters)
	}
}

func batchNorm(a *reader) Operator {
	a.ignore("cudnn_off")
	norm := graph.BatchNorm{
		NoGain: a.bool("fix_gamma", true), Epsilon: a.epsilon(1e-3), Decay: a.between("momentum", 0.9, 0, 1), Axis: a.axis("axis", 1),
		Frozen: a.bool("use_global_stats", false), Unbiased: a.bool(unbiasedTag, false), Statistics: a.bool("output_mean_var", false),
	}
	o := record(normSlots, norm)
	if o.Shapes = perChannel(norm.Axis, 4); norm.Statistics {
		o.Outputs = 3
	}
	return o
}

func layerNorm(a *reader) Operator {
	axis, epsilon := a.axis("axis", -1), a.epsilon(1e-5)
	if a.bool("output_mean_var", false) {
		a.reject("output_mean_var", "False")
	}
	o := single(normSlots[:3], func(c *Context, in []op.Value) op.Value {
		norm := op.LayerNorm{Affine: op.Affine{Weight: true, Bias: true}, Epsilon: epsilon, Shape: shapeOf(in[1])}
		return c.Along(in[0], axis, -1, func(x op.Value) op.Value { return c.One(norm, x, in[1], in[2]) })
	})
	o.Shapes = perChannel(axis, 2)
	return o
}

func l2Normalization(a *reader) Operator {
	epsilon, mode := a.epsilon(1e-10), a.choice("mode", "instance", "channel", "spatial")
	return unary(func(c *Context, x op.Value) op.Value {
		var axes []int
		switch mode {
		case "instance":
			axes = lists.Range(1, len(needRank(x, 2)))
		case "channel":
			axes = []int{1}
		default:
			axes = lists.Range(2, len(needRank(x, 3)))
		}
		return c.Map(op.Div, x, c.Padded(c.One(op.Reduce{Kind: op.Norm, Power: 2, Axes: axes, Keep: true}, x), epsilon))
	})
}

func localResponseNorm(a *reader) Operator {
	n, alpha, beta, k := a.count("nsize"), a.float("alpha", 1e-4), a.float("beta", 0.75), a.float("knorm", 2)
	if n%2 == 0 {
		a.reject("nsize", "an odd number")
	}
	// A mean over neighbouring channels is a pooling with the channels as rows.
	window := op.Pool2D{Size: op.Pair{n, 1}, CountPadding: true}
	window.Sliding = op.Sliding{Stride: op.Pair{1, 1}, Padding: op.Pair{n / 2, 0}, Dilation: op.Pair{1, 1}}
	return unary(func(c *Context, x op.Value) op.Value {
		shape, dtype := needRank(x, 3), x.Spec().DType.Floating()
		x = c.One(op.Cast{DType: array.Float64}, x) // which holds the squares
		means := c.One(window, c.Reshape(c.Map(op.Mul, x, x), shape[0], 1, shape[1], array.Product(shape[2:])))
		gain := c.Map(op.Pow, c.Map(op.Add, c.Scale(means, alpha), op.Number(k)), op.Number(-beta))
		return c.One(op.Cast{DType: dtype}, c.Map(op.Mul, c.Reshape(gain, shape...), x))
	})
}

func dropout(a *reader) Operator {
	a.ignore("cudnn_off")
	return record(oneInput, graph.Dropout{Rate: a.between("p", 0.5, 0, 1), Axes: a.axes("axes"), Always: a.choice("mode", "training", "always") == "always"})
}
