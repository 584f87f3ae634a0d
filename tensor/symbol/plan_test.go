package symbol_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/symbol"
)

// measure runs a pass, and wants the memory that it takes to equal the plan.
func measure(t *testing.T, d *storage.Device, ex *symbol.Executor, x *tensor.Tensor, backward bool) {
	t.Helper()
	before := d.Stats().Live
	resetPeak(d)
	outputs := ex.Forward(x)
	if backward {
		ex.Backward()
	}
	if stats, want := d.Stats(), before+ex.Plan().Total(); stats.Live != want || stats.Peak != want {
		t.Errorf("live is %d and the peak %d, want %d for %v", stats.Live, stats.Peak, want, ex.Plan())
	}
	free(outputs)
}

func TestInferencePlans(t *testing.T) {
	// least is the most that must be alive at once, with in-place ops.
	for name, want := range map[string]struct{ least, planned int64 }{
		"Inception-BN": {3_985_664, 3_985_664}, "RN101-5k500": {7_225_344, 8_028_160},
		"vgg19": {25_690_112, 25_690_112}, "squeezenet_v1.1": {3_928_576, 3_928_576},
	} {
		t.Run(name, func(t *testing.T) {
			d := newDevice(t)
			ex := loadSymbol(t, name).Bind(d, symbol.Shapes{"data": {1, 3, 224, 224}})
			if ex.Plan().Packed > 0 { // fusion writes each sum over its residual
				want.planned = want.least
			}
			if got := ex.Plan().Activations; got != want.planned || got > want.least*115/100 {
				t.Errorf("the activations take %d bytes, want %d, and within 15%% of %d", got, want.planned, want.least)
			}
			if pool := d.Stats().Pool; pool != 0 {
				t.Errorf("Bind took %d bytes", pool)
			}
			skipIfSlow(t)
			x := tensor.On(d).Rand(1, 3, 224, 224)
			measure(t, d, ex, x, false)
			ex.Free()
			x.Free()
			wantLive(t, d, "after Free", 0)
		})
	}
}

func TestTrainingPlans(t *testing.T) {
	s, d := loadSymbol(t, "Inception-BN"), newDevice(t)
	shapes := symbol.Shapes{"data": {32, 3, 224, 224}}
	plain, lean := s.Bind(d, shapes, symbol.WithGrad()).Plan(), s.Bind(d, shapes, symbol.WithGrad(), symbol.Recompute()).Plan()
	t.Logf("activations: %d, and with Recompute %d", plain.Activations, lean.Activations)
	if plain.Activations >= 1_340_000_000 || lean.Activations >= min(plain.Activations, 1_340_000_000)/2 {
		t.Errorf("the activations take %d bytes, and with Recompute %d", plain.Activations, lean.Activations)
	}

	skipIfSlow(t)
	x, shapes := tensor.On(d).Randn(2, 3, 224, 224), symbol.Shapes{"data": {2, 3, 224, 224}}
	var grads [2]tensors
	for i, option := range []symbol.Option{{}, symbol.Recompute()} {
		tensor.Seed(1)
		ex := s.Bind(d, shapes, symbol.WithGrad(), option)
		defer ex.Free()
		measure(t, d, ex, x, true)
		grads[i] = ex.Grads()
	}
	if grads[0][0].Abs().Max().Item() == 0 {
		t.Error("no gradient reached the first layer")
	}
	for i := range grads[0] {
		if !slices.Equal(grads[0][i].Float32s(), grads[1][i].Float32s()) {
			t.Fatalf("Recompute changed gradient %d", i)
		}
	}
}

func TestRecomputeKeepsAboutRootN(t *testing.T) {
	const bytes = 64 * 64 * 4
	for root := 10; root <= 40; root *= 2 {
		s := symbol.Var("data")
		for i := range root * root {
			s = apply("tanh", fmt.Sprint("t", i), "", s)
		}
		bind := func(option symbol.Option) int64 {
			return s.Bind(storage.CPU(0), symbol.Shapes{"data": {64, 64}}, symbol.WithGrad("data"), option).Plan().Activations / bytes
		}
		if all, kept := bind(symbol.Option{}), bind(symbol.Recompute()); all != int64(root*root+1) || kept > int64(2*root+2) {
			t.Errorf("of %d activations, training keeps %d, and with Recompute %d", root*root, all, kept)
		}
	}
}

// Every limit, from nothing to enough, fails a different allocation or none.
func TestAPassTakesAllOrNothing(t *testing.T) {
	d, s := newDevice(t), apply("SoftmaxOutput", "loss", "", apply("FullyConnected", "fc2", "num_hidden=700",
		apply("relu", "r", "", apply("FullyConnected", "fc1", "num_hidden=900", symbol.Var("data")))))
	x := tensor.On(d).Rand(600, 800)
	ex := s.Bind(d, symbol.Shapes{"data": x.Shape()}, symbol.WithGrad())
	before, failures := d.Stats().Live, 0
	for limit := before; ; limit += 1 << 19 {
		d.SetLimit(limit)
		err := tensor.Try(func() { free(ex.Forward(x)) })
		if err == nil {
			break
		}
		if _, ok := errors.AsType[*storage.OutOfMemoryError](err); !ok {
			t.Fatal(err)
		}
		failures++
		wantLive(t, d, "after a failure", before)
	}
	ex.Backward() // under the tightest limit that let Forward through
	wantLive(t, d, "after a pass", before+ex.Plan().Total()-ex.Plan().Outputs)
	if x.Free(); failures < 20 {
		t.Errorf("only %d passes failed", failures)
	}
}
