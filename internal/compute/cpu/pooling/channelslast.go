package pooling

import (
	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
)

// longest returns the most coordinates that a window has.
func (a *Axis) longest() int {
	if a.Adaptive > 0 {
		return min(a.Size, ceilDiv(a.Size, a.Adaptive)+1)
	}
	return min(a.Size, a.Kernel)
}

// SuitsChannelsLast reports whether ChannelsLast applies. It goes over a window once
// for each vector of channels, so the window must stay in the cache.
func (s *Shape) SuitsChannelsLast() bool { return isa.AVX2 && s.H.longest()*s.W.longest() <= 1024 }

// ChannelsLast is Max or Average for images that are batch×row×column×channel.
func ChannelsLast(ctx *callctx.Context, s Shape, channels int, maximum bool, y, x []float32) {
	s.mustFit(len(x), len(y))
	height, width, pixel := s.H.Out(), s.W.Out(), 4*channels
	perRow := width * channels * s.H.longest() * s.W.longest()
	parallel.Ranges(ctx, s.Planes/channels*height, 2*taskElements/max(1, perRow), func(lo, hi int) {
		for row := lo; row < hi; row++ {
			rows := s.H.window(row % height)
			for col, n := 0, 0; col < width; col += n {
				parallel.Check(ctx)
				cols := s.W.window(col)
				n = min(s.W.alike(col), segmentLength)
				var src []float32
				if rows.count > 0 && cols.count > 0 {
					src = x[((row/height*s.H.Size+rows.first)*s.W.Size+cols.first)*channels:]
				}
				windowsAVX2(isa.Start(y[(row*width+col)*channels:][:n*channels]), isa.Start(src), pixel, n, s.W.Stride*pixel,
					rows.count, rows.step*s.W.Size*pixel, cols.count, cols.step*pixel, s.divisor(rows, cols), maximum)
			}
		}
	})
}

// alike returns how many windows from a position on are the same but for the stride.
func (a *Axis) alike(position int) int {
	start := position*a.Stride - a.Padding
	if a.Adaptive > 0 || start < 0 {
		return 1
	}
	return 1 + max(0, a.Size-1-start-(a.Kernel-1)*a.Dilation)/a.Stride
}
