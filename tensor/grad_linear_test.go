package tensor_test

import (
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/symbol"
)

// An elementCounter, bound around Grad, counts what the backward pass writes.
type elementCounter struct{ written int }

func (*elementCounter) RecorderName() string           { return "the test" }
func (*elementCounter) RecordWrite(_, _ *core.Operand) {}

func (*elementCounter) Watches(string, *core.Operand, []core.Operand) bool { return false }

func (c *elementCounter) Record(o op.Op, in, out []core.Operand) {
	inPlace := len(in) > 0 && in[0].Base == out[0].Base
	switch insert, inserts := o.(op.Insert); {
	case inserts && inPlace:
		c.written += array.Product(insert.At.Shape)
	case o.Name() == "ScatterAdd" && inPlace:
		c.written += in[2].Len()
	default:
		if _, isView := o.(op.Viewer); !isView {
			c.written += out[0].Len()
		}
	}
}

func TestTheBackwardPassOfManyPartsIsLinear(t *testing.T) {
	type part = func(w *tensor.Tensor, i int) *tensor.Tensor
	index := func(i int) *tensor.Tensor { return tensor.From([]int{i}) }
	total := func(parts tensors) *tensor.Tensor {
		sum := parts[0].Sum()
		for _, p := range parts[1:] {
			sum = sum.Add(p.Square().Sum())
		}
		return sum
	}
	programs := map[string]func(w *tensor.Tensor) *tensor.Tensor{
		"Unstack": func(w *tensor.Tensor) *tensor.Tensor { return total(w.Unstack(0)) },
		"columns": func(w *tensor.Tensor) *tensor.Tensor { return total(w.Reshape(4, -1).Exp().Unstack(1)) },
		"Chunk":   func(w *tensor.Tensor) *tensor.Tensor { return total(w.Chunk(0, w.Dim(0))) },
		"Stack":   func(w *tensor.Tensor) *tensor.Tensor { return tensor.Stack(1, w.Unstack(0)...).Square().Sum() },
		"writes": func(w *tensor.Tensor) *tensor.Tensor {
			h := w.Clone()
			for i := 1; i < w.Dim(0); i++ {
				h.At(i).AddInPlace(h.At(i - 1).Tanh())
				h.At(i, 0).Assign(0)
			}
			return h.Sum()
		},
	}
	for name, f := range map[string]part{
		"At":             func(w *tensor.Tensor, i int) *tensor.Tensor { return w.At(i, 1) },
		"windows":        func(w *tensor.Tensor, i int) *tensor.Tensor { return w.SliceStep(0, i, i+5, 2) },
		"fresh views":    func(w *tensor.Tensor, i int) *tensor.Tensor { return w.T().Unsqueeze(0).Slice(2, i, i+1) },
		"tails":          func(w *tensor.Tensor, i int) *tensor.Tensor { return w.Slice(0, i, w.Dim(0)).At(0) },
		"Diagonal":       func(w *tensor.Tensor, i int) *tensor.Tensor { return w.Diagonal(-i) },
		"Expand":         func(w *tensor.Tensor, i int) *tensor.Tensor { return w.Expand(3, -1, -1).Slice(1, i, i+1) },
		"Index":          func(w *tensor.Tensor, i int) *tensor.Tensor { return w.Index(index(i), index(2)) },
		"IndexSelect":    func(w *tensor.Tensor, i int) *tensor.Tensor { return w.IndexSelect(0, index(i)) },
		"of a transpose": func(w *tensor.Tensor, i int) *tensor.Tensor { return w.T().IndexSelect(1, index(i)) },
		"of an Expand":   func(w *tensor.Tensor, i int) *tensor.Tensor { return w.Expand(2, -1, -1).IndexSelect(1, index(i)) },
		"Gather":         func(w *tensor.Tensor, i int) *tensor.Tensor { return w.Gather(0, index(i).Expand(1, 4)) },
		"Embed":          func(w *tensor.Tensor, i int) *tensor.Tensor { return nn.Embed(index(i), w) },
	} {
		programs[name] = func(w *tensor.Tensor) *tensor.Tensor {
			parts := make(tensors, w.Dim(0))
			for i := range parts {
				parts[i] = f(w, i)
			}
			return total(parts)
		}
	}
	for name, program := range programs {
		work := func(rows int) int {
			w, counter := tensor.Ones(rows, 4), new(elementCounter)
			defer callctx.Bind(callctx.Current().WithRecorder(counter)).Restore()
			gradOf(w, func() *tensor.Tensor { return program(w) })
			return counter.written
		}
		if few, many := work(40), work(400); few < 160 || many > 11*few {
			t.Errorf("%s: the pass wrote %d elements for 40 rows, and %d for 400", name, few, many)
		}
	}
}

// The program is linear in w, so its values at unit vectors are its exact gradient.
func TestGradientsOfPartsAddUp(t *testing.T) {
	const rows, columns = 18, 3
	on := tensor.Of(tensor.Float64)
	check(t, func(t *rapid.T) {
		seed := rapid.Uint64().Draw(t, "program")
		program := func(w *tensor.Tensor) *tensor.Tensor {
			random, total := rand.New(rand.NewPCG(seed, 0)), on.Zeros()
			sources := tensors{w, w.Mul(2), w.T().Clone().T(), w.Slice(1, 1, 2).Expand(rows, columns), w.Reshape(columns, rows).T(), w.SliceStep(1, 0, 3, 2)}
			for range 6 {
				x, i := sources[random.IntN(len(sources))], random.IntN(rows)
				index := tensor.From([]int{i, random.IntN(3)})
				switch random.IntN(8) {
				case 0:
					x = x.At(i)
				case 1:
					x = x.T().SliceStep(1, i, i+3, 2).At(1)
				case 2:
					x = x.Diagonal(-i)
				case 3:
					x = x.IndexSelect(0, index.Slice(0, 0, 1))
				case 4:
					x = x.Gather(0, index.Unsqueeze(1))
				case 5:
					x = x.T().Gather(1, index.Expand(2, 2))
				case 6:
					x = nn.Embed(index.At(0), x)
				}
				total = total.Add(x.Mul(on.Arange(x.Size()).Add(i).Reshape(x.Shape()...)).Sum())
			}
			return total
		}
		w := on.Ones(rows, columns)
		want := model{shape: w.Shape()}
		for _, unit := range on.Eye(rows * columns).Unstack(0) {
			want.values = append(want.values, program(unit.Reshape(rows, columns)).Item())
		}
		want.match(t, "the gradient", gradOf(w, func() *tensor.Tensor { return program(w) }), 0)

		graph := symbol.TraceFunc(func(in tensors) tensors { return tensors{program(w).Add(in[0])} },
			map[string]*tensor.Tensor{"w": w}, symbol.Input{Name: "data", Shape: []int{1}, DType: tensor.Float64})
		ex := graph.Bind(w.Device(), symbol.Shapes{"data": {1}}, symbol.Args(map[string]*tensor.Tensor{"w": w}), symbol.WithGrad())
		defer ex.Free()
		ex.Forward(on.Zeros(1))
		ex.Backward()
		want.match(t, "an executor's gradient", ex.Grad("w"), 0)
	})
}

func TestAPaddingRowGetsNoGradientFromAnyLookUp(t *testing.T) {
	table := tensor.Ones(40, 2)
	grad := gradOf(table, func() *tensor.Tensor {
		look := func(words ...int) *tensor.Tensor {
			return nn.Embed(tensor.From(words), table, nn.PaddingIndex(1)).Sum()
		}
		return look(0, 1, 2).Add(look(1, 2, 2))
	})
	wantValues(t, grad.Slice(0, 0, 4), 1, 1, 0, 0, 3, 3, 0, 0)
}
