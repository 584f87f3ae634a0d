package symbol

import (
	"crypto/sha256"
	"maps"
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/ir"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/graph"
	"github.com/gox-notebook/gox/internal/graph/onnx"
	"github.com/gox-notebook/gox/internal/graph/plan"
	"github.com/gox-notebook/gox/tensor"
)

// A call is one run of an ONNX model. If the shapes of the inputs settle all others, it has one
// plan, as any model does. Otherwise the graph runs in stages, as it is lowered. Those that
// read weights are planned, and are found again by the shapes and by all that was read before them.
type call struct {
	*Model
	name   string
	device *pool.Device
	inputs map[string]*tensor.Tensor

	key       string
	arguments []*tensor.Tensor       // of the lowered graph
	results   map[*ir.Value]op.Value // of earlier stages, which the call owns
	draws     ir.Draws
	planned   int
	cutter    graph.Cutter
	resumed   *resumption
	route     *route // so far; nil if it is too long to keep
}

// A route is the stages of a call. Flags and shapes that are inputs seldom change, so once two calls
// in a row have gone the same way, the next tries that way without lowering the graph.
type route struct {
	start   string // the key of the inputs
	weights compiled
	lowered *graph.Lowered
	resumed *resumption // before the steps, or nil
	steps   []step
	last    *ir.Graph
	trusted bool
}

// A resumption is the prefix of an earlier call, on whose route the order of later stages' values depends.
type resumption struct {
	*graph.Prefix
	key string // at the end of that call
}

// resumption returns nil if the next call has nothing to gain.
func (r *route) resumption() *resumption {
	if r.resumed != nil {
		return r.resumed
	}
	if prefix := r.lowered.Prefix(); prefix != nil {
		return &resumption{prefix, r.steps[len(r.steps)-1].key}
	}
	return nil
}

type step struct {
	stage  *ir.Graph
	needed map[*ir.Value]bool
	reads  bool
	key    string // after it
}

// runInStages returns the outputs and their names.
func (m *Model) runInStages(name string, inputs map[string]*tensor.Tensor) ([]*tensor.Tensor, []string) {
	g, known := m.graph(name), map[string]array.Spec{}
	c := &call{Model: m, name: name, inputs: inputs}
	given := lists.Filter(slices.Sorted(maps.Keys(inputs)), func(input string) bool { return inputs[input] != nil })
	c.device = m.device(name, lists.Map(given, func(input string) *tensor.Tensor { return inputs[input] }))
	key := []byte(c.device.String())
	for _, input := range given {
		info := describe(name, input, inputs[input])
		if info.Device != c.device {
			fail(name, tensor.ErrDevice, "%s is on %v, want %v; move it with To", input, info.Device, c.device)
		}
		known[input], key = info.Spec, info.AppendKey(append(append(key, input...), 0))
	}
	start := string(key)
	whole := m.plans.find(start)
	if whole == nil || !whole.current() {
		defer c.keep(nil)
		old := m.plans.route.Load()
		var from *resumption
		if old != nil && old.start == start && old.weights.current() {
			if old.trusted && c.follow(old) {
				return c.run(old.lowered, old.last, true), old.lowered.Names
			}
			from = old.resumption()
		}
		c.restart(start, from)
		l := c.lower(g, known, c.stage)
		if c.key != start || from != nil {
			last := graph.StageOf(c.results, l.Builder.Outputs)
			c.remember(l, last, old)
			return c.run(l, last, true), l.Names
		}
		whole = c.compile(start, l.Builder, l.Arguments, l.Names, false)
		m.plans.add(whole)
	}
	arguments := c.tensors(whole.arguments, whole.tensors)
	if followed() {
		return outerAll(whole.program.Evaluate(c.device, innerAll(arguments))), whole.names
	}
	return m.pass(name, whole, arguments, whole.program.NewDraws()), whole.names
}

// restart keeps only the random draws, so that they do not depend on what was tried, and runs any prefix.
func (c *call) restart(key string, from *resumption) {
	c.keep(nil)
	c.cutter = graph.Cutter{}
	c.key, c.arguments, c.results, c.planned, c.route = key, nil, map[*ir.Value]op.Value{}, 0, &route{start: key, resumed: from}
	if c.resumed = from; from != nil {
		for i, t := range c.run(from.Lowered, from.Stage, false) {
			c.results[from.Stage.Outputs[i]] = inner(t)
		}
	}
}

// follow runs all of a route but its last stage, and reports whether it read what the route did.
func (c *call) follow(r *route) bool {
	c.restart(r.start, r.resumed)
	return !slices.ContainsFunc(r.steps, func(s step) bool {
		c.take(r.lowered, s)
		return c.key != s.key
	})
}

func (c *call) remember(l *graph.Lowered, last *ir.Graph, old *route) {
	if r := c.route; r != nil {
		r.lowered, r.last = l, last
		r.weights = compiled{binding: binding{device: c.device, arguments: l.Arguments}, tensors: c.weights(l.Arguments)}
		r.trusted = old != nil && len(old.steps) > 0 && old.steps[len(old.steps)-1].key == c.key
	}
	c.plans.route.Store(c.route)
}

// A failedStage takes a panic past the lowering, which would blame the node that reads.
type failedStage struct{ value any }

func (c *call) lower(g *graph.Graph, known map[string]array.Spec, run graph.Runner) *graph.Lowered {
	disagreement := onnx.CheckInputs(c.name, c.declared(), known)
	defer func() {
		switch value := recover().(type) {
		case nil:
		case failedStage:
			panic(value.value)
		case *errs.Error:
			if disagreement != "" && value.Kind == errs.ErrShape { //nolint:errorlint // a kind is never wrapped
				value.Message = disagreement + ", and so " + value.Message
			}
			panic(value)
		default:
			panic(value)
		}
	}()
	if c.resumed != nil {
		return c.resumed.Resume(c.name, run)
	}
	maps.Copy(known, c.specs(c.name))
	return g.LowerInStages(c.name, known, run)
}

// weights returns the model's tensor for each argument, or nil.
func (c *call) weights(arguments []graph.Argument) []*tensor.Tensor {
	all := c.Params()
	return lists.Map(arguments, func(a graph.Argument) *tensor.Tensor { return all[a.Called] })
}

// tensors returns weights with the inputs in the gaps.
func (c *call) tensors(arguments []graph.Argument, weights []*tensor.Tensor) []*tensor.Tensor {
	all := slices.Clone(weights)
	for i, t := range all {
		if t == nil {
			all[i] = c.inputs[arguments[i].Called]
		}
	}
	return all
}

func (c *call) compile(key string, b *ir.Builder, arguments []graph.Argument, names []string, staged bool) *compiled {
	p := &compiled{key: key, binding: binding{device: c.device, arguments: arguments}, tensors: c.weights(arguments), names: names, staged: staged}
	weights := lists.Filter(lists.Range(0, len(arguments)), func(i int) bool { return p.tensors[i] != nil })
	p.program = plan.Compile(b, plan.Options{Kind: c.device.Kind(), Weights: weights, NoEvaluate: staged})
	return p
}

// stage is a graph.Runner.
func (c *call) stage(l *graph.Lowered, read *ir.Value, live func() []*ir.Value) (answer []byte) {
	defer func() {
		if value := recover(); value != nil {
			panic(failedStage{value})
		}
	}()
	s := step{reads: read != nil}
	s.stage, s.needed = c.cutter.Cut(c.results, read, live)
	answer = c.take(l, s)
	if s.key = c.key; !s.reads { // a loop is long
		c.route = nil
	} else if c.route != nil {
		c.route.steps = append(c.route.steps, s)
	}
	return answer
}

// take runs a stage that is not the last, and returns what it reads.
func (c *call) take(l *graph.Lowered, s step) (answer []byte) {
	outputs := innerAll(c.run(l, s.stage, false))
	var elements *core.Tensor
	if s.reads {
		elements, outputs = outputs[len(outputs)-1], outputs[:len(outputs)-1]
		defer elements.Free()
	}
	if s.needed != nil {
		c.keep(s.needed)
	}
	for i, t := range outputs {
		c.results[s.stage.Outputs[i]] = t
	}
	if s.reads {
		callctx.Guess("the model's sizes or path depend on values that it computes")
		_ = core.Consume(c.name, elements, elements.Spec().DType, func(chunk []byte) error { // this one cannot fail
			answer = append(answer, chunk...)
			return nil
		})
	}
	digest := sha256.Sum256(append([]byte(c.key), answer...))
	c.key = string(digest[:])
	return answer
}

// keep frees all results but the needed ones.
func (c *call) keep(needed map[*ir.Value]bool) {
	maps.DeleteFunc(c.results, func(v *ir.Value, t op.Value) bool {
		if !needed[v] {
			t.(*core.Tensor).Free()
		}
		return !needed[v]
	})
}

// run returns a stage's outputs, each in memory of its own if they are the last.
func (c *call) run(l *graph.Lowered, stage *ir.Graph, last bool) []*tensor.Tensor {
	if len(c.arguments) < len(l.Arguments) {
		c.arguments = c.tensors(l.Arguments, c.weights(l.Arguments))
	}
	for len(c.draws) < len(l.Builder.Draws) {
		c.draws = append(c.draws, core.NextStream())
	}
	isWeight := func(v *ir.Value) bool { return v.Node == nil && c.inputs[l.Arguments[v.Index].Called] == nil }
	// A long loop must not push its own first stages, and their packed weights, out of the cache.
	if slices.ContainsFunc(stage.Arguments, isWeight) && c.planned < maxPlans/2 && !followed() {
		c.planned++
		return c.runPlanned(l, stage)
	}
	outputs := core.Evaluate(c.device, stage, c.draws, lists.Map(stage.Arguments, c.tensorOf))
	if last {
		c.keep(nil)
		own(outputs)
	}
	return outerAll(outputs)
}

// own replaces those that share their memory by copies. If it fails it frees all.
func own(tensors []*core.Tensor) {
	undo := tensors
	defer func() { core.FreeAll(undo) }()
	for i, t := range tensors {
		if !t.IsSole() || !t.IsDense() {
			tensors[i] = core.Apply(op.Clone{}, t)
			t.Free()
		}
	}
	undo = nil
}

func (c *call) tensorOf(v *ir.Value) *core.Tensor {
	if v.Node == nil {
		return inner(c.arguments[v.Index])
	}
	return c.results[v].(*core.Tensor)
}

func (c *call) runPlanned(l *graph.Lowered, stage *ir.Graph) []*tensor.Tensor {
	earlier := lists.Filter(stage.Arguments, func(v *ir.Value) bool { return v.Node != nil })
	operands := slices.Concat(l.Builder.Arguments, earlier)
	key := "the stage after " + c.key
	if c.resumed != nil && stage == c.resumed.Stage {
		key = "the prefix for " + c.key
	} else if c.resumed != nil {
		key += c.resumed.key
	}
	p := c.plans.find(key)
	if p == nil || !p.current() {
		b, copies := &ir.Builder{Graph: ir.Graph{Draws: l.Builder.Draws}}, map[*ir.Value]op.Value{}
		for _, v := range operands {
			copies[v] = b.Argument(v.Spec())
		}
		b.Outputs = ir.Values(ir.Evaluate(b, copies, nil, stage.Outputs))
		arguments := slices.Clone(l.Arguments)
		for _, v := range earlier {
			arguments = append(arguments, graph.Argument{Variable: new(graph.Variable), Spec: v.Spec()})
		}
		p = c.compile(key, b, arguments, nil, true)
		c.plans.add(p)
	}
	return c.pass(c.name, p, outerAll(lists.Map(operands, c.tensorOf)), c.draws)
}
