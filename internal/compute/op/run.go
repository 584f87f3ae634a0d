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
	bytes := ownWorkspaceOf(o, kind, in, out)
	if kind == pool.KindGPU && bytes >= 0 {
		return max(bytes, libraryWorkspace(o, in, out))
	}
	return bytes
}

func ownWorkspaceOf(o Op, kind pool.Kind, in, out []array.Spec) int64 {
	if (anyHalf(in) || anyHalf(out)) && !takesHalves(o, kind) {
		if tiles := convTilingOf(o, kind, in); tiles != nil {
			return tiles.workspace()
		}
		return newWidening(o, kind, in, out).workspace()
	}
	return kernelWorkspaceOf(o, kind, in, out)
}

func kernelWorkspaceOf(o Op, kind pool.Kind, in, out []array.Spec) int64 {
	if kind == pool.KindGPU {
		if needs, ok := o.(GPUWorkspacer); ok {
			return needs.GPUWorkspace(in, out)
		}
		return 0
	}
	switch o := o.(type) {
	case CPUWorkspacer:
		return o.CPUWorkspace(in, out)
	case factorisation:
		return cpu.FactoringWorkspace(matricesOf(in[0]).batch, spaceFor(o, in))
	}
	return 0
}

// StreamOf returns the Stream of a Run on the device.
func StreamOf(device *pool.Device) *cuda.Stream {
	if device.Kind() == pool.KindCPU || device.Modelled() {
		return nil
	}
	return cuda.StreamOf(device)
}

// SetWork gives the kernel its workspace.
func (r *Run) SetWork(base unsafe.Pointer, bytes int64) {
	r.Work = unsafe.Slice((*byte)(base), bytes)
	r.GPUWork = cuda.Workspace{Base: cuda.Ptr(uintptr(base)), Bytes: bytes}
}

// Launch calls o's kernel, which CheckKernel has found.
func (r *Run) Launch(o Op) {
	for i := range r.Out {
		if pool.IsModelled(uintptr(r.Out[i].Base)) {
			return
		}
	}
	if r.Stream != nil && r.byLibrary(o) {
		return
	}
	if r.half() != 0 && !takesHalves(o, r.kind()) {
		r.launchWidened(o)
	} else {
		r.launchKernel(o)
	}
}

func (r *Run) launchKernel(o Op) {
	if r.Stream != nil {
		o.(GPUKernel).GPU(r)
	} else {
		o.(CPUKernel).CPU(r)
	}
}

func (r *Run) kind() pool.Kind {
	if r.Stream != nil {
		return pool.KindGPU
	}
	return pool.KindCPU
}

// Copy stores src in dst, broadcast and converted. Both are on the run's device.
func (r *Run) Copy(dst, src array.View) {
	if pool.IsModelled(uintptr(dst.Base)) {
		return
	}
	if r.Stream == nil {
		cpu.Copy(r.Ctx, dst, src)
	} else if dst.Len() > 0 {
		cuda.Copy(r.Stream, dst, src)
	}
}

// axis counts an axis of the first input from the start.
func (r *Run) axis(axis int) int { return array.Wrap(axis, r.In[0].Rank()) }

// optional returns an operand, or the zero View if there is no such operand.
func optional(views []array.View, i int) array.View {
	if i < 0 || i >= len(views) {
		return array.View{}
	}
	return views[i]
}

// fill sets every element of a view on the run's device.
func (r *Run) fill(dst array.View, value array.Scalar) {
	if r.Stream == nil {
		cpu.Fill(r.Ctx, dst, value)
	} else {
		cuda.Fill(r.Stream, dst, value)
	}
}

// A floatRun is a Run on the CPU, on dense floats of type T. A generic function of a
// record and a floatRun is that record's CPU kernel: go generate writes the method.
type floatRun[T array.Float] struct{ *Run }

// in and out return nil for an operand that the op does not have.
func (r floatRun[T]) in(i int) []T  { return elementsOf[T](r.In, i) }
func (r floatRun[T]) out(i int) []T { return elementsOf[T](r.Out, i) }
func (r floatRun[T]) work() []T     { return array.Reinterpret[T](r.Work) }

func elementsOf[T array.Number](views []array.View, i int) []T {
	if i < 0 || i >= len(views) {
		return nil
	}
	return array.Elements[T](views[i])
}

// floatWorkspace returns in bytes what the function for the dtype counts in elements.
func floatWorkspace[S any](dtype array.DType, shape S, f32, f64 func(S) int) int64 {
	switch dtype {
	case array.Float32:
		return 4 * int64(f32(shape))
	case array.Float64:
		return 8 * int64(f64(shape))
	}
	return 0
}
