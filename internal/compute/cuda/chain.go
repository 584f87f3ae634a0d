package cuda

import (
	"slices"

	"github.com/gox-notebook/gox/internal/compute/array"
)

// As Family and Source in kernels/chain.cu.
const (
	floatsFamily = iota
	floats4Family
	compareFamily
	doublesFamily
	chooseFamily
	convertFamily

	absentSource   = 253
	constantSource = 254
	previousSource = 255
)

var families = map[string]uint8{"floats": floatsFamily, "floats4": floats4Family, "compare": compareFamily, "doubles": doublesFamily}

const (
	chainThreads = 128
	chainSlots   = 14
)

// A Link is an element-wise op on floats, as a Chain runs it.
type Link struct {
	family, function uint8
	computed, dtype  array.DType    // the second is the result's
	constants        []array.Scalar // for each operand, or none where that is an input
}

// Link returns the function for operands of the dtype, as Map takes that, or false if no chain can run it.
func (f *Forms) Link(dtype, result array.DType, constants []array.Scalar) (Link, bool) {
	form := f.of[dtype]
	if !dtype.IsFloat() || form.kernel == nil || f.domain == Probabilities {
		return Link{}, false
	}
	family, ok := families[form.kernel.module]
	return Link{family, uint8(form.code), dtype.Computed(), result, constants}, ok
}

// WhereLink returns Where, or false if no chain can run it.
func WhereLink(dtype array.DType, constants []array.Scalar) (Link, bool) {
	for i, c := range constants {
		if c.DType() != 0 && dtype.IsHalf() {
			constants[i] = c.View(dtype).Scalar()
		}
	}
	return Link{chooseFamily, 0, dtype.Computed(), dtype, constants}, dtype.IsFloat() && constants[0].DType() == 0
}

// CopyLink returns Copy, or false if no chain can run it.
func CopyLink(to, from array.DType) (Link, bool) {
	return Link{convertFamily, 0, to.Computed(), to, make([]array.Scalar, 1)}, to.IsFloat() && (from == array.Bool || from.Computed() == to.Computed())
}

// A Step is a link in its place. Values are numbered with the chain's inputs first, and then each step's result.
type Step struct {
	Link
	In []int
}

// A Chain is element-wise ops whose results have one shape, which one launch computes with the same bits
// as theirs. What passes between them stays on the chip.
type Chain struct {
	links    []chainLink
	computed array.DType
}

// NewChain returns nil if the steps are more than a launch can take.
func NewChain(shape []int, inputs int, steps []Step) *Chain {
	var most chainArgs
	rank := len(slices.DeleteFunc(slices.Clone(shape), func(n int) bool { return n == 1 }))
	if rank > len(most.axes) || inputs > len(most.inputs) || len(steps) > len(most.links) {
		return nil
	}
	lastUse, slotOf := make([]int, inputs+len(steps)), make([]uint8, inputs+len(steps))
	for i, step := range steps {
		for _, v := range step.In {
			lastUse[v] = i
		}
	}
	var busyUntil [chainSlots]int // the last step that reads it
	for v := range inputs {
		slotOf[v], busyUntil[v] = uint8(v), lastUse[v]
	}
	c := &Chain{computed: steps[0].computed}
	for i, step := range steps {
		link, in := chainLink{family: step.family, function: step.function, dtype: uint8(step.dtype), slot: absentSource}, step.In
		for o := range link.sources {
			switch {
			case o >= len(step.constants):
				link.sources[o] = absentSource
			case step.constants[o].DType() != 0:
				link.sources[o], link.constant[o] = constantSource, step.constants[o].Bits(c.computed)
			case i > 0 && in[0] == inputs+i-1:
				link.sources[o], in = previousSource, in[1:]
			default:
				link.sources[o], in = slotOf[in[0]], in[1:]
			}
		}
		slot := slices.IndexFunc(busyUntil[:], func(last int) bool { return last <= i })
		if own := inputs + i; step.computed != c.computed || lastUse[own] > i+1 && slot < 0 {
			return nil
		} else if lastUse[own] > i+1 {
			link.slot, slotOf[own], busyUntil[slot] = uint8(slot), uint8(slot), lastUse[own]
		}
		c.links = append(c.links, link)
	}
	return c
}

// Run stores the results of the steps that stored lists in the dense views out. The inputs are
// broadcast. One may share memory with a result only if it has the same layout.
func (c *Chain) Run(s *Stream, stored []int, out, in []array.View) {
	k, run := chainFloatsKernel, 4
	if c.computed == array.Float64 {
		k, run = chainDoublesKernel, 1
	}
	args := chainArgs{inputCount: int32(len(in)), linkCount: int32(len(c.links))}
	copy(args.links[:], c.links)

	// Neighbouring axes are joined where every input allows it.
	sizes, rank := make([]int, 0, len(args.axes)), out[0].Rank()
	for axis, size := range slices.Backward(out[0].Shape) {
		last := len(sizes) - 1
		joins := last >= 0
		for i := 0; joins && i < len(in); i++ {
			joins = int64(in[i].BroadcastStride(axis, rank)) == args.inputs[i].stride[last]*int64(sizes[last])
		}
		if size != 1 && joins {
			sizes[last] *= size
		} else if size != 1 {
			for i := range in {
				args.inputs[i].stride[last+1] = int64(in[i].BroadcastStride(axis, rank))
			}
			sizes = append(sizes, size)
		}
	}
	if len(sizes) == 0 {
		sizes = append(sizes, 1)
	}
	holdsQuads := func(v *array.View) bool { return Addr(v)%Ptr(min(4*v.DType.Size(), 16)) == 0 }
	for i := range in {
		to := &args.inputs[i]
		to.at, to.dtype = Addr(&in[i]), int32(in[i].DType)
		to.aligned = int32(flag(to.stride[0] == 1 && holdsQuads(&in[i]) && !slices.ContainsFunc(to.stride[1:], func(n int64) bool { return n%4 != 0 })))
	}
	aligned := len(sizes) == 1 || sizes[0]%4 == 0
	for i, step := range stored {
		args.links[step].out, aligned = Addr(&out[i]), aligned && holdsQuads(&out[i])
	}
	args.width, args.rank, args.aligned = int64(sizes[0]), int32(len(sizes)), int32(flag(aligned))
	sizes[0] = ceilDiv(sizes[0], run)
	for axis, size := range sizes {
		args.axes[axis] = divisorOf(size)
	}
	args.count = int64(array.Product(sizes))
	launchBlocks(s, k, ceilDiv(int(args.count), chainThreads), chainThreads, &args)
}
