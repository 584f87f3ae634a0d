package zoo

import (
	"runtime"
	"slices"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/tensor/internal/devicetest"
	"github.com/gox-notebook/gox/tensor/nn"
)

// The checks against torchvision are in e2e/test_torchvision.py.

func TestAPassLeavesOnlyItsResult(t *testing.T) {
	for _, c := range []struct {
		net            nn.Module
		channels, side int
		params         int
	}{{LeNet(10), 1, 28, 61_706}, {ResNet18(10), 3, 32, 11_181_642}} {
		device, on := devicetest.New(t)
		nn.To(c.net, device)
		count := 0
		for _, p := range nn.Params(c.net) {
			count += p.Size()
		}
		x := on.Randn(2, c.channels, c.side, c.side)
		live := device.Stats().Live
		y := c.net.Forward(x)
		if count != c.params || !slices.Equal(y.Shape(), []int{2, 10}) {
			t.Errorf("got %d parameters and shape %v, want %d", count, y.Shape(), c.params)
		}
		devicetest.WantLive(t, device, live+80)
		runtime.KeepAlive([]any{c.net, x, y})
	}
}

func TestABlockPeaksAtItsSecondConvolution(t *testing.T) {
	device, on := devicetest.New(t)
	b, _ := newBlock(8, 8, 1, false)
	nn.To(b, device)
	x := on.Randn(1, 8, 32, 32)
	live := device.Stats().Live
	b.Forward(x)
	image, weight := array.Spec{DType: array.Float32, Shape: x.Shape()}, array.Spec{DType: array.Float32, Shape: []int{8, 8, 3, 3}}
	ones := op.Pair{1, 1}
	work := op.Conv2D{Groups: 1, Sliding: op.Sliding{Stride: ones, Padding: ones, Dilation: ones}}.CPUWorkspace([]array.Spec{image, weight}, []array.Spec{image})
	if got, want := device.Stats().Peak-live, 2*image.Bytes()+work; got != want {
		t.Errorf("the peak is %d, want %d", got, want)
	}
	runtime.KeepAlive([]any{b, x})
}
