package nn_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/cpu/attention"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/devicetest"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/symbol"
)

func wantAttended(t *testing.T, what string, got, want *tensor.Tensor, tolerance float64) {
	t.Helper()
	if !slices.Equal(got.Shape(), want.Shape()) ||
		!slices.EqualFunc(got.Float64s(), want.Float64s(), func(a, b float64) bool { return math.Abs(a-b) <= tolerance }) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// Grouped, strided and half-precision operands are read where they lie.
func TestAttentionTakesOnlyItsResultsAndItsWorkspace(t *testing.T) {
	const queries, keys, width = 500, 700, 16
	shape := &attr.AttentionShape{Batch: []int{1, 4}, Group: 2, Queries: queries, Keys: keys, Width: width, Outputs: width}
	const result, stats = 4 * queries * width * 4, 4 * queries * 2 * 4
	for dtype, keyGrads := range map[tensor.DType]int{tensor.Float32: 2 * keys * width * 4, tensor.BFloat16: 2 * keys * width * 2} {
		device, on := devicetest.New(t)
		var temps scratch.List
		heads := func(dtype tensor.DType, n, heads int) *tensor.Tensor {
			return temps.Add(temps.Add(on.Of(dtype).Ones(1, n, heads, width)).Transpose(1, 2))
		}
		q, k, v := heads(tensor.Float32, queries, 4), heads(dtype, keys, 2), heads(dtype, keys, 2)
		attend := func() *tensor.Tensor { return temps.Add(nn.Attention(q, k, v, nn.Causal(), nn.DropRate(0.5))) }
		live := device.Stats().Live
		y := attend()
		if got, want := device.Stats().Peak-live, int64(result+stats+4*attention.Workspace[float32](shape)); got != want {
			t.Errorf("%v: attention took %d bytes, want %d", dtype, got, want)
		}
		temps.Add(temps.Add(y.Transpose(1, 2)).Flatten(2))
		devicetest.WantLive(t, device, live+result)

		live = device.Stats().Live
		loss, grads := tensor.Grad([]*tensor.Tensor{q, k, v}, func() *tensor.Tensor { return temps.Add(attend().Sum()) })
		const lossAndSeed = 2 * 4
		if got, want := device.Stats().Peak-live, int64(2*result+stats+2*keyGrads+4*attention.GradWorkspace[float32](shape)+lossAndSeed); got != want {
			t.Errorf("%v: its gradient took %d bytes, want %d", dtype, got, want)
		}
		temps = append(append(temps, loss), grads...)
		temps.Free()
	}
}

func TestAttentionOnHalvesIsThatOnTheirValues(t *testing.T) {
	isatest.Each(t, func(t *testing.T) {
		tensor.Seed(1)
		for _, dtype := range []tensor.DType{tensor.BFloat16, tensor.Float16} {
			for _, heads := range []int{1, 2, 5, 20} {
				q, k, v := tensor.Randn(1, heads, 1, 32), tensor.Randn(1, 1, 301, 32).As(dtype), tensor.Randn(1, 1, 301, 144).As(dtype)
				wantAttended(t, fmt.Sprint(heads, " heads on ", dtype), nn.Attention(q, k, v), nn.Attention(q, k.As(tensor.Float32), v.As(tensor.Float32)), 0)
			}
		}
	})
}

func TestAHiddenKeyHasNoEffect(t *testing.T) {
	isatest.Each(t, func(t *testing.T) {
		q, k, v := tensor.Randn(20, 4), tensor.Randn(20, 4), tensor.Randn(20, 4)
		hidden := nn.KeyPadding(tensor.Arange(20).Eq(3))
		want := nn.Attention(q, k, v, hidden)
		k.At(3).Assign(math.NaN())
		wantAttended(t, "a key of NaN", nn.Attention(q, k, v, hidden), want, 0)
	})
}

func TestATracedAttentionDropsOnlyInTraining(t *testing.T) {
	layer, x := nn.NewMultiheadAttention(4, 2, nn.DropRate(0.5)), tensor.Randn(2, 9, 4)
	want := layer.Forward(x)
	nn.SetTraining(layer, true)
	graph, err := symbol.Parse(symbol.Trace(layer, 2, 9, 4).JSON())
	if err != nil {
		t.Fatal(err)
	}
	run := func(options ...symbol.Option) (first, second *tensor.Tensor) {
		ex := graph.Bind(x.Device(), symbol.Shapes{"data": x.Shape()}, append(options, symbol.Args(symbol.Weights(layer)))...)
		defer ex.Free()
		return ex.Forward(x)[0].Clone(), ex.Forward(x)[0].Clone()
	}
	got, _ := run()
	wantAttended(t, "inference", got, want, 1e-6)
	if first, second := run(symbol.WithGrad("data")); slices.Equal(first.Float64s(), second.Float64s()) {
		t.Error("two passes in training dropped alike")
	}
}

// decoding feeds a cache one head of width 8, so a position takes 64 bytes in Float32.
type decoding struct {
	*nn.KVCache
	on tensor.Maker
}

func (d decoding) feed(n int, options ...nn.Option) {
	x := d.on.Ones(1, 1, n, 8)
	defer x.Free()
	nn.Attention(x, x, x, append(options, nn.Causal(), nn.Cached(d.KVCache))...).Free()
}

func TestACacheGrowsByPages(t *testing.T) {
	device, on := devicetest.New(t)
	cache := decoding{nn.NewKVCache(), on}
	for _, step := range []struct{ add, room int }{{1, 128}, {127, 128}, {1, 256}, {1500, 1664}, {35, 1664}, {1, 1920}} {
		cache.feed(step.add)
		devicetest.WantLive(t, device, int64(64*step.room))
	}
	if n := len(nn.Params(struct{ Cache *nn.KVCache }{cache.KVCache})); cache.Len() != 1665 || n != 0 {
		t.Errorf("got %d positions and %d parameters, want 1665 and 0", cache.Len(), n)
	}
	cache.Truncate(129)
	devicetest.WantLive(t, device, 64*256)
	cache.Free()
	devicetest.WantLive(t, device, 0)

	cache.KVCache = nn.NewKVCache(nn.Reserve(50), nn.StoreAs(tensor.BFloat16))
	cache.feed(3)
	cache.feed(47)
	devicetest.WantLive(t, device, 32*50)
	cache.Free()

	cache.KVCache = nn.NewKVCache(nn.SlidingWindow(100))
	cache.feed(1000)
	devicetest.WantLive(t, device, 64*128) // positions 896 on
	cache.Truncate(995)
	if err := tensor.Try(func() { cache.Truncate(994) }); !errors.Is(err, tensor.ErrIndex) || cache.Len() != 995 {
		t.Errorf("truncating past the window gave %v, and left %d positions", err, cache.Len())
	}
	cache.Free()
}

func TestACacheIsAsItWasAfterAFailure(t *testing.T) {
	device, on := devicetest.New(t)
	layer, cache := nn.NewTransformerEncoderLayer(8, 1, nn.FeedForward(512), nn.Causal()), nn.NewKVCache(nn.SlidingWindow(4))
	nn.To(layer, device)
	x := on.Randn(1, 130, 8)
	temps := append(scratch.List{x}, nn.Params(layer)...)
	defer temps.Free()
	defer cache.Free()
	layer.Encode(x, nn.Cached(cache)).Free()
	live, failures := device.Stats().Live, 0
	for limit := live; ; limit += 2048 {
		device.SetLimit(limit)
		err := tensor.Try(func() { layer.Encode(x, nn.Cached(cache)).Free() })
		if err == nil {
			break
		}
		if failures++; !errors.As(err, new(*storage.OutOfMemoryError)) || cache.Len() != 130 {
			t.Fatalf("got %v and %d positions, want a lack of memory and 130", err, cache.Len())
		}
		devicetest.WantLive(t, device, live)
	}
	if failures < 100 || cache.Len() != 260 {
		t.Errorf("got %d failures and then %d positions", failures, cache.Len())
	}
}

func TestACacheBranchesOnlyByClone(t *testing.T) {
	tensor.Seed(1)
	prompt, a, b := tensor.Randn(1, 2, 300, 8), tensor.Randn(1, 2, 1, 8), tensor.Randn(1, 2, 1, 8)
	feed := func(c *nn.KVCache, x *tensor.Tensor) *tensor.Tensor {
		return nn.Attention(x, x, x, nn.Causal(), nn.Cached(c))
	}
	last := func(parts ...*tensor.Tensor) *tensor.Tensor {
		x := tensor.Concat(2, parts...)
		return nn.Attention(x, x, x, nn.Causal(), nn.SlidingWindow(100)).Slice(2, x.Dim(2)-1, x.Dim(2))
	}
	cache := nn.NewKVCache(nn.SlidingWindow(100))
	feed(cache, prompt)
	clone, copied := cache.Clone(), *cache
	feed(cache, a)
	wantAttended(t, "the clone", feed(clone, b), last(prompt, b), 1e-5)
	wantMessage(t, tensor.Try(func() { feed(&copied, b) }), "copied by value")
	wantMessage(t, tensor.Try(func() { copied.Truncate(299) }), "copied by value")
	copied.Free()
	clone.Free()
	wantAttended(t, "the original", feed(cache, b), last(prompt, a, b), 1e-5)
}

func TestACloneThatDoesNotFitKeepsNothing(t *testing.T) {
	device, on := devicetest.New(t)
	cache := decoding{nn.NewKVCache(), on}
	defer cache.Free()
	cache.feed(128)
	cache.feed(1)
	clone := cache.Clone()
	devicetest.WantLive(t, device, 2*64*256)
	clone.Free()
	device.SetLimit(64*256 + 64*200)
	if err := tensor.Try(func() { cache.Clone() }); !errors.As(err, new(*storage.OutOfMemoryError)) {
		t.Errorf("got %v, want a lack of memory", err)
	}
	devicetest.WantLive(t, device, 64*256)
}

func TestDecodingGivesWhatOnePassDoes(t *testing.T) {
	tensor.Seed(1)
	layer, x, memory := nn.NewTransformerDecoderLayer(8, 2, nn.FeedForward(8), nn.Causal()), tensor.Randn(2, 6, 8), tensor.Randn(2, 3, 8)
	cache := new(nn.KVCache)
	step := nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return layer.Decode(x, memory, nn.Cached(cache)) })
	whole := func() *tensor.Tensor { return layer.Forward(x, memory) }
	inSteps := func(m nn.Module) *tensor.Tensor {
		defer cache.Free()
		first := m.Forward(x.Slice(1, 0, 4))
		m.Forward(tensor.Randn(2, 1, 8))
		cache.Truncate(4)
		return tensor.Concat(1, first, m.Forward(x.Slice(1, 4, 5)), m.Forward(x.Slice(1, 5, 6)))
	}
	wantAttended(t, "steps", inSteps(step), whole(), 1e-5)
	wantAttended(t, "hybridized steps", inSteps(symbol.Hybridize(step)), whole(), 1e-5)

	weights := tensor.Randn(2, 6, 8)
	gradient := func(f func() *tensor.Tensor) *tensor.Tensor {
		_, grads := tensor.Grad([]*tensor.Tensor{x}, func() *tensor.Tensor { return f().Mul(weights).Sum() })
		return grads[0]
	}
	steps := func() *tensor.Tensor { return inSteps(step) }
	wantAttended(t, "the gradient", gradient(steps), gradient(whole), 1e-5)
	wantAttended(t, "the gradient under Checkpoint", gradient(func() *tensor.Tensor { return tensor.Checkpoint(steps) }), gradient(whole), 1e-5)
}

func TestTransformerMisuseIsNamed(t *testing.T) {
	ones := tensor.Ones
	x, used, windowed := ones(1, 1, 2, 8), decoding{nn.NewKVCache(), tensor.Of(tensor.Float32)}, decoding{nn.NewKVCache(nn.SlidingWindow(2)), tensor.Of(tensor.Float32)}
	used.feed(2)
	windowed.feed(200)
	self := func(x *tensor.Tensor, options ...nn.Option) { nn.Attention(x, x, x, options...) }
	for want, misuse := range map[string]func(){
		"must divide those of the queries":  func() { nn.Attention(ones(1, 4, 2, 8), ones(1, 3, 2, 8), ones(1, 3, 2, 8)) },
		"do not broadcast before":           func() { nn.Attention(ones(4, 2, 8), ones(2, 2, 8), ones(2, 2, 8)) },
		"the window is 0":                   func() { self(x, nn.SlidingWindow(0)) },
		"is out of range":                   func() { self(x, nn.StartAt(math.MaxInt)) },
		"but the cache has [1 1 2 8]":       func() { self(ones(2, 1, 1, 8), nn.Cached(used.KVCache)) },
		"but the cache has float32":         func() { self(x.As(tensor.Float64), nn.Cached(used.KVCache)) },
		"but the cache is on cpu:0":         func() { self(x.To(storage.CPU(1)), nn.Cached(used.KVCache)) },
		"the scores' [1 1 2 4]":             func() { used.feed(2, nn.ScoreBias(ones(2, 2))) },
		"keeps only one of 2":               func() { windowed.feed(1, nn.SlidingWindow(3)) },
		"which the cache has dropped":       func() { windowed.feed(1, nn.StartAt(128)) },
		"for a cache of 2 positions":        func() { used.Truncate(3) },
		"a graph cannot hold a cache":       func() { symbol.Trace(nn.Func(func(x *tensor.Tensor) *tensor.Tensor { used.feed(1); return x }), 1) },
		"got int64":                         func() { nn.NewKVCache(nn.StoreAs(tensor.Int64)) },
		"cannot turn 3 elements":            func() { nn.Rotary(ones(2, 3)) },
		"cannot turn 10 elements":           func() { nn.Rotary(x, nn.Frequencies(ones(5))) },
		"frequencies has shape [3]":         func() { nn.Rotary(x, nn.RotaryWidth(4), nn.Frequencies(ones(3))) },
		"give only one of them":             func() { nn.Rotary(x, nn.RotaryBase(2), nn.Frequencies(ones(4))) },
		"the positions have shape [3]":      func() { nn.Rotary(x, nn.Positions(ones(3))) },
		"the positions are float32":         func() { nn.Rotary(x, nn.Positions(ones(2))) },
		"the activation is nil":             func() { nn.NewTransformerEncoderLayer(8, 2, nn.Activation(nil)) },
		"OnMemory: the option Cached":       func() { nn.NewTransformerDecoderLayer(8, 2).Decode(x, x, nn.OnMemory(nn.Cached(used.KVCache))) },
		"the option OnMemory does not appl": func() { nn.NewTransformerEncoderLayer(8, 2).Encode(x, nn.OnMemory()) },
	} {
		if err := tensor.Try(misuse); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if used.Len() != 2 || windowed.Len() != 200 {
		t.Errorf("the caches have %d and %d positions, want 2 and 200", used.Len(), windowed.Len())
	}
}

func ExampleAttention() {
	// With equal scores, each result is the mean of the values that its query sees.
	zeros, values := tensor.Zeros(4, 2), tensor.From([][]float32{{1}, {3}, {5}, {7}})
	fmt.Println(nn.Attention(zeros, zeros, values, nn.Causal(), nn.SlidingWindow(2)).Float64s())
	// Output: [1 2 4 6]
}

func ExampleRotary() {
	fmt.Printf("%.2f\n", nn.Rotary(tensor.From([][]float32{{1, 0}, {1, 0}}), nn.StartAt(1)).Float64s())
	// Output: [0.54 0.84 -0.42 0.91]
}

func ExampleKVCache() {
	layer, cache := nn.NewTransformerEncoderLayer(16, 4, nn.Causal()), nn.NewKVCache()
	defer cache.Free()
	layer.Encode(tensor.Randn(1, 5, 16), nn.Cached(cache))
	next := layer.Encode(tensor.Randn(1, 1, 16), nn.Cached(cache))
	fmt.Println(next.Shape(), cache.Len())
	// Output: [1 1 16] 6
}
