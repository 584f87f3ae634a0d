package cuda

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
)

// fill has each thread make so many elements of the dense view out.
func (a generateArgs) fill(s *Stream, k *kernel, out *array.View, each int) {
	a.out, a.dtype, a.count = Addr(out), int64(out.DType), int64(out.Len())
	launchThreads(s, k, ceilDiv(out.Len(), each), &a)
}

// Arange sets each element of the dense view out to its index.
func Arange(s *Stream, out array.View) { generateArgs{}.fill(s, arangeKernel, &out, 1) }

// Linspace spaces the elements of the dense view out evenly.
func Linspace(s *Stream, out array.View, start, end float64) {
	generateArgs{start: start, end: end, step: attr.LinspaceStep(start, end, out.Len())}.fill(s, linspaceKernel, &out, 1)
}

// Uniform makes the same draws as cpu.Uniform.
func Uniform(s *Stream, out array.View, bits attr.Stream) {
	generateArgs{stream: stream{bits.Seed, bits.Number}}.fill(s, uniformKernels[out.DType], &out, 16/out.DType.Computed().Size())
}

// Normal makes the draws of cpu.Normal, to within the rounding of a float64.
func Normal(s *Stream, out array.View, bits attr.Stream) {
	generateArgs{stream: stream{bits.Seed, bits.Number}}.fill(s, normalKernel, &out, 2)
}

// Integers makes the same draws as cpu.Integers.
func Integers(s *Stream, out array.View, bits attr.Stream, low, high int64) {
	generateArgs{stream: stream{bits.Seed, bits.Number}, low: uint64(low), span: uint64(high - low)}.fill(s, wholeNumbersKernel, &out, 1)
}

// PermutationWorkspace returns the bytes that Permutation needs.
func PermutationWorkspace(n int) int64 { return 2*room(n, 8) + RankWorkspace(1, n, n) }

// Permutation makes the same shuffle as cpu.Permutation.
func Permutation(s *Stream, out array.View, bits attr.Stream, work Workspace) {
	n := out.Len()
	args := shuffleArgs{out: Addr(&out), places: work.take(n, 8), turns: work.take(n, 8), count: int64(n), stream: stream{bits.Seed, bits.Number}}
	launchThreads(s, shufflePlacesKernel, n, &args)
	ranking{out: args.turns, in: args.places, dtype: array.Int64, along: extent{n, strides{1, 1}}, first: n}.run(s, nil, work)
	launchThreads(s, shuffleKernel, n, &args)
}

// Dropout gives element i of the dense view x the stream's draw number first+i.
func Dropout(s *Stream, y, x array.View, rate float64, bits attr.Stream, first int) {
	args := dropoutArgs{out: Addr(&y), in: Addr(&x), dtype: int64(y.DType), count: int64(y.Len()), first: int64(first), stream: stream{bits.Seed, bits.Number}, threshold: uint64(rate * (1 << 32))}
	if rate < 1 {
		args.scale = 1 / (1 - rate)
	}
	launchThreads(s, dropoutKernels[y.DType], ceilDiv(y.Len()+first&3, 4), &args)
}
