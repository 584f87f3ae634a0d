//go:build cuda

package gputest

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/base/testenv"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/optim"
	"github.com/gox-notebook/gox/tensor/symbol"
	"github.com/gox-notebook/gox/tensor/tensorio"
	"github.com/gox-notebook/gox/tensor/zoo"
)

func smallNet() nn.Module {
	return nn.Sequential{
		nn.NewConv2D(3, 8, 3, nn.Padding(1), nn.NoBias()), nn.NewBatchNorm(8), nn.ReLU{}, nn.NewMaxPool2D(2),
		nn.NewConv2D(8, 8, 3, nn.Groups(2)), nn.GELU{}, nn.NewAdaptiveAvgPool2D(2), nn.Flatten{},
		nn.NewDropout(0.25), nn.NewLayerNorm(32), nn.NewLinear(32, 10),
	}
}

// A lesson is some steps of training, which every device starts from the same weights.
type lesson struct {
	model     func() nn.Module
	input     []int
	dtype     tensor.DType
	optimizer func([]*tensor.Tensor) *optim.Optimizer
	steps     int
	tolerance float64
}

func momentum(params []*tensor.Tensor) *optim.Optimizer {
	return optim.NewSGD(params, 0.01, optim.Momentum(0.9))
}

func adamW(params []*tensor.Tensor) *optim.Optimizer { return optim.NewAdamW(params, 0.001) }

// learn returns the losses, the last gradients, and the weights and statistics.
func (l lesson) learn(device *storage.Device, wrap func(nn.Module) nn.Module) map[string]*tensor.Tensor {
	tensor.Seed(1)
	net, x, labels := l.model(), tensor.Of(l.dtype).Randn(l.input...).To(device), tensor.RandInt(0, 10, l.input[0]).To(device)
	nn.As(net, l.dtype)
	params := nn.Params(net)
	opt := l.optimizer(params)
	nn.To(net, device)
	nn.SetTraining(net, true)
	wrapped, results := wrap(net), map[string]*tensor.Tensor{}
	for step := range l.steps {
		loss, grads := tensor.Grad(params, func() *tensor.Tensor { return nn.CrossEntropy(wrapped.Forward(x), labels) })
		results[fmt.Sprint("loss ", step)] = loss
		for i, p := range nn.NamedParams(net) {
			results["gradient of "+p.Name] = grads[i].Clone()
		}
		opt.Step(grads)
	}
	for _, p := range append(nn.NamedParams(net), nn.NamedBuffers(net)...) {
		results[p.Name] = p.Tensor
	}
	return results
}

func (l lesson) compare(t *testing.T, device *storage.Device, wrap func(nn.Module) nn.Module) {
	got := l.learn(device, wrap)
	for name, want := range l.learn(storage.CPU(0), plain) {
		if near(t, name, got[name], want, l.tolerance); got[name].Device() != device {
			t.Errorf("%s is on %v", name, got[name].Device())
		}
	}
}

func plain(m nn.Module) nn.Module { return m }

func TestTrainingAgreesWithTheCPU(t *testing.T) {
	for name, l := range map[string]lesson{
		"SGD":   {smallNet, []int{6, 3, 12, 12}, tensor.Float32, momentum, 3, 1e-4},
		"AdamW": {smallNet, []int{6, 3, 12, 12}, tensor.Float64, adamW, 3, 1e-9},
		"LeNet": {func() nn.Module { return zoo.LeNet(10) }, []int{4, 1, 28, 28}, tensor.Float32, momentum, 2, 1e-4},
	} {
		t.Run(name, func(t *testing.T) { l.compare(t, fresh(t, 0), plain) })
	}
}

func TestResNetTrainsAsOnTheCPU(t *testing.T) {
	gpu := fresh(t, 0)
	// In float32, two correct sums can fall on either side of a ReLU.
	l := lesson{func() nn.Module { return zoo.ResNet18(10) }, []int{8, 3, 64, 64}, tensor.Float64, momentum, 2, 1e-7}
	if OnDouble() {
		if testing.Short() {
			t.Skip("it is slow on the double")
		}
		l.input, l.steps = []int{4, 3, 16, 16}, 1
	}
	l.compare(t, gpu, plain)
}

func TestDataParallelSpansGPUs(t *testing.T) {
	devices := []*storage.Device{fresh(t, 0), somePeer(t), storage.CPU(0)}
	l := lesson{smallNet, []int{7, 3, 12, 12}, tensor.Float64, momentum, 2, 1e-10}
	for _, count := range []int{2, 3} {
		l.compare(t, devices[0], func(m nn.Module) nn.Module { return nn.DataParallel(m, devices[:count]...) })
	}
}

// scaled makes a tensor from Go data, which a trace must read back.
type scaled struct{}

func (scaled) Forward(x *tensor.Tensor) *tensor.Tensor {
	return x.Mul(tensor.On(x.Device()).From([][][]float32{{{1}}, {{2}}, {{3}}}))
}

func TestPlansRunOnAGPU(t *testing.T) {
	gpu, cpu := fresh(t, 0), storage.CPU(0)
	net, x := nn.Sequential{scaled{}, smallNet()}, tensor.Randn(2, 3, 12, 12)
	want, static := net.Forward(x), symbol.Hybridize(net, symbol.StaticAlloc())
	for _, device := range []*storage.Device{cpu, gpu, somePeer(t), cpu} {
		nn.To(net, device)
		near(t, fmt.Sprint("hybridized on ", device), symbol.Hybridize(net).Forward(x.To(device)), want, 1e-5)
		near(t, fmt.Sprint("in a kept arena on ", device), static.Forward(x.To(device)), want, 1e-5)
	}

	// An executor makes its own weights, and trains.
	s, results := symbol.Trace(net, x.Shape()...), map[*storage.Device][]*tensor.Tensor{}
	for _, device := range []*storage.Device{cpu, gpu} {
		tensor.Seed(2)
		ex := s.Bind(device, symbol.Shapes{"data": x.Shape()}, symbol.WithGrad())
		outputs := ex.Forward(x.To(device))
		ex.Backward(want.To(device))
		results[device] = append(outputs, ex.Grads()...)
	}
	for i, want := range results[cpu] {
		near(t, fmt.Sprint("result ", i), results[gpu][i], want, 1e-4)
	}
}

func TestWeightsLoadOntoAGPU(t *testing.T) {
	gpu, path := fresh(t, 0), filepath.Join(t.TempDir(), "w.safetensors")
	saved, loaded := smallNet(), smallNet()
	nn.To(saved, somePeer(t))
	nn.To(loaded, gpu)
	if err := nn.Save(saved, path); err != nil {
		t.Fatal(err)
	}
	if err := nn.Load(loaded, path); err != nil {
		t.Fatal(err)
	}
	for i, p := range nn.NamedParams(loaded) {
		if near(t, p.Name, p.Tensor, nn.Params(saved)[i], 0); p.Tensor.Device() != gpu {
			t.Errorf("%s is on %v", p.Name, p.Tensor.Device())
		}
	}
}

func TestCheckpointsGiveMXNetsAnswers(t *testing.T) {
	gpu := fresh(t, 0)
	paths, _ := filepath.Glob(filepath.Join(testenv.Shared(t, "data", "checkpoints"), "*-expected.npz"))
	if len(paths) < 7 {
		t.Fatalf("got %d checkpoints, want 7 or more", len(paths))
	}
	for _, path := range paths {
		prefix := strings.TrimSuffix(path, "-expected.npz")
		t.Run(filepath.Base(prefix), func(t *testing.T) {
			want, err := tensorio.LoadAll(path)
			if err != nil {
				t.Fatal(err)
			}
			storage.Collect()
			before := storage.CPU(0).Stats().Live
			weights, _ := filepath.Glob(prefix + "-*.params")
			m, err := symbol.LoadCheckpoint(prefix+"-symbol.json", weights[0])
			if err != nil {
				t.Fatal(err)
			}
			m.Run(want["data"]) // so that there is a plan for the CPU, which must not be reused
			outputs := m.To(gpu).Run(want["data"].To(gpu))
			storage.Collect()
			wantLive(t, storage.CPU(0), before)
			defer m.Free()
			if len(outputs) != len(want)-1 {
				t.Fatalf("got %d outputs, want %d", len(outputs), len(want)-1)
			}
			for i, y := range outputs {
				near(t, fmt.Sprint("output ", i), y, want[fmt.Sprint("output", i)], 1e-4)
			}
		})
	}
}
