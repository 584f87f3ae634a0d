package graph

import "github.com/gox-notebook/gox/internal/graph/plan"

// An Outline is what a drawing needs of a symbol, a model or an executor.
type Outline struct {
	Heading string
	Graph   *Graph
	Inputs  []string
	Lowered *Lowered // nil if the shapes are not known

	// The rest is for an executor: its program, and its plan in bytes.
	Program                                                        *plan.Program
	Parameters, Packed, Gradients, Activations, Workspace, Outputs int64
}

// OutlineOf outlines a value of package symbol, which sets it, and reports whether
// the value was one that is fit for use.
var OutlineOf = func(value any) (Outline, bool) { return Outline{}, false }
