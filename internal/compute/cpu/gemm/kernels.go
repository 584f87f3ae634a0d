package gemm

import (
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

// This file picks the assembly for the instruction set. It branches, since a call
// through a function value would move the callers' stack buffers to the heap.

func vectorized() bool { return isa.AVX2 || isa.NEON }

// TileWidth returns the columns of C that the innermost loop keeps in registers.
// It is a multiple of PanelWidth, and blocks are best cut at multiples of it.
func TileWidth[T vec.Float]() int {
	if isa.AVX512 {
		return 4 * PanelWidth[T]()
	}
	return PanelWidth[T]()
}

func tileKernel(a *byte, aRow, aCol int, b *byte, bRow, bPanel int, c *byte, cRow, rows, width, depth int, accumulate, wide bool) {
	switch {
	case isa.AVX512:
		tilesAVX512(a, aRow, aCol, b, bRow, bPanel, c, cRow, rows, width, depth, accumulate, wide)
	case isa.AVX2:
		tilesAVX2(a, aRow, aCol, b, bRow, bPanel, c, cRow, rows, width, depth, accumulate, wide)
	default:
		tilesNEON(a, aRow, aCol, b, bRow, bPanel, c, cRow, rows, width, depth, accumulate, wide)
	}
}

// dotKernelRows returns the most rows of y that dotKernel takes.
func dotKernelRows() int {
	switch {
	case isa.AVX512:
		return 6
	case isa.AVX2:
		return 3
	}
	return 4
}

func dotKernel(out *byte, outRow int, x *byte, xRow, fours int, y *byte, yRow, yRows, length int, accumulate, wide bool) {
	switch {
	case isa.AVX512:
		dotsAVX512(out, outRow, x, xRow, fours, y, yRow, yRows, length, accumulate, wide)
	case isa.AVX2:
		dotsAVX2(out, outRow, x, xRow, fours, y, yRow, yRows, length, accumulate, wide)
	default:
		dotsNEON(out, outRow, x, xRow, fours, y, yRow, yRows, length, accumulate, wide)
	}
}

func packKernel(dst *byte, dstPanel int, src *byte, srcRow, rows, width int) {
	switch {
	case isa.AVX512:
		packAVX512(dst, dstPanel, src, srcRow, rows, width)
	case isa.AVX2:
		packAVX2(dst, dstPanel, src, srcRow, rows, width)
	default:
		packNEON(dst, dstPanel, src, srcRow, rows, width)
	}
}

type transposer int

const (
	noTransposer transposer = iota
	transposerAVX2
	transposerAVX512
	transposerNEON
)

// transposerFor returns the widest kernel whose block fits a result of this size,
// and the size of that block. All are in bytes.
func transposerFor(height, width int) (t transposer, blockHeight, blockWidth int) {
	switch {
	case isa.AVX512 && min(height, width) >= 64:
		return transposerAVX512, 64, 64
	case isa.AVX2 && height >= 16 && width >= 32:
		return transposerAVX2, 16, 32
	case isa.NEON && height >= 16 && width >= 32:
		return transposerNEON, 16, 32
	}
	return noTransposer, 0, 0
}

func (t transposer) run(dst *byte, dstRow int, src *byte, srcRow, width int, wide bool) {
	switch t {
	case transposerAVX512:
		transposeAVX512(dst, dstRow, src, srcRow, width, wide)
	case transposerAVX2:
		transposeAVX2(dst, dstRow, src, srcRow, width, wide)
	default:
		transposeNEON(dst, dstRow, src, srcRow, width, wide)
	}
}
