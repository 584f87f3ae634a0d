package selfcheck

import (
	"math"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/compute/quant"
	"github.com/gox-notebook/gox/internal/device/driver"
)

const f32, f64, f16, bf16, i64 = array.Float32, array.Float64, array.Float16, array.BFloat16, array.Int64

var (
	wide     = []array.DType{f32, f64}
	halves   = []array.DType{bf16, f16}
	floats   = []array.DType{f32, f64, bf16, f16}
	integers = []array.DType{array.Uint8, array.Int32, i64}
	numbers  = append(floats[:4:4], integers...)
)

// long is a length that several blocks share.
const long = 16384 + 37

// cases has those of each family. Together they launch all of its kernels.
var cases = map[string]func(*examiner){
	"copy": in(numbers, copies), "check": checks, "generate": in(floats, draws),
	"floats": in(floats, maps), "floats4": in(floats, maps), "doubles": in(floats, maps),
	"integers": in(append(integers[:3:3], array.Bool), maps), "compare": in(numbers, maps),
	"reduce": in([]array.DType{f32, f64, bf16, i64}, reductions), "scan": in([]array.DType{f32, i64}, scans),
	"sort": in([]array.DType{f32, i64}, sorts), "index": in(numbers, indexes),
	"matmul": in(wide, products, largeProduct), "matmul_mixed": in(halves, products), "matmul_integers": in(integers, products),
	"conv": in(wide[:1], convolutions, largeConvolution), "conv_f64": in(wide[1:], convolutions), "pooling": in(floats, pools),
	"norm": in(floats, norms), "batch_halves": in(halves, batchNorms), "softmax": in(floats, softmaxes),
	"update": in(floats, updates), "attention": in(wide, attention(40, 24)), "rotary": in(wide, rotations),
	"thin": in(floats, thinProducts), "quant": quantised(dequantisation), "recurrent": in(wide, recurrences), "ctc": in(wide, ctc),
	"linalg": in(wide, factorisations), "fourier": in(wide, transforms), "resize": in(numbers, resizes), "grid": in(wide, grids),
	"detect": in(wide, detections),

	"cublas": in(floats, libraryProducts), "cudnn": in(floats, libraryConvolutions), "graphs": graphs, "pinned": uploads,
	"attention_bf16": in(halves[:1], attention(70, 64), attention(20, 128)), "attention_f16": in(halves[1:], attention(70, 64), attention(20, 128)),
	"quant_products": quantised(packedProducts), "attention_split": in([]array.DType{f32, bf16, f16}, decoding),
	"thin_vectors": in(floats, thinProducts), "chain": in(floats, chains), "long_rows": in([]array.DType{f32, bf16}, longRows),
	"update_batches": in(wide, batches),
}

type dtypeCase = func(e *examiner, d array.DType)

func in(dtypes []array.DType, all ...dtypeCase) func(*examiner) {
	return func(e *examiner) {
		for _, d := range dtypes {
			for _, f := range all {
				f(e, d)
			}
		}
	}
}

func copies(e *examiner, d array.DType) {
	x := e.any(d, e.size(70), 66)
	e.Apply(op.Clone{}, e.turned(x, 0, 1))
	e.Apply(op.Cast{DType: d}, e.any(f32, 5, 8).as(array.Bool))
	e.Apply(op.Cast{DType: f32}, e.ApplyLast(op.Slice{Axis: 1, Lo: 1, Hi: 60, Step: 3}, x))
	e.Apply(op.Full{Spec: array.Spec{DType: d, Shape: []int{e.size(301)}}, Value: array.IntScalar(3)})
}

// maps tries every element-wise function, on operands that every dtype holds exactly.
func maps(e *examiner, d array.DType) {
	for _, name := range op.Names() {
		o, ok := op.Lookup(name).(op.Map)
		if !ok {
			continue
		}
		width := 16 + e.round // whole quads or not
		for _, signed := range []bool{true, false} {
			in := make([]op.Value, o.Func.Arity())
			for i := range in {
				in[i] = filled(d, []int{4, width}, func(int) float64 {
					switch n := float64(e.random.IntN(128) - 64); {
					case d.IsFloat() && signed:
						return (n + 0.5) / 32
					case d.IsFloat():
						return (n + 64.5) / 128
					case signed && d != array.Uint8:
						return math.Trunc(n / 8)
					}
					return float64(1 + e.random.IntN(3))
				})
			}
			if o.Func == op.Where {
				in[0] = e.below(2, array.Bool, width)
			}
			if accepts(o, in) {
				e.IfOwn(func() { e.Apply(o, in...) })
				break
			}
		}
	}
}

// accepts reports whether the CPU takes the inputs, without another dtype for them.
func accepts(o op.Op, given []op.Value) (ok bool) {
	defer func() {
		if r := recover(); r != nil {
			if _, refused := r.(*errs.Error); !refused {
				panic(r)
			}
		}
	}()
	in, rule := prepare(o, given)
	onCPU(o, in, rule)
	return in[len(in)-1] == given[len(in)-1]
}

func draws(e *examiner, d array.DType) {
	n, stream := e.size(301), op.Stream{Seed: 3, Number: 4}
	draw := op.Draw{Spec: array.Spec{DType: d, Shape: []int{n}}, Stream: stream}
	e.Apply(op.Rand{Draw: draw})
	e.Apply(op.Randn{Draw: draw})
	e.Apply(op.Dropout{Rate: 0.3, Stream: stream}, e.any(d, n))
	e.Apply(op.Arange{DType: d, Len: n})
	e.Apply(op.Linspace{DType: d, Len: n, First: array.FloatScalar(-1), Last: array.FloatScalar(2)})
	if draw.Spec.DType = i64; d == f32 {
		e.Apply(op.RandInt{Draw: draw, Low: -5, High: 1000})
		e.Apply(op.RandPerm{N: n, Stream: stream})
	}
}

func reductions(e *examiner, d array.DType) {
	kinds := []*op.Reduction{op.Sum, op.Max, op.ArgMin, op.Any}
	if d.IsFloat() {
		kinds = append(kinds, op.Mean, op.Var, op.LogSumExp, op.Norm)
		e.Apply(op.Reduce{Kind: op.Norm, Power: 3, Axes: []int{1}}, e.any(d, 3, 50))
	}
	x, line := e.any(d, e.size(9), e.size(70)), e.between(0, 3, d, long)
	for _, kind := range kinds {
		for axis := range 2 {
			e.Apply(op.Reduce{Kind: kind, Power: 2, Axes: []int{axis}}, x)
		}
	}
	e.Apply(op.Reduce{Kind: op.Prod, Axes: []int{1}}, e.any(d, 20, 5))
	e.Apply(op.Reduce{Kind: op.Sum}, line)
	e.Apply(op.Reduce{Kind: op.ArgMax}, line)
}

func scans(e *examiner, d array.DType) {
	e.Apply(op.CumSum{Axis: 1, Reverse: true}, e.any(d, 3, e.size(300)))
	e.Apply(op.CumSum{Axis: 0}, e.any(d, e.size(20), 33))
	e.Apply(op.CumSum{}, e.between(0, 3, d, e.size(long)))
	e.Apply(op.CumProd{Axis: 1}, e.any(d, 30, 6))
}

func sorts(e *examiner, d array.DType) {
	n := e.size(2500)
	e.Apply(op.ArgSort{First: n}, e.below(1000, d, n))
	e.Apply(op.ArgSort{Axis: 1, First: 5, Descending: true}, e.any(d, 3, e.size(40)))
	e.Apply(op.SearchSorted{}, filled(d, []int{50}, func(i int) float64 { return float64(i / 2) }), e.below(30, d, 70))
}

func indexes(e *examiner, d array.DType) {
	x, at := e.any(d, 7, e.size(30)), e.below(30, i64, 7, 20)
	e.Apply(op.Gather{Axis: 1}, x, at)
	e.Apply(op.Scatter{Axis: 1}, x, at, e.any(d, 7, 20))
	e.Apply(op.Scatter{Axis: 1, Add: true}, x, at, e.any(d, 7, 20))
	if d == f32 {
		e.both(op.Embedding{Padding: -1}, e.below(7, i64, 40), x)
	}
}

func products(e *examiner, d array.DType) {
	m, n, k := e.size(70), 24, e.size(40)
	e.Apply(op.MatMul{}, e.any(d, 2, m, k), e.any(d, 2, k, n))
	e.Apply(op.MatMul{}, e.turned(e.any(d, 520, 17), 0, 1), e.any(d, 520, 18)) // in parts
	e.Apply(op.MatMul{}, e.any(d, m, k), e.any(d, k))
	if d.IsFloat() {
		e.both(op.Linear{}, e.any(d, 16, k), e.any(d, n, k), e.any(d, n))
	}
}

// largeProduct has the fewest and smallest matrices that get wide tiles.
func largeProduct(e *examiner, d array.DType) {
	if d == f32 && e.round == 0 {
		e.Apply(op.MatMul{}, e.any(d, 99, 65, 9), e.any(d, 99, 9, 65))
	}
}

func (e *examiner) allowTF32(d array.DType) {
	if e.slack = 0; d == f32 && driver.TF32() {
		e.slack = tolerances[f16]
	}
}

func libraryProducts(e *examiner, d array.DType) {
	e.allowTF32(d)
	products(e, d)
	e.both(op.Conv2D{Sliding: sliding(1, 0), Groups: 1}, e.any(d, 2, 16, 8, 16), e.any(d, 8, 16, 1, 1), e.any(d, 8))
	e.replay(func() { e.Apply(op.Linear{}, e.any(d, 16, 32), e.any(d, 24, 32), e.any(d, 24)) })
}

func sliding(stride, padding int) op.Sliding {
	return op.Sliding{Stride: op.Pair{stride, stride}, Padding: op.Pair{padding, padding}, Dilation: op.Pair{1, 1}}
}

func convolutions(e *examiner, d array.DType) {
	x := e.any(d, 2, 8, e.size(7), 6)
	e.both(op.Conv2D{Sliding: sliding(1, 1), Groups: 1}, x, e.any(d, 16, 8, 3, 3), e.any(d, 16))
	e.both(op.Conv2D{Sliding: sliding(2, 1), Groups: 2}, x, e.any(d, 16, 4, 3, 3))
	e.both(op.Conv2D{Sliding: sliding(1, 1), Groups: 8}, x, e.any(d, 8, 1, 3, 3))
}

// largeConvolution gets wide tiles, for the result and then for the weight's gradient.
func largeConvolution(e *examiner, d array.DType) {
	if e.round == 0 {
		const groups = 99
		o := op.Conv2D{Sliding: sliding(1, 0), Groups: groups}
		e.Apply(o, e.any(d, 1, groups, 6, 14), e.any(d, 65*groups, 1, 2, 2))
		x, weight := e.any(d, 1, 17*groups, 3, 3), []int{65 * groups, 17, 2, 2}
		e.Apply(op.Conv2DGrad{Input: 1, Conv: o.Geometry(x.Shape, weight), Shape: weight}, e.any(d, 1, 65*groups, 2, 2), x)
	}
}

func libraryConvolutions(e *examiner, d array.DType) {
	e.allowTF32(d)
	convolutions(e, d)
	e.replay(func() {
		e.Apply(op.Conv2D{Sliding: sliding(1, 1), Groups: 1}, e.any(d, 1, 8, 4, 4), e.any(d, 8, 8, 3, 3))
	})
}

func pools(e *examiner, d array.DType) {
	for _, isMax := range []bool{true, false} {
		e.both(op.Pool2D{Max: isMax, Size: op.Pair{3, 3}, Sliding: sliding(2, 1)}, e.any(d, 2, 3, e.size(9), 8))
	}
}

var affine = op.Affine{Weight: true, Bias: true}

func batchNorms(e *examiner, d array.DType) {
	x, c := e.any(d, 3, 5, e.size(6), 4), 5
	e.both(op.BatchNorm{Affine: affine, Epsilon: 1e-5, Training: true}, x, e.any(d, c), e.any(d, c))
	e.Apply(op.BatchNorm{Epsilon: 1e-5}, x, e.any(d, c), e.between(1, 2, d, c))
}

func norms(e *examiner, d array.DType) {
	if !d.IsHalf() {
		batchNorms(e, d)
	}
	n := e.size(200)
	e.both(op.LayerNorm{Affine: affine, Epsilon: 1e-5, Shape: []int{n}}, e.any(d, 5, n), e.any(d, n), e.any(d, n))
	e.both(op.RMSNorm{Weight: true, Epsilon: 1e-5, Shape: []int{n}}, e.any(d, 5, n), e.any(d, n))
}

func softmaxes(e *examiner, d array.DType) {
	x := e.any(d, 6, e.size(300))
	e.both(op.Softmax{Axis: 1}, x)
	e.both(op.Softmax{Axis: 0, Log: true}, x)
	e.both(op.ClassLoss{ClassLoss: attr.ClassLoss{Logits: true, Smoothing: 0.1, Ignore: -100, Mean: true}}, e.below(300, i64, 6), x)
}

func longRows(e *examiner, d array.DType) {
	n := e.size(long)
	x := e.any(d, 1, n)
	e.both(op.Softmax{Axis: 1}, x)
	e.both(op.ClassLoss{ClassLoss: attr.ClassLoss{Logits: true, Ignore: -100}}, e.below(n, i64, 1), x)
	e.both(op.LayerNorm{Epsilon: 1e-5, Shape: []int{n}}, x)
}

var adam = op.AdamStep{Adam: attr.Adam{LR: 0.5, Beta1: 0.9, Beta2: 0.99, Epsilon: 1e-8, WeightDecay: 0.1, Decoupled: true}, Count: 2}

func updates(e *examiner, d array.DType) {
	n := e.size(2100)
	x, state, squares, grad := e.any(d, n), e.any(d, n), e.between(0.5, 1, d, n), e.any(d, n)
	e.Apply(op.SGDStep{SGD: attr.SGD{LR: 0.5, Momentum: 0.9, WeightDecay: 0.1}}, x, state, grad)
	e.Apply(adam, x, state, squares, grad)
	e.Apply(op.RMSpropStep{RMSprop: attr.RMSprop{LR: 0.5, Keep: 0.9, Gain: 0.1, Epsilon: 1e-8}}, x, squares, grad)
	if d != f64 {
		e.Apply(lengths, x, e.any(d, 7))
	}
}

func attention(length, width int) dtypeCase {
	return func(e *examiner, d array.DType) {
		n := e.size(length)
		o := op.Attention{Scoring: attr.Scoring{Scale: 4 / math.Sqrt(float64(width)), Causal: e.round%2 == 0}}
		e.both(o, e.any(d, 1, 2, n, width), e.any(d, 1, 1, n, width), e.any(d, 1, 1, n, width))
	}
}

func decoding(e *examiner, d array.DType) {
	n := e.size(140)
	page := func(length int) op.Value { return e.any(d, 1, 2, length, 32) }
	o := op.Attention{Scoring: attr.Scoring{Scale: 1, Causal: true, Start: n + 7}}
	e.Apply(o, e.any(d, 1, 4, 2, 32), page(n), page(n), page(9), page(9))
	e.Apply(o, e.any(d, 1, 4, 1, 32), page(9), page(9))
}

func rotations(e *examiner, d array.DType) {
	e.Apply(op.Rotary{Rotary: attr.Rotary{Base: 1e4, Width: 16, Start: 5, Interleaved: e.round%2 == 1}}, e.any(d, 2, 3, e.size(5), 16))
}

func thinProducts(e *examiner, d array.DType) {
	if d == f64 { // which has none, so it stands for quantised weights
		quantised(func(e *examiner, weight *value) { e.Apply(op.QuantizedLinear{}, e.exactIn8Bits(3, columns), weight) })(e)
		return
	}
	n, k := e.size(70), 64*(1+e.round)
	e.Apply(op.TokenLinear{Normed: true, Epsilon: 1e-5, Gated: true}, e.any(f32, k), e.any(d, k), e.any(d, n, k), e.any(d, n, k))
	if e.Family.Instead != "" {
		e.Apply(op.Linear{}, e.any(d, 3, k), e.any(d, n, k), e.any(d, n))
	}
}

const columns = quant.MaxSize

// quantised calls f with a matrix of each format that gox can make.
func quantised(f func(e *examiner, weight *value)) func(*examiner) {
	return func(e *examiner) {
		for _, format := range quant.Formats {
			if format == quant.Q4_1 || format == quant.Q5_1 {
				continue
			}
			weight := newValue(format.Spec(e.size(20), columns))
			m, _ := quant.Of(weight.Spec())
			for row := range m.Rows {
				m.Quantize(weight.data, row, array.Elements[float32](e.any(f32, columns).View))
			}
			f(e, weight)
		}
	}
}

// exactIn8Bits returns inputs that the CPU's quantised products do not round.
func (e *examiner) exactIn8Bits(shape ...int) *value {
	return filled(f32, shape, func(i int) float64 {
		if i%16 == 0 {
			return 127.0 / 128
		}
		return float64(e.random.IntN(255)-127) / 128
	})
}

func dequantisation(e *examiner, weight *value) { e.Apply(op.Dequantize{}, weight) }

func packedProducts(e *examiner, weight *value) {
	m, _ := quant.Of(weight.Spec())
	e.slack = tolerances[f16]
	e.Apply(op.QuantizedLinear{}, e.exactIn8Bits(e.size(10), columns), weight, e.any(f32, m.Rows))
	e.Apply(op.QuantizedLinear{Transposed: true}, e.any(f32, 10, m.Rows), weight)
}

func recurrences(e *examiner, d array.DType) {
	for _, cell := range []attr.Cell{attr.LSTM, attr.GRU} {
		units := e.size(6)
		gates := cell.Gates() * units
		e.both(op.Recurrent{Cell: cell, Bias: true, Reverse: cell == attr.GRU},
			e.any(d, 2, 3, 5), e.any(d, gates, 5), e.any(d, gates, units), e.any(d, gates), e.any(d, gates))
	}
}

func ctc(e *examiner, d array.DType) {
	n := e.size(12)
	lengths := func(most int) *value { return filled(i64, []int{2}, func(i int) float64 { return float64(most - i) }) }
	e.both(op.CTC{Blank: 5}, e.below(5, i64, 2, 4), lengths(n), lengths(4), e.between(-3, -1, d, n, 2, 6))
}

func factorisations(e *examiner, d array.DType) {
	n := e.size(6)
	x := filled(d, []int{n, n}, func(i int) float64 { // symmetric, and far from singular
		if i/n == i%n {
			return float64(n + i/n)
		}
		return math.Sin(float64((1 + i/n) * (1 + i%n)))
	})
	e.Apply(op.Solve{}, x, e.any(d, n, 3))
	for _, o := range []op.Op{op.Det{}, op.Cholesky{}, op.QR{}, op.Eigh{}, op.SVD{}} {
		e.Apply(o, x)
	}
}

func transforms(e *examiner, d array.DType) {
	e.Apply(op.Fourier{Axis: 1}, e.any(d, 2, 64<<e.round, 2))
	e.both(op.Fourier{Axis: 1, Real: true}, e.any(d, 2, e.size(67)))
}

func resizes(e *examiner, d array.DType) {
	x, o := e.any(d, 1, 2, e.size(5), 6), op.Resize{Filter: attr.Nearest, Axes: 2, Size: op.Triple{9, 4}}
	e.Apply(o, x)
	if o.Filter = attr.Linear; d.IsFloat() {
		e.both(o, x)
	} else if d == array.Uint8 {
		e.Apply(o, filled(d, x.Shape, func(i int) float64 { return float64(100 * (i / (x.Len() / 2))) })) // flat, so that no rounding is a tie
	}
}

func grids(e *examiner, d array.DType) {
	e.both(op.GridSample{Sampling: attr.Sampling{Filter: attr.Linear}}, e.any(d, 2, 3, e.size(5), 6), e.any(d, 2, 4, 5, 2))
}

func detections(e *examiner, d array.DType) {
	n := e.size(20)
	boxes := func(shape ...int) *value {
		return filled(d, shape, func(i int) float64 { return float64(i%4/2*4) + 4*e.random.Float64() })
	}
	e.Apply(op.Suppress{Overlap: 0.4, Most: 8}, boxes(1, n, 4), filled(i64, []int{1, 1, n}, func(i int) float64 { return float64(i) }))
	e.both(op.PoolRegions{Regions: attr.Regions{Size: [2]int{2, 3}, Scale: 1, Samples: 2}}, e.any(d, 2, 3, 9, 9), boxes(5, 4), e.below(2, i64, 5))
}

func graphs(e *examiner) {
	e.replay(func() { e.Apply(op.Clone{}, e.any(f32, e.size(300))) })
	e.replay(func() { e.Apply(upload(e.any(f32, 300))) })
}

func uploads(e *examiner) {
	e.Apply(upload(e.any(f32, e.size(100))))
	e.Apply(upload(e.any(f64, e.size(300<<10)))) // more than a stage holds
}

func checks(e *examiner) {
	labels := e.below(5, i64, e.size(700))
	e.Apply(firstOutside, labels)
	elements := array.Elements[int64](labels.View)
	elements[300], elements[600] = -1<<40, 5
	e.Apply(firstOutside, labels)
}

func chains(e *examiner, d array.DType) {
	n := 16 + e.round
	e.Apply(chain(op.Mul, op.Tanh, op.Add, op.GELU, op.Maximum, op.Sigmoid), e.any(d, 40, n), e.any(d, n))
}

func batches(e *examiner, d array.DType) {
	var in []op.Value
	for _, n := range []int{5, e.size(2100), 1, 300} {
		in = append(in, e.any(d, n))
	}
	e.Apply(doubling, in...)
}
