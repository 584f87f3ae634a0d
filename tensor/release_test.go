package tensor_test

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
)

// smallNetwork returns a forward and backward pass, which gives its first gradient.
func smallNetwork(on tensor.Maker) (pass func() []float32) {
	x, w1, b1, w2 := on.Rand(4, 6), on.Rand(6, 8), on.Rand(8), on.Rand(8, 3)
	return func() []float32 {
		_, grads := tensor.Grad([]*tensor.Tensor{w1, b1, w2}, func() *tensor.Tensor {
			hidden := tensor.Checkpoint(func() *tensor.Tensor { return x.MatMul(w1).Add(b1).Tanh() })
			return hidden.Mul(hidden.T().Softmax(0).T()).MatMul(w2).As(tensor.Float64).Slice(1, 0, 2).Var()
		})
		return grads[0].Float32s()
	}
}

// stopEachAllocation stops pass at its first allocation, then at its second, and
// so on until it gets through. stop returns what pass failed with, or nil.
func stopEachAllocation(t *testing.T, device *storage.Device, pass func() []float32, stop func(at func() bool) error) {
	want := pass()
	storage.Collect()
	before := device.Stats().Live
	for n := 1; ; n++ {
		seen := 0
		err := stop(func() bool { seen++; return seen == n })
		(*pool.Device)(device).Intercept(nil)
		if seen < n {
			if err != nil || n < 20 {
				t.Errorf("with all %d allocations left alone: %v", seen, err)
			}
			break
		}
		if err == nil {
			t.Errorf("allocation %d: the pass did not stop", n)
		}
		if live, err := device.Stats().Live, (*pool.Device)(device).Audit(); live != before || err != nil {
			t.Fatalf("allocation %d: live is %d, want %d; audit: %v", n, live, before, err)
		}
	}
	if got := pass(); !slices.Equal(got, want) {
		t.Errorf("afterwards the gradient is %v, want %v", got, want)
	}
}

func layeredNetwork(on tensor.Maker) (pass func() []float32) {
	images, labels := on.Rand(2, 3, 8, 8), on.Of(tensor.Int64).Ones(2)
	net := nn.Sequential{
		nn.NewConv2D(3, 4, 3, nn.Padding(1)), nn.NewBatchNorm(4), nn.ReLU{},
		nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return nn.MaxPool(x, 2).Reshape(2, 8, 8) }),
		nn.NewMultiheadAttention(8, 2), nn.NewLayerNorm(8),
		nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return x.Reshape(2, -1) }), nn.NewLinear(64, 3),
	}
	nn.To(net, images.Device())
	nn.SetTraining(net, true)
	return func() []float32 {
		_, grads := tensor.Grad(nn.Params(net), func() *tensor.Tensor { return nn.CrossEntropy(net.Forward(images), labels) })
		return grads[0].Float32s()
	}
}

// squeezedChain has room for only a part of what it saves.
func squeezedChain(on tensor.Maker) (pass func() []float32) {
	w := on.Rand(side, side)
	leaveRoom(w.Device(), 7*sideBytes)
	return func() []float32 {
		_, grads := tensor.Grad([]*tensor.Tensor{w}, func() *tensor.Tensor { return tanhChain(w, 12).Sum() })
		return grads[0].Float32s()
	}
}

var networks = map[string]func(tensor.Maker) func() []float32{"ops": smallNetwork, "layers": layeredNetwork, "short of memory": squeezedChain}

func TestAFailureAtAnyAllocationKeepsNothing(t *testing.T) {
	for name, network := range networks {
		t.Run(name, func(t *testing.T) {
			device, on := freshDevice(t)
			pass := network(on)
			stopEachAllocation(t, device, pass, func(at func() bool) error {
				(*pool.Device)(device).Intercept(at)
				err := tensor.Try(func() { pass() })
				if memory := (*storage.OutOfMemoryError)(nil); err != nil && !errors.As(err, &memory) {
					t.Errorf("got %v, want out of memory", err)
				}
				return err
			})
		})
	}
}

func TestAnInterruptAtAnyAllocationKeepsNothing(t *testing.T) {
	for name, network := range networks {
		t.Run(name, func(t *testing.T) {
			device, on := freshDevice(t)
			pass := network(on)
			stopEachAllocation(t, device, pass, func(at func() bool) (err error) {
				interrupt := new(callctx.Interrupt)
				(*pool.Device)(device).Intercept(func() bool {
					if at() {
						interrupt.Raise()
					}
					return false
				})
				defer storage.Collect() // as the end of a cell does
				defer func() {
					if err, _ = recover().(error); err != nil && !errors.Is(err, callctx.ErrInterrupted) {
						t.Errorf("got %v, want an interrupt", err)
					}
				}()
				defer callctx.Bind(callctx.New(callctx.Site{}, interrupt)).Restore()
				interrupt.Own()
				pass()
				callctx.Current().Check()
				return nil
			})
		})
	}
}

func TestSixtyFourGoroutines(t *testing.T) {
	device, on := freshDevice(t)
	device.SetLimit(6 * mib)
	poolTypes := []storage.PoolType{storage.BestFit, storage.Naive, storage.Round, storage.Unpooled}
	// A shared tensor's elements all equal its length.
	var shared [8]atomic.Pointer[tensor.Tensor]
	var right atomic.Int64
	var group sync.WaitGroup
	for g := range uint64(64) {
		random := rand.New(rand.NewPCG(g, 5))
		step := func() {
			slot := &shared[random.IntN(len(shared))]
			switch n := random.IntN(100); {
			case n < 30:
				length := 1 + random.IntN(40_000)
				if old := slot.Swap(on.Full(float64(length), length)); n < 20 {
					old.Free()
				}
			case n < 75:
				x := slot.Load()
				y := x.Add(x).Sub(x.At(0))
				if length := float64(y.Shape()[0]); y.Min().Item() != length || y.Max().Item() != length {
					t.Errorf("got %v, want all %v", y, length)
				}
				right.Add(1)
			case n < 80:
				slot.Load().Free()
			case n < 87:
				device.EmptyCache()
			case n < 88:
				storage.Collect()
			case n < 90:
				if err := device.SetPoolType(poolTypes[random.IntN(len(poolTypes))]); err != nil {
					t.Error(err)
				}
			default:
				if s, err := device.Stats(), (*pool.Device)(device).Audit(); err != nil || s.Pool != s.Live+s.Slack+s.Cached || s.Pool > 6*mib {
					t.Errorf("%+v; audit: %v", s, err)
				}
			}
		}
		group.Go(func() {
			for range 40 {
				var memory *storage.OutOfMemoryError
				if err := tensor.Try(step); err != nil && !errors.Is(err, tensor.ErrFreed) && !errors.As(err, &memory) {
					t.Error(err)
				}
			}
		})
	}
	group.Wait()
	var want int64
	for i := range shared {
		_ = tensor.Try(func() { want += 4 * int64(shared[i].Load().Shape()[0]) }) // unless it was freed
	}
	storage.Collect()
	wantLive(t, device, want)
	runtime.KeepAlive(&shared)
	if right.Load() < 100 {
		t.Errorf("only %d computations got through", right.Load())
	}
}

func TestPressureAloneBoundsAChain(t *testing.T) {
	const rounds = 16
	device, on := freshDevice(t)
	x := on.Zeros(16 * mib)
	for round := range rounds {
		if round == rounds/2 {
			// A large cache must not put off the sweep. It is never touched, so it costs nothing.
			cache, err := (*pool.Device)(device).Alloc(min(4_000_000_000, device.Stats().Limit/2), callctx.Site{})
			if err != nil {
				t.Fatal(err)
			}
			cache.Release()
			(*pool.Device)(device).ResetPeak()
		}
		x = x.Mul(x).Add(1).Tanh()
		if peak := device.Stats().Peak; peak > 256*mib {
			t.Fatalf("round %d: the peak is %d MiB, want at most 256", round, peak/mib)
		}
	}
}

func TestASteadyTrainingLoopStopsGrowingThePool(t *testing.T) {
	device, on := freshDevice(t)
	data, w1, w2 := on.Rand(1280, 784), on.Randn(784, 64), on.Randn(64, 10)
	params := []*tensor.Tensor{w1, w2}
	var first storage.Stats
	for epoch := range 3 {
		for step := range 200 {
			_, grads := tensor.Grad(params, func() *tensor.Tensor {
				batch := data.Slice(0, step%10*128, step%10*128+128).Div(255)
				return batch.MatMul(w1).Tanh().MatMul(w2).Softmax(1).Var()
			})
			for i, p := range params {
				p.SubInPlace(grads[i].Mul(0.01))
			}
		}
		if s := device.Stats(); epoch == 0 {
			first = s
		} else if s.Pool != first.Pool || s.SystemAllocs != first.SystemAllocs {
			t.Errorf("after epoch %d: %+v; after the first: %+v", epoch+1, s, first)
		}
	}
}
