package plan

import (
	"cmp"
	"slices"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/pooling"
	"github.com/gox-notebook/gox/internal/compute/ir"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// A fuser builds a forward pass again for the CPU. Chains of steps become one op on
// packed weights, and images keep their channels last from a convolution on, through
// every op that can take them so.
//
// So each value of the old pass has one form in the new one, or both. The other is
// made when a step first asks for it.
type fuser struct {
	to       *compiler
	packings []*Packing
	packed   map[packingKey]*ir.Value

	// These are of the old pass.
	weights             map[*ir.Value]bool
	uses                map[*ir.Value]int        // by kernels
	aliases             map[*ir.Value]*ir.Value  // to what they are another name for
	readers             map[*ir.Value][]*ir.Node // nil stands for the caller
	chains              map[*ir.Node]*chain
	plain, channelsLast map[*ir.Value]*ir.Value // to the new pass
}

// compileFused is Compile for a forward pass with weights to pack.
func (c *compiler) compileFused(weights []int) *Program {
	nodes := c.needed()
	f := newFuser(c.Builder, nodes, weights)
	for _, n := range nodes {
		f.add(n)
	}
	f.to.Outputs = f.to.house(lists.Map(c.Outputs, f.plainOf), inOutput, nil)
	p := f.to.program(pool.KindCPU, f.to.forward(f.to.needed()), nil)
	p.Packings = f.packings
	for _, packing := range p.Packings {
		for _, i := range packing.Sources {
			p.Reads[i].Forward = true
		}
	}
	return p
}

func newFuser(b *ir.Builder, steps []*ir.Node, weights []int) *fuser {
	f := &fuser{
		to: newCompiler(&ir.Builder{Graph: ir.Graph{Arguments: b.Arguments, Draws: b.Draws}}), packed: map[packingKey]*ir.Value{},
		weights: map[*ir.Value]bool{}, uses: map[*ir.Value]int{}, aliases: map[*ir.Value]*ir.Value{}, readers: map[*ir.Value][]*ir.Node{},
		chains: map[*ir.Node]*chain{}, plain: map[*ir.Value]*ir.Value{}, channelsLast: map[*ir.Value]*ir.Value{},
	}
	for _, v := range b.Arguments {
		f.plain[v] = v
	}
	for _, i := range weights {
		f.weights[b.Arguments[i]] = true
	}
	for _, s := range steps {
		switch s.Op.(type) {
		case op.Alias, op.Detach:
			f.aliases[s.Out[0]] = f.origin(s.In[0])
			continue
		}
		for _, v := range s.In {
			if f.readers[f.origin(v)] = append(f.readers[f.origin(v)], s); !s.IsView() {
				f.uses[v.Root]++
			}
		}
	}
	for _, v := range b.Outputs {
		f.readers[f.origin(v)] = append(f.readers[f.origin(v)], nil)
	}
	return f
}

func (f *fuser) origin(v *ir.Value) *ir.Value { return cmp.Or(f.aliases[v], v) }

func (f *fuser) add(s *ir.Node) {
	if f.aliases[s.Out[0]] != nil {
		return
	}
	c := f.chains[s]
	if c == nil {
		c = f.chainFrom(s)
	}
	if c != nil {
		for _, link := range c.steps {
			f.chains[link] = c
		}
		if c.result() == s.Out[0] { // only then is the residual sure to exist
			f.addChain(c)
		}
		return
	}
	if v := f.addChannelsLast(s); v != nil {
		f.channelsLast[s.Out[0]] = v
		return
	}
	for i, v := range f.to.Apply(s.Op, formsOf(s.In, f.plainOf)...) {
		f.plain[s.Out[i]] = v.(*ir.Value)
	}
}

// addChannelsLast adds a step that can go on from images with their channels last,
// or returns nil.
func (f *fuser) addChannelsLast(s *ir.Node) *ir.Value {
	out := s.Out[0].View
	hasImages := func(v *ir.Value) bool { return f.channelsLast[f.origin(v)] != nil }
	if out.DType != array.Float32 || out.Rank() != 4 || !slices.ContainsFunc(s.In, hasImages) {
		return nil
	}
	switch o := s.Op.(type) {
	case op.Map:
		if slices.ContainsFunc(s.In, func(v *ir.Value) bool { return hasImages(v) && v.View.Len() == out.Len() }) {
			return f.to.One(o, formsOf(s.In, f.channelsLastOf)...)
		}
	case op.Concat:
		return f.to.One(op.Concat{Axis: slices.Index(lastOrder, array.Wrap(o.Axis, 4))}, formsOf(s.In, f.channelsLastOf)...)
	case op.Pool2D:
		if windows := o.Geometry(s.In[0].View.Shape); pooling.SuitsChannelsLast(windows) {
			return f.to.One(poolChannelsLast{channelsLast(out.Shape), o, windows}, f.channelsLastOf(s.In[0]))
		}
	}
	return nil
}

func formsOf(values []*ir.Value, form func(*ir.Value) *ir.Value) []op.Value {
	return ir.Operands(lists.Map(values, form))
}

// lastOrder has the plain axis that each axis of images with their channels last is.
var lastOrder = []int{0, 2, 3, 1}

func channelsLast(shape []int) []int { return []int{shape[0], shape[2], shape[3], shape[1]} }

// eitherLayout reports whether images are the same in memory wherever their channels go.
func eitherLayout(shape []int) bool { return shape[1] == 1 || shape[2]*shape[3] == 1 }

func (f *fuser) plainOf(v *ir.Value) *ir.Value {
	if v = f.origin(v); f.plain[v] == nil {
		var convert op.Op = toChannelsFirst{v.View.Shape}
		if eitherLayout(v.View.Shape) {
			convert = op.Reshape{Shape: v.View.Shape}
		}
		f.plain[v] = f.to.One(convert, f.channelsLast[v])
	}
	return f.plain[v]
}

// channelsLastOf takes any value that broadcasts to images.
func (f *fuser) channelsLastOf(v *ir.Value) *ir.Value {
	if v = f.origin(v); f.channelsLast[v] != nil {
		return f.channelsLast[v]
	}
	plain, shape := f.plain[v], slices.Concat(slices.Repeat([]int{1}, 4-v.View.Rank()), v.View.Shape)
	if v.View.Rank() == 4 && v.View.DType == array.Float32 && plain.View.IsDense() && !eitherLayout(shape) {
		f.channelsLast[v] = f.to.One(toChannelsLast{channelsLast(shape)}, plain)
		return f.channelsLast[v]
	}
	return f.to.One(op.Permute{Axes: lastOrder}, f.to.One(op.Reshape{Shape: shape}, plain))
}
