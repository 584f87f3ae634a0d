package op

import (
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/cpu/attention"
	"github.com/gox-notebook/gox/internal/compute/cpu/gemm"
	"github.com/gox-notebook/gox/internal/compute/cpu/norm"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/internal/compute/cpu/qgemm"
	"github.com/gox-notebook/gox/internal/compute/cpu/tiling"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/compute/quant"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// TokenLinear is up to three linear layers on one token, with the small ops around them. In decoding,
// each of those would take less time than its dispatch, and each product little more than waking
// the threads. It gives Float32, [1 1 outputs], with the layers' results side by side. It has no gradient.
//
// Its inputs are the token, of any shape; the weight of a norm; each layer's weight, which may be
// quantised, and its bias; and the residual. The fields say which there are.
type TokenLinear struct {
	Normed   bool // RMSNorm comes first
	Epsilon  float64
	Biased   bool
	Gated    bool // of two layers, it gives SiLU(first) * second
	Residual bool // it is added last

	// With a HeadWidth the result is [1 heads 1 HeadWidth], and Rotary turns the first Turned heads.
	HeadWidth, Turned int
	Rotary            attr.Rotary
}

const mostTokenLayers = 3

func (TokenLinear) TakesHalves(pool.Kind) bool { return true }

// weights returns where they are among so many inputs.
func (o TokenLinear) weights(inputs int) (first, end, step int) {
	first, end, step = 1, inputs, 1
	if o.Normed {
		first++
	}
	if o.Residual {
		end--
	}
	if o.Biased {
		step++
	}
	return first, end, step
}

func (o TokenLinear) Infer(s *Inference) {
	first, end, step := o.weights(len(s.In))
	layers, width, outputs := (end-first)/step, s.In[0].Len(), 0
	if layers < 1 || layers > mostTokenLayers || (end-first)%step != 0 || o.Gated && layers != 2 {
		s.Fail(errs.ErrValue, "got %d inputs for %+v", len(s.In), o)
	}
	for i, in := range s.In {
		isWeight := i >= first && i < end && (i-first)%step == 0
		w, packed := quant.Of(in)
		if s.Dense(i); !in.DType.IsFloat() && (!packed || !isWeight) {
			s.Fail(errs.ErrDType, "got %v of shape %v, want "+array.FloatNames, in.DType, in.Shape)
		} else if i == 0 || i == end || in.DType == array.Float64 {
			s.Cast(i, array.Float32)
		}
		if !isWeight {
			continue
		}
		if in.Rank() == 2 {
			w.Rows, w.Columns = in.Shape[0], in.Shape[1]
		}
		if w.Columns != width || in.Len() == 0 || o.Gated && i > first && w.Rows != outputs {
			s.Fail(errs.ErrShape, "a weight of shape %v does not fit the others, or a token of shape %v", in.Shape, s.In[0].Shape)
		}
		if outputs += w.Rows; o.Biased {
			s.wantShape(i+1, "bias", w.Rows)
		}
	}
	if o.Gated {
		outputs /= 2
	}
	if o.Normed {
		s.wantShape(1, "norm's weight", width)
	}
	s.wantShape(end, "residual", 1, 1, outputs)
	switch turns := o.Rotary.Width; {
	case o.HeadWidth == 0 && o.Turned == 0:
		s.Result(array.Float32, []int{1, 1, outputs})
	case o.HeadWidth < 1 || outputs%o.HeadWidth != 0 || o.Turned < 0 || o.Turned > outputs/o.HeadWidth || turns < 0 || turns > o.HeadWidth || turns%2 != 0:
		s.Fail(errs.ErrShape, "%d outputs do not make the heads of %+v", outputs, o)
	default:
		s.Result(array.Float32, []int{1, outputs / o.HeadWidth, 1, o.HeadWidth})
	}
}

// tokenSpace has the float32s in each part of the workspace, in whole cache lines.
type tokenSpace struct{ token, spare, gates, rotary, rounded int }

func (o TokenLinear) space(width, outputs int) (s tokenSpace) {
	lines := func(n int) int { return tiling.RoundUp(n, 16) }
	if o.Gated {
		s.gates = lines(2 * outputs)
	}
	if o.Turned > 0 {
		s.rotary = lines(2 * attention.RotaryWorkspace(o.Rotary, array.Spec{Shape: []int{1, o.HeadWidth}}))
	}
	s.token, s.spare = lines(width), lines(max(width, outputs))
	s.rounded = lines(int(qgemm.Workspace(quant.Matrix{Format: quant.Q8_0, Columns: width}, 1)) / 4) // no format has smaller blocks
	return s
}

func (o TokenLinear) CPUWorkspace(in, out []array.Spec) int64 {
	s := o.space(in[0].Len(), out[0].Len())
	return 4 * int64(s.token+s.spare+s.gates+s.rotary+mostTokenLayers*s.rounded)
}

func (o TokenLinear) CPU(r *Run) {
	x, out, work := elementsOf[float32](r.In, 0), elementsOf[float32](r.Out, 0), array.Reinterpret[float32](r.Work)
	take := func(n int) (part []float32) {
		part, work = work[:n], work[n:]
		return part
	}
	space, sums := o.space(len(x), len(out)), out
	spare := take(space.spare)
	floats := func(input int) []float32 {
		v := &r.In[input]
		if v.DType == array.Float32 {
			return array.Elements[float32](*v)
		}
		vec.Widen(spare[:v.Len()], array.Reinterpret[uint16](bytesOfDense(v)), v.DType)
		return spare[:v.Len()]
	}
	if o.Normed {
		normed := take(space.token)[:len(x)]
		norm.LayerForward(r.Ctx, attr.LayerNorm{Rows: 1, Width: len(x), Epsilon: o.Epsilon, Uncentred: true}, normed, x, floats(1), nil)
		x = normed
	}
	if o.Gated {
		sums = take(space.gates)[:2*len(out)]
	}

	var all tokenProducts
	var last *qgemm.Token
	first, end, step := o.weights(len(r.In))
	for i, left := first, sums; i < end; i += step {
		v := &r.In[i]
		if w, packed := quant.Of(v.Spec); packed {
			last = qgemm.NewToken(left[:w.Rows], x, w, bytesOfDense(v), array.Reinterpret[byte](take(space.rounded)), last)
			all.add(last)
		} else {
			all.add(gemm.NewToken(left[:v.Shape[0]], x, gemm.Operand{DType: v.DType, Data: bytesOfDense(v)}))
		}
		left = left[v.Shape[0]:]
	}
	parallel.For(r.Ctx, all.tasks, all.run)

	for i, left := first, sums; o.Biased && i < end; i += step {
		bias := floats(i + 1)
		vec.Add(left[:len(bias)], left, bias)
		left = left[len(bias):]
	}
	if o.Gated {
		vec.SiLU(out, sums)
		vec.Mul(out, out, sums[len(out):])
	}
	if o.Turned > 0 {
		heads := r.Out[0]
		heads.Shape = []int{1, o.Turned, 1, o.HeadWidth}
		attention.Rotate(r.Ctx, o.Rotary, out, heads, nil, nil, array.Reinterpret[float64](take(space.rotary)))
	}
	if o.Residual {
		vec.Add(out, out, floats(end))
	}
}

// GPU takes one launch, and another to turn heads.
func (o TokenLinear) GPU(r *Run) {
	row := func(v array.View) array.View { return denseAt(v, 0, 1, v.Len()) }
	first, end, step := o.weights(len(r.In))
	t := cuda.Thin{Out: row(r.Out[0]), In: row(r.In[0]), Layers: make([]cuda.ThinLayer, (end-first)/step), Epsilon: o.Epsilon, Gated: o.Gated}
	for i := range t.Layers {
		if t.Layers[i].Weight = r.In[first+i*step]; o.Biased {
			t.Layers[i].Bias = r.In[first+i*step+1]
		}
	}
	if o.Normed {
		t.Gains = r.In[1]
	}
	if o.Residual && o.Turned == 0 {
		t.Residual = r.In[end]
	}
	if cuda.ThinProducts(r.Stream, &t); o.Turned == 0 {
		return
	}
	heads := denseAt(r.Out[0], 0, o.Turned, 1, o.HeadWidth)
	if cuda.Rotate(r.Stream, o.Rotary, heads, heads, array.View{}, array.View{}); o.Residual {
		r.launchIn(nil, Add.Op(), t.Out, t.Out, row(r.In[end]))
	}
}

func bytesOfDense(v *array.View) []byte { return unsafe.Slice((*byte)(v.Pointer(0)), v.Bytes()) }

type tokenProduct interface {
	Tasks() int
	Run(task int)
}

// tokenProducts numbers the tasks of several products in a row, so that the threads wake once for all.
type tokenProducts struct {
	products     [mostTokenLayers]tokenProduct
	starts       [mostTokenLayers]int
	count, tasks int
}

func (t *tokenProducts) add(p tokenProduct) {
	t.products[t.count], t.starts[t.count] = p, t.tasks
	t.count, t.tasks = t.count+1, t.tasks+p.Tasks()
}

func (t *tokenProducts) run(_, task int) {
	i := t.count - 1
	for task < t.starts[i] {
		i--
	}
	t.products[i].Run(task - t.starts[i])
}
