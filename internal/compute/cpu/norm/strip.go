package norm

import (
	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

const maxLanes = 16

// lanes is the number of elements in a cache line.
func lanes[T vec.Float]() int { return 64 / isa.Size[T]() }

// A strip is one channel through the whole batch or, if planes are small, as many
// neighbours as fit a line. Doing all passes over it at once lets the later ones
// read from the cache.
type strip[T vec.Float] struct {
	attr.BatchNorm
	ctx      *callctx.Context
	first, n int
	coefficients[T]
}

// coefficients have a value for each lane of a line. They map x to
// (x-centre)*scale + shift, plus grad*gain if there is a grad. The assembly knows the layout.
type coefficients[T vec.Float] struct{ centre, scale, shift, gain [maxLanes]T }

func eachStrip[T vec.Float](ctx *callctx.Context, s attr.BatchNorm, body func(*strip[T])) {
	const leastWork = 256 // elements that take as long as setting up a channel
	width := max(1, lanes[T]()/max(1, s.Plane))
	parallel.Ranges(ctx, s.Channels, width*max(1, taskElements/(width*max(leastWork, s.Count()))), func(lo, hi int) {
		t := strip[T]{BatchNorm: s, ctx: ctx}
		for t.first = lo; t.first < hi; t.first += width {
			t.n = min(width, hi-t.first)
			body(&t)
		}
	})
}

// lanesOf returns the lanes that hold the strip's c-th channel.
func (t *strip[T]) lanesOf(c int) (lo, hi int) {
	if t.n == 1 {
		return 0, lanes[T]()
	}
	return c * t.Plane, (c + 1) * t.Plane
}

func (t *strip[T]) set(coefficient *[maxLanes]T, c int, value T) {
	for lane, hi := t.lanesOf(c); lane < hi; lane++ {
		coefficient[lane] = value
	}
}

// eachPiece cuts the strip into runs of equal length, an image apart, few enough
// for an interrupt to wait.
func (t *strip[T]) eachPiece(body func(start, runs, length int)) {
	length := t.n * t.Plane
	step := max(1, taskElements/max(lanes[T](), length))
	for image := 0; image < t.Size; image += step {
		for at := 0; at < length; at += taskElements {
			parallel.Check(t.ctx)
			body((image*t.Channels+t.first)*t.Plane+at, min(step, t.Size-image), min(taskElements, length-at))
		}
	}
}

// moments returns each channel's sums of grad and of grad*(x-centre). A nil grad
// stands for x-centre.
func (t *strip[T]) moments(grad, x []T) (sums, dots [maxLanes]float64) {
	var byLane [2][maxLanes]float64
	size, stride, hasGrad := isa.Size[T](), t.Channels*t.Plane, grad != nil
	if !hasGrad {
		grad = x
	}
	t.eachPiece(func(start, runs, length int) {
		g, x := grad[start:], x[start:]
		if !momentsVector(isa.Addr(&byLane), isa.Addr(&t.centre), isa.Start(g), isa.Start(x), runs, stride*size, length*size, hasGrad, isa.Wide[T]()) {
			for run := range runs {
				t.addMoments(&byLane, g[run*stride:][:length], x[run*stride:][:length], hasGrad)
			}
		}
	})
	for c := range t.n {
		for lane, hi := t.lanesOf(c); lane < hi; lane++ {
			sums[c], dots[c] = sums[c]+byLane[0][lane], dots[c]+byLane[1][lane]
		}
	}
	return sums, dots
}

func (t *strip[T]) addMoments(byLane *[2][maxLanes]float64, grad, x []T, hasGrad bool) {
	sums, dots := &byLane[0], &byLane[1]
	switch centre := float64(t.centre[0]); {
	case t.n == 1 && hasGrad:
		sums[0], dots[0] = sums[0]+vec.Sum(grad), dots[0]+vec.DotDeviations(grad, x, centre)
	case t.n == 1 && !isa.Wide[T]():
		sums[0], dots[0] = sums[0]+(vec.Sum(x)-centre*float64(len(x))), dots[0]+vec.SumSquaredDeviations(x, centre)
	default:
		for i, v := range x {
			lane := i % lanes[T]()
			deviation := float64(v) - float64(t.centre[lane])
			g := deviation
			if hasGrad {
				g = float64(grad[i])
			}
			sums[lane], dots[lane] = sums[lane]+g, dots[lane]+g*deviation
		}
	}
}

// apply sets dst by the coefficients.
func (t *strip[T]) apply(dst, grad, x []T) {
	size, stride, hasGrad := isa.Size[T](), t.Channels*t.Plane, grad != nil
	if !hasGrad {
		grad = x
	}
	t.eachPiece(func(start, runs, length int) {
		dst, g, x := dst[start:], grad[start:], x[start:]
		if !applyVector(isa.Start(dst), isa.Addr(&t.coefficients), isa.Start(g), isa.Start(x), runs, stride*size, length*size, hasGrad, isa.Wide[T]()) {
			for run := range runs {
				t.applyToRun(dst[run*stride:][:length], g[run*stride:][:length], x[run*stride:][:length], hasGrad)
			}
		}
	})
}

func (t *strip[T]) applyToRun(dst, grad, x []T, hasGrad bool) {
	switch {
	case t.n == 1 && hasGrad:
		vec.NormalizeGrad(dst, grad, x, t.gain[0], t.centre[0], t.scale[0], t.shift[0])
	case t.n == 1:
		vec.Normalize(dst, x, t.centre[0], t.scale[0], t.shift[0])
	default:
		for lane, v := range x {
			if v = (v-t.centre[lane])*t.scale[lane] + t.shift[lane]; hasGrad {
				v += grad[lane] * t.gain[lane]
			}
			dst[lane] = v
		}
	}
}
