//go:build cuda

package gputest

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/compute/window"
	"github.com/gox-notebook/gox/internal/device/driver"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
)

// withGradients returns f's result and the gradients of its inputs, on a device.
func withGradients(device *storage.Device, f func(in []*tensor.Tensor) *tensor.Tensor, given ...*tensor.Tensor) []*tensor.Tensor {
	var in []*tensor.Tensor
	for _, x := range given {
		in = append(in, x.To(device))
	}
	var y *tensor.Tensor
	_, grads := tensor.Grad(in, func() *tensor.Tensor {
		y = f(in)
		return y.Mul(tensor.On(device).Arange(y.Size()).Mul(7).Mod(5).Sub(2).Reshape(y.Shape()...)).Sum()
	})
	return append(grads, y)
}

func TestEveryKindOfConvolutionGoesToALibrary(t *testing.T) {
	gpu := needLibrary(t, driver.DNNLibrary)
	const dnn, blas = "cudnnBackendExecute", "cublasLtMatmul"
	for name, c := range map[string]struct {
		x, weight []int
		filters   int // if it is transposed
		options   []nn.Option
		by        string
	}{
		"stem":         {[]int{2, 3, 16, 16}, []int{8, 3, 7, 7}, 0, []nn.Option{nn.Stride(2), nn.Padding(3)}, dnn},
		"unbatched":    {[]int{4, 9, 7}, []int{16, 4, 3, 2}, 0, []nn.Option{nn.Dilation(2, 1), nn.Padding(1, 0)}, dnn},
		"grouped":      {[]int{2, 6, 7, 7}, []int{48, 2, 3, 3}, 0, []nn.Option{nn.Groups(3)}, dnn},
		"depthwise":    {[]int{2, 8, 7, 7}, []int{8, 1, 3, 3}, 0, []nn.Option{nn.Groups(8)}, dnn},
		"transposed":   {[]int{2, 4, 5, 5}, []int{4, 16, 3, 3}, 32, []nn.Option{nn.Groups(2), nn.Stride(2), nn.Padding(1), nn.OutputPadding(1)}, dnn},
		"one axis":     {[]int{2, 4, 30}, []int{8, 4, 4}, 0, []nn.Option{nn.Stride(3)}, dnn},
		"three axes":   {[]int{2, 3, 5, 4, 6}, []int{8, 3, 3, 2, 3}, 0, []nn.Option{nn.Padding(1)}, dnn},
		"strided 1×1":  {[]int{2, 8, 16, 16}, []int{16, 8, 1, 1}, 0, []nn.Option{nn.Stride(2)}, dnn},
		"1×1":          {[]int{3, 8, 16, 12}, []int{5, 8, 1, 1}, 0, nil, blas},
		"1×1, one":     {[]int{1, 16, 128}, []int{24, 16, 1}, 0, nil, blas},
		"1×1, reverse": {[]int{2, 5, 16, 12}, []int{5, 8, 1, 1}, 8, nil, blas},
	} {
		for _, dtype := range floatTypes {
			convolve, filters := nn.Convolve, c.weight[0]
			if c.filters > 0 {
				convolve, filters = nn.ConvolveTransposed, c.filters
			}
			f := func(in []*tensor.Tensor) *tensor.Tensor { return convolve(in[0], in[1], in[2], c.options...) }
			// Halves cannot hold these sums, so one that is rounded before the bias shows.
			in, what := []*tensor.Tensor{whole(dtype, c.x...).Mul(37), whole(dtype, c.weight...), whole(dtype, filters)}, fmt.Sprint(name, " of ", dtype)
			got, tolerance := withGradients(gpu, f, in...), 0.0
			if dtype == tensor.Float32 { // the CPU may transform a filter, which rounds
				tolerance = 1e-5
			}
			for i, want := range withGradients(storage.CPU(0), f, in...) {
				near(t, what, got[i], want, tolerance)
			}
			if !OnDouble() {
				continue
			}
			want, runs := 3, 0
			if name == "depthwise" && !array.DType(dtype).IsHalf() {
				want = 0
			}
			planned := calls("cudnnBackendGetAttribute", func() { runs = calls(c.by, func() { withGradients(gpu, f, in...) }) })
			if runs != want || planned != 0 {
				t.Errorf("%s: got %d calls of %s and %d for planning, want %d and 0", what, runs, c.by, planned, want)
			}
		}
	}
}

func TestALargeBatchIsConvolvedInParts(t *testing.T) {
	gpu := needLibrary(t, driver.DNNLibrary)
	defer func(usual int) { cuda.ImageBytes = usual }(cuda.ImageBytes)
	cuda.ImageBytes = 3 * 2 * 8 * 49 * 2
	f := func(in []*tensor.Tensor) *tensor.Tensor { return nn.Convolve(in[0], in[1], in[2], nn.Padding(1)) }
	in := []*tensor.Tensor{whole(tensor.BFloat16, 7, 3, 7, 7), whole(tensor.BFloat16, 8, 3, 3, 3), whole(tensor.BFloat16, 8)}
	got := withGradients(gpu, f, in...)
	for i, want := range withGradients(storage.CPU(0), f, in...) {
		near(t, fmt.Sprint("result ", i), got[i], want, 0)
	}
	if OnDouble() && calls("cudnnBackendExecute", func() { withGradients(gpu, f, in...) }) != 3+3+1 {
		t.Error("want three parts, but for the weight's gradient")
	}
}

// On a card, this shows whether cuDNN has engines that keep gox's rules within the workspace.
func TestTheLibrariesTakeResNet50(t *testing.T) {
	gpu := needLibrary(t, driver.DNNLibrary)
	stream, batch, shrink := cuda.StreamOf((*pool.Device)(gpu)), 64, 1
	if OnDouble() {
		batch, shrink = 1, 16
	}
	for _, l := range []struct{ in, side, out, kernel, stride int }{
		{3 * shrink, 224 / shrink, 64, 7, 2}, {64, 56, 64, 3, 1}, {64, 56, 256, 1, 1}, {256, 56, 512, 1, 2}, {128, 56, 128, 3, 2},
		{512, 28, 128, 1, 1}, {256, 14, 256, 3, 1}, {1024, 14, 256, 1, 1}, {512, 7, 512, 3, 1}, {512, 7, 2048, 1, 1},
	} {
		axis := window.Axis{Size: l.side, Kernel: l.kernel, Stride: l.stride, Padding: l.kernel / 2, Dilation: 1}
		conv := window.Conv{Batch: batch, In: l.in / shrink, Out: l.out / shrink, Groups: 1, H: axis, W: axis}
		var held []*tensor.Tensor
		view := func(x *tensor.Tensor) array.View {
			o := core.Pin("test", (*core.Tensor)(x))
			o.Unpin()
			held = append(held, x)
			return o.View
		}
		on := tensor.On(gpu).Of(tensor.BFloat16)
		operands := [3]array.View{view(on.Ones(batch * conv.In * conv.InPlane())), view(on.Ones(conv.Out * conv.Depth())), view(on.Ones(batch * conv.Out * conv.OutPlane()))}
		for computed := range operands {
			c := cuda.Convolution{Computed: computed, DType: array.BFloat16, Conv: conv, Depth: window.Axis{Size: 1, Kernel: 1, Stride: 1, Dilation: 1}}
			work := view(bytesOn(gpu, c.Workspace()))
			if !c.ByLibrary(stream, operands, array.View{}, cuda.Workspace{Base: cuda.Addr(&work), Bytes: work.Bytes()}) {
				t.Errorf("operand %d of %+v was declined", computed, l)
			}
		}
		tensor.WaitAll()
		for _, x := range held {
			x.Free()
		}
	}
}

func TestBatchNormMakesNoCopyOfHalves(t *testing.T) {
	gpu := fresh(t, 0)
	// Planes of each width of pack, and a batch that is summed in parts.
	for _, shape := range [][]int{{3, 5, 4, 4}, {3, 5, 2, 6}, {3, 5, 7, 7}, {9, 4}, {8, 2, 64, 64}} {
		for i, dtype := range []tensor.DType{tensor.BFloat16, tensor.Float16, tensor.BFloat16, tensor.Float16} {
			x, weight, bias := tensor.Randn(shape...).Add(9).As(dtype), tensor.Randn(shape[1]), tensor.Randn(shape[1])
			var layer *nn.BatchNorm
			f := func(in []*tensor.Tensor) *tensor.Tensor {
				layer = nn.NewBatchNorm(shape[1])
				nn.To(layer, in[0].Device())
				nn.SetTraining(layer, i < 2)
				layer.Weight, layer.Bias = in[1], in[2]
				return layer.Forward(in[0])
			}
			want, what := withGradients(storage.CPU(0), f, x, weight, bias), fmt.Sprint(dtype, shape, i < 2)
			for k, got := range withGradients(gpu, f, x, weight, bias) {
				near(t, what, got, want[k], map[tensor.DType]float64{tensor.BFloat16: 0x1p-7, tensor.Float16: 0x1p-10, tensor.Float32: 1e-5}[got.DType()])
			}
			if x = x.To(gpu); x.Size() > 1<<15 && i < 2 {
				storage.Collect()
				(*pool.Device)(gpu).ResetPeak()
				y := layer.Forward(x)
				want := cuda.BatchNormWorkspace(attr.BatchNorm{Size: 8, Channels: 2, Plane: 64 * 64, Training: true}) + 2*2*4
				if s := gpu.Stats(); s.Peak-s.Live != want {
					t.Errorf("%s: got %d bytes for a moment, want %d for the sums and the statistics", what, s.Peak-s.Live, want)
				}
				runtime.KeepAlive([]any{x, y, layer})
			}
		}
	}
}

func TestConvolutionsAreReplayedInAGraph(t *testing.T) {
	gpu := needLibrary(t, driver.DNNLibrary)
	weight, bias := whole(tensor.BFloat16, 8, 8, 3, 3), whole(tensor.BFloat16, 8)
	f := func(x, weight, bias *tensor.Tensor) *tensor.Tensor {
		// The double declines the second, whose padding is uneven.
		return nn.Convolve(nn.Convolve(x, weight, bias).Sign(), weight.Slice(3, 0, 2), nil, nn.SamePadding())
	}
	routine, onGPU := new(cuda.Routine), []*tensor.Tensor{weight.To(gpu), bias.To(gpu)}
	for i := range 4 {
		x := whole(tensor.BFloat16, 2, 8, 7, 7)
		var got *tensor.Tensor
		moved := x.To(gpu)
		replay := func() { streamOf(gpu).Replay(routine, func() { got = f(moved, onGPU[0], onGPU[1]) }) }
		if i < 2 || !OnDouble() {
			replay()
		} else if work := Count(t, replay); work != (Work{Graphs: 1}) {
			t.Errorf("pass %d: got %+v, want one graph", i, work)
		}
		near(t, fmt.Sprint("pass ", i), got, f(x, weight, bias), 0)
	}
}

func TestAStepOfAConvolutionalNetworkWidensNothing(t *testing.T) {
	NeedDouble(t)
	gpu := needLibrary(t, driver.DNNLibrary)
	x, weight, bias := whole(tensor.BFloat16, 2, 8, 9, 9), whole(tensor.BFloat16, 8, 8, 3, 3), whole(tensor.BFloat16, 8)
	in, pooling, norm := []*tensor.Tensor{x.To(gpu), weight.To(gpu), bias.To(gpu)}, nn.NewMaxPool2D(2), nn.NewBatchNorm(8)
	nn.To(norm, gpu)
	nn.SetTraining(norm, true)
	kernels := func(params int, f func() *tensor.Tensor) int {
		return Count(t, func() { tensor.Grad(in[:params], func() *tensor.Tensor { return f().Tanh().Sum() }) }).Kernels
	}
	convolved := func() *tensor.Tensor { return nn.Convolve(in[0], in[1], in[2]) }
	base := kernels(3, convolved)
	for what, c := range map[string]struct{ got, want int }{
		"a bias":     {base - kernels(2, func() *tensor.Tensor { return nn.Convolve(in[0], in[1], nil) }), 2 + 1},
		"pooling":    {kernels(3, func() *tensor.Tensor { return pooling.Forward(convolved()) }) - base, 1 + 2},
		"batch norm": {kernels(3, func() *tensor.Tensor { return norm.Forward(convolved()) }) - base, 2 + 1 + 2},
	} {
		if c.got != c.want {
			t.Errorf("%s takes %d kernels, forward and back, want %d", what, c.got, c.want)
		}
	}
}
