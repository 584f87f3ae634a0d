package plan

import (
	"slices"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/cpu/nhwc"
	"github.com/gox-notebook/gox/internal/op"
	"github.com/gox-notebook/gox/internal/pool"
)

// Options say what to compile beside the forward pass.
type Options struct {
	Kind      pool.Kind // of the devices that it will run on
	Backward  bool
	Gradients []int // the arguments to differentiate by
	Recompute bool
	Weights   []int // the arguments that seldom change, which may be packed
}

// Compile returns the program that computes the outputs. It uses the builder up.
func (b *Builder) Compile(outputs []op.Value, options Options) *Program {
	b.stored = nil // a gradient reads what its op did
	results := make([]*Value, len(outputs))
	for i, v := range outputs {
		results[i] = v.(*Value)
	}
	if len(options.Weights) > 0 && options.Kind == pool.KindCPU && nhwc.Available() && !options.Backward && len(b.stores) == 0 {
		return b.compileFused(results, options.Weights)
	}
	p := &Program{Reads: make([]Reads, len(b.arguments)), kind: options.Kind, draws: b.draws, stores: b.stores}
	var gradients []*Value
	var backward []*step
	if options.Backward {
		end := len(b.steps)
		gradients = b.differentiate(results, options.Gradients)
		b.steps, backward = b.steps[:end:end], b.steps[end:]
		backward = prune(backward, gradients)
	}

	// The caller may change or free an output, so the backward pass reads none.
	kept := readBy(backward)
	for _, st := range b.stores {
		kept[st.source.block] = true
	}
	for i, v := range results {
		results[i] = b.house(v, !kept[v.block], home{kind: inOutput, index: i})
		p.Outputs = append(p.Outputs, v.Spec())
	}
	roots := slices.Clone(results)
	for _, st := range b.stores {
		roots = append(roots, st.source)
	}
	for _, s := range backward {
		roots = append(roots, s.in...)
	}
	forward := prune(b.steps, roots)
	if !options.Backward {
		p.replay = newReplay(b, results)
	}

	made := madeBy(backward)
	b.steps = backward
	for i, v := range gradients {
		b.house(v, made[v.block], home{kind: inGradient, index: i})
	}
	backward = kernels(b.steps)
	forward = append(kernels(forward), storeStep(b.stores))
	if options.Recompute {
		backward = recompute(forward, backward)
	}

	p.Activations = arrange(slices.Concat(forward, backward))
	p.forward, p.backward = p.calls(forward[:len(forward)-1]), p.calls(backward)
	p.noteReads(forward, backward)
	return p
}

// house gives a result a home outside the arena, by way of a copy if it must.
func (b *Builder) house(v *Value, mayMove bool, at home) *Value {
	if !mayMove || v.block.home.kind != inArena || !v.whole() {
		v = b.one(op.Clone{}, v)
	}
	v.block.home = at
	return v
}

// storeStep stands for the stores, so that their sources live until then.
func storeStep(stores []store) *step {
	s := new(step)
	for _, st := range stores {
		s.in = append(s.in, st.source)
	}
	return s
}

func readBy(steps []*step) map[*block]bool {
	blocks := map[*block]bool{}
	for _, s := range steps {
		for _, v := range s.in {
			blocks[v.block] = true
		}
	}
	return blocks
}

func madeBy(steps []*step) map[*block]bool {
	blocks := map[*block]bool{}
	for _, s := range kernels(steps) {
		for _, v := range s.out {
			blocks[v.block] = true
		}
	}
	return blocks
}

// prune returns the steps that the roots depend on.
func prune(steps []*step, roots []*Value) []*step {
	needed := make(map[*Value]bool, len(steps))
	for _, v := range roots {
		needed[v] = true
	}
	var kept []*step
	for _, s := range slices.Backward(steps) {
		if slices.ContainsFunc(s.out, func(v *Value) bool { return needed[v] }) {
			kept = append(kept, s)
			for _, v := range s.in {
				needed[v] = true
			}
		}
	}
	slices.Reverse(kept)
	return kept
}

func kernels(steps []*step) []*step { return slices.DeleteFunc(slices.Clone(steps), (*step).isView) }

// calls returns the steps that have something to compute, and makes room for
// their workspace.
func (p *Program) calls(steps []*step) []call {
	var calls []call
	for _, s := range steps {
		if !slices.ContainsFunc(s.out, func(v *Value) bool { return v.view.Len() > 0 }) {
			continue
		}
		op.CheckKernel(s.op.Name(), s.op, p.kind)
		c := call{step: s, work: op.WorkspaceOf(s.op, p.kind, specs(s.in), specs(s.out))}
		if c.work < 0 || c.work > maxArena {
			panic(array.Errorf(s.op.Name(), array.ErrShape, "the inputs are too large: the size of the workspace overflows"))
		}
		p.Workspace = max(p.Workspace, c.work)
		calls = append(calls, c)
	}
	return calls
}

// maxArena keeps sums of sizes inside what a tensor may have.
const maxArena = pool.MaxBuffer >> 5

func specs(values []*Value) []array.Spec {
	list := make([]array.Spec, len(values))
	for i, v := range values {
		list[i] = v.Spec()
	}
	return list
}

func (p *Program) noteReads(forward, backward []*step) {
	for block := range readBy(forward) {
		if block.home.kind == inArgument {
			p.Reads[block.home.index].Forward = true
		}
	}
	for block := range readBy(backward) {
		if block.home.kind == inArgument {
			p.Reads[block.home.index].Backward = true
		}
	}
	for _, st := range p.stores {
		p.Reads[st.target.block.home.index].Stored = true
	}
	p.Seeded = make([]bool, len(p.Outputs))
	for _, s := range backward {
		if s.seed > 0 {
			p.Seeded[s.seed-1] = true
		}
	}
}
