// Package pooling is 2-D max and average pooling, plain and adaptive, and their
// gradients, as in PyTorch, over contiguous planes.
//
// Invariants:
//   - Outputs are overwritten, never read, and overlap no input. No workspace is needed.
//   - Results do not depend on the thread count.
//   - A bad shape or a short slice panics before any assembly runs. Messages for
//     users come from the op's shape rule, not from here.
package pooling

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
	"github.com/gox-notebook/gox/internal/compute/window"
)

//go:generate go run ../asmgen

const (
	taskElements  = 1 << 15 // of the input
	segmentLength = 128
)

// A segment is a few neighbouring outputs of one row.
type segment struct {
	plane         int // where its plane starts in the input
	out           int // where it starts in the output
	rows          window.Taps
	column, count int
}

// visit calls body on each segment of the output rows lo to hi, which count on
// through the planes.
func visit(ctx *callctx.Context, s *window.Pool, lo, hi int, body func(segment)) {
	rows, cols := s.H.Out(), s.W.Out()
	for row := lo; row < hi; row++ {
		g := segment{plane: row / rows * s.InPlane(), rows: s.H.Taps(row % rows)}
		for ; g.column < cols; g.column += segmentLength {
			parallel.Check(ctx)
			g.out, g.count = row*cols+g.column, min(segmentLength, cols-g.column)
			body(g)
		}
	}
}

// forward shares the output's rows among tasks.
func forward(ctx *callctx.Context, s *window.Pool, task func(lo, hi int)) {
	rows := s.H.Out()
	parallel.Ranges(ctx, s.Planes*rows, taskElements*rows/max(1, s.InPlane()), task)
}

// backward gives each task the output rows of whole planes, because windows
// overlap, and first clears those planes of dx.
func backward[T vec.Float](ctx *callctx.Context, s *window.Pool, dx []T, task func(lo, hi int)) {
	parallel.Ranges(ctx, s.Planes, taskElements/max(1, s.InPlane()), func(lo, hi int) {
		for piece := range slices.Chunk(dx[lo*s.InPlane():hi*s.InPlane()], 32*taskElements) {
			parallel.Check(ctx)
			clear(piece)
		}
		task(lo*s.H.Out(), hi*s.H.Out())
	})
}

// checkIfLarge lets an interrupt in between the rows of a large window.
func checkIfLarge(ctx *callctx.Context, rows, cols window.Taps) {
	if rows.Count*cols.Count > 1024 {
		parallel.Check(ctx)
	}
}
