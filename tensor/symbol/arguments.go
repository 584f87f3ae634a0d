package symbol

import (
	"maps"
	"slices"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/tensor"
)

// These methods return an executor's own handles, which are the same each time.
// They are valid until Free, and the first to be called makes them all.

func (e *Executor) materialise(op string, args, grads []int) {
	if core.Tracing() {
		refuseRecording(op)
	}
	p := newPass(op, e.device)
	defer p.end()
	e.provide(p, args, grads)
	p.commit()
}

func (e *Executor) indexOf(op, name string) int { return e.index[mustHave(op, e.graph, name).Called] }

// Arg returns a weight, a statistic or a label, to read or to set in place.
func (e *Executor) Arg(name string) *tensor.Tensor {
	defer e.lock("Arg")()
	i := e.indexOf("Arg", name)
	if !slices.Contains(e.weights, i) && !slices.Contains(e.keptLabels(), i) {
		fail("Arg", tensor.ErrValue, "the executor keeps no %s: it is an input, or a label that only training reads", name)
	}
	e.materialise("Arg", slices.Concat(e.weights, e.keptLabels()), nil)
	return e.arg(i)
}

// Args returns every weight and statistic.
func (e *Executor) Args() map[string]*tensor.Tensor {
	defer e.lock("Args")()
	e.materialise("Args", e.weights, nil)
	args := map[string]*tensor.Tensor{}
	for _, name := range e.names(e.weights) {
		args[name] = e.own.args[name]
	}
	return args
}

// trained returns the weights that have gradients.
func (e *Executor) trained(op string) []int {
	if !e.training {
		fail(op, tensor.ErrGrad, "the executor was bound without symbol.WithGrad")
	}
	return slices.DeleteFunc(slices.Clone(e.differentiated), func(i int) bool { return slices.Contains(e.inputs, i) })
}

// Params returns the weights that have gradients, in the order of [Executor.Grads]:
//
//	opt := optim.NewSGD(ex.Params(), 0.01)
//	ex.Forward(x, labels)
//	ex.Backward()
//	opt.Step(ex.Grads())
func (e *Executor) Params() []*tensor.Tensor {
	defer e.lock("Params")()
	trained := e.trained("Params")
	e.materialise("Params", e.weights, nil)
	return lists.Map(trained, e.arg)
}

// Grads returns the gradient of each of [Executor.Params]. Each Backward overwrites them.
func (e *Executor) Grads() []*tensor.Tensor {
	defer e.lock("Grads")()
	trained := e.trained("Grads")
	e.materialise("Grads", nil, e.differentiated)
	return lists.Map(trained, e.grad)
}

// Grad returns the gradient of one variable, which may be an input that [WithGrad] named.
func (e *Executor) Grad(name string) *tensor.Tensor {
	defer e.lock("Grad")()
	i := e.indexOf("Grad", name)
	if !slices.Contains(e.differentiated, i) {
		fail("Grad", tensor.ErrGrad, "%s has no gradient; bind with symbol.WithGrad(%[1]q)", name)
	}
	e.materialise("Grad", nil, e.differentiated)
	return e.grad(i)
}

// Model returns a model on the executor's own weights, to evaluate or to save.
func (e *Executor) Model() *Model { return newModel(e.symbol, e.Args()) }

// Reshape returns an executor for inputs of other shapes, which shares this one's
// weights, gradients and arena. Shapes that are not given stay. It allocates nothing.
func (e *Executor) Reshape(shapes Shapes) *Executor {
	defer e.lock("Reshape")()
	all := maps.Clone(e.shapes)
	maps.DeleteFunc(all, func(name string, _ []int) bool { return isLabel(e.graph.Variable(name)) }) // those follow the inputs
	maps.Copy(all, shapes)
	known := all.specs("Reshape", e.graph)
	for i, a := range e.arguments {
		spec, stated := known[a.Called]
		if weight := slices.Contains(e.weights, i); weight && stated && !slices.Equal(spec.Shape, a.Spec.Shape) {
			fail("Reshape", tensor.ErrShape, "%s is a weight, and keeps its shape %v", a.Called, a.Spec.Shape)
		} else if stated {
			spec.DType = a.Spec.DType
			known[a.Called] = spec
		} else if !isLabel(a.Variable) {
			known[a.Called] = a.Spec
		}
	}
	b := e.binding
	b.compile("Reshape", all, known, e.names(e.inputs))
	return newExecutor(b, e.own, e.shared)
}
