// Package plan turns ops on specs into a program: kernel calls whose every
// operand has a place that is known before any memory is taken.
//
// A Builder collects the ops, with the conversions that dispatch would add.
// Compile adds the backward pass from the ops' own gradient rules, drops what
// nothing needs, and lays the rest out in one arena by lifetime. A forward pass
// alone, for the CPU, is first fused: see fuser.
//
// Invariants:
//   - Building and compiling allocate no pooled memory. Nor does running: the
//     caller brings the arena, the packed weights and the results.
//   - A Program is immutable, and any number of goroutines may run it at once.
//   - Two blocks share arena bytes only if their lifetimes are disjoint, or if an
//     op that allows it writes its result over an input that dies there.
//   - Misuse panics with an *array.Error.
package plan

import (
	"slices"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/op"
)

// A Value is an argument or the result of an op. It implements op.Value.
type Value struct {
	view  array.View // on block, with no Base
	block *block
}

// Spec returns the dtype and shape.
func (v *Value) Spec() array.Spec { return v.view.Spec }

// whole reports whether v is all of its block, in order.
func (v *Value) whole() bool {
	return v.view.Offset == 0 && v.view.IsDense() && v.view.Bytes() == v.block.bytes
}

// A block is the memory that a value and its views share.
type block struct {
	bytes int64
	maker *step // nil for an argument
	home  home
}

// A home is where a block is while the program runs.
type home struct {
	kind   homeKind
	index  int   // among those of its kind
	offset int64 // in the arena
}

type homeKind uint8

const (
	inArena homeKind = iota
	inArgument
	inOutput
	inGradient
	inPacking
)

// A step is one op. That of a view runs no kernel.
type step struct {
	op      op.Op
	in, out []*Value
	draw    int // from 1, if op is random: steps with the same number draw alike
	seed    int // from 1, if it makes the gradient of that output
	rule    *lossRule
}

func (s *step) isView() bool {
	_, ok := s.op.(op.Viewer)
	return ok
}

// A lossRule stands in for the gradients of the ops that led to a step.
type lossRule struct {
	of       *Value
	gradient func(outGrad op.Value) op.Value
}

// A store replaces an argument's elements once the forward pass is over.
type store struct{ target, source *Value }

// A Builder collects a program's ops. It implements op.Builder.
type Builder struct {
	arguments []*Value
	steps     []*step
	stores    []store
	stored    map[op.Value]op.Value // what the forward pass reads from here on in place of an argument
	draws     int
	redraw    int // while a gradient is built, the draw of its op
}

// Argument adds a dense tensor that the caller of Run supplies. Arguments are
// numbered from 0.
func (b *Builder) Argument(spec array.Spec) op.Value {
	v := newValue(spec, nil)
	v.block.home = home{kind: inArgument, index: len(b.arguments)}
	b.arguments = append(b.arguments, v)
	return v
}

func newValue(spec array.Spec, maker *step) *Value {
	return &Value{array.View{Spec: spec, Strides: array.DenseStrides(spec.Shape)}, &block{bytes: spec.Bytes(), maker: maker}}
}

// Apply adds an op, after any conversions of its inputs that its rule asks for.
func (b *Builder) Apply(o op.Op, in ...op.Value) []op.Value {
	s := &step{op: o, in: make([]*Value, len(in))}
	infer := op.Inference{In: make([]array.Spec, len(in))}
	for i, v := range in {
		if newer := b.stored[v]; newer != nil {
			v = newer
		}
		s.in[i], infer.In[i] = v.(*Value), v.Spec()
	}
	infer.Infer(o)
	for i, v := range s.in {
		if dtype := infer.In[i].DType; dtype != v.view.DType {
			s.in[i] = b.one(op.Cast{DType: dtype}, v)
		} else if infer.NeedsDense(i) && !v.view.IsDense() {
			s.in[i] = b.one(op.Clone{}, v)
		}
	}
	if viewer, ok := o.(op.Viewer); ok {
		b.addView(s, viewer, infer.Out[0])
	} else {
		for _, spec := range infer.Out {
			s.out = append(s.out, newValue(spec, s))
		}
	}
	if isRandom(o) {
		if s.draw = b.redraw; s.draw == 0 {
			b.draws++
			s.draw = b.draws
		}
	}
	b.steps = append(b.steps, s)
	out := make([]op.Value, len(s.out))
	for i, v := range s.out {
		out[i] = v
	}
	return out
}

func (b *Builder) addView(s *step, viewer op.Viewer, spec array.Spec) {
	strides, offset, ok := viewer.View(s.in[0].view, spec.Shape)
	if !ok {
		s.in[0] = b.one(op.Clone{}, s.in[0])
		strides, offset, _ = viewer.View(s.in[0].view, spec.Shape)
	}
	if spec.Len() == 0 {
		offset = 0
	}
	s.out = []*Value{{array.View{Spec: spec, Strides: strides, Offset: offset}, s.in[0].block}}
}

func (b *Builder) one(o op.Op, in ...op.Value) *Value { return b.Apply(o, in...)[0].(*Value) }

func (b *Builder) last() *step { return b.steps[len(b.steps)-1] }

// One applies an op and returns its first output.
func (b *Builder) One(o op.Op, in ...op.Value) op.Value { return b.one(o, in...) }

// Map applies an element-wise function to values and op.Consts.
func (b *Builder) Map(f *op.Func, operands ...op.Value) op.Value {
	return (&op.Backward{Builder: b}).Map(f, operands...)
}

// Reshape returns v with another shape.
func (b *Builder) Reshape(v op.Value, shape ...int) op.Value {
	return (&op.Backward{Builder: b}).Reshape(v, slices.Clone(shape)...)
}

// Loss returns result, but has the backward pass skip the ops that made it and
// give of the gradient that the rule builds.
func (b *Builder) Loss(result, of op.Value, rule func(outGrad op.Value) op.Value) op.Value {
	out := b.one(op.Alias{}, result)
	b.last().rule = &lossRule{of.(*Value), rule}
	return out
}

// Store has the forward pass end by copying source into an argument. Ops that are
// added later read source instead, so that a layer used twice makes both of its updates.
func (b *Builder) Store(argument, source op.Value) {
	target := argument.(*Value)
	if target.block.home.kind != inArgument || !target.whole() {
		panic(array.Errorf("Bind", array.ErrValue, "running statistics must be variables"))
	}
	if dtype := target.view.DType; source.Spec().DType != dtype {
		source = b.one(op.Cast{DType: dtype}, source)
	}
	if b.stored == nil {
		b.stored = map[op.Value]op.Value{}
	}
	b.stores, b.stored[target] = append(b.stores, store{target, source.(*Value)}), source
}
