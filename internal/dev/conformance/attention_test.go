package conformance

import (
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
	"github.com/gox-notebook/gox/internal/dev/gputest"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
)

func init() {
	checks["long attention"], checks["cached attention"] = checkLongAttention, checkCachedAttention
	maps.Copy(functions, map[string]any{
		"Attend": func(q, k, v *tensor.Tensor, causal bool, window, start int, allow, bias *tensor.Tensor) *tensor.Tensor {
			return nn.Attention(q, k, v, optionIf(causal, nn.Causal()), optionIf(window > 0, nn.SlidingWindow(window)), nn.StartAt(start),
				optionIf(allow != nil, nn.Allow(allow)), optionIf(bias != nil, nn.ScoreBias(bias)))
		},
		"SplitHeads": func(q, k, v *tensor.Tensor) *tensor.Tensor {
			heads := tensors{q.Transpose(1, 2), k.Transpose(1, 2), v.Transpose(1, 2)}
			defer freeAll(heads)
			return through(nn.Attention(heads[0], heads[1], heads[2], nn.Causal()),
				func(y *tensor.Tensor) *tensor.Tensor { return y.Transpose(1, 2) }, func(y *tensor.Tensor) *tensor.Tensor { return y.Flatten(2) })
		},
		"Rotary": func(x *tensor.Tensor, base float64, start, width int, interleaved bool, positions, frequencies *tensor.Tensor) *tensor.Tensor {
			return nn.Rotary(x, nn.StartAt(start), optionIf(base > 0, nn.RotaryBase(base)), optionIf(width > 0, nn.RotaryWidth(width)), optionIf(interleaved, nn.Interleaved()),
				optionIf(positions != nil, nn.Positions(positions)), optionIf(frequencies != nil, nn.Frequencies(frequencies)))
		},
		"Transformer": transformerLayer,
	})
}

// transformerLayer cuts the parameters from flat. They must have PyTorch's names, in its order.
func transformerLayer(x, memory *tensor.Tensor, normFirst, bias bool, padding *tensor.Tensor, names string, flat *tensor.Tensor) *tensor.Tensor {
	options := []nn.Option{
		nn.FeedForward(3), nn.DropRate(0), nn.Epsilon(1e-3), optionIf(!bias, nn.NoBias()),
		optionIf(normFirst, nn.NormFirst()), optionIf(normFirst, nn.Activation(nn.GELU{})),
	}
	var layer any
	core.Unrecorded(func() {
		if memory == nil {
			layer = nn.NewTransformerEncoderLayer(4, 2, options...)
		} else {
			layer = nn.NewTransformerDecoderLayer(4, 2, append(options, nn.Causal())...)
		}
	})
	var got []string
	parts, used := map[*tensor.Tensor]*tensor.Tensor{}, 0
	for _, p := range nn.NamedParams(layer) {
		parts[p.Tensor] = through(flat.Slice(0, used, used+p.Tensor.Size()), func(part *tensor.Tensor) *tensor.Tensor { return part.Reshape(p.Tensor.Shape()...) })
		got, used = append(got, p.Name), used+p.Tensor.Size()
		defer freeAll(tensors{p.Tensor, parts[p.Tensor]})
	}
	if strings.Join(got, " ") != names {
		panic(fmt.Sprintf("the parameters are %v, want %v", got, names))
	}
	var replace func(v reflect.Value)
	replace = func(v reflect.Value) {
		for _, field := range v.Elem().Fields() {
			if field.Kind() != reflect.Pointer || !field.CanSet() || field.IsNil() {
				continue
			}
			if old, ok := field.Interface().(*tensor.Tensor); ok {
				field.Set(reflect.ValueOf(parts[old]))
			} else {
				replace(field)
			}
		}
	}
	replace(reflect.ValueOf(layer))
	masks := optionIf(padding != nil, nn.KeyPadding(padding))
	if memory == nil {
		return layer.(*nn.TransformerEncoderLayer).Encode(x, masks)
	}
	return layer.(*nn.TransformerDecoderLayer).Decode(x, memory, nn.OnMemory(masks))
}

// A longCase is too large to keep in the table, and crosses the kernels' blocks.
type longCase struct {
	heads, shared, queries, keys, width, outputs int
	causal                                       bool
	window, start                                int
	bias                                         []int
	masked                                       bool
	rate                                         float64
}

// plain is attention by its definition.
func (c longCase) plain(in tensors, allow, padding *tensor.Tensor) *tensor.Tensor {
	positions := tensor.On(in[0].Device()).Of(tensor.Int64).Arange
	repeat := func(x *tensor.Tensor) *tensor.Tensor {
		return x.Unsqueeze(2).Expand(-1, -1, c.heads/c.shared, -1, -1).Reshape(x.Dim(0), c.heads, c.keys, -1)
	}
	scores, hidden := in[0].MatMul(repeat(in[1]).T()).Div(math.Sqrt(float64(c.width))), math.Inf(-1)
	if c.bias != nil {
		scores = scores.Add(in[3])
	}
	distance := positions(c.queries).Unsqueeze(1).Add(c.start).Sub(positions(c.keys))
	if c.causal {
		scores = tensor.Where(distance.Lt(0), hidden, scores)
	}
	if c.window > 0 {
		scores = tensor.Where(distance.Abs().Lt(c.window), scores, hidden)
	}
	if c.masked {
		scores = tensor.Where(padding, hidden, tensor.Where(allow, scores, hidden))
	}
	blind := scores.Eq(hidden).AllKeep(-1)
	return tensor.Where(blind, 0, nn.Drop(tensor.Where(blind, 0, scores).Softmax(-1), c.rate, true).MatMul(repeat(in[2])))
}

func checkLongAttention(t *testing.T, on tensor.Maker) {
	for i, c := range []longCase{
		{heads: 1, shared: 1, queries: 300, keys: 300, width: 8, outputs: 5, causal: true, bias: []int{300, 300}},
		{heads: 2, shared: 1, queries: 80, keys: 270, width: 3, outputs: 17, window: 40, start: 170, bias: []int{270}, masked: true, rate: 0.25},
		{heads: 4, shared: 2, queries: 1, keys: 600, width: 33, outputs: 70, causal: true, window: 570, start: 599, bias: []int{4, 1, 600}, masked: true},
		{heads: 6, shared: 1, queries: 17, keys: 70, width: 66, outputs: 4, causal: true, start: -3, bias: []int{6, 17, 1}, rate: 0.5},
		{heads: 2, shared: 1, queries: 3, keys: 530, width: 4, outputs: 4, causal: true, start: 260, rate: 0.1},
		{heads: 7, shared: 1, queries: 1, keys: 263, width: 32, outputs: 80},
		{heads: 1, shared: 1, queries: 1, keys: 39, width: 16, outputs: 208, masked: true},
		{heads: 1, shared: 1, queries: 2, keys: 400, width: 16, outputs: 16, causal: true, window: 9, start: 390},
	} {
		for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float64} {
			tensor.Seed(i)
			draw := on.Of(dtype).Randn
			in := tensors{draw(1, c.queries, c.heads, c.width).Transpose(1, 2), draw(1, c.shared, c.keys, c.width), draw(1, c.shared, c.keys, c.outputs)}
			if dtype == tensor.Float64 {
				in[1], in[2] = in[1].T().Clone().T(), in[2].T().Clone().T()
			}
			allow, padding, weights := draw(c.queries, c.keys).Gt(-1), draw(c.keys).Gt(1), draw(c.queries, c.outputs)
			options := []nn.Option{
				optionIf(c.causal, nn.Causal()), optionIf(c.window > 0, nn.SlidingWindow(c.window)), nn.StartAt(c.start), nn.DropRate(c.rate),
				optionIf(c.masked, nn.Allow(allow)), optionIf(c.masked, nn.KeyPadding(padding)),
			}
			if c.bias != nil {
				in = append(in, draw(c.bias...))
				options = append(options, nn.ScoreBias(in[3]))
			}
			run := func(f func() *tensor.Tensor) (all []float64) {
				tensor.Seed(1)
				var y *tensor.Tensor
				_, grads := tensor.Grad(in, func() *tensor.Tensor {
					y = f()
					return y.Mul(weights).Sum()
				})
				for _, x := range append(tensors{y}, grads...) {
					all = append(all, x.Float64s()...)
				}
				return all
			}
			fused := func() *tensor.Tensor { return nn.Attention(in[0], in[1], in[2], options...) }
			got, tolerance := run(fused), map[tensor.DType]float64{tensor.Float32: 2e-5, tensor.Float64: 1e-12}[dtype]
			if err := compareFloats(got, run(func() *tensor.Tensor { return c.plain(in, allow, padding) }), tolerance); err != nil {
				t.Errorf("%+v in %v: %v", c, dtype, err)
			}
			for _, threads := range []int{1, 5} {
				isatest.OnThreads(threads, func() {
					if !gputest.Enabled() && !slices.Equal(run(fused), got) {
						t.Errorf("%+v in %v: the results differ on %d threads", c, dtype, threads)
					}
				})
			}
		}
	}
}

// checkCachedAttention decodes in steps that begin and end within pages.
func checkCachedAttention(t *testing.T, on tensor.Maker) {
	const length = 300
	tensor.Seed(1)
	q, k, v := on.Randn(1, 2, length, 4), on.Randn(1, 1, length, 4), on.Randn(1, 1, length, 65)
	padding, bias := on.Rand(1, length).Gt(0.8), on.Randn(2, 1, length)
	for _, window := range []nn.Option{{}, nn.SlidingWindow(20)} {
		want, cache, lo := nn.Attention(q, k, v, nn.Causal(), window, nn.KeyPadding(padding), nn.ScoreBias(bias)), nn.NewKVCache(window), 0
		for _, hi := range []int{0, 100, 127, 128, 129, 129, 290, 291, 294, length} {
			var got *tensor.Tensor
			core.Unrecorded(func() {
				got = nn.Attention(q.Slice(2, lo, hi), k.Slice(2, lo, hi), v.Slice(2, lo, hi), nn.Causal(), nn.Cached(cache),
					nn.KeyPadding(padding.Slice(1, 0, hi)), nn.ScoreBias(bias.Slice(2, 0, hi)))
			})
			if err := compareFloats(got.Float64s(), want.Slice(2, lo, hi).Float64s(), 4e-6); err != nil {
				t.Errorf("positions %d to %d: %v", lo, hi, err)
			}
			lo = hi
		}
		cache.Free()
	}
}
