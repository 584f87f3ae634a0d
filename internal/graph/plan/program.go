package plan

import (
	"slices"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/autodiff"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/compute/ir"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// A Program is a compiled forward pass, and perhaps its backward pass.
type Program struct {
	// Activations and Workspace are the two parts of the arena, in bytes.
	Activations, Workspace int64
	Outputs                []array.Spec
	Reads                  []Reads // of each argument
	Seeded                 []bool  // of each output: the backward pass takes its gradient
	Packings               []*Packing

	forward, backward []call
	stores            [][2]operand // target and source
	draws             int
	graph             *ir.Graph       // if there is no backward pass
	routines          [2]cuda.Routine // of the two passes; they own their graphs on a GPU
}

// Reads says what a program does with an argument.
type Reads struct{ Forward, Backward, Stored bool }

type call struct {
	op      op.Op
	in, out []operand
	work    int64
}

type operand struct {
	*ir.Value
	home home
}

// Arena returns the bytes that a pass needs.
func (p *Program) Arena() int64 { return p.Activations + p.Workspace }

// Memory is what a pass works in. The caller keeps all of it pinned, dense, and
// of the specs that the program was compiled for. What a pass does not touch may
// be left zero.
type Memory struct {
	Device    *pool.Device
	Arena     core.Operand
	Arguments []core.Operand
	Packed    []core.Operand // for each of the Packings, filled
	Outputs   []core.Operand
	Gradients []core.Operand
	Seeds     []core.Operand // the outputs' gradients, of any layout; zero for ones

	late *cuda.Late
}

func (m *Memory) locate(v operand) array.View {
	view, at := v.View, v.home
	switch at.kind {
	case inArena:
		if v.Root.View.Len() > 0 {
			view.Base = unsafe.Add(m.Arena.First(), at.offset)
		}
	case inArgument:
		view.Base = m.Arguments[at.index].First()
	case inPacking:
		view.Base = m.Packed[at.index].First()
	case inOutput:
		view.Base = m.Outputs[at.index].First()
	case inGradient:
		view.Base = m.Gradients[at.index].First()
	}
	return view
}

// NewDraws takes the next streams, for one forward pass and its backward pass.
func (p *Program) NewDraws() ir.Draws {
	draws := make(ir.Draws, p.draws)
	for i := range draws {
		draws[i] = core.NextStream()
	}
	return draws
}

// Forward computes the outputs, and then updates all running statistics or none.
func (p *Program) Forward(m *Memory, draws ir.Draws) {
	doubts := core.DoubtsOf(callctx.Current(), m.Arguments)
	m.late = doubts.Late
	op.StreamOf(m.Device).Replay(&p.routines[0], func() {
		p.run(p.forward, m, draws)
		doubts.Pass(m.Arena)
		doubts.Pass(m.Outputs...)
		core.Derive(m.Outputs, m.Arguments)
		p.store(m, doubts)
	})
}

func (p *Program) store(m *Memory, doubts core.Doubts) {
	if len(p.stores) == 0 {
		return
	}
	core.Store(lists.Map(p.stores, func(st [2]operand) core.Copy {
		return core.Copy{Target: m.Arguments[st[0].home.index], To: m.locate(st[0]), From: m.locate(st[1])}
	}), doubts)
}

// Backward computes the gradients, in the arena as Forward left it, which it spoils.
func (p *Program) Backward(m *Memory, draws ir.Draws) {
	doubts := core.DoubtsOf(callctx.Current(), m.Arguments, m.Seeds, []core.Operand{m.Arena})
	m.late = doubts.Late
	core.Write(m.Gradients, func() {
		op.StreamOf(m.Device).Replay(&p.routines[1], func() { p.run(p.backward, m, draws) })
	})
	doubts.Pass(m.Gradients...)
	core.Derive(m.Gradients, slices.Concat(m.Arguments, m.Seeds))
}

// FreeGraphs destroys what the passes have left with a GPU's driver. They can still be run.
func (p *Program) FreeGraphs() {
	cuda.Forget(&p.routines[0])
	cuda.Forget(&p.routines[1])
}

func (p *Program) run(calls []call, m *Memory, draws ir.Draws) {
	if m.Device.Modelled() {
		callctx.Current().Check()
		m.Arena.HasWorkspace(p.Workspace)
		core.CountStep("a plan", m.Arguments, m.Outputs)
		return
	}
	ctx, stream := callctx.Current(), op.StreamOf(m.Device)
	r := new(op.Run)
	for _, c := range calls {
		ctx.Check()
		*r = op.Run{Ctx: ctx, Stream: stream, Late: m.late, In: r.In[:0], Out: r.Out[:0]}
		for _, v := range c.in {
			r.In = append(r.In, m.locate(v))
		}
		for _, v := range c.out {
			r.Out = append(r.Out, m.locate(v))
		}
		if c.work > 0 {
			r.SetWork(unsafe.Add(m.Arena.First(), p.Activations), c.work)
		}
		if v, ok := c.op.(op.Vetter); ok && stream != nil && v.Vetted() >= 0 {
			if at, in := c.in[v.Vetted()].home, r.In[v.Vetted()]; at.kind == inArgument {
				m.Arguments[at.index].Vet(v, in)
			} else {
				v.Vet(stream, in)
			}
		}
		if seed, ok := c.op.(autodiff.Seed); ok && m.Seeds[seed.Output].DType != 0 {
			r.Copy(r.Out[0], m.Seeds[seed.Output].View)
		} else {
			core.Launch(ctx, m.Device, r, draws.For(c.op))
		}
	}
}

// Evaluate runs a program with no backward pass as eager ops, so that a Grad or a
// Trace can follow it.
func (p *Program) Evaluate(device *pool.Device, arguments []*core.Tensor) []*core.Tensor {
	return core.Evaluate(device, p.graph, p.NewDraws(), arguments)
}
