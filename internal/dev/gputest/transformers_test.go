//go:build cuda

package gputest

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/compute/quant"
	"github.com/gox-notebook/gox/internal/device/driver"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
)

// hasTensorCores is for a test that has a GPU.
func hasTensorCores() bool {
	card, _ := driver.Describe(0)
	return card.Major >= 8
}

// runs checks, on the double, how often f runs some kernels.
func runs(t *testing.T, what string, want map[string]int, f func()) {
	t.Helper()
	if !OnDouble() {
		f()
		return
	}
	tensor.WaitAll()
	before := map[string]int{}
	for name := range want {
		before[name] = Calls(name)
	}
	f()
	tensor.WaitAll()
	for name, n := range want {
		if got := Calls(name) - before[name]; got != n {
			t.Errorf("%s ran %s %d times, want %d", what, name, got, n)
		}
	}
}

func once(if1 bool) int {
	if if1 {
		return 1
	}
	return 0
}

func exactly(x *tensor.Tensor) *tensor.Tensor { return x.To(storage.CPU(0)).As(tensor.Float64) }

func record(o op.Op, in ...*tensor.Tensor) *tensor.Tensor {
	var all []*core.Tensor
	for _, x := range in {
		all = append(all, (*core.Tensor)(x))
	}
	return (*tensor.Tensor)(core.ApplyAll(o, all...)[0])
}

// roundoff is the most that rounding to a dtype changes a number, relative to it.
var roundoff = map[tensor.DType]float64{tensor.Float32: 0x1p-24, tensor.Float16: 0x1p-11, tensor.BFloat16: 0x1p-8}

type attentionCase struct {
	batch, heads, shared, queries, keys, width, outputs int

	causal, masked bool
	forwardOnly    bool
	window, start  int
	bias           []int
	rate, scale    float64
}

// attend returns the result and the gradients.
func (c attentionCase) attend(in []*tensor.Tensor, allow, padding, weights *tensor.Tensor) []*tensor.Tensor {
	device := in[0].Device()
	options := []nn.Option{nn.StartAt(c.start), nn.DropRate(c.rate), nn.Scale(cmp.Or(c.scale, 1/math.Sqrt(float64(c.width))))}
	if c.causal {
		options = append(options, nn.Causal())
	}
	if c.window > 0 {
		options = append(options, nn.SlidingWindow(c.window))
	}
	if c.masked {
		options = append(options, nn.Allow(allow.To(device)), nn.KeyPadding(padding.To(device)))
	}
	if c.bias != nil {
		options = append(options, nn.ScoreBias(in[3]))
	}
	tensor.Seed(2)
	forward := func() *tensor.Tensor {
		return nn.Attention(in[0].Transpose(1, 2), in[1].Transpose(1, 2), in[2], options...)
	}
	if c.forwardOnly {
		return []*tensor.Tensor{forward()}
	}
	y, grads := tensor.VJP(in, weights.To(device).As(in[0].DType()), forward)
	return append([]*tensor.Tensor{y}, grads...)
}

// check compares with float64 on the CPU, and wants the same bits twice.
func (c attentionCase) check(t *testing.T, dtype tensor.DType, tolerance float64, kernels map[string]int) {
	t.Helper()
	tensor.Seed(1)
	draw := tensor.On(GPU(t, 0)).Of(dtype).Randn
	in := []*tensor.Tensor{draw(c.batch, c.queries, c.heads, c.width), draw(c.batch, c.keys, c.shared, c.width), draw(c.batch, c.shared, c.keys, c.outputs)}
	if c.bias != nil {
		in = append(in, draw(c.bias...))
	}
	allow := tensor.Rand(c.queries, c.keys).Mul(tensor.Rand(c.queries, 1).Gt(0.1)).Gt(0.2) // some queries see nothing
	padding, weights := tensor.Rand(c.batch, c.keys).Gt(0.8), draw(c.batch, c.heads, c.queries, c.outputs)
	var exact, got []*tensor.Tensor
	for _, x := range in {
		exact = append(exact, exactly(x))
	}
	what := fmt.Sprintf("%+v in %v", c, dtype)
	runs(t, what, kernels, func() { got = c.attend(in, allow, padding, weights) })
	again := c.attend(in, allow, padding, weights)
	for i, want := range c.attend(exact, allow, padding, weights) {
		near(t, fmt.Sprint(what, ": result ", i), exactly(got[i]), want, tolerance)
		near(t, fmt.Sprint(what, ": again, result ", i), again[i], got[i], 0)
	}
}

func TestAttentionOfHalves(t *testing.T) {
	fresh(t, 0)
	cases := []attentionCase{
		{batch: 1, heads: 1, shared: 1, queries: 130, keys: 130, width: 64, outputs: 64, causal: true},
		{batch: 2, heads: 2, shared: 1, queries: 9, keys: 1, width: 8, outputs: 8},
		{batch: 1, heads: 1, shared: 1, queries: 16, keys: 100, width: 8, outputs: 8, masked: true},
		{batch: 1, heads: 1, shared: 1, queries: 65, keys: 97, width: 128, outputs: 128, causal: true, start: 32, scale: -0.1},
		{batch: 2, heads: 2, shared: 1, queries: 33, keys: 71, width: 40, outputs: 24, masked: true, rate: 0.25, bias: []int{2, 33, 71}},
		{batch: 1, heads: 2, shared: 2, queries: 17, keys: 68, width: 16, outputs: 80, masked: true, rate: 0.5, bias: []int{68}},
		{batch: 1, heads: 3, shared: 1, queries: 70, keys: 200, width: 32, outputs: 32, causal: true, window: 21, start: 150},
		{batch: 1, heads: 1, shared: 1, queries: 150, keys: 40, width: 96, outputs: 8, window: 30, start: -70, rate: 0.1},
	}
	if !OnDouble() {
		cases = append(cases,
			attentionCase{batch: 2, heads: 12, shared: 12, queries: 1024, keys: 1024, width: 64, outputs: 64, causal: true, rate: 0.1},
			attentionCase{batch: 1, heads: 8, shared: 2, queries: 2051, keys: 2051, width: 128, outputs: 128, causal: true, masked: true})
	}
	for _, c := range cases {
		for dtype, name := range map[tensor.DType]string{tensor.BFloat16: "bf16", tensor.Float16: "f16"} {
			kernels, size := map[string]int{}, 64<<once(max(c.width, c.outputs) > 64)
			for _, kernel := range []string{"attend", "query_grads", "key_grads"} {
				kernels[fmt.Sprint(kernel, size, "_", name)] = once(hasTensorCores())
			}
			kernels["attention_grad_f32"] = 3*once(!hasTensorCores()) + once(c.bias != nil)
			c.check(t, dtype, 3*roundoff[dtype], kernels)
		}
	}
}

func TestAttentionOfFewQueries(t *testing.T) {
	fresh(t, 0)
	cases := []attentionCase{
		{batch: 1, heads: 3, shared: 1, queries: 1, keys: 1300, width: 64, outputs: 64, causal: true, start: 1299, forwardOnly: true},
		{batch: 2, heads: 2, shared: 2, queries: 1, keys: 5, width: 4, outputs: 4},
		{batch: 2, heads: 6, shared: 2, queries: 3, keys: 257, width: 36, outputs: 100, masked: true, bias: []int{6, 1, 257}, forwardOnly: true},
		{batch: 1, heads: 1, shared: 1, queries: 8, keys: 390, width: 256, outputs: 256, causal: true, window: 9, start: 252, forwardOnly: true},
		{batch: 1, heads: 1, shared: 1, queries: 5, keys: 130, width: 8, outputs: 12, causal: true, start: -2, bias: []int{130}},
	}
	if !OnDouble() {
		cases = append(cases, attentionCase{batch: 1, heads: 32, shared: 8, queries: 1, keys: 33_001, width: 128, outputs: 128, masked: true, forwardOnly: true})
	}
	for _, c := range cases {
		for dtype, unit := range roundoff {
			c.check(t, dtype, max(3*unit, 4e-6), map[string]int{"attend_part": 1, "join_parts": once(c.keys > 128)})
		}
	}
}

// There are so many keys that a block takes them in steps, but the window leaves few to read.
func TestAttentionOfFewQueriesHasABoundedWorkspace(t *testing.T) {
	gpu := fresh(t, 0)
	const keys, parts, width = 3 * 128 * 64, 64, 4
	tensor.Seed(1)
	on := tensor.On(gpu)
	q, k, v := on.Randn(16, 8, width).Mul(3), on.Randn(keys, width), on.Randn(keys, width)
	options := []nn.Option{nn.Causal(), nn.StartAt(1000), nn.SlidingWindow(500)}
	(*pool.Device)(gpu).ResetPeak()
	before, got := gpu.Stats().Live, nn.Attention(q, k, v, options...)
	// A query has a result, a top and a sum for each part, and for the whole.
	if got, want := gpu.Stats().Peak-before, int64(16*8*(parts+1)*(width+2)*4); got != want {
		t.Errorf("it took %d bytes, want %d", got, want)
	}
	near(t, "the result", exactly(got), nn.Attention(exactly(q), exactly(k), exactly(v), options...), 4e-6)
}

// With scores so large one key has all the weight, and the gradients must still be those of that.
func TestAttentionWithHugeScores(t *testing.T) {
	on := tensor.On(fresh(t, 0))
	for _, queries := range []int{1, 20} {
		for _, dtype := range []tensor.DType{tensor.Float32, tensor.BFloat16} {
			tensor.Seed(1)
			draw := on.Of(dtype).Randn
			q, k, v, bias := draw(queries, 24).Mul(1e5), draw(140, 24).Mul(1e5), draw(140, 24), draw(140)
			gradients := func(in ...*tensor.Tensor) []*tensor.Tensor {
				_, grads := tensor.Grad(in, func() *tensor.Tensor { return nn.Attention(in[0], in[1], in[2], nn.ScoreBias(in[3])).Sum() })
				return grads
			}
			what, want := fmt.Sprint(queries, " queries in ", dtype), gradients(exactly(q), exactly(k), exactly(v), exactly(bias))
			runs(t, what, map[string]int{"key_grads64_bf16": once(queries > 8 && dtype == tensor.BFloat16 && hasTensorCores())}, func() {
				for i, got := range gradients(q, k, v, bias) {
					near(t, fmt.Sprint(what, ": gradient ", i), exactly(got), want[i], 1e-6)
				}
			})
		}
	}
}

func TestAQueryThatSeesNothingGivesNothing(t *testing.T) {
	on := tensor.On(fresh(t, 0)).Of(tensor.BFloat16)
	in, weights := []*tensor.Tensor{on.Randn(20, 8), on.Randn(12, 8), on.Randn(12, 8)}, on.Ones(20, 8)
	weights.At(19).Assign(math.NaN())
	for _, hiding := range []nn.Option{nn.SlidingWindow(8), nn.Allow(weights.Slice(1, 0, 1).Eq(1))} {
		_, grads := tensor.Grad(in, func() *tensor.Tensor { return nn.Attention(in[0], in[1], in[2], hiding).Mul(weights).Sum() })
		for i, grad := range grads {
			if slices.ContainsFunc(grad.Float64s(), math.IsNaN) {
				t.Errorf("gradient %d has NaN", i)
			}
		}
	}
}

func TestAttentionThroughACache(t *testing.T) {
	gpu := fresh(t, 0)
	const length = 280
	for dtype, unit := range roundoff {
		tensor.Seed(1)
		draw := tensor.On(gpu).Of(dtype).Randn
		q, k, v := draw(1, 2, length, 8), draw(1, 2, length, 8), draw(1, 2, length, 72)
		want, cache, lo := nn.Attention(exactly(q), exactly(k), exactly(v), nn.Causal()), nn.NewKVCache(), 0
		for _, hi := range []int{1, 120, 128, 129, 270, 279, length} {
			var got *tensor.Tensor
			what := fmt.Sprint("positions ", lo, " to ", hi, " in ", dtype)
			runs(t, what, map[string]int{"attend_part": once(hi-lo <= 8)}, func() {
				got = nn.Attention(q.Slice(2, lo, hi), k.Slice(2, lo, hi), v.Slice(2, lo, hi), nn.Causal(), nn.Cached(cache))
			})
			near(t, what, exactly(got), want.Slice(2, lo, hi), max(3*unit, 4e-6))
			lo = hi
		}
		cache.Free()
	}
}

func TestDecodingReadsNothingPastItsPosition(t *testing.T) {
	on := tensor.On(fresh(t, 0))
	const pages = 30 // more than a launch takes
	q, k, v := on.Randn(1, 2, 1, 4), on.Randn(1, 1, pages*128, 4), on.Randn(1, 1, pages*128, 4)
	for _, length := range []int{pages*128 - 1, 129, 128, 1} {
		k.Slice(2, length, pages*128).Assign(math.NaN())
		v.Slice(2, length, pages*128).Assign(math.NaN())
		in := []*tensor.Tensor{q}
		for first := 0; first < pages*128; first += 128 {
			in = append(in, k.Slice(2, first, first+128), v.Slice(2, first, first+128))
		}
		got := record(op.Attention{Scoring: attr.Scoring{Scale: 0.5, Causal: true, Start: length - 1}}, in...)
		near(t, fmt.Sprint(length, " keys"), got, nn.Attention(q, k.Slice(2, 0, length), v.Slice(2, 0, length)), 0)
	}
}

func TestAttentionOfHalvesMakesNoFloat32Copies(t *testing.T) {
	gpu := fresh(t, 0)
	const queries, each = 128, 128 * 64 * 2
	on := tensor.On(gpu).Of(tensor.BFloat16)
	in, grad := []*tensor.Tensor{on.Randn(queries, 64), on.Randn(queries, 64), on.Randn(queries, 64)}, on.Randn(queries, 64)
	(*pool.Device)(gpu).ResetPeak()
	tensor.VJP(in, grad, func() *tensor.Tensor { return nn.Attention(in[0], in[1], in[2], nn.Causal()) })
	// There are the four inputs, the result, three gradients, and five floats for each query.
	if got, want := gpu.Stats().Peak, int64(8*each+5*4*queries); got != want {
		t.Errorf("the peak is %d, want %d", got, want)
	}
}

// randomPacked returns a matrix of random codes, and its weights on the CPU.
func randomPacked(on tensor.Maker, m quant.Matrix) (packed, exact *tensor.Tensor) {
	r := rand.New(rand.NewPCG(1, uint64(m.Rows)))
	ggml, data, weights := make([]byte, m.Rows*m.RowBytes()), make([]byte, m.Rows*m.RowBytes()), make([]float32, m.Rows*m.Columns)
	for i := range ggml {
		if ggml[i] = byte(r.Uint32()); i%m.Bytes == m.Scale+1 || m.Min != 0 && i%m.Bytes == m.Min+1 {
			ggml[i] = ggml[i]&0x87 | 0x18 // the float16s are alike in size, so that every block counts
		}
	}
	m.Pack(data, ggml, m.Columns)
	m.Dequantize(weights, ggml)
	return on.From(data).Reshape(m.Spec(m.Rows, m.Columns).Shape...), exactly(tensor.From(weights).Reshape(m.Rows, m.Columns))
}

func TestQuantizedProducts(t *testing.T) {
	on := tensor.On(fresh(t, 0))
	sixteenBits := func(depth int) float64 { return 0x1p-16 + float64(depth)*0x1p-26 } // tensor cores may cut each sum short
	type size struct{ tokens, rows, columns int }
	for i, f := range quant.Formats {
		sizes := []size{{1, 35, 512}, {6, 16, 256}, {9, 45, 256}}
		switch {
		case !OnDouble():
			sizes = append(sizes, size{1, 16_387, 1024}, size{1, 64, 14_336}, size{7, 1024, 4096}, size{515, 2051, 2048})
		case i == 0:
			sizes = append(sizes, size{131, 133, 96}, size{1, 17, 8192 + 32}, size{10, 531, 32})
		case f == quant.Q4_K:
			sizes = append(sizes, size{3, 19, 2048 + 256}, size{10, 17, 768})
		}
		for _, s := range sizes {
			tensor.Seed(1)
			packed, exact := randomPacked(on, quant.Matrix{Format: f, Rows: s.rows, Columns: s.columns})
			x, bias, weights := on.Randn(s.tokens, s.columns), on.Randn(s.rows), on.Randn(s.tokens, s.rows)
			what, many := fmt.Sprint(f, s), s.tokens > 8
			kernels := map[string]int{
				"one_token": once(s.tokens == 1), "four_tokens": once(s.tokens > 1 && !many),
				"packed_product": once(many && hasTensorCores()), "packed_product_turned": once(hasTensorCores()),
			}
			var y *tensor.Tensor
			var grads []*tensor.Tensor
			runs(t, what, kernels, func() {
				_, grads = tensor.Grad([]*tensor.Tensor{x}, func() *tensor.Tensor {
					y = nn.Affine(x, packed, bias)
					return y.Mul(weights).Sum()
				})
			})
			near(t, what, exactly(y), nn.Affine(exactly(x), exact, exactly(bias)), []float64{2e-6, sixteenBits(s.columns)}[once(many)])
			near(t, what+": the gradient", exactly(grads[0]), exactly(weights).MatMul(exact), sixteenBits(s.rows))
			near(t, what+" again", nn.Affine(x, packed, bias), y, 0)
		}
	}
}

func TestProductsOfFewTokens(t *testing.T) {
	on := tensor.On(fresh(t, 0))
	sizes := [][3]int{{1, 64, 8}, {2, 67, 136}, {8, 65, 2048 + 8}, {5, 80, 40}}
	if !OnDouble() {
		sizes = append(sizes, [3]int{1, 49_153, 576}, [3]int{7, 1024, 14_336})
	}
	for _, s := range sizes {
		for dtype := range roundoff {
			for _, of := range slices.Compact([]tensor.DType{tensor.Float32, dtype}) {
				tensor.Seed(1)
				tokens, rows, columns := s[0], s[1], s[2]
				skipped := tokens % 2 // so that some inputs are not aligned
				x := on.Of(of).Randn(tokens, columns+4).Slice(1, skipped, skipped+columns)
				weight, bias, what := on.Of(dtype).Randn(rows, columns+8).Slice(1, 0, columns), on.Of(dtype).Randn(rows), fmt.Sprint(s, of, dtype)
				runs(t, what, map[string]int{"one_token": once(tokens == 1), "four_tokens": once(tokens > 1)}, func() {
					near(t, what, exactly(nn.Affine(x, weight, bias)), nn.Affine(exactly(x), exactly(weight), exactly(bias)), max(roundoff[of], 2e-6))
				})
			}
		}
	}
}

func TestTokenLinearOnMixedWeights(t *testing.T) {
	on := tensor.On(fresh(t, 0))
	for _, width := range []int{256, 8192 + 256} {
		tensor.Seed(1)
		x, gains, residual := on.Randn(1, 1, width), on.Of(tensor.BFloat16).Randn(width), on.Randn(1, 1, 20)
		first, firstExact := randomPacked(on, quant.Matrix{Format: quant.Q5_K, Rows: 20, Columns: width})
		second, secondExact := randomPacked(on, quant.Matrix{Format: quant.Q4_0, Rows: 20, Columns: width})
		third := on.Of(tensor.Float16).Randn(8, width)
		normed := nn.NormalizeRMS(exactly(x), exactly(gains), nn.Epsilon(0.25))
		product := func(w *tensor.Tensor) *tensor.Tensor { return nn.Affine(normed, w, nil) }
		runs(t, "TokenLinear", map[string]int{"one_token": 2}, func() {
			o := op.TokenLinear{Normed: true, Epsilon: 0.25}
			near(t, "three layers", exactly(record(o, x, gains, first, third, second)), tensor.Concat(2, product(firstExact), product(exactly(third)), product(secondExact)), 2e-6)
			o.Gated, o.Residual = true, true
			near(t, "a gate", exactly(record(o, x, gains, first, second, residual)), product(firstExact).SiLU().Mul(product(secondExact)).Add(exactly(residual)), 4e-6)
		})
	}
}

// The double refuses a module that is for a later card, as the driver does.
func TestACardWithoutTensorCores(t *testing.T) {
	NeedDouble(t)
	command := exec.Command(os.Args[0], "-test.run=^Test(AttentionOfHalves|QuantizedProducts)$")
	command.Env = append(os.Environ(), "GOX_DOUBLE_MAJOR=6", "GOX_DOUBLE_EXCLUSIVE="+t.TempDir()+"/card") // another card than this process holds
	if output, err := command.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}
