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
)

func needBLAS(t *testing.T) *storage.Device {
	gpu := fresh(t, 0)
	if _, err := driver.BLASLibrary(); err != nil && OnDouble() {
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
			dtype, tolerance := tensor.Float32, 1e-5 // TF32 would be out by 1e-3
			if (i+choice/3)%2 == 0 {
				dtype, tolerance = tensor.Float64, 1e-13
			}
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
				near(t, what, c.Sub(want.To(gpu)).Add(1), tensor.Of(dtype).Ones(batch, m, n), tolerance*float64(k))
			} else if near(t, what+", declined", c, old, 0); max(picks[0], picks[1], picks[2]) < 3 {
				t.Errorf("%s: declined", what)
			}
		}
	}
}

func TestMatMulUsesBLASOrDoesWithout(t *testing.T) {
	NeedDouble(t)
	gpu := needBLAS(t)
	x := tensor.Randn(200, 200)
	onGPU, want := x.To(gpu), x.MatMul(x)
	before := Calls("cublasSgemm")
	(*pool.Device)(gpu).ResetPeak()
	got := onGPU.MatMul(onGPU)
	if near(t, "by cuBLAS", got, want, 1e-5); Calls("cublasSgemm") != before+1 {
		t.Errorf("got %d calls of cuBLAS, want 1", Calls("cublasSgemm")-before)
	}
	if s, least := gpu.Stats(), cuda.BLASWorkspace(array.Float32, 200, 200, 200); s.Live != 2*160_000 || s.Peak-s.Live < least {
		t.Errorf("got %+v, want a peak with a workspace of %d bytes", s, least)
	}

	const allocFailed = 3
	Fail(t, "cublasSgemm", 0, 1, allocFailed)
	near(t, "after cuBLAS failed", onGPU.MatMul(onGPU), want, 1e-5)
}
