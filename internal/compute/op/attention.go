package op

import (
	"math"
	"slices"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/cpu/attention"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// Attention is softmax(query·keyᵀ)·value. It takes a query, a key and a value, any further
// pages of the last two, and then the masks that it names. Its second output is the
// statistics of attr.Attention, which are constants.
type Attention struct {
	attr.Scoring
	Bias, Allow, Hide bool
	// HeadsInner swaps the axes of heads and of positions in the result, and in the gradients
	// that the kernel makes. A model joins its heads again with no copy.
	HeadsInner bool
}

// masks returns where each is among so many inputs, or -1, and how many inputs come before them.
func (o Attention) masks(inputs int) (bias, allow, hide, before int) {
	at := func(present bool) int {
		if !present {
			return -1
		}
		inputs--
		return inputs
	}
	hide, allow, bias = at(o.Hide), at(o.Allow), at(o.Bias)
	return bias, allow, hide, inputs
}

// AttentionBatch returns the axes before the matrices of the result, and how many heads of
// keys and values there are. It panics, in the given name, unless the shapes go together.
func AttentionBatch(name string, q, k, v []int) (batch []int, heads int) {
	if min(len(q), len(k), len(v)) < 2 || q[len(q)-1] != k[len(k)-1] || k[len(k)-2] != v[len(v)-2] {
		panic(errs.Errorf(name, errs.ErrShape, "got shapes %v, %v and %v, want [... queries width], [... keys width] and [... keys outputs]", q, k, v))
	}
	shared, ok := array.Broadcast(k[:len(k)-2], v[:len(v)-2])
	if heads = 1; len(shared) > 0 {
		heads = shared[len(shared)-1]
	}
	// With three axes the first is as likely a batch, in which a mismatch is a mistake.
	if len(q) > 3 && heads > 1 && q[len(q)-3] > heads && q[len(q)-3]%heads == 0 {
		shared = append(slices.Clone(shared[:len(shared)-1]), 1)
	}
	if ok {
		batch, ok = array.Broadcast(q[:len(q)-2], shared)
	}
	if !ok {
		panic(errs.Errorf(name, errs.ErrShape, "shapes %v, %v and %v do not broadcast before their last two axes; "+
			"for grouped queries, [batch heads queries width], the heads of the keys and values must divide those of the queries", q, k, v))
	}
	return batch, heads
}

// shape takes the specs of the inputs. Its Batch is empty if they are single matrices.
func (o Attention) shape(in []array.Spec) attr.AttentionShape {
	q, v := in[0].Shape, in[2].Shape
	batch, heads := AttentionBatch(o.Name(), q, in[1].Shape, v)
	s := attr.AttentionShape{Batch: batch, Group: 1, Queries: q[len(q)-2], Width: q[len(q)-1], Outputs: v[len(v)-1]}
	if len(batch) > 0 && heads > 0 {
		s.Group = max(1, batch[len(batch)-1]/heads)
	}
	_, _, _, before := o.masks(len(in))
	for i := 1; i < before; i += 2 {
		s.Keys += in[i].Shape[in[i].Rank()-2]
	}
	return s
}

// kernelShape is shape as kernels take it.
func (o Attention) kernelShape(in []array.Spec) *attr.AttentionShape {
	s := o.shape(in)
	if len(s.Batch) == 0 {
		s.Batch = []int{1}
	}
	return &s
}

var swapHeads = Transpose{A: -3, B: -2}

// laidOut returns the shape of an output that has the given matrices.
func (o Attention) laidOut(batch []int, rows, columns int) []int {
	shape := slices.Concat(batch, []int{rows, columns})
	if o.HeadsInner {
		return swapHeads.swap(shape)
	}
	return shape
}

// headsFirst undoes HeadsInner.
func (o Attention) headsFirst(v array.View) array.View {
	if o.HeadsInner && v.DType != 0 {
		v.Shape, v.Strides = swapHeads.swap(v.Shape), swapHeads.swap(v.Strides)
	}
	return v
}

func (Attention) TakesHalves(pool.Kind) bool     { return true }
func (AttentionGrad) TakesHalves(pool.Kind) bool { return true }

func (o Attention) Infer(s *Inference) {
	bias, allow, hide, before := o.masks(len(s.In))
	if before < 3 || before%2 == 0 {
		s.Fail(errs.ErrValue, "got %d inputs besides the masks, want a query, and then a key and a value for each page", before)
	}
	if !(o.Rate >= 0 && o.Rate <= 1) {
		s.Fail(errs.ErrValue, "the rate is %v, want 0 to 1", o.Rate)
	}
	if o.Window < 0 || o.Start < -attr.MaxPosition || o.Start > attr.MaxPosition {
		s.Fail(errs.ErrValue, "the window %d or the first position %d is out of range", o.Window, o.Start)
	}
	for i := 3; i < before; i++ {
		first, page := s.In[2-i%2].Shape, s.In[i].Shape
		if rank := len(first); rank < 2 || len(page) != rank || !slices.Equal(page[:rank-2], first[:rank-2]) || page[rank-1] != first[rank-1] ||
			i%2 == 0 && page[rank-2] != s.In[i-1].Shape[s.In[i-1].Rank()-2] {
			s.Fail(errs.ErrShape, "a page of shape %v does not follow one of shape %v", page, first)
		}
	}
	shape, dtype := o.shape(s.In), s.In[0].DType.Floating()
	if o.HeadsInner && len(shape.Batch) == 0 {
		s.Fail(errs.ErrShape, "the query has shape %v, which has no heads", s.In[0].Shape)
	}
	for _, in := range s.In[1:before] {
		dtype = array.Promote(dtype, in.DType)
	}
	for i := range s.In {
		if (i < before || i == bias) && (!s.In[i].DType.IsHalf() || dtype == array.Float64) {
			s.Cast(i, dtype.Computed())
		}
	}
	scores := slices.Concat(shape.Batch, []int{shape.Queries, shape.Keys})
	for i := before; i < len(s.In); i++ {
		if mask := s.In[i]; !array.BroadcastsTo(mask.Shape, scores) {
			s.Fail(errs.ErrShape, "a mask has shape %v, which does not broadcast to the scores' %v", mask.Shape, scores)
		} else if (i == allow || i == hide) && mask.DType != array.Bool {
			s.Fail(errs.ErrDType, "a mask is %v, want bool", mask.DType)
		}
	}
	s.Result(dtype, o.laidOut(shape.Batch, shape.Queries, shape.Outputs))
	s.Result(dtype.Computed(), slices.Concat(shape.Batch, []int{shape.Queries, 2}))
}

func (o Attention) call(in []array.View, out, stats array.View) *attr.Attention {
	bias, allow, hide, before := o.masks(len(in))
	a := &attr.Attention{
		Scoring: o.Scoring, AttentionShape: *o.kernelShape(lists.Map(in, func(v array.View) array.Spec { return v.Spec })),
		Query: in[0], Key: in[1:2], Value: in[2:3], Bias: optional(in, bias), Allow: optional(in, allow), Hide: optional(in, hide),
		Out: o.headsFirst(out), Stats: stats,
	}
	if pages := before / 2; pages > 1 {
		a.Key, a.Value = make([]array.View, pages), make([]array.View, pages)
		for page := range pages {
			a.Key[page], a.Value[page] = in[1+2*page], in[2+2*page]
		}
	}
	return a
}

func (o Attention) CPUWorkspace(in, out []array.Spec) int64 {
	return floatWorkspace(out[1].DType, o.kernelShape(in), attention.Workspace[float32], attention.Workspace[float64])
}

func (o Attention) CPU(r *Run) {
	if a := o.call(r.In, r.Out[0], r.Out[1]); a.Stats.DType == array.Float64 {
		attention.Forward(r.Ctx, a, array.Reinterpret[float64](r.Work))
	} else {
		attention.Forward(r.Ctx, a, array.Reinterpret[float32](r.Work))
	}
}

func (o Attention) GPUWorkspace(in, out []array.Spec) int64 {
	_, _, _, before := o.masks(len(in))
	return cuda.AttentionWorkspace(o.kernelShape(in), out[1].DType, before/2)
}

func (o Attention) GPU(r *Run) { cuda.Attention(r.Stream, o.call(r.In, r.Out[0], r.Out[1]), r.GPUWork) }

func (Attention) Saves(int) Saved { return SavedInputs(0, 1, 2, 3, 4, 5) | SavedOutputs(0, 1) }

// onePage returns the positions of the masks, for a gradient.
func (o Attention) onePage(b *Backward) (bias, allow, hide int) {
	bias, allow, hide, before := o.masks(len(b.In))
	if before > 3 {
		panic(errs.Errorf(o.Name(), errs.ErrGrad, "keys in several pages have no gradient; join them first"))
	}
	return bias, allow, hide
}

func (o Attention) Backward(b *Backward) {
	bias, _, _ := o.onePage(b)
	of := AttentionGrad{Of: o, Wanted: [4]bool{b.Needs(0), b.Needs(1), b.Needs(2), bias >= 0 && b.Needs(bias)}}
	for i, shape := range of.shapes(b.In) {
		if i < len(of.rounds) && array.Product(shape) == b.In[i].Len() { // no sum follows
			of.rounds[i] = b.In[i].DType
		}
	}
	in := append([]Value{b.Grad(0), b.Output(0), b.Output(1)}, lists.Map(lists.Range(0, len(b.In)), b.Input)...)
	for i, grad := range b.Builder.Apply(of, in...) {
		if of.Wanted[i] && i < 3 && o.HeadsInner {
			grad = b.Apply(swapHeads, grad)
		}
		if of.Wanted[i] {
			b.Set(i, grad)
		}
	}
}

// Decompose holds all of the scores.
func (o Attention) Decompose(b *Backward) []Value {
	bias, allow, hide := o.onePage(b)
	s, dtype, hidden := o.shape(b.In), b.Out[1].DType, Number(math.Inf(-1))
	input := func(i int) Value { return b.cast(b.Input(i), dtype) }
	forEachHead := func(v Value) Value {
		shape := v.Spec().Shape
		at := len(shape) - 3
		if s.Group == 1 || at < 0 || shape[at] == 1 {
			return v
		}
		repeated := b.Apply(Expand{Shape: slices.Insert(slices.Clone(shape), at+1, s.Group)}, b.unsqueezed(v, -3))
		return b.Reshape(repeated, slices.Concat(shape[:at], []int{shape[at] * s.Group}, shape[at+1:])...)
	}
	scores := b.product(b.Map(Mul, input(0), Number(o.Scale)), b.transposed(forEachHead(input(1))))
	scores = b.Apply(Expand{Shape: slices.Concat(s.Batch, []int{s.Queries, s.Keys})}, scores)
	if o.Bias {
		scores = b.Map(Add, scores, input(bias))
	}
	if back, ahead := o.Reach(); o.Causal || o.Window > 0 {
		indexes := func(n int) Value { return b.Apply(Arange{DType: array.Int64, Len: n}) }
		distance := b.Map(Sub, indexes(s.Keys), b.Reshape(indexes(s.Queries), s.Queries, 1))
		scores = b.Map(Where, b.Map(Lt, distance, Const(array.IntScalar(int64(back)))), hidden, scores)
		scores = b.Map(Where, b.Map(Lt, distance, Const(array.IntScalar(int64(ahead)))), scores, hidden)
	}
	if o.Allow {
		scores = b.Map(Where, b.Input(allow), scores, hidden)
	}
	if o.Hide {
		scores = b.Map(Where, b.Input(hide), hidden, scores)
	}
	blind := b.Apply(Reduce{Kind: All, Axes: []int{-1}, Keep: true}, b.Map(Eq, scores, hidden))
	weights := b.Apply(Softmax{Axis: -1}, b.Map(Where, blind, Number(0), scores))
	if o.Rate > 0 {
		weights = b.Apply(Dropout{Rate: o.Rate, Stream: o.Stream, First: o.First}, weights)
	}
	out := b.Map(Where, blind, Number(0), b.product(weights, forEachHead(input(2))))
	if o.HeadsInner {
		out = b.Apply(swapHeads, out)
	}
	return []Value{b.cast(out, b.Out[0].DType)}
}

// AttentionGrad takes the gradient of the result, both outputs, and the inputs. It gives the
// gradients of the query, the key, the value and the bias, each empty unless it is wanted.
// The first three are not yet summed over the axes along which those were broadcast, heads of keys apart.
type AttentionGrad struct {
	Of     Attention
	Wanted [4]bool

	rounds [3]array.DType // as in MatMul
}

// shapes returns those of the outputs, given the inputs of the attention.
func (o AttentionGrad) shapes(in []array.Spec) [4][]int {
	shape := o.Of.shape(in)
	groups := slices.Clone(shape.Batch)
	if len(groups) > 0 {
		groups[len(groups)-1] /= shape.Group
	}
	shapes := [4][]int{o.Of.laidOut(shape.Batch, shape.Queries, shape.Width), o.Of.laidOut(groups, shape.Keys, shape.Width), o.Of.laidOut(groups, shape.Keys, shape.Outputs)}
	if o.Of.Bias {
		shapes[3] = in[3].Shape
	}
	for i, wanted := range o.Wanted {
		if !wanted {
			shapes[i] = []int{0}
		}
	}
	return shapes
}

func (o AttentionGrad) Infer(s *Inference) {
	if s.Dense(2); s.In[0].DType.IsHalf() {
		s.Dense(0) // tensor cores cannot read one number that is broadcast, as a sum's gradient is
	}
	for i, shape := range o.shapes(s.In[3:]) {
		dtype := s.In[2].DType
		if i < len(o.rounds) {
			dtype = rounded(dtype, o.rounds[i])
		}
		s.Result(dtype, shape)
	}
}

// call returns nil if the gradients are zeros, and then sets them.
func (o AttentionGrad) call(r *Run) *attr.Attention {
	a, usual := o.Of.call(r.In[3:], r.In[1], r.In[2]), o.Of.headsFirst
	noScores := a.Heads() == 0 || a.Queries == 0 || a.Keys == 0
	for i, v := range r.Out {
		if v.Len() == 0 {
			r.Out[i] = array.View{}
		} else if noScores || i == 3 {
			r.fill(v, array.IntScalar(0))
		}
	}
	if noScores {
		return nil
	}
	a.Grad, a.DQuery, a.DKey, a.DValue, a.DBias = usual(r.In[0]), usual(r.Out[0]), usual(r.Out[1]), usual(r.Out[2]), r.Out[3]
	return a
}

// querySums returns the bytes in which the CPU adds up a query's gradient before it is rounded.
func querySums(gradient array.Spec) int64 {
	if !gradient.DType.IsHalf() {
		return 0
	}
	return (2*gradient.Bytes() + 63) &^ 63
}

func (o AttentionGrad) CPUWorkspace(in, out []array.Spec) int64 {
	return querySums(out[0]) + floatWorkspace(in[2].DType, o.Of.kernelShape(in[3:]), attention.GradWorkspace[float32], attention.GradWorkspace[float64])
}

func (o AttentionGrad) CPU(r *Run) {
	switch a := o.call(r); {
	case a == nil:
	case a.Stats.DType == array.Float64:
		attention.Grad(r.Ctx, a, array.Reinterpret[float64](r.Work))
	case a.DQuery.DType.IsHalf():
		result := a.DQuery
		a.DQuery.DType, a.DQuery.Base, a.DQuery.Offset = array.Float32, unsafe.Pointer(unsafe.SliceData(r.Work)), 0
		attention.Grad(r.Ctx, a, array.Reinterpret[float32](r.Work[querySums(result.Spec):]))
		r.Copy(result, a.DQuery)
	default:
		attention.Grad(r.Ctx, a, array.Reinterpret[float32](r.Work))
	}
}

func (o AttentionGrad) GPUWorkspace(in, _ []array.Spec) int64 {
	return cuda.AttentionGradWorkspace(o.Of.kernelShape(in[3:]), in[1].DType)
}

func (o AttentionGrad) GPU(r *Run) {
	if a := o.call(r); a != nil {
		cuda.AttentionGrad(r.Stream, a, r.GPUWork)
	}
}
