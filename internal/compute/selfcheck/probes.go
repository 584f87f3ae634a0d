package selfcheck

import (
	"math"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// A probe is an op for what a GPU does without a record. Its inputs are dense.
type probe struct {
	name    string
	results func(in []array.Spec) []array.Spec
	cpu     func(r *op.Run)
	gpu     func(r *op.Run)
}

func (p *probe) Name() string                        { return p.name }
func (p *probe) Infer(s *op.Inference)               { s.Out = p.results(s.In) }
func (*probe) TakesHalves(pool.Kind) bool            { return true }
func (*probe) GPUWorkspace(in, _ []array.Spec) int64 { return cuda.LengthsWorkspace(in) }
func (p *probe) CPU(r *op.Run)                       { p.cpu(r) }
func (p *probe) GPU(r *op.Run)                       { p.gpu(r) }

func result(dtype array.DType, shape ...int) func([]array.Spec) []array.Spec {
	return func([]array.Spec) []array.Spec { return []array.Spec{{DType: dtype, Shape: shape}} }
}

func upload(v *value) *probe {
	return &probe{"Upload", result(v.DType, v.Shape...),
		func(r *op.Run) { r.Copy(r.Out[0], v.View) },
		func(r *op.Run) { r.Stream.Upload(cuda.Addr(&r.Out[0]), v.data) },
	}
}

// firstOutside gives the first integer that is not from 0 to 4, or 0.
var firstOutside = &probe{"FindOutside", result(i64),
	func(r *op.Run) {
		for _, n := range array.Elements[int64](r.In[0]) {
			if n < 0 || n > 4 {
				array.Elements[int64](r.Out[0])[0] = n
				return
			}
		}
	},
	func(r *op.Run) {
		found := newValue(r.Out[0].Spec)
		if n, ok := cuda.FindOutside(r.Stream, &r.In[0], 0, 4); ok {
			array.Elements[int64](found.View)[0] = n
		}
		r.Stream.Upload(cuda.Addr(&r.Out[0]), found.data)
	},
}

// lengths gives the Euclidean norms of two inputs.
var lengths = &probe{"Lengths", result(f64, 2),
	func(r *op.Run) {
		out := array.Elements[float64](r.Out[0])
		for i, in := range r.In {
			for _, x := range (&value{View: in}).floats() {
				out[i] = math.Hypot(out[i], x)
			}
		}
	},
	func(r *op.Run) { cuda.Lengths(r.Stream, r.Out[0], r.In, r.GPUWork) },
}

// doubling gives twice each input, in one batch.
var doubling = &probe{"Batch", func(in []array.Spec) []array.Spec { return in },
	func(r *op.Run) {
		for i, in := range r.In {
			(&op.Run{In: []array.View{in, in}, Out: r.Out[i : i+1]}).Launch(op.Add.Op())
		}
	},
	func(r *op.Run) {
		var b cuda.Batch
		for i := range r.In {
			b.Scale(r.Out[i], r.In[i], 2)
		}
		b.Launch(r.Stream, cuda.Gate{})
	},
}

// chain applies the functions in turn to its first input. A binary one also takes the second.
func chain(funcs ...*op.Func) *probe {
	return &probe{"Elementwise", func(in []array.Spec) []array.Spec { return in[:1] },
		func(r *op.Run) {
			x := &value{View: r.In[0]}
			for _, f := range funcs {
				in, rule := prepare(f.Op(), []op.Value{x, &value{View: r.In[1]}}[:f.Arity()])
				x = onCPU(f.Op(), in, rule)[0]
			}
			r.Copy(r.Out[0], x.View)
		},
		func(r *op.Run) {
			last := 0
			next := len(r.In)
			steps := lists.Map(funcs, func(f *op.Func) cuda.Step {
				link, _ := op.LinkOf(f.Op(), r.In[:f.Arity()], r.Out[0].Spec)
				step := cuda.Step{Link: link, In: []int{last, 1}[:f.Arity()]}
				last, next = next, next+1
				return step
			})
			cuda.NewChain(r.Out[0].Shape, len(r.In), steps).Run(r.Stream, []int{len(steps) - 1}, r.Out, r.In)
		},
	}
}
