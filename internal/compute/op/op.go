// Package op has one record for each op. Eager calls and graphs share them.
//
// A record is a type with a shape rule, Infer. Its fields are the op's attributes, and
// its other methods say what else is true of it:
//
//	CPUKernel, GPUKernel, Viewer   how it is computed
//	CPUWorkspacer, GPUWorkspacer   the scratch memory that it needs
//	HalfKernel, Divisible          how it avoids float32 copies of halves
//	Autocaster                     what Autocast converts its inputs to
//	Overwriter                     that its result may take an input's place
//	Differentiable                 its gradient, as other ops, and what that saves
//
// An element-wise function is a [Func] instead, and a reduction a [Reduction]. If the
// comment of one starts "Name returns", it is also that of a method of tensor.Tensor.
// The method's parameters are of type any, unless a line such as
// "//gox:params slope float64" gives them.
//
// go generate registers every record, under the name of its type or variable unless it
// has a Name method, writes those methods of Tensor, and puts each Func in the GPU's kernels.
//
// Invariants:
//   - An op is immutable and holds no tensor.
//   - Its outputs depend only on its attributes and inputs, so it can be run
//     again: a random draw carries its stream as an attribute.
//   - A kernel writes only to its outputs and workspace.
//   - Everything but a kernel works on specs, without data.
//   - Misuse panics with an *errs.Error.
package op

import (
	"maps"
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cuda"
)

//go:generate go run ../generate

// An Op is an operation together with its attributes.
type Op interface {
	// Name is what errors call it, and is unique among records.
	Name() string
	// Infer checks the inputs and declares the outputs.
	Infer(s *Inference)
}

// A CPUKernel computes its outputs in host memory. It is not called if they are
// all empty.
type CPUKernel interface {
	CPU(r *Run)
}

// A CPUWorkspacer needs scratch memory for its CPU kernel.
type CPUWorkspacer interface {
	// CPUWorkspace returns bytes. The input specs are those after conversion.
	CPUWorkspace(in, out []array.Spec) int64
}

// A GPUKernel is a CPUKernel for a GPU's memory. It queues its work on the stream.
// A kernel that only calls others, through the Run, serves as both.
type GPUKernel interface {
	GPU(r *Run)
}

// A GPUWorkspacer needs scratch memory for its GPU kernel.
type GPUWorkspacer interface {
	GPUWorkspace(in, out []array.Spec) int64
}

// A Vetter refuses some values of an input that seldom changes. Its CPU kernel looks for
// them. On a GPU that would wait at every call, so whoever launches the kernel calls Vet,
// unless the input has passed since it was last written.
type Vetter interface {
	// Vetted returns which input that is, or -1 for none.
	Vetted() int
	Vet(s *cuda.Stream, in array.View)
}

// A Batcher is an update whose GPU kernel can share a launch with others.
type Batcher interface {
	// Batch adds it. The first inputs are also the outputs.
	Batch(b *cuda.Batch, in []array.View)
}

// NoGPUKernel returns the error of an op that a GPU cannot run. what is the case
// that it cannot, such as a dtype, or empty for all.
func NoGPUKernel(name, what string) *errs.Error {
	if what != "" {
		what = " for " + what
	}
	return errs.Errorf(name, errs.ErrDevice, "there is no GPU kernel%s; move the tensors to the CPU with To(storage.CPU(0))", what)
}

// A Viewer has one output, which shares the memory of its one input.
type Viewer interface {
	// View lays out a result of the given shape over in. If it reports false,
	// it is asked again with a dense copy.
	View(in array.View, shape []int) (strides []int, offset int, ok bool)
}

// An Overwriter's kernel may be given an input as its one output, if they have
// the same spec. Such a kernel cannot fail half way, and accepts an output of
// any layout unless it asked for a dense input.
type Overwriter interface {
	MayOverwrite(in []array.Spec) bool
}

// A Run is one call of a kernel. Unless the op is run in place, the outputs are
// fresh and dense. The kernel may change the slices, but must not keep them.
type Run struct {
	Ctx     *callctx.Context // for the interrupt
	In, Out []array.View
	Work    []byte // pooled scratch memory, aligned to 64 bytes, with undefined contents

	Stream  *cuda.Stream // nil on the CPU
	GPUWork cuda.Workspace
	Late    *cuda.Late // unless it is nil, checks of the data need not wait
}

var registered = map[string]Op{}

// register lists a record, so that files can name it and the conformance table be held to it.
// One whose name depends on its attributes registers those other than the zero value itself.
func register(o Op) {
	if registered[o.Name()] != nil {
		panic("op: two records are named " + o.Name())
	}
	registered[o.Name()] = o
}

// Lookup returns the record with a name, without its attributes, or nil.
func Lookup(name string) Op { return registered[name] }

// Names returns the name of every record, sorted.
func Names() []string { return slices.Sorted(maps.Keys(registered)) }
