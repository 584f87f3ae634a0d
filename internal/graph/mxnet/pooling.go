package mxnet

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/op"
)

func init() {
	define("Pooling", newPooling)
	define("_contrib_AdaptiveAvgPooling2D", func(a *reader) Operator {
		sizes := a.tuple("output_size", 1, maxSetting)
		if len(sizes) > 2 {
			a.reject("output_size", "one or two sizes")
		} else if sizes == nil {
			sizes = []int{1}
		}
		return record(oneInput, op.Pool2D{Adaptive: true, Size: op.Pair{sizes[0], sizes[len(sizes)-1]}})
	})
}

type pooling struct {
	op.Pool2D
	kind      string
	power     int
	ambiguous bool
}

func newPooling(a *reader) Operator {
	a.ignore("cudnn_off")
	p := pooling{kind: a.choice("pool_type", "max", "avg", "sum", "lp"), power: 1, ambiguous: a.bool(ambiguousTag, false)}
	if a.ignore("p_value"); p.kind == "lp" {
		p.power = a.int(a.required("p_value"), 1, 1, 3)
	}
	p.Max, p.CountPadding = p.kind == "max", a.bool("count_include_pad", true)
	p.Ceil = a.choice("pooling_convention", "valid", "full") == "full"
	if a.bool("global_pool", false) {
		a.ignore("kernel", "stride", "pad")
		a.choice("layout", "NCHW", "NCW", "NCDHW")
		return unary(p.global)
	}
	var axes int
	p.Size, axes = a.kernel()
	p.Sliding = op.Sliding{Stride: a.pair("stride", axes, 1), Padding: a.pair("pad", axes, 0), Dilation: op.Pair{1, 1}}
	return unary(func(c *Context, x op.Value) op.Value {
		return asImages(c, x, axes, func(images op.Value) op.Value { return p.windows(c, images) })
	})
}

// norm returns the root of a sum of powers.
func (p pooling) norm(c *Context, x op.Value, sum func(op.Value) op.Value) op.Value {
	if p.power == 1 {
		return sum(x)
	}
	total := sum(c.Map(op.Pow, x, op.Number(float64(p.power))))
	return c.Map(op.Mul, c.Map(op.Sign, total), c.Map(op.Pow, c.Map(op.Abs, total), op.Number(1/float64(p.power))))
}

func (p pooling) global(c *Context, x op.Value) op.Value {
	shape := needRank(x, 3)
	if p.kind == "sum" || p.kind == "lp" {
		return p.norm(c, x, func(x op.Value) op.Value {
			return c.One(op.Reduce{Kind: op.Sum, Axes: lists.Range(2, len(shape)), Keep: true}, x)
		})
	}
	if len(shape) != 4 {
		x = c.Reshape(x, shape[0], shape[1], 1, array.Product(shape[2:]))
	}
	y := c.One(op.Pool2D{Max: p.Max, Adaptive: true, Size: op.Pair{1, 1}}, x)
	return c.Reshape(y, append(shape[:2:2], slices.Repeat([]int{1}, len(shape)-2)...)...)
}

func (p pooling) windows(c *Context, x op.Value) op.Value {
	shape, plain := shapeOf(x), p.kind == "max" || p.kind == "avg"
	var overhang op.Pair // of the last window, beyond the padding
	for i, n := range shape[2:] {
		room := n + 2*p.Padding[i] - p.Size[i]
		if room < 0 {
			fail(errs.ErrShape, "the input %v is too small for a kernel of %v with padding %v", shape, p.Size, p.Padding)
		}
		if rest := room % p.Stride[i]; rest != 0 && p.ambiguous {
			fail(errs.ErrValue, "the file is too old to say whether pooling rounds up or down, and for an input of %v it matters; "+
				"add pooling_convention to the node: full up to MXNet 0.7, valid since", shape)
		} else if rest != 0 && p.Ceil {
			overhang[i] = p.Stride[i] - rest
		}
		// The record drops a window that starts in the padding, and MXNet keeps it.
		plain = plain && p.Padding[i] <= p.Size[i]/2 && overhang[i]+p.Padding[i] < p.Size[i]
	}
	if plain {
		return c.One(p.Pool2D, x)
	}

	unpadded := p.Pool2D
	unpadded.Padding, unpadded.Ceil = op.Pair{}, false
	pool := func(x op.Value, padding, beyond float64) op.Value {
		return c.One(unpadded, pad(c, pad(c, x, p.Padding, p.Padding, padding), op.Pair{}, overhang, beyond))
	}
	dtype := x.Spec().DType
	switch p.kind {
	case "max":
		lowest := -math.MaxFloat64
		if dtype == array.Float32 {
			lowest = -math.MaxFloat32
		}
		return pool(x, lowest, lowest)
	case "avg":
		counted := 0.0
		if p.CountPadding {
			counted = 1
		}
		return c.Map(op.Div, pool(x, 0, 0), pool(filled(c, dtype, 1, []int{1, 1, shape[2], shape[3]}), counted, 0))
	}
	return p.norm(c, x, func(x op.Value) op.Value { return c.Scale(pool(x, 0, 0), float64(p.Size[0]*p.Size[1])) })
}

// pad adds rows and columns of one value around images.
func pad(c *Context, x op.Value, before, after op.Pair, value float64) op.Value {
	for i := range before {
		border := func(n int) op.Value {
			shape := slices.Clone(shapeOf(x))
			shape[2+i] = n
			return filled(c, x.Spec().DType, value, shape)
		}
		if before[i]+after[i] > 0 {
			x = c.One(op.Concat{Axis: 2 + i}, border(before[i]), x, border(after[i]))
		}
	}
	return x
}
