package plan

import (
	"slices"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/op"
	"github.com/gox-notebook/gox/internal/pool"
)

// A fuser builds a forward pass again for the CPU. Chains of steps become one op on
// packed weights, and images keep their channels last from a convolution on, through
// every op that can take them so.
//
// So each value of the old pass has one form in the new one, or both. The other is
// made when a step first asks for it.
type fuser struct {
	to       *Builder
	packings []*Packing
	packed   map[packingKey]*Value

	// These are of the old pass.
	weights             map[*block]bool
	uses                map[*block]int     // by kernels
	aliases             map[*Value]*Value  // to what they are another name for
	readers             map[*Value][]*step // nil stands for the caller
	chains              map[*step]*chain
	plain, channelsLast map[*Value]*Value // to the new pass
}

// compileFused is Compile for a forward pass with weights to pack.
func (b *Builder) compileFused(results []*Value, weights []int) *Program {
	steps := prune(b.steps, results)
	f := newFuser(b, steps, results, weights)
	for _, s := range steps {
		f.add(s)
	}
	outputs := make([]op.Value, len(results))
	for i, v := range results {
		outputs[i] = f.plainOf(v)
		results[i] = b.house(v, true, home{kind: inOutput, index: i})
	}
	p := f.to.Compile(outputs, Options{Kind: pool.KindCPU})
	p.Packings, p.replay = f.packings, newReplay(b, results)
	for _, packing := range p.Packings {
		for _, i := range packing.Sources {
			p.Reads[i].Forward = true
		}
	}
	return p
}

func newFuser(b *Builder, steps []*step, results []*Value, weights []int) *fuser {
	f := &fuser{
		to: &Builder{arguments: b.arguments, draws: b.draws}, packed: map[packingKey]*Value{},
		weights: map[*block]bool{}, uses: map[*block]int{}, aliases: map[*Value]*Value{}, readers: map[*Value][]*step{},
		chains: map[*step]*chain{}, plain: map[*Value]*Value{}, channelsLast: map[*Value]*Value{},
	}
	for _, v := range b.arguments {
		f.plain[v] = v
	}
	for _, i := range weights {
		f.weights[b.arguments[i].block] = true
	}
	for _, s := range steps {
		switch s.op.(type) {
		case op.Alias, op.Detach:
			f.aliases[s.out[0]] = f.origin(s.in[0])
			continue
		}
		for _, v := range s.in {
			if f.readers[f.origin(v)] = append(f.readers[f.origin(v)], s); !s.isView() {
				f.uses[v.block]++
			}
		}
	}
	for _, v := range results {
		f.readers[f.origin(v)] = append(f.readers[f.origin(v)], nil)
	}
	return f
}

func (f *fuser) origin(v *Value) *Value {
	if origin := f.aliases[v]; origin != nil {
		return origin
	}
	return v
}

func (f *fuser) add(s *step) {
	if f.aliases[s.out[0]] != nil {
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
		if c.result() == s.out[0] { // only then is the residual sure to exist
			f.addChain(c)
		}
		return
	}
	if v := f.addChannelsLast(s); v != nil {
		f.channelsLast[s.out[0]] = v
		return
	}
	in := formsOf(s.in, f.plainOf)
	f.to.redraw = s.draw
	for i, v := range f.to.Apply(s.op, in...) {
		f.plain[s.out[i]] = v.(*Value)
	}
	f.to.redraw = 0
}

// addChannelsLast adds a step that can go on from images with their channels last,
// or returns nil.
func (f *fuser) addChannelsLast(s *step) *Value {
	out := s.out[0].view
	hasImages := func(v *Value) bool { return f.channelsLast[f.origin(v)] != nil }
	if out.DType != array.Float32 || out.Rank() != 4 || !slices.ContainsFunc(s.in, hasImages) {
		return nil
	}
	switch o := s.op.(type) {
	case op.Map:
		if slices.ContainsFunc(s.in, func(v *Value) bool { return hasImages(v) && v.view.Len() == out.Len() }) {
			return f.to.one(o, formsOf(s.in, f.channelsLastOf)...)
		}
	case op.Concat:
		return f.to.one(op.Concat{Axis: slices.Index(lastOrder, array.Wrap(o.Axis, 4))}, formsOf(s.in, f.channelsLastOf)...)
	case op.Pool2D:
		if windows := o.Geometry(s.in[0].view.Shape); windows.SuitsChannelsLast() {
			return f.to.one(poolChannelsLast{channelsLast(out.Shape), o, windows}, f.channelsLastOf(s.in[0]))
		}
	}
	return nil
}

func formsOf(values []*Value, form func(*Value) *Value) []op.Value {
	forms := make([]op.Value, len(values))
	for i, v := range values {
		forms[i] = form(v)
	}
	return forms
}

// lastOrder has the plain axis that each axis of images with their channels last is.
var lastOrder = []int{0, 2, 3, 1}

func channelsLast(shape []int) []int { return []int{shape[0], shape[2], shape[3], shape[1]} }

// eitherLayout reports whether images are the same in memory wherever their channels go.
func eitherLayout(shape []int) bool { return shape[1] == 1 || shape[2]*shape[3] == 1 }

func (f *fuser) plainOf(v *Value) *Value {
	if v = f.origin(v); f.plain[v] == nil {
		var convert op.Op = toChannelsFirst{v.view.Shape}
		if eitherLayout(v.view.Shape) {
			convert = op.Reshape{Shape: v.view.Shape}
		}
		f.plain[v] = f.to.one(convert, f.channelsLast[v])
	}
	return f.plain[v]
}

// channelsLastOf takes any value that broadcasts to images.
func (f *fuser) channelsLastOf(v *Value) *Value {
	if v = f.origin(v); f.channelsLast[v] != nil {
		return f.channelsLast[v]
	}
	plain, shape := f.plain[v], slices.Concat(slices.Repeat([]int{1}, 4-v.view.Rank()), v.view.Shape)
	if v.view.Rank() == 4 && v.view.DType == array.Float32 && plain.view.IsDense() && !eitherLayout(shape) {
		f.channelsLast[v] = f.to.one(toChannelsLast{channelsLast(shape)}, plain)
		return f.channelsLast[v]
	}
	return f.to.one(op.Permute{Axes: lastOrder}, f.to.one(op.Reshape{Shape: shape}, plain))
}
