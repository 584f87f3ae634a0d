package pooling

import (
	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/internal/compute/window"
)

// SuitsChannelsLast reports whether ChannelsLast applies. It goes over a window once
// for each vector of channels, so the window must stay in the cache.
func SuitsChannelsLast(s window.Pool) bool { return isa.AVX2 && s.H.Longest()*s.W.Longest() <= 1024 }

// ChannelsLast is Max or Average for images that are batch×row×column×channel.
func ChannelsLast(ctx *callctx.Context, s window.Pool, channels int, maximum bool, y, x []float32) {
	s.MustFit(len(x), len(y))
	height, width, pixel := s.H.Out(), s.W.Out(), 4*channels
	perRow := width * channels * s.H.Longest() * s.W.Longest()
	parallel.Ranges(ctx, s.Planes/channels*height, 2*taskElements/max(1, perRow), func(lo, hi int) {
		for row := lo; row < hi; row++ {
			rows := s.H.Taps(row % height)
			for col, n := 0, 0; col < width; col += n {
				parallel.Check(ctx)
				cols := s.W.Taps(col)
				n = min(s.W.Alike(col), segmentLength)
				var src []float32
				if rows.Count > 0 && cols.Count > 0 {
					src = x[((row/height*s.H.Size+rows.First)*s.W.Size+cols.First)*channels:]
				}
				windowsAVX2(isa.Start(y[(row*width+col)*channels:][:n*channels]), isa.Start(src), pixel, n, s.W.Stride*pixel,
					rows.Count, rows.Step*s.W.Size*pixel, cols.Count, cols.Step*pixel, divisor(&s, rows, cols), maximum)
			}
		}
	})
}
