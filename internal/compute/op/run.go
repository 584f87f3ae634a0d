package op

import (
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// These let eager calls and plans run an op without knowing the kind of device.

// CheckKernel panics, in the given name, unless that kind of device can run o.
func CheckKernel(name string, o Op, kind pool.Kind) {
	if kind == pool.KindGPU {
		if _, ok := o.(GPUKernel); !ok {
			panic(NoGPUKernel(name, ""))
		}
	} else if _, ok := o.(CPUKernel); !ok {
		panic(errs.Errorf(name, errs.ErrDevice, "there is no kernel for the CPU"))
	}
}

// WorkspaceOf returns the bytes of scratch memory that o's kernel needs.
func WorkspaceOf(o Op, kind pool.Kind, in, out []array.Spec) int64 {
	if kind == pool.KindGPU {
		if needs, ok := o.(GPUWorkspacer); ok {
			return needs.GPUWorkspace(in, out)
		}
	} else if needs, ok := o.(CPUWorkspacer); ok {
		return needs.CPUWorkspace(in, out)
	}
	return 0
}

// StreamOf returns the Stream of a Run on the device.
func StreamOf(device *pool.Device) *cuda.Stream {
	if device.Kind() == pool.KindCPU {
		return nil
	}
	return cuda.StreamOf(device)
}

// SetWork gives the kernel its workspace.
func (r *Run) SetWork(base unsafe.Pointer, bytes int64) {
	r.Work = cpu.Workspace{Base: base, Bytes: bytes}
	r.GPUWork = cuda.Workspace{Base: cuda.Ptr(uintptr(base)), Bytes: bytes}
}

// Launch calls o's kernel, which CheckKernel has found.
func (r *Run) Launch(o Op) {
	if r.Stream != nil {
		o.(GPUKernel).GPU(r)
	} else {
		o.(CPUKernel).CPU(r)
	}
}

// Copy stores src in dst, broadcast and converted. Both are on the run's device.
func (r *Run) Copy(dst, src array.View) {
	if r.Stream == nil {
		cpu.Copy(r.Ctx, dst, src)
	} else if dst.Len() > 0 {
		cuda.Copy(r.Stream, dst, src)
	}
}

// optional returns an input, or the zero View if there is no such input.
func (r *Run) optional(input int) array.View {
	if input < 0 || input >= len(r.In) {
		return array.View{}
	}
	return r.In[input]
}

func (r *Run) layers() cpu.Layers { return cpu.LayersOf(r.Out[0].DType) }
