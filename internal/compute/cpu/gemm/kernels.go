package gemm

import (
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

func vectorized() bool { return isa.AVX2 || isa.NEON }

// TileWidth returns the columns of C that the innermost loop keeps in registers.
// It is a multiple of PanelWidth, and blocks are best cut at multiples of it.
func TileWidth[T vec.Float]() int {
	if isa.AVX512 {
		return 4 * PanelWidth[T]()
	}
	return PanelWidth[T]()
}

// dotKernelRows returns the most rows of y that dotsVector takes.
func dotKernelRows() int {
	switch {
	case isa.AVX512:
		return 6
	case isa.AVX2:
		return 3
	}
	return 4
}
