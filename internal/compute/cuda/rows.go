package cuda

import "github.com/gox-notebook/gox/internal/compute/array"

// longLine is the fewest elements in a row or a line that is worth more launches to share.
const longLine = 16384

// rowParts returns how many blocks share each row, which is 1 unless rows are few and long. See kernels/rows.h.
func rowParts(rows, width int) int {
	const leastShare = 2048
	if rows == 0 || rows > busyBlocks/8 || width < longLine {
		return 1
	}
	return min(busyBlocks/rows, width/leastShare)
}

// mostFolds is of any one kernel.
const mostFolds = 4

// RowsWorkspace returns the bytes that a softmax or a normalisation of so many rows needs.
func RowsWorkspace(rows, width int) int64 {
	if parts := rowParts(rows, width); parts > 1 {
		return room(2*mostFolds*rows*parts, 8)
	}
	return 0
}

// launchRows runs a kernel with so many folds, whose arguments include split. logLanes is for whole rows.
func launchRows[Args any](s *Stream, k *kernel, args *Args, split *rowSplit, rows, width, logLanes, folds int, work Workspace) {
	parts := rowParts(rows, width)
	if parts > 1 && !s.uses(longRowsFamily) {
		parts = 1
	}
	*split = rowSplit{rows: int64(rows), logLanes: int64(logLanes), share: int64(width), parts: divisorOf(parts)}
	if parts == 1 {
		launchTeams(s, k, rows, logLanes, args)
		return
	}
	split.partials, split.logLanes = work.take(2*mostFolds*rows*parts, 8), int64(ceilLog2(blockSize))
	split.share = int64(ceilDiv(ceilDiv(width, parts), warp) * warp)
	for phase := range folds + 1 {
		split.phase = int64(phase)
		launchBlocks(s, k, rows*parts, blockSize, args)
	}
}

func valuesOf(v *array.View) rowValues { return rowValues{Addr(v), int64(v.DType)} }

// reading returns the kernel for some operands, of which the first is not absent.
func (k *byDType) reading(operands ...rowValues) *kernel {
	for _, o := range operands {
		if array.DType(o.dtype).IsHalf() {
			return k[o.dtype]
		}
	}
	return k[operands[0].dtype]
}
