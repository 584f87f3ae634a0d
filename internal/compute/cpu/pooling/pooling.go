// Package pooling is 2-D max and average pooling, plain and adaptive, and their
// gradients, as in PyTorch, over contiguous planes.
//
// Invariants:
//   - Outputs are overwritten, never read, and overlap no input. No workspace is needed.
//   - Results do not depend on the thread count.
//   - A bad Shape or a short slice panics before any assembly runs. Messages for
//     users come from the op's shape rule, not from here.
package pooling

import (
	"fmt"
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

//go:generate go run ../asmgen

// An Axis is the input's rows or columns, and how windows are laid along them.
type Axis struct {
	Size int

	// Kernel, Stride and Dilation are at least 1. Padding is added at both ends.
	Kernel, Stride, Padding, Dilation int
	// Ceil keeps a last window that overhangs, unless it starts in the padding.
	Ceil bool

	// Adaptive, if not zero, is the number of windows, which then share the axis
	// as evenly as they can. The fields above, but for Size, are ignored.
	Adaptive int
}

// Out returns the output's length, which is 0 if the kernel does not fit.
func (a Axis) Out() int {
	if a.Adaptive > 0 {
		return a.Adaptive
	}
	room := a.Size + 2*a.Padding - a.Dilation*(a.Kernel-1) - 1
	if a.Ceil {
		room += a.Stride - 1
	}
	if room < 0 {
		return 0
	}
	last := room / a.Stride
	if a.Ceil && last*a.Stride >= a.Size+a.Padding {
		last--
	}
	return last + 1
}

func (a Axis) valid() bool {
	return a.Size >= 0 && (a.Adaptive > 0 || a.Padding >= 0 && min(a.Kernel, a.Stride, a.Dilation) >= 1)
}

// A window is the coordinates first, first+step, ... that lie in the input.
type window struct {
	first, step, count int
	padded             int // the count with those in the padding, but not those beyond it
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func (a *Axis) window(position int) window {
	if a.Adaptive > 0 {
		first := position * a.Size / a.Adaptive
		count := ceilDiv((position+1)*a.Size, a.Adaptive) - first
		return window{first, 1, count, count}
	}
	start := position*a.Stride - a.Padding
	if start >= 0 && start+(a.Kernel-1)*a.Dilation < a.Size {
		return window{start, a.Dilation, a.Kernel, a.Kernel}
	}
	before := func(end int) int { return min(a.Kernel, ceilDiv(max(0, end-start), a.Dilation)) }
	skipped := before(0)
	return window{start + skipped*a.Dilation, a.Dilation, before(a.Size) - skipped, before(a.Size + a.Padding)}
}

// A Shape describes a pooling of Planes images: batch times channels.
type Shape struct {
	Planes int
	H, W   Axis
	// CountPadding divides averages by the window's size with its padding, as
	// PyTorch's count_include_pad does.
	CountPadding bool
}

func (s *Shape) plane() int { return s.H.Size * s.W.Size }

func (s *Shape) mustFit(input, output int) {
	if s.Planes < 0 || !s.H.valid() || !s.W.valid() {
		panic(fmt.Sprintf("pooling: invalid shape %+v", *s))
	}
	got, want := [2]int{input, output}, [2]int{s.Planes * s.plane(), s.Planes * s.H.Out() * s.W.Out()}
	if got != want {
		panic(fmt.Sprintf("pooling: the input and output have %v elements, want %v", got, want))
	}
}

const (
	taskElements  = 1 << 15 // of the input
	segmentLength = 128
)

// A segment is a few neighbouring outputs of one row.
type segment struct {
	plane         int // where its plane starts in the input
	out           int // where it starts in the output
	rows          window
	column, count int
}

// visit calls body on each segment of the output rows lo to hi, which count on
// through the planes.
func (s *Shape) visit(ctx *callctx.Context, lo, hi int, body func(segment)) {
	rows, cols := s.H.Out(), s.W.Out()
	for row := lo; row < hi; row++ {
		g := segment{plane: row / rows * s.plane(), rows: s.H.window(row % rows)}
		for ; g.column < cols; g.column += segmentLength {
			parallel.Check(ctx)
			g.out, g.count = row*cols+g.column, min(segmentLength, cols-g.column)
			body(g)
		}
	}
}

// forward shares the output's rows among tasks.
func (s *Shape) forward(ctx *callctx.Context, task func(lo, hi int)) {
	rows := s.H.Out()
	parallel.Ranges(ctx, s.Planes*rows, taskElements*rows/max(1, s.plane()), task)
}

// backward gives each task the output rows of whole planes, because windows
// overlap, and first clears those planes of dx.
func backward[T vec.Float](ctx *callctx.Context, s *Shape, dx []T, task func(lo, hi int)) {
	parallel.Ranges(ctx, s.Planes, taskElements/max(1, s.plane()), func(lo, hi int) {
		for piece := range slices.Chunk(dx[lo*s.plane():hi*s.plane()], 32*taskElements) {
			parallel.Check(ctx)
			clear(piece)
		}
		task(lo*s.H.Out(), hi*s.H.Out())
	})
}

// checkIfLarge lets an interrupt in between the rows of a large window.
func checkIfLarge(ctx *callctx.Context, rows, cols window) {
	if rows.count*cols.count > 1024 {
		parallel.Check(ctx)
	}
}
