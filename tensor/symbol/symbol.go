// Package symbol has graphs, and runs them with their memory planned before it is
// taken. It reads and writes MXNet's -symbol.json and .params files, and ONNX's models.
//
// A [Symbol] is a graph without weights. An [Executor] is one bound to fixed
// shapes, for training. A [Model] is one with its weights, for inputs of any shape,
// and [Hybridize] runs any module in the same way.
//
// Invariants:
//   - A Symbol is an immutable Go value, and holds no tensor.
//   - Nothing is allocated before it is used. A pass takes all of its memory before
//     its first op, and keeps none of it if it fails.
//   - Outputs are fresh tensors that belong to the caller.
//   - Everything is safe from any goroutine.
//   - Misuse panics with a *tensor.Error, as in an op. What reads or writes a file
//     returns an error.
package symbol

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/gox-notebook/gox/internal/base/atomicfile"
	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/base/suggest"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/ir"
	"github.com/gox-notebook/gox/internal/formats/input"
	"github.com/gox-notebook/gox/internal/graph"
	"github.com/gox-notebook/gox/internal/graph/mxnet"
	"github.com/gox-notebook/gox/tensor"
)

// A Symbol is one or more outputs, and the graph that computes them.
type Symbol struct {
	heads []*ir.Value
	// whole is lazy, so that building a graph by hand takes linear time.
	whole func() (*graph.Graph, error)
}

// Shapes has a shape for each of some names.
type Shapes map[string][]int

// Attrs are an operator's attributes, spelled as in MXNet: "kernel": "(3, 3)".
type Attrs map[string]string

func fromHeads(heads []*ir.Value) *Symbol {
	return &Symbol{heads, sync.OnceValues(func() (*graph.Graph, error) { return graph.New(heads) })}
}

func fromGraph(g *graph.Graph) *Symbol {
	return &Symbol{g.Outputs, func() (*graph.Graph, error) { return g, nil }}
}

func fail(op string, kind error, format string, args ...any) {
	panic(errs.Errorf(op, kind, format, args...))
}

func (s *Symbol) entries(op string) []*ir.Value {
	if s == nil || s.whole == nil {
		fail(op, tensor.ErrValue, "the symbol is nil or zero; make one with Var, Apply, Trace or Load")
	}
	return s.heads
}

func (s *Symbol) graph(op string) *graph.Graph {
	s.entries(op)
	g, err := s.whole()
	if err != nil {
		fail(op, tensor.ErrValue, "%v", err)
	}
	return g
}

// Var returns a variable: an input, a label or a weight. Variables of the same
// name are the same variable.
func Var(name string) *Symbol {
	if name == "" {
		fail("Var", tensor.ErrValue, "the name is empty")
	}
	return fromHeads((&graph.Variable{Called: name}).Node().Out)
}

// unnamed counts the nodes that have been given a name, and unnamedDry those of dry runs.
var unnamed, unnamedDry atomic.Int64

func nextUnnamed() string {
	if callctx.Dry() != nil {
		return fmt.Sprint("_dry", unnamedDry.Add(1))
	}
	return fmt.Sprint(unnamed.Add(1) - 1)
}

// Apply returns the outputs of one of MXNet's operators, as a node of the given
// name, or of a new one if that is empty. Weights and labels that are left out
// become variables such as NAME_weight:
//
//	symbol.Apply("FullyConnected", "fc1", symbol.Attrs{"num_hidden": "128"}, symbol.Var("data"))
func Apply(operator, name string, attrs Attrs, inputs ...*Symbol) *Symbol {
	if name == "" {
		name = strings.ToLower(strings.TrimLeft(operator, "_")) + nextUnnamed()
	}
	var entries []*ir.Value
	for i, in := range inputs {
		if entries = append(entries, in.entries("Apply")...); len(in.heads) != 1 {
			fail("Apply", tensor.ErrValue, "input %d of %q has %d outputs; pick one with At", i, name, len(in.heads))
		}
	}
	n, problems := mxnet.NewNode(operator, name, maps.Clone(attrs), entries)
	if problems != nil {
		fail("Apply", tensor.ErrValue, "%s", graph.List(problems))
	}
	return fromHeads(n.Out)
}

// Group returns a symbol with the outputs of all the given ones.
func Group(symbols ...*Symbol) *Symbol {
	heads := lists.FlatMap(symbols, func(s *Symbol) []*ir.Value { return s.entries("Group") })
	if heads == nil {
		fail("Group", tensor.ErrValue, "got no symbols, want at least one")
	}
	return fromHeads(heads)
}

// Parse reads a graph in the JSON of any version of MXNet. The error lists every
// operator and attribute that is not supported.
func Parse(json []byte) (*Symbol, error) {
	g, err := mxnet.Parse(json)
	if err != nil {
		return nil, err
	}
	return fromGraph(g), nil
}

// Load is [Parse] for a file.
func Load(path string) (s *Symbol, err error) {
	f, err := input.Open(path)
	if err == nil {
		defer f.Close()
		var data []byte
		if data, err = f.Head(mxnet.MaxBytes + 1); err == nil {
			s, err = Parse(data)
		}
		if err != nil && strings.EqualFold(filepath.Ext(path), ".onnx") {
			err = errors.New("it is no MXNet graph; LoadONNX reads an ONNX model")
		}
	}
	return s, named("load", path, err)
}

// named adds the file to an error, in a way that os.IsNotExist sees through.
func named(verb, path string, err error) error {
	if err == nil {
		return nil
	}
	if system, ok := err.(*os.PathError); ok { //nolint:errorlint // only an error that is nothing more
		err = system.Err
	}
	return &os.PathError{Op: verb, Path: path, Err: err}
}

// JSON returns the graph in MXNet's format. An op that MXNet has no operator for
// is named _gox_ and its own name.
func (s *Symbol) JSON() []byte {
	g := s.graph("JSON")
	if g.ONNX {
		fail("JSON", tensor.ErrValue, "%v", errONNX)
	}
	return mxnet.JSON(g)
}

// Save writes [Symbol.JSON] to a file. If it fails, the old file is left whole.
func (s *Symbol) Save(path string) error {
	if s.graph("Save").ONNX {
		return named("save", path, errONNX)
	}
	return named("save", path, atomicfile.WriteBytes(path, s.JSON()))
}

// Arguments returns the names of the inputs, weights and labels, in MXNet's order.
func (s *Symbol) Arguments() []string {
	return s.graph("Arguments").Names(func(v *graph.Variable) bool { return !v.Buffer })
}

// Auxiliary returns the names of the variables that are saved but not trained,
// such as running statistics.
func (s *Symbol) Auxiliary() []string {
	return s.graph("Auxiliary").Names(func(v *graph.Variable) bool { return v.Buffer })
}

// Outputs returns the names of the outputs, such as "softmax_output".
func (s *Symbol) Outputs() []string { return lists.Map(s.entries("Outputs"), graph.NameOf) }

// At returns one of the outputs. A negative index counts from the end.
func (s *Symbol) At(index int) *Symbol {
	heads := s.entries("At")
	if index < -len(heads) || index >= len(heads) {
		fail("At", tensor.ErrIndex, "index %d is out of range for %d outputs", index, len(heads))
	}
	return fromHeads([]*ir.Value{heads[array.Wrap(index, len(heads))]})
}

// Internals returns a symbol with every output of every node, variables included.
func (s *Symbol) Internals() *Symbol {
	return fromHeads(lists.FlatMap(s.graph("Internals").Nodes, func(n *ir.Node) []*ir.Value { return n.Out }))
}

// Inner returns outputs from anywhere in the graph, each by its own name or by
// that of its node: "flatten0_output" or "flatten0".
func (s *Symbol) Inner(names ...string) *Symbol {
	all := s.Internals()
	var parts []*Symbol
	for _, name := range names {
		heads := slices.DeleteFunc(slices.Clone(all.heads), func(e *ir.Value) bool { return graph.NameOf(e) != name && e.Node.Name != name })
		if len(heads) == 0 {
			fail("Inner", tensor.ErrValue, "%s", noSuch("output", name, all.Outputs()))
		}
		if heads[0].Node != heads[len(heads)-1].Node {
			fail("Inner", tensor.ErrValue, "several nodes are named %q; pick one with Internals and At", name)
		}
		parts = append(parts, fromHeads(heads))
	}
	return Group(parts...)
}

func noSuch(kind, name string, names []string) string {
	text := fmt.Sprintf("the graph has no %s named %q", kind, name)
	if near := suggest.Nearest(name, names); near != "" {
		text += fmt.Sprintf("; did you mean %q?", near)
	}
	return text
}

func mustHave(op string, g *graph.Graph, name string) *graph.Variable {
	v := g.Variable(name)
	if v == nil {
		fail(op, tensor.ErrValue, "%s", noSuch("variable", name, g.Names(func(*graph.Variable) bool { return true })))
	}
	return v
}

func (shapes Shapes) specs(op string, g *graph.Graph) map[string]array.Spec {
	specs := map[string]array.Spec{}
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		mustHave(op, g, name)
		specs[name] = array.Spec{Shape: append([]int{}, shapes[name]...)}
	}
	return specs
}

// InferShapes returns the shape of every variable and of every output, inner ones
// included, from those of the inputs.
func (s *Symbol) InferShapes(inputs Shapes) Shapes {
	g := s.graph("InferShapes")
	lowered, shapes := g.Lower("InferShapes", inputs.specs("InferShapes", g), false), Shapes{}
	for _, e := range s.Internals().heads {
		shapes[graph.NameOf(e)] = append([]int{}, lowered.Spec(e).Shape...)
	}
	return shapes
}

// String gives the outputs and the size of the graph, on one line.
func (s *Symbol) String() string {
	g, outputs := s.graph("String"), s.Outputs()
	if len(outputs) > 8 {
		outputs = append(outputs[:7:7], "...", outputs[len(outputs)-1])
	}
	return fmt.Sprintf("symbol %s (%d operators, %d variables)", strings.Join(outputs, ", "), len(g.Nodes)-len(g.Variables), len(g.Variables))
}

func isLabel(v *graph.Variable) bool { return v.Role == graph.Label }
