package graph

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/array"
	"github.com/gox-notebook/gox/internal/core"
	"github.com/gox-notebook/gox/internal/mxop"
	"github.com/gox-notebook/gox/internal/op"
)

// A Name is what a captured tensor is called in its model.
type Name struct {
	Name   string
	Buffer bool
}

// A converter makes a node of each step of a recording.
type converter struct {
	*core.Recording
	entries []Entry // of each value
	taken   map[string]bool
	counts  map[string]int
	updates map[int]core.Step // by the batch mean that they take
}

// Trace returns the graph of what record gives for the inputs' specs. It may call
// record again, with other sizes. A captured tensor with no name is called param0,
// param1 and so on. It panics if the trace has effects that a graph cannot have.
func Trace(inputs []string, specs []array.Spec, names map[*core.Tensor]Name, record func([]array.Spec) *core.Recording) *Graph {
	r := record(specs)
	c := &converter{r, make([]Entry, len(r.Specs)), map[string]bool{}, map[string]int{}, map[int]core.Step{}}
	for i, name := range inputs {
		c.variable(i, name, inputTag, strconv.Itoa(i))
	}
	for _, t := range r.Captured {
		if name := names[t.Tensor]; name.Buffer {
			c.variable(t.Value, name.Name, bufferTag, "True")
		} else if name.Name != "" {
			c.variable(t.Value, name.Name, "", "")
		}
	}
	for _, t := range r.Captured {
		if c.entries[t.Value].Node == nil {
			c.variable(t.Value, c.fresh("param"), "", "")
		}
	}
	for _, value := range r.Changed {
		if value >= len(inputs) {
			c.refuseChange(value)
		}
	}
	for _, u := range r.Updates {
		if _, ok := u.Op.(op.RunningStats); !ok {
			c.refuseChange(u.Out[0])
		}
		c.updates[u.In[len(u.In)-2]] = u
	}
	for _, s := range r.Steps {
		c.convert(s)
	}
	for _, u := range r.Updates {
		if _, left := c.updates[u.In[len(u.In)-2]]; left {
			c.refuseChange(u.Out[0])
		}
	}
	if r.Sized {
		for i, b := range (prober{specs, r, record}).bounds() {
			tags := c.entries[i].Node.Attrs
			tags[leastTag], tags[mostTag] = mxop.FormatTuple(b.least...), mxop.FormatTuple(b.most...)
		}
	}
	g, err := New(c.of(r.Outputs))
	if err != nil {
		panic(array.Errorf("Trace", array.ErrValue, "%v", err))
	}
	for _, name := range inputs {
		if g.Variable(name) == nil {
			panic(array.Errorf("Trace", array.ErrValue, "no result depends on the input %q", name))
		}
	}
	return g
}

func (c *converter) refuseChange(value int) {
	spec := c.Specs[value]
	panic(array.Errorf("Trace", array.ErrValue, "the function changes a tensor from outside it (%v, shape %v), which a graph cannot do", spec.DType, spec.Shape))
}

func (c *converter) variable(value int, name, tag, text string) {
	if name == "" || c.taken[name] {
		panic(array.Errorf("Trace", array.ErrValue, "each input and weight needs a name of its own, got %q", name))
	}
	tags := mxop.Attrs{shapeTag: mxop.FormatTuple(c.Specs[value].Shape...), dtypeTag: dtypeCodes[c.Specs[value].DType]}
	if tag != "" {
		tags[tag] = text
	}
	c.taken[name], c.entries[value] = true, Entry{Node: NewVariable(name, tags)}
}

func (c *converter) fresh(stem string) string {
	for {
		name := stem + strconv.Itoa(c.counts[stem])
		if c.counts[stem]++; !c.taken[name] {
			return name
		}
	}
}

func (c *converter) of(values []int) []Entry {
	entries := make([]Entry, len(values))
	for i, value := range values {
		entries[i] = c.entries[value]
	}
	return entries
}

func (c *converter) specs(values []int) []array.Spec {
	specs := make([]array.Spec, len(values))
	for i, value := range values {
		specs[i] = c.Specs[value]
	}
	return specs
}

func (c *converter) convert(s core.Step) {
	if norm, ok := s.Op.(op.BatchNorm); ok && c.batchNorm(norm, s) {
		return
	}
	operator, attrs := mxop.Export(s.Op, c.specs(s.In), c.specs(s.Out))
	n := c.node(operator, attrs, c.of(s.In))
	for i, value := range s.Out {
		c.entries[value] = Entry{n, i}
	}
}

func (c *converter) node(operator string, attrs mxop.Attrs, inputs []Entry) *Node {
	stem := strings.ToLower(strings.TrimLeft(strings.TrimPrefix(operator, "_gox"), "_"))
	n, problems := NewNode(operator, c.fresh(stem), attrs, inputs)
	if problems != nil {
		panic(array.Errorf("Trace", array.ErrValue, "%s", List(problems)))
	}
	return n
}

// batchNorm makes one node of a BatchNorm and the update of its running statistics.
// It reports false for one in training that keeps none.
func (c *converter) batchNorm(norm op.BatchNorm, s core.Step) bool {
	var update op.RunningStats
	statistics, affine := s.In[1:min(3, len(s.In))], s.In[min(3, len(s.In)):]
	if norm.Training {
		u, ok := c.updates[s.Out[1]]
		if !ok {
			return false
		}
		delete(c.updates, s.Out[1])
		update, statistics, affine = u.Op.(op.RunningStats), u.In[:2], s.In[1:]
	}
	scaling := c.of(affine)
	for i, present := range []bool{norm.Weight, norm.Bias} {
		if !present {
			spec := c.Specs[statistics[0]]
			operator, attrs := mxop.Export(op.Full{Spec: spec, Value: array.IntScalar(int64(1 - i))}, nil, []array.Spec{spec})
			scaling = slices.Insert(scaling, i, Entry{Node: c.node(operator, attrs, nil)})
		}
	}
	operator, attrs := mxop.ExportBatchNorm(norm, update)
	c.entries[s.Out[0]] = Entry{Node: c.node(operator, attrs, slices.Concat(c.of(s.In[:1]), scaling, c.of(statistics)))}
	return true
}
