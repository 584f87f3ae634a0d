package nn_test

import (
	"errors"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/devicetest"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/zoo"
)

// A gated has ops of its own between its layers, and a weight that is in none.
type gated struct {
	Up, Down *nn.Linear
	Mix      *tensor.Tensor
}

func newGated() *gated { return &gated{nn.NewLinear(8, 32), nn.NewLinear(32, 8), tensor.Rand(8, 8)} }

func (g *gated) Forward(x *tensor.Tensor) *tensor.Tensor {
	return g.Down.Forward(g.Up.Forward(x).GELU()).MatMul(g.Mix)
}

// A tower calls its blocks itself, so that no Sequential sees them.
type tower struct {
	Blocks []*gated
	Head   nn.Sequential
}

func (t *tower) Forward(x *tensor.Tensor) *tensor.Tensor {
	for _, b := range t.Blocks {
		x = b.Forward(x)
	}
	return t.Head.Forward(x)
}

type cube struct{}

func (cube) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Pow(3) }

func newTower() *tower {
	return &tower{[]*gated{newGated(), newGated()}, nn.Sequential{nn.NewLinear(8, 4), nn.Sequential{cube{}}, nn.Tanh{}}}
}

func TestSummaryGivesEachLayerWhatItSaves(t *testing.T) {
	got := map[string]string{}
	for _, m := range regexp.MustCompile(`(?m)^ *(\S+) .* (\S+ \S*B)$`).FindAllStringSubmatch(nn.Summary(newTower(), 2, 8), -1) {
		got[m[1]] = m[2]
	}
	for name, saved := range map[string]string{
		"blocks.0.up": "0 B", "blocks.0.down": "256 B", "blocks.0": "576 B", "blocks.1.up": "64 B", "blocks.1": "640 B",
		"head.0": "64 B", "head.1": "32 B", "head.1.0": "32 B", "head.2": "32 B", "head": "128 B", "(model)": "1.31 KiB",
	} {
		if got[name] != saved {
			t.Errorf("%s saves %q, want %q", name, got[name], saved)
		}
	}
}

func TestSummarySavesWhatGradDoes(t *testing.T) {
	frozen := newTower()
	nn.Freeze(frozen, "blocks.*")
	checkpointed := newGated()
	for name, c := range map[string]struct {
		model nn.Module
		input []int
	}{
		"resnet":  {zoo.ResNet18(3), []int{2, 3, 32, 32}},
		"dropout": {nn.Sequential{nn.NewLinear(8, 8), nn.ReLU{}, nn.NewDropout(0.5), nn.NewLinear(8, 2)}, []int{4, 8}},
		"encoder": {nn.NewTransformerEncoderLayer(8, 2), []int{2, 5, 8}},
		"lstm":    {nn.NewLSTM(4, 6), []int{2, 5, 4}},
		"frozen":  {frozen, []int{2, 8}},
		"checkpoint": {nn.Sequential{nn.NewLinear(8, 8), nn.Func(func(x *tensor.Tensor) *tensor.Tensor {
			return tensor.Checkpoint(func() *tensor.Tensor { return checkpointed.Forward(x) })
		})}, []int{2, 8}},
	} {
		t.Run(name, func(t *testing.T) {
			device, on := devicetest.New(t)
			nn.To(c.model, device)
			defer nn.To(c.model, storage.CPU(0))
			nn.SetTraining(c.model, true)
			x := on.Zeros(c.input...)
			before, saved := device.Stats().Live, int64(0)
			tensor.Grad(nn.Params(c.model), func() *tensor.Tensor {
				loss := c.model.Forward(x).Sum()
				storage.Collect()
				saved = device.Stats().Live - before - 4
				return loss
			})
			if row := strings.Split(nn.Summary(c.model, c.input...), "\n")[1]; !strings.HasSuffix(row, " "+pool.FormatBytes(saved)) {
				t.Errorf("got %s, want %s saved", row, pool.FormatBytes(saved))
			}
			runtime.KeepAlive(x)
		})
	}
}

// layersThatFail refuses each of f's allocations in turn, and returns the places that the errors name, without repeats.
func layersThatFail(t *testing.T, device *storage.Device, f func()) string {
	var places []string
	defer (*pool.Device)(device).Intercept(nil)
	for n := 1; ; n++ {
		seen := 0
		(*pool.Device)(device).Intercept(func() bool { seen++; return seen == n })
		err, ok := errors.AsType[*storage.OutOfMemoryError](tensor.Try(f))
		if !ok {
			return strings.Join(places, ", ")
		}
		place := "-"
		if m := regexp.MustCompile(`, (in|after) layer (\S+);`).FindStringSubmatch(err.Error()); m != nil {
			if place = m[1] + " " + m[2]; m[2] != err.Layer || err.AfterLayer != (m[1] == "after") {
				t.Errorf("the fields of %v are %q and %v", err, err.Layer, err.AfterLayer)
			}
		}
		if len(places) == 0 || places[len(places)-1] != place {
			places = append(places, place)
		}
	}
}

func TestOutOfMemoryNamesTheLayer(t *testing.T) {
	device, on := devicetest.New(t)
	net, x := newTower(), on.Rand(2, 8)
	net.Blocks = net.Blocks[:1]
	nn.To(net, device)
	nn.Params(net.Head) // a part of it gives no shorter names
	const forward = "in blocks.0.up, after blocks.0.up, in blocks.0.down, in blocks.0, in head.0, in head.1.0, in head.2"
	if got := layersThatFail(t, device, func() { net.Forward(x) }); got != forward {
		t.Errorf("got  %s\nwant %s", got, forward)
	}
	const backward = "after head.0, in head.0, in blocks.0, in blocks.0.down, in blocks.0.up"
	params := nn.Params(net)
	got := layersThatFail(t, device, func() { tensor.Grad(params, func() *tensor.Tensor { return net.Forward(x).Sum() }) })
	if !strings.HasPrefix(got, forward) || !strings.Contains(got, backward) {
		t.Errorf("got  %s\nwant %s, and then %s", got, forward, backward)
	}
	if got := layersThatFail(t, device, func() { x.MatMul(x.T()).Tanh() }); got != "-" {
		t.Errorf("with no model: got %s", got)
	}
}

func TestOutOfMemoryNamesALayerOfAResNet(t *testing.T) {
	device, on := devicetest.New(t)
	net, x := zoo.ResNet18(3), on.Rand(1, 3, 16, 16)
	net.Layer2, net.Layer3, net.Layer4, net.FC = nil, nil, nil, nn.Identity{}
	nn.To(net, device)
	const want = "in conv1, after bn1, in layer1.0.conv1, in layer1.0.conv2, in layer1.1.conv1, in layer1.1.conv2, after layer1.1.bn2"
	if got := layersThatFail(t, device, func() { net.Forward(x) }); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
