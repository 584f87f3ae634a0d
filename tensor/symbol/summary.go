package symbol

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/compute/ir"
	"github.com/gox-notebook/gox/internal/graph"
)

// Summary returns a table of the operators, with the shapes that follow from those
// of the inputs, and the number of values in their weights and statistics.
func (s *Symbol) Summary(inputs Shapes) string {
	g := s.graph("Summary")
	lowered := g.Lower("Summary", inputs.specs("Summary", g), false)
	fed := g.Inputs(func(v *graph.Variable) bool { return inputs[v.Called] == nil && v.Shape != nil })

	rows := []string{"node\toperator\toutput\tparameters\tfrom"}
	counted, total := map[string]bool{}, 0
	for _, n := range g.Nodes {
		if graph.IsVariable(n) {
			continue
		}
		var from []string
		shapes := lists.Map(n.Out, func(e *ir.Value) string { return fmt.Sprint(lowered.Spec(e).Shape) })
		own := 0
		for _, e := range n.In {
			if name := e.Node.Name; !graph.IsVariable(e.Node) || slices.Contains(fed, name) || isLabel(g.Variable(name)) {
				from = append(from, name)
			} else if !counted[name] {
				counted[name] = true
				own += lowered.Spec(e).Len()
			}
		}
		total += own
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%d\t%s", n.Name, n.Operator, strings.Join(shapes, " "), own, strings.Join(from, ", ")))
	}
	return fmt.Sprintf("%s%d parameters", textfmt.Table(rows), total)
}
