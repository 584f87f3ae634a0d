package nn_test

import (
	"errors"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/devicetest"
	"github.com/gox-notebook/gox/tensor/nn"
)

type mixed struct {
	stem      nn.Sequential
	attention *nn.MultiheadAttention
	norms     map[string]*nn.BatchNorm
	drop      nn.Dropout
	again     *nn.Linear
	self      *mixed
	outside   nn.Module `nn:"-"`
}

func (m *mixed) Forward(x *tensor.Tensor) *tensor.Tensor {
	x = tensor.Checkpoint(func() *tensor.Tensor { return m.stem.Forward(x) })
	x = m.self.attention.Forward(m.norms["b"].Forward(x.Flatten(2)))
	if m.drop.Training {
		x = nn.Attention(x, x, nn.Drop(x, 0.3, true), nn.DropRate(0.2))
		x = m.outside.Forward(nn.NormalizeBatch(x.Sin(), nil, nil, nil, nil, true).Sin())
	}
	return m.again.Forward(m.drop.Forward(m.norms["a"].Forward(m.norms["b"].Forward(x))))
}

func newMixed() *mixed {
	tensor.Seed(1)
	m := &mixed{
		stem:      nn.Sequential{nn.NewConv2D(1, 3, 3), nn.NewBatchNorm(3), nn.ReLU{}, nn.NewDropout(0.3), nn.NewAdaptiveAvgPool2D(2)},
		attention: nn.NewMultiheadAttention(4, 2, nn.DropRate(0.2)), drop: nn.Dropout{Rate: 0.5},
		norms: map[string]*nn.BatchNorm{"a": nn.NewBatchNorm(3), "b": nn.NewBatchNorm(3, nn.NoAffine())},
	}
	m.outside = nn.Sequential{&nn.BatchNorm{Epsilon: 0.1, Training: true}, &nn.Dropout{Rate: 0.4, Training: true}}
	m.again, m.self = m.attention.OutProj, m
	nn.As(m, tensor.Float64)
	return m
}

func threeDevices(t *testing.T) (devices []*storage.Device) {
	for range 3 {
		device, _ := devicetest.New(t)
		devices = append(devices, device)
	}
	return devices
}

func TestDataParallelGivesTheSingleDeviceResult(t *testing.T) {
	devices := threeDevices(t)
	for _, training := range []bool{false, true} {
		for _, rows := range []int{0, 1, 2, 7} {
			step := func(net nn.Module) (results tensors) {
				nn.SetTraining(net, training)
				x := tensor.Of(tensor.Float64).Randn(rows, 1, 5, 5)
				_, grads := tensor.Grad(append(nn.Params(net), x), func() *tensor.Tensor {
					results = append(results, net.Forward(x))
					return results[0].Sin().Sum()
				})
				for _, buffer := range nn.NamedBuffers(net) {
					results = append(results, buffer.Tensor)
				}
				return append(results, grads...)
			}
			want := step(newMixed())
			got, again := step(nn.DataParallel(newMixed(), devices...)), step(nn.DataParallel(newMixed(), devices...))
			for i := range want {
				wantNear(t, "against one device", got[i], want[i], 1e-10)
				wantNear(t, "against another run", again[i], got[i], 0)
			}
		}
	}
	if m := newMixed(); !slices.Equal(nn.NamedParams(nn.DataParallel(m, devices...)), nn.NamedParams(m)) {
		t.Error("the names or the handles differ")
	}
}

func TestReplicasNormaliseHugeValues(t *testing.T) {
	tensor.Seed(1)
	devices, plain := threeDevices(t), tensor.Randn(7, 2, 3)
	step := func(scale float64, wrap func(nn.Module) nn.Module) (y, grad *tensor.Tensor) {
		net, x := wrap(nn.NewBatchNorm(2, nn.Epsilon(1e-12))), plain.Mul(scale)
		nn.SetTraining(net, true)
		_, grads := tensor.Grad(tensors{x}, func() *tensor.Tensor {
			y = net.Forward(x)
			return y.Sin().Sum()
		})
		return y, grads[0].Mul(scale)
	}
	wantY, wantGrad := step(1, func(m nn.Module) nn.Module { return m })
	y, grad := step(1e30, func(m nn.Module) nn.Module { return nn.DataParallel(m, devices...) })
	wantNear(t, "the result", y, wantY, 1e-5)
	wantNear(t, "the gradient", grad, wantGrad, 1e-5)
}

func TestReplicasRunAtOnceOnTheirOwnDevices(t *testing.T) {
	devices := threeDevices(t)
	var arrived sync.WaitGroup
	arrived.Add(3)
	whereabouts := nn.Func(func(x *tensor.Tensor) *tensor.Tensor {
		arrived.Done()
		arrived.Wait()
		return x.Add(slices.Index(devices, x.Device()))
	})
	wantNear(t, "devices", nn.DataParallel(whereabouts, devices...).Forward(tensor.Zeros(5)), tensor.From([]int{0, 0, 1, 1, 2}), 0)
}

func TestReplicasAreFreed(t *testing.T) {
	devices := threeDevices(t)
	net := nn.DataParallel(nn.Sequential{nn.NewLinear(2, 3), nn.NewBatchNorm(3), nn.NewDropout(0.5)}, devices...)
	nn.SetTraining(net, true)
	x := tensor.Randn(6, 2)
	tensor.Grad(nn.Params(net), func() *tensor.Tensor { return net.Forward(x).Sum() })
	for _, device := range devices {
		devicetest.WantLive(t, device, 0)
	}
}

// failing returns a model whose second replica does something else instead of
// meeting the others at a batch norm.
func failing(devices []*storage.Device, instead func(x *tensor.Tensor)) nn.Module {
	net := nn.Sequential{nn.Func(func(x *tensor.Tensor) *tensor.Tensor {
		if x.Device() == devices[1] {
			instead(x)
		}
		return x
	}), nn.NewBatchNorm(2)}
	nn.SetTraining(net, true)
	return nn.DataParallel(net, devices...)
}

func ending(f func()) (value any, returned bool) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer func() { value = recover() }()
		f()
		returned = true
	}()
	<-done
	return value, returned
}

func TestAReplicasEndReachesTheCaller(t *testing.T) {
	devices, x := threeDevices(t), tensor.Ones(6, 2)
	if got, _ := ending(func() { failing(devices, func(*tensor.Tensor) { panic("boom") }).Forward(x) }); got != "boom" {
		t.Errorf("a panic gave %v", got)
	}
	if got, returned := ending(func() { failing(devices, func(*tensor.Tensor) { runtime.Goexit() }).Forward(x) }); got != nil || returned {
		t.Errorf("Goexit gave %v, returned %v", got, returned)
	}
	interrupt := new(callctx.Interrupt)
	ctx := callctx.New(callctx.Site{}, interrupt)
	got, _ := ending(func() {
		interrupt.Own()
		defer callctx.Bind(ctx).Restore()
		failing(devices, func(*tensor.Tensor) { interrupt.Raise() }).Forward(x)
	})
	if err, _ := got.(error); !errors.Is(err, callctx.ErrInterrupted) || ctx.Interrupted() {
		t.Errorf("an interrupt gave %v, and is pending: %v", got, ctx.Interrupted())
	}
}

type wayward struct{ Norm *nn.BatchNorm }

func (w wayward) Forward(x *tensor.Tensor) *tensor.Tensor {
	if x.Dim(0) == 1 {
		return x
	}
	return w.Norm.Forward(x)
}

func TestDataParallelRefusesWhatItCannotMatch(t *testing.T) {
	devices := threeDevices(t)
	for want, net := range map[string]nn.Module{
		"did not reach the same":           wayward{nn.NewBatchNorm(2)},
		"a row of the result for each row": nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return x.MeanKeep(0) }),
	} {
		nn.SetTraining(net, true)
		if err := tensor.Try(func() { nn.DataParallel(net, devices...).Forward(tensor.Ones(5, 2)) }); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

type stateful struct {
	Scale     *tensor.Tensor
	Mean, Var *tensor.Tensor `nn:",buffer"`
	change    func(s *stateful, x *tensor.Tensor)
}

func (s *stateful) Forward(x *tensor.Tensor) *tensor.Tensor {
	s.change(s, x)
	return x.Mul(s.Scale)
}

func TestAReplicaCannotChangeTheModel(t *testing.T) {
	devices := append(threeDevices(t), storage.CPU(0)) // the last replica shares the model's memory
	outside := nn.NewBatchNorm(2, nn.NoAffine())
	outside.Training = true
	const written, replaced = "cannot change a tensor", "changed the field Mean of a nn_test.stateful"
	for i, c := range []struct {
		want   string
		change func(s *stateful, x *tensor.Tensor)
	}{
		{written, func(s *stateful, x *tensor.Tensor) { s.Mean.AddInPlace(x.Mean(0)) }},
		{written, func(s *stateful, _ *tensor.Tensor) { s.Scale.At(1).Assign(5) }},
		{written, func(s *stateful, x *tensor.Tensor) { nn.NormalizeBatch(x, s.Mean, s.Var, nil, nil, true) }},
		{written, func(_ *stateful, x *tensor.Tensor) { outside.Forward(x) }},
		{written, func(_ *stateful, x *tensor.Tensor) { x.MulInPlace(2) }},
		{replaced, func(s *stateful, x *tensor.Tensor) { s.Mean = s.Mean.Add(x.Mean(0)) }},
		{"", func(s *stateful, x *tensor.Tensor) { x.Add(s.Mean).MulInPlace(2) }},
	} {
		model, x := &stateful{tensor.Ones(2), tensor.Ones(2), tensor.Ones(2), c.change}, tensor.Ones(8, 2)
		forward := func() *tensor.Tensor { return nn.DataParallel(model, devices...).Forward(x).Sum() }
		for _, call := range []func(){func() { forward() }, func() { tensor.Grad(nn.Params(model), forward) }} {
			if err := tensor.Try(call); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("change %d: got %v, want %q", i, err, c.want)
			}
		}
		wantNear(t, "the state", tensor.Concat(0, model.Scale, model.Mean, model.Var, outside.RunningVar, x.Reshape(-1)), tensor.Ones(24), 0)
	}
}

type storer struct {
	Calls  int
	Label  string
	Aux    *tensor.Tensor `nn:"-"`
	Drop   *nn.Dropout
	Seen   map[int]int
	Kept   []*tensor.Tensor
	Rows   []int
	Total  atomic.Int64
	Shared *atomic.Int64 `nn:"-"`
	mu     sync.Mutex
	store  func(s *storer, x *tensor.Tensor)
}

func (s *storer) Forward(x *tensor.Tensor) *tensor.Tensor {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store(s, x)
	return x.Neg()
}

func TestWhatAReplicaStoresIsNotLost(t *testing.T) {
	devices, shared := threeDevices(t), new(atomic.Int64)
	for want, store := range map[string]func(s *storer, x *tensor.Tensor){
		"the field Calls of":               func(s *storer, _ *tensor.Tensor) { s.Calls++ },
		"the field Aux of":                 func(s *storer, x *tensor.Tensor) { s.Aux = x.Sum() },
		"the field Rate of a nn.Dropout":   func(s *storer, _ *tensor.Tensor) { s.Drop.Rate /= 2 },
		"the field Rows of":                func(s *storer, x *tensor.Tensor) { s.Rows = append(s.Rows, x.Dim(0)) },
		"the field Total of":               func(s *storer, _ *tensor.Tensor) { s.Total.Add(1) },
		"an entry of a map[int]int":        func(s *storer, _ *tensor.Tensor) { s.Seen[1]++ },
		"an entry of a map[int]int, ":      func(s *storer, _ *tensor.Tensor) { s.Seen[2] = 0 },
		"an entry of a map[int]int, w":     func(s *storer, _ *tensor.Tensor) { clear(s.Seen) },
		"an element of a []*tensor.Tensor": func(s *storer, x *tensor.Tensor) { s.Kept[0] = x },
		"": func(s *storer, x *tensor.Tensor) {
			s.Label = strings.Clone(s.Label)
			s.Shared.Add(int64(x.Dim(0)))
		},
	} {
		model := &storer{Label: "same", Drop: nn.NewDropout(0.5), Seen: map[int]int{1: 1}, Kept: tensors{nil}, Shared: shared, store: store}
		err := tensor.Try(func() { nn.DataParallel(model, devices...).Forward(tensor.Ones(7, 2)) })
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), "a replica changed "+want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if shared.Load() != 7 {
		t.Errorf("the replicas counted %d rows, want 7", shared.Load())
	}
}

func TestReplicasMayDropOnDifferentPaths(t *testing.T) {
	devices := threeDevices(t)
	net := nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return nn.Drop(x, 1, x.Device() != devices[1]) })
	wantNear(t, "the rows", nn.DataParallel(net, devices...).Forward(tensor.Ones(3)), tensor.From([]float32{0, 1, 0}), 0)
}

func TestAReplicaSaysWhyACapturedLayerIsElsewhere(t *testing.T) {
	net := nn.DataParallel(nn.Sequential{nn.Func(nn.NewLinear(2, 2).Forward)}, threeDevices(t)...)
	if err := tensor.Try(func() { net.Forward(tensor.Ones(3, 2)) }); !errors.Is(err, tensor.ErrDevice) || !strings.Contains(err.Error(), "not what its funcs capture") {
		t.Errorf("got %v", err)
	}
}
