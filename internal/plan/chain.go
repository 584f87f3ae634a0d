package plan

import (
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/cpu/nhwc"
	"github.com/gox-notebook/gox/internal/op"
)

// A chain is steps that become one op: a convolution or a fully connected layer,
// a batch norm, the sum with a residual, and an activation, in that order. It starts
// with one of the first two, and each of the others may be missing. Nothing else
// reads what passes between its steps.
type chain struct {
	steps       []*step
	conv        nhwc.Conv
	packing     Packing
	channelAxis int
	residual    *Value
	limits      *[2]float32
}

func (c *chain) result() *Value { return c.steps[len(c.steps)-1].out[0] }

// leastRows is the batch from which a fully connected layer gains by packing. With
// fewer, its time goes to fetching the weights, wherever they lie.
const leastRows = 8

// chainFrom returns the longest chain that starts at s, or nil.
func (f *fuser) chainFrom(s *step) *chain {
	if len(s.in) < 2 || s.out[0].view.DType != array.Float32 || !f.areWeights(s.in[1:]) {
		return nil
	}
	c := &chain{steps: []*step{s}, channelAxis: 1}
	x, weight := s.in[0].view.Shape, s.in[1].view.Shape
	switch o := s.op.(type) {
	case op.Conv2D:
		if c.conv = o.Geometry(x, weight).ChannelsLast(); len(x) != 4 || !c.conv.Pays() {
			return nil
		}
	case op.Linear:
		pixel := nhwc.Axis{Size: 1, Out: 1, Stride: 1, Dilation: 1}
		c.channelAxis = len(x) - 1
		c.conv = nhwc.Conv{
			Filters: nhwc.Filters{In: weight[1], Out: weight[0], Groups: 1, Rows: 1, Cols: 1},
			Batch:   array.Product(x[:len(x)-1]), H: pixel, W: pixel,
		}
		if c.conv.Batch < leastRows || c.conv.Out < 8 || !c.conv.Supported() {
			return nil
		}
	case op.BatchNorm:
		if f.channelsLast[f.origin(s.in[0])] == nil || !f.takeNorm(c, s) {
			return nil
		}
		c.packing.channels = x[1]
		f.extend(c, f.takeLimits, f.takeSlopes)
		return c
	default:
		return nil
	}
	c.packing.channels, c.packing.filters = c.conv.Out, c.conv.Filters
	copy(c.packing.parts[weightPart:], s.in[1:])
	// A weight that several layers use is packed once, so nothing of one is folded into it.
	if f.uses[s.in[1].block] > 1 {
		f.extend(c, f.takeResidual)
		f.extend(c, f.takeLimits)
		return c
	}
	f.extend(c, f.takeNorm)
	f.extend(c, f.takeResidual)
	f.extend(c, f.takeLimits, f.takeSlopes)
	return c
}

// extend adds the one step that reads the chain's result, if any of the takers accepts it.
func (f *fuser) extend(c *chain, takers ...func(*chain, *step) bool) {
	readers := f.readers[c.result()]
	if len(readers) != 1 || readers[0] == nil || f.chains[readers[0]] != nil {
		return
	}
	next := readers[0]
	if out := next.out[0].view; out.DType != array.Float32 || !slices.Equal(out.Shape, c.result().view.Shape) {
		return
	}
	if slices.ContainsFunc(takers, func(take func(*chain, *step) bool) bool { return take(c, next) }) {
		c.steps = append(c.steps, next)
	}
}

func (f *fuser) areWeights(values []*Value) bool {
	return !slices.ContainsFunc(values, func(v *Value) bool { return !f.weights[v.block] || !v.view.IsDense() })
}

func (f *fuser) takeNorm(c *chain, s *step) bool {
	o, ok := s.op.(op.BatchNorm)
	if !ok || o.Training || c.channelAxis != 1 || !f.areWeights(s.in[1:]) {
		return false
	}
	p := &c.packing
	p.epsilon, p.parts[meanPart], p.parts[variancePart] = o.Epsilon, s.in[1], s.in[2]
	if o.Weight {
		p.parts[gainPart] = s.in[3]
	}
	if o.Bias {
		p.parts[shiftPart] = s.in[len(s.in)-1]
	}
	return true
}

func (f *fuser) takeResidual(c *chain, s *step) bool {
	if o, ok := s.op.(op.Map); !ok || o.Func != op.Add || len(s.in) != 2 || !slices.Equal(s.in[0].view.Shape, s.in[1].view.Shape) {
		return false
	}
	if c.residual = s.in[0]; f.origin(c.residual) == c.result() {
		c.residual = s.in[1]
	}
	return true
}

func (f *fuser) takeLimits(c *chain, s *step) bool {
	switch o, _ := s.op.(op.Map); {
	case o.Func == op.ReLU:
		c.limits = &[2]float32{0, float32(math.Inf(1))}
	case o.Func == op.Clamp && len(s.in) == 1 && o.Constants[0].DType() == 0 && o.Constants[1].Float() <= o.Constants[2].Float():
		c.limits = &[2]float32{float32(o.Constants[1].Float()), float32(o.Constants[2].Float())}
	}
	return c.limits != nil
}

func (f *fuser) takeSlopes(c *chain, s *step) bool {
	o, _ := s.op.(op.Map)
	if o.Func != op.LeakyReLU && o.Func != op.PReLU || o.Constants[0].DType() != 0 {
		return false
	}
	if len(s.in) == 1 {
		c.packing.slope = o.Constants[1]
		return true
	}
	slopes := s.in[1].view
	axis := c.channelAxis + slopes.Rank() - s.out[0].view.Rank()
	if !f.areWeights(s.in[1:]) || slopes.Len() != 1 && (axis < 0 || slopes.Shape[axis] != slopes.Len()) {
		return false
	}
	c.packing.parts[slopePart] = s.in[1]
	return true
}

// addChain adds the op that stands for a chain.
func (f *fuser) addChain(c *chain) {
	packing, packed := f.addPacking(&c.packing)
	first, result := c.steps[0], c.result()
	layer := &fusedLayer{shaped: result.view.Shape, name: first.op.Name(), conv: c.conv, packing: packing, limits: c.limits}
	form, results := f.plainOf, f.plain
	var x *Value
	switch first.op.(type) {
	case op.BatchNorm:
		f.channelsLast[result] = f.to.one(fusedNorm{channelsLast(result.view.Shape), packing, c.limits}, f.channelsLastOf(first.in[0]), packed)
		return
	case op.Conv2D:
		form, results, layer.shaped = f.channelsLastOf, f.channelsLast, channelsLast(result.view.Shape)
		// The kernel transposes planes a band at a time, which saves a pass.
		if in := first.in[0]; f.channelsLast[f.origin(in)] == nil && !eitherLayout(in.view.Shape) {
			x, layer.conv.PlanarX = f.plainOf(in), true
		}
	}
	if x == nil {
		x = form(first.in[0])
	}
	in := []op.Value{x, packed}
	if c.residual != nil {
		residual := form(c.residual)
		layer.inPlace = residual.block != x.block && c.conv.MayOverwriteResidual()
		in = []op.Value{residual, x, packed}
	}
	results[result] = f.to.one(layer, in...)
}

// addPacking returns an equal packing if there is one, and the value that has its elements.
func (f *fuser) addPacking(p *Packing) (*Packing, *Value) {
	p.seal()
	key := packingKey{recipe: p.Recipe}
	copy(key.sources[:], p.Sources)
	if f.packed[key] == nil {
		f.packed[key] = newValue(p.Spec(), nil)
		f.packed[key].block.home = home{kind: inPacking, index: len(f.packings)}
		f.packings = append(f.packings, p)
	}
	return f.packings[f.packed[key].block.home.index], f.packed[key]
}

type packingKey struct {
	recipe  string
	sources [MaxSources]int
}
