// Package vec has the loops over contiguous numbers, in AVX-512, AVX2+FMA or NEON
// assembly where the processor has it and in portable Go elsewhere. The
// element-wise loops are declared in asmgen, which writes them to loops.go.
//
// Invariants:
//   - An element-wise loop covers len(dst) elements, and its inputs are at least
//     that long. An input may be dst itself, but may not overlap it otherwise.
//   - An element's result does not depend on its position, so work can be split anywhere.
//   - NaN propagates, through Min and Max too. Denormals are kept.
//   - The instruction sets agree exactly on single operations. Loops that
//     multiply and add, and the elementary functions, may differ in rounding.
//   - Error bounds are in ulps, the spacing of T at the true result. They hold over the
//     whole range, denormals included, and infinities and NaN are as in package math.
//   - Every loop runs on the calling goroutine, allocates nothing and cannot be
//     preempted or interrupted, so callers hand over large inputs in pieces.
package vec

import "github.com/gox-notebook/gox/internal/compute/cpu/isa"

//go:generate go run ../asmgen
//go:generate go run ../asmgen -neon
//go:generate go run ../asmgen -avx512

// Float is an element type that the kernels support.
type Float = isa.Float

func bytesIn[T Float](x []T) int { return len(x) * isa.Size[T]() }

func flagOf(b bool) uint8 {
	if b {
		return 1
	}
	return 0
}

// choose has no branch to mispredict.
func choose[T Float](condition bool, yes, no T) T { return [2]T{no, yes}[flagOf(condition)] }
