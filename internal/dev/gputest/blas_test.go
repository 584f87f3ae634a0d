//go:build cuda

package gputest

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/device/driver"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
)

var floatTypes = []tensor.DType{tensor.Float32, tensor.Float64, tensor.Float16, tensor.BFloat16}

func needBLAS(t *testing.T) *storage.Device { return needLibrary(t, driver.BLASLibrary) }

func needLibrary(t *testing.T, load func() (driver.Library, error)) *storage.Device {
	gpu := fresh(t, 0)
	if card, _ := driver.Describe(0); card.Major < 8 {
		t.Skip("the libraries take bfloat16 from compute capability 8.0")
	}
	if _, err := load(); err != nil && OnDouble() {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	return gpu
}

// layouts make a batch of matrices. The last has no leading dimension.
var layouts = []func(on tensor.Maker, batch, rows, columns int) *tensor.Tensor{
	func(on tensor.Maker, b, r, c int) *tensor.Tensor { return on.Randn(b, r, c) },
	func(on tensor.Maker, b, r, c int) *tensor.Tensor { return on.Randn(b, c, r).T() },
	func(on tensor.Maker, b, r, c int) *tensor.Tensor {
		return on.Randn(b, r+1, c+3).Slice(1, 1, r+1).Slice(2, 1, c+1)
	},
	func(on tensor.Maker, b, r, c int) *tensor.Tensor { return on.Randn(b, r, 2*c).SliceStep(2, 0, 2*c, 2) },
}

func TestBLASTakesEveryLayoutThatItCan(t *testing.T) {
	gpu, cpu := needBLAS(t), storage.CPU(0)
	// TF32 would be out by 1e-3.
	tolerances := map[tensor.DType]float64{tensor.Float32: 1e-5, tensor.Float64: 1e-13, tensor.Float16: 1e-3, tensor.BFloat16: 8e-3}
	stream := cuda.StreamOf((*pool.Device)(gpu))
	var held []*tensor.Tensor
	defer func() { runtime.KeepAlive(held) }()
	view := func(x *tensor.Tensor) *array.View {
		o := core.Pin("test", (*core.Tensor)(x))
		o.Unpin()
		held = append(held, x)
		return &o.View
	}
	matrix := func(x *tensor.Tensor) cuda.Matrix {
		v := view(x)
		return cuda.Matrix{Ptr: cuda.Addr(v), Batch: v.Strides[0], Row: v.Strides[1], Col: v.Strides[2]}
	}
	tensor.Seed(1)
	for i, size := range [][4]int{{1, 5, 7, 3}, {3, 4, 2, 6}, {1, 1, 7, 3}, {2, 5, 1, 3}, {2, 5, 7, 1}, {1, 1, 1, 9}, {1, 33, 65, 700}} {
		batch, m, n, k := size[0], size[1], size[2], size[3]
		for choice := range 64 {
			dtype := floatTypes[(i+choice/3)%len(floatTypes)]
			on, picks := tensor.On(gpu).Of(dtype), []int{choice % 4, choice / 4 % 4, choice / 16}
			if k > 100 && choice > 5 {
				break
			}
			a, b, c := layouts[picks[0]](on, batch, m, k), layouts[picks[1]](on, batch, k, n), layouts[picks[2]](on, batch, m, n)
			if choice%5 == 0 {
				b = b.Slice(0, 0, 1).Expand(batch, k, n)
			}
			g := cuda.Gemm{DType: array.DType(dtype), M: m, N: n, K: k, Batch: batch, A: matrix(a), B: matrix(b), C: matrix(c)}
			old := c.To(cpu)
			want := a.To(cpu).MatMul(b.To(cpu))
			work := view(bytesOn(gpu, cuda.BLASWorkspace(g.DType, m, n, k)))
			done := stream.BLAS(&g, cuda.Workspace{Base: cuda.Addr(work), Bytes: work.Bytes()})
			what := fmt.Sprintf("sizes %v in layouts %v", size, picks)
			if done {
				wide := tensor.On(gpu).Of(tensor.Float64).Ones(batch, m, n)
				near(t, what, c.Sub(want.To(gpu)).Add(wide), wide, tolerances[dtype]*float64(k))
			} else if near(t, what+", declined", c, old, 0); max(picks[0], picks[1], picks[2]) < 3 && picks[2] != 1 { // no op has a column-major result
				t.Errorf("%s: declined", what)
			}
		}
	}
}

// calls returns how often f calls a function of the double.
func calls(call string, f func()) int {
	before := Calls(call)
	f()
	return Calls(call) - before
}

// whole returns small whole numbers, whose sums are exact in any order.
func whole(dtype tensor.DType, shape ...int) *tensor.Tensor {
	return tensor.Of(dtype).RandInt(-3, 4, shape...)
}

func TestALinearLayerIsOneCallOnPooledWorkspace(t *testing.T) {
	NeedDouble(t)
	gpu := needBLAS(t)
	for _, dtype := range floatTypes {
		x, weight, bias := whole(dtype, 64, 320), whole(dtype, 128, 320), whole(dtype, 128).Mul(0.25)
		in := []*tensor.Tensor{x.To(gpu), weight.To(gpu), bias.To(gpu)}
		storage.Collect()
		(*pool.Device)(gpu).ResetPeak()
		before := gpu.Stats().Live
		var got *tensor.Tensor
		work := Count(t, func() { got = nn.Affine(in[0], in[1], in[2]) })
		if near(t, dtype.String(), got, nn.Affine(x, weight, bias), 0); work != (Work{Kernels: 1}) {
			t.Errorf("%v: got %+v, want one call", dtype, work)
		}
		s, workspace := gpu.Stats(), cuda.MatMulWorkspace(cuda.Products{DType: array.DType(dtype), Batch: 1, M: 64, N: 128, K: 320})
		if s.Live-before != int64(64*128*array.DType(dtype).Size()) || s.Peak-s.Live != workspace {
			t.Errorf("%v: got %+v after %d, want the result and a workspace of %d bytes", dtype, s, before, workspace)
		}
		if n := calls("cublasLtMatmulAlgoGetHeuristic", func() { nn.Affine(in[0], in[1], in[2].Clone()) }); n != 0 {
			t.Errorf("%v: the algorithm was chosen again", dtype)
		}
		// The double has no epilogue for such a bias.
		shifted := tensor.Concat(0, in[2].Slice(0, 0, 1), in[2]).Slice(0, 1, 129)
		if n := calls("cublasLtMatmul", func() { got = nn.Affine(in[0], in[1], shifted) }); n != 1 {
			t.Errorf("%v: got %d calls with a misaligned bias, want 1", dtype, n)
		}
		near(t, "with a misaligned bias", got, nn.Affine(x, weight, bias), 0)
		runtime.KeepAlive(in)
	}
}

func TestHeadsAreMultipliedWhereTheyLie(t *testing.T) {
	gpu := needBLAS(t)
	x := whole(tensor.BFloat16, 2, 256, 4, 64)
	scores := func(x *tensor.Tensor) *tensor.Tensor { return x.Permute(0, 2, 1, 3).MatMul(x.Permute(0, 2, 3, 1)) }
	near(t, "scores", scores(x.To(gpu)), scores(x), 0)
	if OnDouble() && calls("cublasLtMatmul", func() { scores(x.To(gpu)) }) != 2 {
		t.Error("want a call for each sequence")
	}
}

// side grows, so that each trial has a shape that no library has met.
var side = 40

func TestALibraryMayDeclineButNotForLackOfMemory(t *testing.T) {
	NeedDouble(t)
	gpu := needBLAS(t)
	product := func(x *tensor.Tensor) *tensor.Tensor { return x.MatMul(x) }
	convolution := func(x *tensor.Tensor) *tensor.Tensor {
		return nn.Convolve(x.Reshape(1, 1, x.Shape()[0], -1), x.Slice(0, 0, 3).Slice(1, 0, 3).Reshape(1, 1, 3, 3), nil)
	}
	for _, c := range []struct {
		f                                  func(*tensor.Tensor) *tensor.Tensor
		call, runs                         string
		unsupported, unexplained, noMemory int
	}{
		{product, "cublasLtMatmulAlgoGetHeuristic", "cublasLtMatmul", 15, 14, 3},
		{product, "cublasLtMatmul", "cublasLtMatmul", 15, 13, 3},
		{convolution, "cudnnBackendFinalize", "cudnnBackendExecute", 3000, 4000, 4004},
		{convolution, "cudnnBackendExecute", "cudnnBackendExecute", 3000, 5000, 4004},
	} {
		t.Run(c.call, func(t *testing.T) {
			side++
			check := func(what string, wantRuns int) {
				t.Helper()
				x := whole(tensor.Float16, side, side)
				if n := calls(c.runs, func() { near(t, what, c.f(x.To(gpu)), c.f(x), 0) }); n != wantRuns && wantRuns >= 0 {
					t.Errorf("%s: got %d calls of %s, want %d", what, n, c.runs, wantRuns)
				}
			}
			for _, status := range []int{c.unsupported, c.unexplained} {
				Fail(t, c.call, 0, 1, status)
				check("declined", -1)
				side++
			}
			x := whole(tensor.Float16, side, side).To(gpu)
			Fail(t, c.call, 0, 2, c.noMemory)
			mentions(t, outOfMemory(t, func() { c.f(x) }), "more than the driver has left")
			Occupy(t, 0, 900*mib)
			Fail(t, c.call, 0, 2, c.unexplained)
			mentions(t, outOfMemory(t, func() { c.f(x) }), "more than the driver has left")
			check("with memory", 1)
			Fail(t, c.runs, 0, 1, c.noMemory)
			check("at the second try", 2)
		})
	}
}

func TestPlansAreBounded(t *testing.T) {
	NeedDouble(t)
	x := tensor.On(needBLAS(t)).Ones(2200, 2)
	for rows := range 2200 {
		x.Slice(0, 0, rows+1).MatMul(x.At(0)).Free()
	}
	if kept := Calls("cublasLtMatmulDescCreate") - Calls("cublasLtMatmulDescDestroy"); kept > 2*2048 || Calls("cublasLtMatmulDescDestroy") < 2200-2048 {
		t.Errorf("two GPUs keep %d plans", kept)
	}
}
