package winograd

import (
	"image"
	"testing"

	"pgregory.net/rapid"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
)

// ceilingSeesEveryResult makes all that one result reads small, which must lower the ceiling.
func ceilingSeesEveryResult[T isa.Float](t *rapid.T) {
	if !isa.AVX2 {
		return
	}
	r := isatest.Source(t)
	rows, cols, channels := 1+r.IntN(8), 1+r.IntN(60), 1+r.IntN(70)
	known := image.Rectangle{image.Pt(r.IntN(4), r.IntN(4)), image.Pt(cols+2-r.IntN(4), rows+2-r.IntN(4))}
	read := image.Rect(0, 0, 3, 3).Add(image.Pt(r.IntN(cols), r.IntN(rows)))
	ceilingWith := func(small T) float64 {
		x := make([]T, (rows+2)*(cols+2)*channels)
		for pixel := range (rows + 2) * (cols + 2) {
			if at, v := image.Pt(pixel%(cols+2), pixel/(cols+2)), &x[pixel*channels+r.IntN(channels)]; at.In(known) && at.In(read) {
				*v = small
			} else if at.In(known) {
				*v = -4096
			}
		}
		return ceiling(isatest.Fence(t, x), channels, channels, (cols+2)*channels, known, rows, cols)
	}
	if got := ceilingWith(1); got > 1<<gapDoublings || got > 0 && !read.Overlaps(known) {
		t.Errorf("got %v for a result that reads %v of %v", got, read, known)
	}
	if got := ceilingWith(4096); got <= 4096 && image.Rect(1, 1, cols+1, rows+1).In(known) {
		t.Errorf("got %v for equal values", got)
	}
}

func TestCeilingSeesEveryResult(t *testing.T) {
	isatest.Check(t, ceilingSeesEveryResult[float32], ceilingSeesEveryResult[float64])
}
