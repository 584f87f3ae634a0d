// Package plan turns a graph into a program: kernel calls whose every operand has
// a place that is known before any memory is taken.
//
// Compile recognizes layers that were spelled out, adds the backward pass, drops what nothing
// needs, and lays the rest out in one arena by lifetime.
// A forward pass alone, for the CPU, is first fused: see fuser. For a GPU, runs of
// element-wise ops are joined in both passes: see joiner.
//
// Invariants:
//   - Compiling allocates no pooled memory. Nor does running: the caller brings the
//     arena, the packed weights and the results.
//   - A Program is immutable, and any number of goroutines may run it at once.
//   - Two values share arena bytes only if their lifetimes are disjoint, or if an
//     op that allows it writes its result over an input that dies there.
//   - Misuse panics with an *errs.Error.
package plan

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/autodiff"
	"github.com/gox-notebook/gox/internal/compute/cpu/nhwc"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/compute/ir"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// Options say what to compile beside the forward pass.
type Options struct {
	Kind       pool.Kind // of the devices that it will run on
	Backward   bool
	Gradients  []int // the arguments to differentiate by
	Recompute  bool
	Weights    []int // the arguments that seldom change, which may be packed
	NoEvaluate bool  // so it need not keep its graph
}

// A home is where a value and its views are while the program runs.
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

type compiler struct {
	*ir.Builder
	homes map[*ir.Value]home // by root
}

func newCompiler(b *ir.Builder) *compiler {
	c := &compiler{b, map[*ir.Value]home{}}
	for i, v := range b.Arguments {
		c.homes[v] = home{kind: inArgument, index: i}
	}
	return c
}

// Compile returns the program that computes the builder's outputs. It uses the builder up.
func Compile(b *ir.Builder, options Options) *Program {
	b.Stored = nil // a gradient reads what its op did
	b = recognize(b)
	c := newCompiler(b)
	if options.Backward {
		return c.compileTraining(options)
	}
	b.Outputs = c.house(b.Outputs, inOutput, rootsOf(c.sources()))
	var p *Program
	if len(options.Weights) > 0 && options.Kind == pool.KindCPU && nhwc.Available() && len(b.Stores) == 0 {
		p = c.compileFused(options.Weights)
	} else {
		p = c.program(options.Kind, c.forward(c.needed()), nil)
	}
	if !options.NoEvaluate {
		p.graph = &b.Graph
	}
	return p
}

func (c *compiler) compileTraining(options Options) *Program {
	earlier := lists.Set(c.Nodes)
	gradients := autodiff.Differentiate(c.Builder, c.Outputs, lists.Map(options.Gradients, func(i int) *ir.Value { return c.Arguments[i] }))
	backward := slices.DeleteFunc(ir.Needed(gradients), func(n *ir.Node) bool { return earlier[n] })
	saved := slices.DeleteFunc(slices.Concat(inputsOf(backward), gradients), func(v *ir.Value) bool { return !earlier[v.Node] })

	// The caller may change or free an output, so the backward pass reads none.
	c.Outputs = c.house(c.Outputs, inOutput, rootsOf(slices.Concat(c.sources(), inputsOf(backward))))
	nodes := c.needed(saved...)
	forward := c.forward(nodes)
	if options.Recompute {
		return c.program(options.Kind, forward, c.recompute(nodes, forward, backward, gradients))
	}
	return c.program(options.Kind, forward, c.backward(forward, backward, gradients))
}

// needed returns the nodes that the outputs, the stores and some other values need.
func (c *compiler) needed(others ...*ir.Value) []*ir.Node {
	return ir.Needed(c.Outputs, c.sources(), others)
}

// forward returns the kernels among the nodes, and then a node that stands for the
// stores, so that their sources live until then.
func (c *compiler) forward(nodes []*ir.Node) []*ir.Node {
	return append(kernels(nodes), &ir.Node{In: c.sources()})
}

// backward returns the kernels of a backward pass that ends in the gradients' homes.
func (c *compiler) backward(forward, nodes []*ir.Node, gradients []*ir.Value) []*ir.Node {
	earlier := lists.Set(lists.FlatMap(forward, func(n *ir.Node) []*ir.Value { return n.Out }))
	c.Nodes = slices.Clone(nodes)
	c.house(gradients, inGradient, earlier)
	return kernels(c.Nodes)
}

func (c *compiler) sources() []*ir.Value {
	return lists.Map(c.Stores, func(st ir.Store) *ir.Value { return st.Source })
}

func rootsOf(values []*ir.Value) map[*ir.Value]bool {
	return lists.Set(lists.Map(values, func(v *ir.Value) *ir.Value { return v.Root }))
}

// house gives results homes outside the arena, by way of a copy for those that are
// views, have a home already, or must stay where they are.
func (c *compiler) house(results []*ir.Value, kind homeKind, staying map[*ir.Value]bool) []*ir.Value {
	housed := make([]*ir.Value, len(results))
	for i, v := range results {
		if staying[v.Root] || c.homes[v.Root].kind != inArena || !v.IsWhole() {
			v = c.One(op.Clone{}, v)
		}
		housed[i], c.homes[v.Root] = v, home{kind: kind, index: i}
	}
	return housed
}

func inputsOf(nodes []*ir.Node) []*ir.Value {
	return lists.FlatMap(nodes, func(n *ir.Node) []*ir.Value { return n.In })
}

func kernels(nodes []*ir.Node) []*ir.Node {
	return slices.DeleteFunc(slices.Clone(nodes), (*ir.Node).IsView)
}

func (c *compiler) program(kind pool.Kind, forward, backward []*ir.Node) *Program {
	if kind == pool.KindGPU && JoinsElementwise && cuda.RunsChains() {
		forward, backward = c.joinElementwise(forward, backward)
	}
	p := &Program{
		Activations: c.arrange(slices.Concat(forward, backward)), Outputs: ir.Specs(c.Outputs),
		Seeded: make([]bool, len(c.Outputs)), draws: len(c.Draws),
	}
	p.routines[0].Name, p.routines[1].Name = "a plan", "a plan"
	p.forward, p.backward = c.calls(p, kind, forward[:len(forward)-1]), c.calls(p, kind, backward)
	first, second := rootsOf(inputsOf(forward)), rootsOf(inputsOf(backward))
	p.Reads = lists.Map(c.Arguments, func(v *ir.Value) Reads { return Reads{Forward: first[v], Backward: second[v]} })
	for _, st := range c.Stores {
		p.stores, p.Reads[st.Target.Root.Index].Stored = append(p.stores, [2]operand(c.operands(st.Target, st.Source))), true
	}
	for _, n := range backward {
		if seed, ok := n.Op.(autodiff.Seed); ok {
			p.Seeded[seed.Output] = true
		}
	}
	return p
}

func (c *compiler) operands(values ...*ir.Value) []operand {
	return lists.Map(values, func(v *ir.Value) operand { return operand{v, c.homes[v.Root]} })
}

// calls returns the nodes that have something to compute, and makes room for
// their workspace.
func (c *compiler) calls(p *Program, kind pool.Kind, nodes []*ir.Node) (calls []call) {
	for _, n := range nodes {
		if !slices.ContainsFunc(n.Out, func(v *ir.Value) bool { return v.View.Len() > 0 }) {
			continue
		}
		op.CheckKernel(n.Op.Name(), n.Op, kind)
		work := op.WorkspaceOf(n.Op, kind, ir.Specs(n.In), ir.Specs(n.Out))
		if work < 0 || work > maxArena {
			panic(errs.Errorf(n.Op.Name(), errs.ErrShape, "the inputs are too large: the size of the workspace overflows"))
		}
		p.Workspace, calls = max(p.Workspace, work), append(calls, call{n.Op, c.operands(n.In...), c.operands(n.Out...), work})
	}
	return calls
}

// maxArena keeps sums of sizes inside what a tensor may have.
const maxArena = pool.MaxBuffer >> 5
