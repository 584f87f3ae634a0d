package mxnet

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/graph"
)

// A loss operator returns its prediction, and has the gradient of a loss that it
// never computes.
func init() {
	define("SoftmaxOutput Softmax", newSoftmaxOutput)
	define("LinearRegressionOutput", regression(nil, nil))
	define("LogisticRegressionOutput", regression(op.Sigmoid, nil))
	define("MAERegressionOutput", regression(nil, op.Sign))
	define("make_loss", func(*reader) Operator { return makeLoss(1, false) })
	define("MakeLoss", func(a *reader) Operator {
		a.ignore("valid_thresh") // only for normalization=valid
		return makeLoss(a.float("grad_scale", 1), a.choice("normalization", "null", "batch") == "batch")
	})
}

var dataAndLabel = []Slot{{Name: "data"}, {Name: "label", Role: graph.Label, Loose: true}}

// labels returns them in a shape of as many elements.
func labels(c *Context, label op.Value, want []int) op.Value {
	if got := shapeOf(label); array.Product(got) != array.Product(want) || graph.Size(got, 0) != graph.Size(want, 0) {
		fail(errs.ErrShape, "the label has shape %v, want %v", got, want)
	}
	return c.Reshape(label, want...)
}

func regression(link, shrink *op.Func) func(*reader) Operator {
	return func(a *reader) Operator {
		scale := a.float("grad_scale", 1)
		o := single(dataAndLabel, func(c *Context, in []op.Value) op.Value {
			y, shape := in[0], needRank(in[0], 1)
			if link != nil {
				y = c.Map(link, y)
			}
			if !c.Training {
				return y
			}
			label := cast(c, labels(c, in[1], shape), y.Spec().DType)
			return c.Loss(y, in[0], func(op.Value) op.Value {
				grad := c.Map(op.Sub, y, label)
				if shrink != nil {
					grad = c.Map(shrink, grad)
				}
				return c.Scale(grad, scale/float64(array.Product(shape[1:])))
			})
		})
		o.Shapes = func(data []int) [][]int {
			if len(data) == 2 && data[1] == 1 {
				data = data[:1]
			}
			return [][]int{data}
		}
		return o
	}
}

func makeLoss(scale float64, byBatch bool) Operator {
	return unary(func(c *Context, x op.Value) op.Value {
		share := scale
		if byBatch {
			share /= float64(needRank(x, 1)[0])
		}
		return c.Loss(x, x, func(op.Value) op.Value { return filled(c, x.Spec().DType, share, shapeOf(x)) })
	})
}

type softmaxOutput struct {
	scale, ignored, smoothing           float64
	multi, preserve, ignore, useOutGrad bool
	normalization                       string
}

func newSoftmaxOutput(a *reader) Operator {
	s := softmaxOutput{
		scale: a.float("grad_scale", 1), ignored: a.float("ignore_label", -1), smoothing: a.between("smooth_alpha", 0, 0, 1),
		multi: a.bool("multi_output", false), preserve: a.bool("preserve_shape", false),
		ignore: a.bool("use_ignore", false), useOutGrad: a.bool("out_grad", false),
		normalization: a.choice("normalization", "null", "batch", "valid"),
	}
	if s.multi && s.smoothing != 0 {
		a.reject("smooth_alpha", "0 with multi_output")
	}
	o := single(dataAndLabel, s.lower)
	o.Shapes = func(data []int) [][]int {
		if len(data) < 2 {
			return [][]int{data[:min(1, len(data))]}
		}
		return [][]int{s.labelShape(data)}
	}
	return o
}

func (s softmaxOutput) labelShape(data []int) []int {
	switch {
	case s.multi:
		return slices.Delete(slices.Clone(data), 1, 2)
	case s.preserve:
		return data[:len(data)-1]
	}
	return data[:1]
}

// cube returns the input's shape as instances, classes and positions.
func (s softmaxOutput) cube(data []int) []int {
	switch {
	case s.multi:
		return []int{data[0], data[1], array.Product(data[2:])}
	case s.preserve:
		return []int{array.Product(data[:len(data)-1]), data[len(data)-1], 1}
	}
	return []int{data[0], array.Product(data[1:]), 1}
}

func (s softmaxOutput) lower(c *Context, in []op.Value) op.Value {
	shape := needRank(in[0], 2)
	cube := s.cube(shape)
	p := c.One(op.Softmax{Axis: 1}, c.Reshape(in[0], cube...))
	y := c.Reshape(p, shape...)
	return c.Loss(y, in[0], func(outGrad op.Value) op.Value {
		var grad op.Value
		if slices.Equal(shapeOf(in[1]), shape) { // the labels are probabilities
			grad = c.Scale(c.Map(op.Sub, y, cast(c, in[1], y.Spec().DType)), s.scale)
		} else {
			label := c.Reshape(labels(c, in[1], s.labelShape(shape)), cube[0], 1, cube[2])
			grad = c.Reshape(s.gradient(c, p, label), shape...)
		}
		if s.useOutGrad {
			grad = c.Map(op.Mul, grad, outGrad)
		}
		return grad
	})
}

func (s softmaxOutput) gradient(c *Context, p, label op.Value) op.Value {
	cube, dtype := shapeOf(p), p.Spec().DType
	check := op.CheckLabels{Classes: cube[1]}
	if s.ignore {
		check.Ignore = array.FloatScalar(s.ignored)
	}
	classes := c.Reshape(c.One(op.Arange{DType: array.Int64, Len: cube[1]}), cube[1], 1)
	target := cast(c, c.Map(op.Eq, c.One(check, label), classes), dtype)
	if s.smoothing != 0 {
		others := s.smoothing / float64(max(1, cube[1]-1))
		target = c.Map(op.Add, c.Scale(target, 1-s.smoothing-others), op.Number(others))
	}
	grad, valid := c.Map(op.Sub, p, target), c.Map(op.Ne, label, op.Number(s.ignored))
	if s.ignore {
		grad = c.Map(op.Where, valid, grad, op.Number(0))
	}
	switch s.normalization {
	case "valid":
		count := cast(c, c.One(op.Reduce{Kind: op.Sum}, valid), dtype)
		return c.Map(op.Div, c.Scale(grad, s.scale), c.Map(op.Maximum, count, op.Number(1)))
	case "batch":
		return c.Scale(grad, s.scale/float64(cube[0]*cube[2]))
	}
	return c.Scale(grad, s.scale/float64(cube[2]))
}
