package symbol_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/symbol"
)

type forward = func(*tensor.Tensor) *tensor.Tensor

// A story calls a function that it has passed through wrap, and returns all that it saw.
type story func(wrap func(forward) forward) tensors

func sameAsEager(t *testing.T, what string, tell story, tolerance float64) {
	t.Helper()
	tensor.Seed(7)
	want := tell(func(f forward) forward { return f })
	for _, options := range [][]symbol.Option{nil, {symbol.StaticAlloc()}} {
		tensor.Seed(7)
		got := tell(func(f forward) forward { return symbol.Hybridize(nn.Func(f), options...).Forward })
		if len(got) != len(want) || len(want) == 0 {
			t.Fatalf("%s: got %d tensors, want %d", what, len(got), len(want))
		}
		for i := range want {
			near(t, fmt.Sprint(what, ", tensor ", i), got[i], want[i], tolerance)
		}
	}
}

func ramp() *tensor.Tensor { return tensor.From([][]float32{{1, -2, 3}, {-4, 5, 6}}) }

// thrice is the story of three calls, on inputs that are looked at afterwards.
func thrice(newForward func() forward) story {
	return func(wrap func(forward) forward) (seen tensors) {
		f := wrap(newForward())
		for i := range 3 {
			x := ramp().Add(i)
			seen = append(seen, f(x), x)
		}
		return seen
	}
}

func TestHybridEqualsEagerWhateverForwardDoes(t *testing.T) {
	pure := func(f forward) story { return thrice(func() forward { return f }) }
	for name, tell := range map[string]story{
		"a counter": thrice(func() forward {
			n := 0
			return func(x *tensor.Tensor) *tensor.Tensor { n++; return x.Mul(n).At(n % 2) }
		}),
		"Go data": thrice(func() forward {
			table := []float32{0, 0, 0}
			return func(x *tensor.Tensor) *tensor.Tensor { table[1]++; return x.Add(tensor.From(table)) }
		}),
		"a branch on a value": pure(func(x *tensor.Tensor) *tensor.Tensor {
			h := x.Tanh()
			if x.Sum().Item() > 10 {
				return h.Neg()
			}
			return h.Mul(h.Max().Item())
		}),
		"a mask":   pure(func(x *tensor.Tensor) *tensor.Tensor { h := x.Neg(); return h.MaskedSelect(h.Gt(0)).Exp() }),
		"printing": pure(func(x *tensor.Tensor) *tensor.Tensor { return x.Add(len(fmt.Sprint(x.Exp()))) }),
		"no op":    pure(func(x *tensor.Tensor) *tensor.Tensor { return x }),
		"a view":   pure(func(x *tensor.Tensor) *tensor.Tensor { return x.Exp().T().At(1) }),
		"no rows":  pure(func(x *tensor.Tensor) *tensor.Tensor { return x.Exp().Slice(0, 0, 0).Add(1) }),
		"draws": pure(func(x *tensor.Tensor) *tensor.Tensor {
			tensor.Rand(2)
			return x.Add(tensor.Randn(3)).Mul(tensor.Rand(2, 1))
		}),
		"a seed": pure(func(x *tensor.Tensor) *tensor.Tensor {
			h := x.Add(tensor.Rand(3))
			tensor.Seed(3)
			return h.Mul(tensor.Rand(3))
		}),
		"a move": pure(func(x *tensor.Tensor) *tensor.Tensor {
			return x.Exp().To(storage.CPU(1)).Neg().To(storage.CPU(0)).Add(x)
		}),
		"its input": pure(func(x *tensor.Tensor) *tensor.Tensor { h := x.Exp(); x.MulInPlace(2); return h.Add(x) }),
		"a caught error": pure(func(x *tensor.Tensor) (y *tensor.Tensor) {
			h := x.Exp()
			if tensor.Try(func() { y = h.IndexSelect(0, x.Sum().Abs().As(tensor.Int64).Reshape(1)) }) != nil {
				return h.Neg()
			}
			return y
		}),
		"Grad": pure(func(x *tensor.Tensor) *tensor.Tensor {
			h := x.Tanh()
			_, g := tensor.Grad(tensors{h}, func() *tensor.Tensor { return h.Square().Sum() })
			return g[0].Add(h)
		}),
		"a running total": thrice(func() forward {
			total := tensor.Zeros(3)
			return func(x *tensor.Tensor) *tensor.Tensor {
				before := x.Mul(total)
				total.AddInPlace(x.Sum(0))
				return before.Add(total)
			}
		}),
		"a weight that it frees": thrice(func() forward {
			w := tensor.Ones(3)
			return func(x *tensor.Tensor) *tensor.Tensor {
				y, next := x.Mul(w), tensor.From([]float32{1, 2, 3})
				w.Free()
				w = next
				return y
			}
		}),
		"training": thrice(func() forward {
			net := nn.Sequential{nn.NewBatchNorm(3), nn.NewDropout(0.5), nn.NewLinear(3, 2)}
			nn.SetTraining(net, true)
			return func(x *tensor.Tensor) *tensor.Tensor { return net.Forward(x).Add(nn.NamedBuffers(net)[0].Tensor.Sum()) }
		}),
		"goroutines of its own": pure(func(x *tensor.Tensor) *tensor.Tensor {
			h, parts := x.Exp(), make(tensors, 2)
			var workers sync.WaitGroup
			for i := range parts {
				workers.Go(func() { parts[i] = h.At(i).Sin() })
			}
			workers.Wait()
			return tensor.Stack(0, parts...).Add(h)
		}),
		"a worker that was there before": func(wrap func(forward) forward) tensors {
			jobs := make(chan *tensor.Tensor)
			defer close(jobs)
			go func() {
				for h := range jobs {
					jobs <- h.Sin()
				}
			}()
			return pure(func(x *tensor.Tensor) *tensor.Tensor { jobs <- x.Exp(); return (<-jobs).Add(x) })(wrap)
		},
		"another hybrid": func(wrap func(forward) forward) tensors {
			inside := wrap(func(x *tensor.Tensor) *tensor.Tensor { return x.Sin() })
			return pure(func(x *tensor.Tensor) *tensor.Tensor { return inside(x.Exp()).Add(x) })(wrap)
		},
		"an executor": thrice(func() forward {
			ex := apply("FullyConnected", "fc", "num_hidden=2", symbol.Var("data")).Bind(storage.CPU(0), symbol.Shapes{"data": {2, 3}})
			return func(x *tensor.Tensor) *tensor.Tensor { return ex.Forward(x.Tanh())[0].Neg() }
		}),
		"a model with a loss": thrice(func() forward {
			m, _ := symbol.NewModel(apply("MakeLoss", "loss", "", apply("square", "square", "", symbol.Var("data"))), nil)
			return m.Forward
		}),
		"slices that it reuses": pure(func(x *tensor.Tensor) *tensor.Tensor {
			axes, shape := []int{0}, []int{3, 2}
			a, b, c := x.Sum(axes...), x.Flip(axes...), x.Reshape(shape...).Add(tensor.Ones(shape...))
			axes[0], shape[0], shape[1] = 1, 2, 3
			return a.Add(b).Add(c.T())
		}),
		"a panic": func(wrap func(forward) forward) (seen tensors) {
			f := wrap(func(x *tensor.Tensor) *tensor.Tensor { seen = append(seen, x.Exp()); return x.MatMul(x) })
			if errors.Is(tensor.Try(func() { f(ramp()) }), tensor.ErrShape) {
				return seen
			}
			return nil
		},
	} {
		t.Run(name, func(t *testing.T) { sameAsEager(t, name, tell, 1e-6) })
	}
}

func TestTensorsThatForwardKeepsHaveTheValuesOfTheirCall(t *testing.T) {
	for name, then := range map[string]func(x, w, y *tensor.Tensor){
		"nothing":               func(_, _, _ *tensor.Tensor) {},
		"the input is changed":  func(x, _, _ *tensor.Tensor) { x.At(0).Assign(9) },
		"the input is freed":    func(x, _, _ *tensor.Tensor) { x.Free() },
		"the weight is changed": func(_, w, _ *tensor.Tensor) { w.AddInPlace(1) },
		"the weight is widened": func(_, w, _ *tensor.Tensor) { nn.As(tensors{w}, tensor.Float64) },
		"the result is changed": func(_, _, y *tensor.Tensor) { y.MulInPlace(2) },
		"a sweep":               func(_, _, _ *tensor.Tensor) { storage.Collect() },
	} {
		sameAsEager(t, name, func(wrap func(forward) forward) (kept tensors) {
			w, calls := tensor.Randn(3), 0
			f := wrap(func(x *tensor.Tensor) *tensor.Tensor {
				h := x.Mul(w).Add(tensor.Rand(3))
				y := h.Tanh()
				if calls++; calls%3 == 0 {
					kept = append(kept, h, h.T(), h.Clone(), y.At(1))
				}
				return y
			})
			for range 12 {
				x := ramp()
				then(x, w, f(x))
			}
			kept[0].AddInPlace(1) // its view sees this, and its clone does not
			return kept
		}, 1e-6)
	}
}

func TestAKeptTensorThatCannotBeComputedSaysWhy(t *testing.T) {
	var kept *tensor.Tensor
	x, beyond := ramp(), tensor.From([]int64{5})
	symbol.Hybridize(nn.Func(func(x *tensor.Tensor) *tensor.Tensor {
		kept = x.IndexSelect(0, beyond)
		return x.Neg()
	})).Forward(x)
	x.AddInPlace(1) // which is not to blame
	near(t, "the input", x, ramp().Add(1), 0)
	mentions(t, tensor.Try(func() { kept.Sum() }), "IndexSelect", "5")
}

func TestRandomForwardsEqualEager(t *testing.T) {
	for seed := range uint64(300) {
		sameAsEager(t, fmt.Sprint("program ", seed), func(wrap func(forward) forward) (seen tensors) {
			r, random := rand.New(rand.NewPCG(seed, 1)), tensor.Of(tensor.Float64)
			w := random.Randn(4, 4)
			// meddle does to a tensor what a plan may or may not be able to hold.
			meddle := func(x *tensor.Tensor) {
				switch r.IntN(8) {
				case 0:
					seen = append(seen, x)
				case 1:
					seen = append(seen, tensor.From(x.Float64s()))
				case 2:
					x.At(1).MulInPlace(0.5)
				case 3:
					w.At(0).Assign(x.Tanh().At(2))
				}
			}
			f := wrap(func(x *tensor.Tensor) *tensor.Tensor {
				first := randomProgram(seed)(tensors{x, w})
				meddle(first[1])
				second := randomProgram(seed + r.Uint64N(2))(first)
				meddle(second[1])
				return second[0].Neg()
			})
			for range 3 {
				x := random.Randn(4, 4)
				y := f(x)
				meddle(x)
				meddle(y)
				seen = append(seen, y)
			}
			return append(seen, w)
		}, 1e-9)
	}
}

func TestHybridLeavesOtherGoroutinesDataAlone(t *testing.T) {
	var lock sync.RWMutex
	w, hits := tensor.Zeros(64), map[int]any{}
	fast := symbol.Hybridize(struct {
		nn.Func
		Hits map[int]any
	}{func(x *tensor.Tensor) *tensor.Tensor {
		// The trainer is let in before the ops have run, and must not be seen halfway.
		lock.RLock()
		defer lock.RUnlock()
		return x.Mul(w).Sub(w.Flip(0))
	}, hits})
	var all sync.WaitGroup
	all.Go(func() {
		for i := range 2000 {
			lock.Lock()
			hits[i] = i
			w.Slice(0, 0, 32).AddInPlace(1)
			w.Slice(0, 32, 64).AddInPlace(1)
			lock.Unlock()
		}
	})
	for range 2 {
		all.Go(func() {
			for range 500 {
				if y := fast.Forward(tensor.Ones(64)); y.Abs().Max().Item() != 0 {
					t.Errorf("got %v, want zeros", y)
					return
				}
			}
		})
	}
	all.Wait()
}

func TestHybridTakesWhatItsPlanSaysAndGivesItBack(t *testing.T) {
	d := newDevice(t)
	layers := nn.Sequential{nn.NewLinear(64, 64), nn.ReLU{}, nn.NewLinear(64, 64), nn.ReLU{}}
	nn.To(layers, d)
	var kept *tensor.Tensor
	keep, scale := false, 1
	fast := symbol.Hybridize(nn.Func(func(x *tensor.Tensor) *tensor.Tensor {
		h := layers.Forward(x).Mul(scale).Sin().Cos() // and leaves its temporaries to the collector
		if keep {
			kept = h
		}
		return h.Sum()
	}))
	x := tensor.On(d).Ones(16, 64)
	plan := symbol.Hybridize(layers).Plan(16, 64)
	storage.Collect()
	idle := d.Stats().Live + plan.Packed
	call := func(when string, want int64) {
		t.Helper()
		fast.Forward(x).Free()
		storage.Collect()
		wantLive(t, d, when, want)
	}
	call("after a call", idle)

	resetPeak(d)
	scale++
	call("with another plan", idle)
	// Eager calls would hold a tensor like x for each of Mul, Sin and Cos, and their input.
	if got, want := d.Stats().Peak-idle, 2*int64(x.Size())*4+plan.Workspace+4; got != want {
		t.Errorf("the call took %d bytes, want %d", got, want)
	}

	old := nn.Params(layers[0])
	layers[0] = nn.NewLinear(64, 64)
	nn.To(layers[0], d)
	free(old)
	call("with another layer", idle)

	keep = true
	call("with a tensor kept", idle+int64(x.Size())*4)
	kept.Free()
	fast.Free()
	wantLive(t, d, "after Free", idle-plan.Packed)
	free(append(nn.Params(layers), x))
}

func TestASummaryOfAHybridChangesNothing(t *testing.T) {
	norm := nn.NewBatchNorm(3)
	fast := symbol.Hybridize(norm)
	nn.SetTraining(fast, true)
	nn.Summary(nn.Sequential{nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return x.Add(1) }), fast}, 2, 3)
	near(t, "the running mean", norm.RunningMean, tensor.Zeros(3), 0)
}

func TestAnErrorStopsForwardBeforeItsWrites(t *testing.T) {
	total, beyond := tensor.Ones(3), tensor.From([]int64{7})
	fast := symbol.Hybridize(nn.Func(func(x *tensor.Tensor) *tensor.Tensor {
		y := x.IndexSelect(0, beyond).Mul(total)
		total.AddInPlace(1)
		return y
	}))
	refuses(t, tensor.ErrIndex, func() { fast.Forward(ramp()) }, "IndexSelect", "7")
	near(t, "the total", total, tensor.Ones(3), 0)
}

func TestAnErrorThatAnotherGoroutineMeetsIsForwardsOwn(t *testing.T) {
	total, beyond, jobs := tensor.Ones(3), tensor.From([]int64{7}), make(chan bool)
	go func() {
		<-jobs
		total.AddInPlace(1)
		close(jobs)
	}()
	fast := symbol.Hybridize(nn.Func(func(x *tensor.Tensor) *tensor.Tensor {
		y := x.IndexSelect(0, beyond).Mul(total)
		jobs <- true
		<-jobs
		return y
	}))
	refuses(t, tensor.ErrIndex, func() { fast.Forward(ramp()) }, "IndexSelect", "7")
}

func TestAHybridThatReadsAValueFitsWhereEagerCallsDo(t *testing.T) {
	d := newDevice(t)
	x := tensor.On(d).Ones(1 << 18)
	d.SetLimit(8 << 20)
	f := func(h *tensor.Tensor) *tensor.Tensor {
		for range 40 {
			h = h.Sin() // and leaves the last one to the collector
		}
		return h.Sum().Div(h.Max().Item())
	}
	near(t, "the result", symbol.Hybridize(nn.Func(f)).Forward(x), f(x), 1e-6)
}

func TestAHybridWritesARowWithoutCopyingTheRest(t *testing.T) {
	const rows, width = 50, 64
	fast := symbol.Hybridize(nn.Func(func(x *tensor.Tensor) *tensor.Tensor {
		table := tensor.Zeros(width, rows).T()
		for i := range rows {
			table.At(i).Assign(x.Mul(i))
		}
		return table.Sum()
	}))
	if got, want := fast.Plan(width).Activations, int64(4*(rows+1)*width); got != want {
		t.Errorf("the plan has %d bytes of activations, want %d for the table and one row", got, want)
	}
	near(t, "the sum", fast.Forward(tensor.Ones(width)).Reshape(1), tensor.Full(width*rows*(rows-1)/2, 1), 0)
}
