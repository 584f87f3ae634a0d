package gemm

import (
	"github.com/gox-notebook/gox/internal/cpu/isa"
	"github.com/gox-notebook/gox/internal/cpu/vec"
)

// PanelWidth returns the columns in a panel: one cache line's worth.
func PanelWidth[T vec.Float]() int { return 64 / isa.Size[T]() }

// Panels is a block of B cut into strips of PanelWidth columns. Element (k, j) of
// strip p is at Data[Offset+p*PanelStride+k*RowStride+j]. Columns past the
// block's last are never read.
type Panels[T vec.Float] struct {
	Data                           []T
	Offset, RowStride, PanelStride int
}

// PanelsSize returns the elements that NewPanels needs for a depth×cols block.
func PanelsSize[T vec.Float](depth, cols int) int {
	return (depth + 1) * roundUp(cols, PanelWidth[T]())
}

// NewPanels lays out buffer as the panels that multiply fastest. A spare row in
// each keeps them from competing for the same cache sets.
func NewPanels[T vec.Float](buffer []T, depth int) Panels[T] {
	width := PanelWidth[T]()
	return Panels[T]{buffer, 0, width, (depth + 1) * width}
}

func rowMajorPanels[T vec.Float](b Matrix[T]) Panels[T] {
	return Panels[T]{b.Data, b.Offset, b.RowStride, PanelWidth[T]()}
}

// pack copies a depth×cols block of b into buffer.
func pack[T vec.Float](buffer []T, b Matrix[T], depth, cols int) Panels[T] {
	buffer = buffer[:PanelsSize[T](depth, cols)]
	panels, width, size := NewPanels(buffer, depth), PanelWidth[T](), isa.Size[T]()
	if isa.AVX2 && b.ColStride == 1 {
		packAVX2(isa.Start(buffer), panels.PanelStride*size, isa.Addr(&b.Data[b.Offset]), b.RowStride*size, depth, cols*size)
		return panels
	}
	for j := 0; j < cols; j += width {
		copyMatrix(buffer[j/width*panels.PanelStride:], width, b.from(0, j), depth, min(width, cols-j))
	}
	return panels
}

// Copy copies rows×cols elements of src, at least one, to the row-major dst.
func Copy[T vec.Float](dst []T, dstStride int, src Matrix[T], rows, cols int) {
	src.mustHold("the source", rows, cols)
	copyMatrix(dst, dstStride, src, rows, cols)
}

// copyMatrix copies rows×cols elements of src to the row-major dst.
func copyMatrix[T vec.Float](dst []T, dstStride int, src Matrix[T], rows, cols int) {
	size := isa.Size[T]()
	_ = dst[(rows-1)*dstStride+cols-1]
	j := 0
	if lanes, tall := 32/size, rows&^(16/size-1); isa.AVX2 && src.RowStride == 1 && tall > 0 {
		for ; j+lanes <= cols; j += lanes {
			transposeAVX2(isa.Addr(&dst[j]), dstStride*size, isa.Addr(&src.Data[src.index(0, j)]), src.ColStride*size, tall*size, isa.Wide[T]())
		}
		for i := tall; i < rows; i++ {
			copyStrided(dst, i*dstStride, 1, src.Data, src.index(i, 0), src.ColStride, j)
		}
	}
	if max(src.RowStride, -src.RowStride) < max(src.ColStride, -src.ColStride) {
		for ; j < cols; j++ {
			copyStrided(dst, j, dstStride, src.Data, src.index(0, j), src.RowStride, rows)
		}
	} else if j < cols {
		for i := range rows {
			copyStrided(dst, i*dstStride+j, 1, src.Data, src.index(i, j), src.ColStride, cols-j)
		}
	}
}

func copyStrided[T vec.Float](dst []T, to, dstStride int, src []T, from, srcStride, n int) {
	for range n {
		dst[to] = src[from]
		to += dstStride
		from += srcStride
	}
}
