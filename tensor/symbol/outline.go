package symbol

import (
	"fmt"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/graph"
	"github.com/gox-notebook/gox/tensor"
)

func init() {
	graph.OutlineOf = func(value any) (o graph.Outline, ok bool) {
		const op = "Show"
		var known map[string]array.Spec
		err := tensor.Try(func() {
			switch v := value.(type) {
			case *Symbol:
				o = graph.Outline{Graph: v.graph(op), Heading: v.String()}
				o.Inputs = o.Graph.Inputs(func(v *graph.Variable) bool { return v.Shape != nil })
			case *Model:
				if v != nil {
					o, known = graph.Outline{Graph: v.symbol.graph(op), Heading: v.String(), Inputs: v.inputs}, v.specs(op)
				}
			case *Executor:
				o, known = v.outline()
			}
		})
		if err != nil || o.Graph == nil {
			return o, false
		}
		_ = tensor.Try(func() { o.Lowered = o.Graph.Lower(op, known, false) }) // without the inputs' shapes there are none
		return o, true
	}
}

func (e *Executor) outline() (graph.Outline, map[string]array.Spec) {
	p, known := e.Plan(), map[string]array.Spec{}
	for _, a := range e.arguments {
		known[a.Called] = a.Spec
	}
	return graph.Outline{
		Heading: fmt.Sprintf("executor of %v on %v", e.symbol, e.device), Graph: e.graph, Inputs: e.names(e.inputs), Program: e.program,
		Parameters: p.Parameters, Packed: p.Packed, Gradients: p.Gradients, Activations: p.Activations, Workspace: p.Workspace, Outputs: p.Outputs,
	}, known
}
