package plan

import (
	"testing"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/ir"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
)

func TestTheBackwardPassOfManyPartsIsLinear(t *testing.T) {
	for name, part := range map[string]func(b *ir.Builder, w, index op.Value, i int) op.Value{
		"At": func(b *ir.Builder, w, _ op.Value, i int) op.Value { return b.One(op.At{Index: []int{i}}, w) },
		"Slice": func(b *ir.Builder, w, _ op.Value, i int) op.Value {
			return b.One(op.Slice{Axis: 1, Lo: i, Hi: i + 1, Step: 1}, b.One(op.Transpose{B: 1}, w))
		},
		"Diagonal":    func(b *ir.Builder, w, _ op.Value, i int) op.Value { return b.One(op.Diagonal{B: 1, Offset: -i}, w) },
		"IndexSelect": func(b *ir.Builder, w, index op.Value, _ int) op.Value { return b.One(op.IndexSelect{}, w, index) },
		"Gather":      func(b *ir.Builder, w, index op.Value, _ int) op.Value { return b.One(op.Gather{}, w, index) },
		"Embedding": func(b *ir.Builder, w, index op.Value, _ int) op.Value {
			return b.One(op.Embedding{Padding: -1}, index, w)
		},
	} {
		work := func(rows int) (written int) {
			b := new(ir.Builder)
			w := b.Argument(array.Spec{DType: array.Float32, Shape: []int{rows, 4}})
			index := b.Argument(array.Spec{DType: array.Int64, Shape: []int{1, 1}})
			outputs := make([]*ir.Value, rows)
			for i := range outputs {
				outputs[i] = b.One(op.Exp.Op(), part(b, w, index, i))
			}
			b.Outputs = outputs
			for _, c := range Compile(b, Options{Kind: pool.KindCPU, Backward: true, Gradients: []int{0}}).backward {
				if name := c.op.Name(); (name == "ScatterAdd" || name == "Insert") && c.work == 0 && c.in[0].home == c.out[0].home {
					written += c.in[1].View.Len()
				} else {
					written += c.out[0].View.Len()
				}
			}
			return written
		}
		if few, many := work(40), work(400); few < 160 || many > 11*few {
			t.Errorf("%s: the pass writes %d elements for 40 rows, and %d for 400", name, few, many)
		}
	}
}
