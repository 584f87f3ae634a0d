// Package graph is a graph of MXNet operators as a plain value: its nodes, its
// JSON form, and its lowering to op records for given shapes.
//
// Invariants:
//   - Nodes and graphs are immutable, acyclic and valid, and hold no tensor.
//   - Variables of the same name are the same variable.
package graph

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/mxop"
)

// The limits on a graph. A ResNet of 1,000 layers has about 10,000 nodes.
const (
	MaxNodes = 100_000  // where one with several outputs counts for each
	MaxBytes = 64 << 20 // of JSON
)

// Tags on variables. The first two are MXNet's own.
const (
	shapeTag  = "__shape__"
	dtypeTag  = "__dtype__"
	inputTag  = "__input__" // its position among a traced function's inputs
	bufferTag = "__buffer__"
	leastTag  = "__min_shape__" // the bounds of a traced input
	mostTag   = "__max_shape__"
)

// A Node is a variable, or an operator applied to other nodes' outputs.
type Node struct {
	Op, Name string // Op is "null" for a variable
	Attrs    mxop.Attrs
	Inputs   []Entry
	Operator *mxop.Operator // nil for a variable
	depth    int
}

// An Entry is one output of a node.
type Entry struct {
	Node  *Node
	Index int
}

// NewVariable returns a variable.
func NewVariable(name string, tags mxop.Attrs) *Node {
	return &Node{Op: "null", Name: name, Attrs: tags}
}

// NewNode returns an operator's node, which keeps attrs, or else all that is wrong
// with it. Each parameter or label that is left out becomes a variable NAME_SLOT.
func NewNode(operator, name string, attrs mxop.Attrs, inputs []Entry) (*Node, []string) {
	n := &Node{Op: operator, Name: name, Attrs: attrs, Inputs: inputs}
	return n, n.resolve(func(s mxop.Slot) bool { return s.Role != mxop.Data })
}

// resolve finds the node's operator, and adds the inputs that may be left out.
func (n *Node) resolve(optional func(mxop.Slot) bool) []string {
	o, problems, unknown := mxop.New(n.Op, n.Attrs, len(n.Inputs))
	for _, key := range unknown {
		problems = append(problems, fmt.Sprintf("unknown attribute %.60q", key))
	}
	if o != nil {
		given := len(n.Inputs)
		for i := given; i < len(o.Slots) && optional(o.Slots[i]); i++ {
			n.Inputs = append(n.Inputs, Entry{Node: NewVariable(n.Name+"_"+o.Slots[i].Name, nil)})
		}
		if len(n.Inputs) != len(o.Slots) {
			problems = append(problems, fmt.Sprintf("it has %d inputs, want %d", given, len(o.Slots)))
		}
	}
	for _, in := range n.Inputs {
		n.depth = max(n.depth, in.Node.depth+1)
	}
	if n.depth > MaxNodes {
		problems = append(problems, errTooLarge.Error())
	}
	n.Operator = o
	for i, problem := range problems {
		problems[i] = n.String() + ": " + problem
	}
	return problems
}

var errTooLarge = fmt.Errorf("the graph is too large: the limit is %d nodes", MaxNodes)

// String names the node for a message.
func (n *Node) String() string { return fmt.Sprintf("node %.80q (%.60s)", n.Name, n.Op) }

// Outputs returns an entry for each of the node's outputs.
func (n *Node) Outputs() []Entry {
	entries := make([]Entry, n.outputs())
	for i := range entries {
		entries[i] = Entry{n, i}
	}
	return entries
}

func (n *Node) outputs() int {
	if n.Operator == nil {
		return 1
	}
	return n.Operator.Outputs
}

// Name returns what MXNet calls the output.
func (e Entry) Name() string {
	switch {
	case e.Node.Operator == nil:
		return e.Node.Name
	case e.Node.outputs() == 1:
		return e.Node.Name + "_output"
	}
	return fmt.Sprint(e.Node.Name, "_output", e.Index)
}

// A Graph is some outputs and all that they depend on.
type Graph struct {
	Heads     []Entry
	Nodes     []*Node     // each after its inputs, in MXNet's order
	Variables []*Variable // in the same order
	byName    map[string]*Variable
}

// A Variable is what the graph says about one name.
type Variable struct {
	Name   string
	Role   mxop.Role
	Buffer bool        // it is saved but not trained
	DType  array.DType // or 0
	Shape  []int       // if HasShape; only a hint
	// HasShape is set if a tag gives every size.
	HasShape bool
	bounds   bounds
	position int  // from 1, among the inputs that Trace declared
	isData   bool // an operator takes it first, so it is no label, even as an autoencoder's target
}

// New returns the graph of the given outputs.
func New(heads []Entry) (*Graph, error) {
	g := &Graph{Heads: heads, byName: map[string]*Variable{}}
	seen := map[*Node]bool{}
	var visit func(n *Node)
	visit = func(n *Node) {
		if seen[n] {
			return
		}
		seen[n] = true
		for _, in := range n.Inputs {
			visit(in.Node)
		}
		g.add(n)
	}
	for _, head := range heads {
		visit(head.Node)
	}
	outputs := 0
	for _, n := range g.Nodes {
		outputs += n.outputs()
	}
	if outputs > MaxNodes {
		return nil, errTooLarge
	}
	return g, nil
}

func (g *Graph) add(n *Node) {
	if n.Operator == nil {
		if g.byName[n.Name] == nil {
			g.byName[n.Name] = describe(n)
			g.Nodes, g.Variables = append(g.Nodes, n), append(g.Variables, g.byName[n.Name])
		}
		return
	}
	g.Nodes = append(g.Nodes, n)
	for i, in := range n.Inputs {
		if v := g.byName[in.Node.Name]; in.Node.Operator == nil && v.position == 0 && v.Role == mxop.Data {
			role := n.Operator.Slots[i].Role
			if v.isData = v.isData || i == 0; role != mxop.Label || !v.isData {
				v.Role = role
			}
			v.Buffer = v.Buffer || v.Role.IsAuxiliary()
		}
	}
}

// dtypeCodes are MXNet's, in __dtype__.
var dtypeCodes = [array.NumDTypes]string{array.Float32: "0", array.Float64: "1", array.Uint8: "3", array.Int32: "4", array.Int64: "6", array.Bool: "7"}

func describe(n *Node) *Variable {
	v := &Variable{Name: n.Name, Buffer: n.Attrs[bufferTag] != ""}
	v.DType = array.DType(max(0, slices.Index(dtypeCodes[:], n.Attrs[dtypeTag])))
	if text, ok := n.Attrs[shapeTag]; ok {
		v.Shape, v.HasShape = mxop.ParseTuple(text)
		v.HasShape = v.HasShape && !slices.ContainsFunc(v.Shape, func(n int) bool { return n < 1 })
	}
	least, _ := mxop.ParseTuple(n.Attrs[leastTag])
	if most, _ := mxop.ParseTuple(n.Attrs[mostTag]); len(least) > 0 && len(least) == len(most) {
		v.bounds = bounds{least, most}
	}
	if position, ok := mxop.ParseTuple(n.Attrs[inputTag]); ok && len(position) == 1 && position[0] >= 0 && position[0] < MaxNodes {
		v.position = position[0] + 1
	}
	return v
}

// Variable returns the variable of a name, or nil.
func (g *Graph) Variable(name string) *Variable { return g.byName[name] }

// Names returns the names of the variables that pass a test.
func (g *Graph) Names(test func(*Variable) bool) (names []string) {
	for _, v := range g.Variables {
		if test(v) {
			names = append(names, v.Name)
		}
	}
	return names
}

// Inputs returns the variables that a caller feeds: those that Trace declared, in
// their order, or else those that are not labels, parameters or excepted.
func (g *Graph) Inputs(except func(*Variable) bool) []string {
	declared := g.Names(func(v *Variable) bool { return v.position > 0 })
	if declared == nil {
		return g.Names(func(v *Variable) bool { return v.Role == mxop.Data && !v.Buffer && !except(v) })
	}
	slices.SortStableFunc(declared, func(a, b string) int { return g.byName[a].position - g.byName[b].position })
	return declared
}

// IsDeclared reports whether Trace made the variable for an input.
func (v *Variable) IsDeclared() bool { return v.position > 0 }

// List joins problems into one message, a line each if there are several.
func List(problems []string) string {
	const most = 100
	if len(problems) == 1 {
		return problems[0]
	}
	text := fmt.Sprintf("%d problems:\n  %s", len(problems), strings.Join(problems[:min(most, len(problems))], "\n  "))
	if len(problems) > most {
		text += fmt.Sprintf("\n  and %d more", len(problems)-most)
	}
	return text
}

func sortedKeys(attrs mxop.Attrs) []string { return slices.Sorted(maps.Keys(attrs)) }
