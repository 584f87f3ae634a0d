package op

import (
	"slices"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/internal/compute/cpu/qgemm"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/compute/quant"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// quantized checks that an input is a matrix of package quant.
func (s *Inference) quantized(input int) quant.Matrix {
	m, ok := quant.Of(s.In[input])
	if !ok {
		s.Fail(errs.ErrDType, "the weight is %v of shape %v, want a quantised matrix", s.In[input].DType, s.In[input].Shape)
	}
	s.Dense(input)
	return m
}

// QuantizedLinear is Linear with a quantised weight, which has no gradient. It gives Float32.
type QuantizedLinear struct {
	Transposed bool // it is x·weight, as in the gradient, and has no bias
}

// sizes returns those of the last axes of the input and of the result.
func (o QuantizedLinear) sizes(w quant.Matrix) (in, out int) {
	if o.Transposed {
		return w.Rows, w.Columns
	}
	return w.Columns, w.Rows
}

func (o QuantizedLinear) Infer(s *Inference) {
	x, w := s.In[0].Shape, s.quantized(1)
	in, out := o.sizes(w)
	if len(x) == 0 || x[len(x)-1] != in {
		s.Fail(errs.ErrShape, "the input has shape %v, but the %v weight [%d %d] wants a last axis of %d", x, w.Format, w.Rows, w.Columns, in)
	}
	s.wantShape(2, "bias", out)
	for i := 0; i < len(s.In); i += 2 {
		if !s.In[i].DType.IsFloat() {
			s.Fail(errs.ErrDType, "got %v of shape %v, want "+array.FloatNames+"; convert it with As", s.In[i].DType, s.In[i].Shape)
		}
		s.Cast(i, array.Float32)
		s.Dense(i)
	}
	s.Result(array.Float32, slices.Concat(x[:len(x)-1], []int{out}))
}

func (o QuantizedLinear) CPUWorkspace(in, _ []array.Spec) int64 {
	if w, _ := quant.Of(in[1]); !o.Transposed {
		return qgemm.Workspace(w, in[0].Len()/w.Columns)
	}
	return o.strips(pool.KindCPU, in[0], in[1]).workspace()
}

// CPU does not round a gradient to 8 bits.
func (o QuantizedLinear) CPU(r *Run) {
	if o.Transposed {
		o.strips(pool.KindCPU, r.In[0].Spec, r.In[1].Spec).run(r)
		return
	}
	w, _ := quant.Of(r.In[1].Spec)
	qgemm.Mul(r.Ctx, elementsOf[float32](r.Out, 0), elementsOf[float32](r.In, 0), w, elementsOf[uint8](r.In, 1), elementsOf[float32](r.In, 2), r.Work)
}

func (o QuantizedLinear) GPUWorkspace(in, _ []array.Spec) int64 {
	p := o.strips(pool.KindGPU, in[0], in[1])
	if p.isThin() {
		return 0
	}
	depth, outputs := o.sizes(p.w)
	return max(p.workspace(), cuda.PackedProductWorkspace(p.tokens, outputs, depth))
}

func (o QuantizedLinear) GPU(r *Run) {
	p := o.strips(pool.KindGPU, r.In[0].Spec, r.In[1].Spec)
	in, out := o.sizes(p.w)
	x, y, bias := denseAt(r.In[0], 0, p.tokens, in), denseAt(r.Out[0], 0, p.tokens, out), optional(r.In, 2)
	if p.isThin() {
		cuda.ThinProducts(r.Stream, &cuda.Thin{Out: y, In: x, Layers: []cuda.ThinLayer{{Weight: r.In[1], Bias: bias}}})
	} else if !cuda.PackedProduct(r.Stream, y, x, r.In[1], bias, o.Transposed, r.GPUWork) {
		p.run(r)
	}
}

func (QuantizedLinear) Saves(input int) Saved { return savesTheOtherFactor{}.Saves(input) }

func (o QuantizedLinear) Backward(b *Backward) {
	if b.Needs(0) {
		b.Set(0, b.Apply(QuantizedLinear{Transposed: !o.Transposed}, b.Grad(0), b.Input(1)))
	}
	if len(b.In) > 2 && b.Needs(2) {
		b.Set(2, b.Grad(0))
	}
}

// A strip has about stripWeights, so that a CPU's cache holds it, but no fewer rows than stripRows.
var stripWeights = [...]int{pool.KindCPU: 1 << 17, pool.KindGPU: 1 << 22}

const stripRows = 16 * quant.Panel

// A stripProduct makes floats of a strip of the weight's rows at a time, and multiplies by those.
type stripProduct struct {
	QuantizedLinear
	kind         pool.Kind
	w            quant.Matrix
	tokens, rows int
}

func (o QuantizedLinear) strips(kind pool.Kind, x, weight array.Spec) stripProduct {
	w, _ := quant.Of(weight)
	in, _ := o.sizes(w)
	return stripProduct{o, kind, w, x.Len() / in, min(w.Rows, max(stripRows, stripWeights[kind]/w.Columns&^(quant.Panel-1)))}
}

// isThin reports whether a GPU needs no strips on any card.
func (p stripProduct) isThin() bool { return !p.Transposed && p.tokens <= cuda.FewTokens }

// product returns the specs for a strip of so many rows.
func (p stripProduct) product(rows int) (x, w, y array.Spec) {
	in, out := p.sizes(quant.Matrix{Rows: rows, Columns: p.w.Columns})
	spec := func(shape ...int) array.Spec { return array.Spec{DType: array.Float32, Shape: shape} }
	return spec(p.tokens, in), spec(in, out), spec(p.tokens, out)
}

// parts returns the bytes of the strip, and of its product, which only a GPU keeps apart.
func (p stripProduct) parts() (strip, product int64) {
	_, w, y := p.product(p.rows)
	if p.kind == pool.KindGPU {
		product = (y.Bytes() + 255) &^ 255
	}
	return (w.Bytes() + 255) &^ 255, product
}

func (p stripProduct) workspace() (bytes int64) {
	for _, rows := range []int{p.rows, (p.w.Rows-1)%p.rows + 1} {
		x, w, y := p.product(rows)
		bytes = max(bytes, WorkspaceOf(MatMul{}, p.kind, []array.Spec{x, w}, []array.Spec{y}))
	}
	strip, product := p.parts()
	return strip + product + bytes
}

func (p stripProduct) run(r *Run) {
	in, out := p.sizes(p.w)
	x, y, bias := denseAt(r.In[0], 0, p.tokens, in), denseAt(r.Out[0], 0, p.tokens, out), optional(r.In, 2)
	if bias.DType != 0 {
		r.Copy(y, bias)
	}
	stripBytes, productBytes := p.parts()
	base := unsafe.Pointer(unsafe.SliceData(r.Work))
	product, work := unsafe.Add(base, stripBytes), r.Work[stripBytes+productBytes:]
	for lo := 0; lo < p.w.Rows; lo += p.rows {
		r.Ctx.Check()
		hi := min(lo+p.rows, p.w.Rows)
		strip := denseAt(array.View{Spec: y.Spec, Base: base}, 0, hi-lo, p.w.Columns)
		if r.Stream != nil {
			cuda.Dequantize(r.Stream, strip, r.In[1], array.View{}, lo)
		} else {
			qgemm.Expand(r.Ctx, array.Elements[float32](strip), p.w, array.Elements[uint8](r.In[1]), lo, hi)
			strip = transposed(denseAt(strip, 0, p.w.Columns, hi-lo))
		}
		if p.Transposed {
			r.multiplyInto(y, within(x, 1, lo, hi), strip, lo > 0 || bias.DType != 0, product, work)
		} else {
			r.multiplyInto(within(y, 1, lo, hi), x, transposed(strip), bias.DType != 0, product, work)
		}
	}
}

// Dequantize gives a quantised matrix as Float32, or with a second input, the rows that it names.
type Dequantize struct{}

func (Dequantize) Infer(s *Inference) {
	w := s.quantized(0)
	rows := []int{w.Rows}
	if len(s.In) > 1 {
		s.wholeNumbers(1, "indexes")
		s.Dense(1)
		rows = s.In[1].Shape
	}
	s.Result(array.Float32, slices.Concat(rows, []int{w.Columns}))
}

func (Dequantize) CPU(r *Run) {
	w, _ := quant.Of(r.In[0].Spec)
	out, data, indexes := elementsOf[float32](r.Out, 0), elementsOf[uint8](r.In, 0), elementsOf[int64](r.In, 1)
	parallel.Ranges(r.Ctx, len(out)/w.Columns, quant.Panel, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			row := int64(i)
			if indexes != nil {
				row = indexes[i]
			}
			if row < 0 || row >= int64(w.Rows) {
				panic(cpu.BadEmbeddingRow(row, w.Rows))
			}
			w.Row(out[i*w.Columns:], data, int(row))
		}
	})
}

func (Dequantize) GPU(r *Run) {
	if rows := r.In[0].Shape[0]; len(r.In) > 1 {
		if i, bad := cuda.FindOutside(r.Stream, &r.In[1], 0, rows-1); bad {
			panic(cpu.BadEmbeddingRow(i, rows))
		}
	}
	cuda.Dequantize(r.Stream, r.Out[0], r.In[0], optional(r.In, 1), 0)
}
