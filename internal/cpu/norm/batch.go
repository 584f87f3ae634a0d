package norm

import (
	"github.com/gox-notebook/gox/internal/callctx"
	"github.com/gox-notebook/gox/internal/cpu/parallel"
	"github.com/gox-notebook/gox/internal/cpu/vec"
)

// A Batch describes batch normalisation of Size×Channels×Plane elements, with one
// mean, variance, weight and bias for each channel.
type Batch struct {
	Size, Channels, Plane int
	Epsilon               float64
	// Training normalises by the batch's own statistics, and not by given ones.
	Training bool
}

func (s Batch) count() int { return s.Size * s.Plane }

// BatchForward sets y to x normalised. In training it sets mean and variance to
// the batch's, the variance biased; otherwise it reads them.
func BatchForward[T vec.Float](ctx *callctx.Context, s Batch, y, x, mean, variance, weight, bias []T) {
	mustHave(s.Channels*s.count(), y, x)
	mustHave(s.Channels, mean, variance, weight, bias)
	s.eachTask(ctx, func(t channels) {
		if s.Training {
			statistics(t, mean[t.first:], variance[t.first:], x)
		}
		var lines [maxChannels]line[T]
		for c := range t.n {
			i := t.first + c
			scale := valueOr(weight, i, 1) * inverseDeviation(float64(variance[i]), s.Epsilon)
			lines[c] = line[T]{mean: mean[i], scale: T(scale), shift: T(valueOr(bias, i, 0))}
		}
		apply(t, y, nil, x, &lines)
	})
}

// UpdateRunning moves the running statistics towards those that BatchForward
// found in training. The running variance is unbiased, so a batch with one value
// for each channel, which PyTorch refuses, makes it NaN. An empty one changes nothing.
func UpdateRunning[T vec.Float](s Batch, momentum float64, runningMean, runningVariance, mean, variance []T) {
	mustHave(s.Channels, runningMean, runningVariance, mean, variance)
	if s.count() == 0 {
		return
	}
	unbias := float64(s.count()) / float64(s.count()-1)
	for c := range s.Channels {
		runningMean[c] = T((1-momentum)*float64(runningMean[c]) + momentum*float64(mean[c]))
		runningVariance[c] = T((1-momentum)*float64(runningVariance[c]) + momentum*unbias*float64(variance[c]))
	}
}

// BatchGrad sets the gradients of BatchForward, given the mean and variance that it used.
func BatchGrad[T vec.Float](ctx *callctx.Context, s Batch, dx, dWeight, dBias, dy, x, mean, variance, weight []T) {
	mustHave(s.Channels*s.count(), dx, dy, x)
	mustHave(s.Channels, dWeight, dBias, mean, variance, weight)
	s.eachTask(ctx, func(t channels) {
		var means [maxChannels]float64
		for c := range t.n {
			means[c] = float64(mean[t.first+c])
		}
		var sums, dots [maxChannels]float64
		if s.Training || dWeight != nil || dBias != nil {
			sums, dots = sum(t, dy), dotDeviations(t, dy, x, &means)
		}
		var lines [maxChannels]line[T]
		for c := range t.n {
			i := t.first + c
			w, inverse := valueOr(weight, i, 1), inverseDeviation(float64(variance[i]), s.Epsilon)
			if dWeight != nil {
				dWeight[i] = T(dots[c] * inverse)
			}
			if dBias != nil {
				dBias[i] = T(sums[c])
			}
			lines[c].scale = T(w * inverse)
			if s.Training {
				scale, shift := throughStatistics(w*sums[c], w*dots[c], inverse, s.count())
				lines[c] = line[T]{gain: T(w * inverse), mean: mean[i], scale: T(scale), shift: T(shift)}
			}
		}
		if dx != nil && s.Training {
			apply(t, dx, dy, x, &lines)
		} else if dx != nil {
			apply(t, dx, nil, dy, &lines)
		}
	})
}

const maxChannels = 64

// channels is a task: n neighbouring channels, through the whole batch. Doing all
// passes over them at once lets the later ones read from the cache.
type channels struct {
	Batch
	ctx      *callctx.Context
	first, n int
}

func (s Batch) eachTask(ctx *callctx.Context, body func(channels)) {
	wholeLines := 16 / max(1, s.Plane)
	step := min(maxChannels, max(1, wholeLines, taskElements/max(1, s.count())))
	parallel.Ranges(ctx, s.Channels, step, func(lo, hi int) { body(channels{s, ctx, lo, hi - lo}) })
}

// each visits the task's elements, as runs lo to hi of its c-th channel. If a plane
// is one element, it calls row instead, with where each row of n channels starts.
func (t channels) each(run func(c, lo, hi int), row func(start int)) {
	for image := range t.Size {
		start := (image*t.Channels + t.first) * t.Plane
		if t.Plane == 1 {
			parallel.Check(t.ctx)
			row(start)
			continue
		}
		for c := range t.n {
			for end := start + t.Plane; start < end; start = min(start+taskElements, end) {
				parallel.Check(t.ctx)
				run(c, start, min(start+taskElements, end))
			}
		}
	}
}

func sum[T vec.Float](t channels, x []T) (sums [maxChannels]float64) {
	t.each(func(c, lo, hi int) { sums[c] += vec.Sum(x[lo:hi]) }, func(start int) {
		for c, v := range x[start:][:t.n] {
			sums[c] += float64(v)
		}
	})
	return sums
}

func dotDeviations[T vec.Float](t channels, a, x []T, means *[maxChannels]float64) (dots [maxChannels]float64) {
	t.each(func(c, lo, hi int) { dots[c] += vec.DotDeviations(a[lo:hi], x[lo:hi], means[c]) }, func(start int) {
		for c, v := range x[start:][:t.n] {
			dots[c] += float64(a[start+c]) * (float64(v) - means[c])
		}
	})
	return dots
}

func statistics[T vec.Float](t channels, mean, variance, x []T) {
	means, count := sum(t, x), float64(max(1, t.count()))
	for c := range t.n {
		means[c] /= count
	}
	var squares [maxChannels]float64
	t.each(func(c, lo, hi int) { squares[c] += vec.SumSquaredDeviations(x[lo:hi], means[c]) }, func(start int) {
		for c, v := range x[start:][:t.n] {
			d := float64(v) - means[c]
			squares[c] += d * d
		}
	})
	for c := range t.n {
		mean[c], variance[c] = T(means[c]), T(squares[c]/count)
	}
}

// A line maps x to (x-mean)*scale + shift, plus grad*gain if there is a grad.
type line[T vec.Float] struct{ gain, mean, scale, shift T }

func apply[T vec.Float](t channels, dst, grad, x []T, lines *[maxChannels]line[T]) {
	t.each(func(c, lo, hi int) {
		if l := lines[c]; grad == nil {
			vec.Normalize(dst[lo:hi], x[lo:hi], l.mean, l.scale, l.shift)
		} else {
			vec.NormalizeGrad(dst[lo:hi], grad[lo:hi], x[lo:hi], l.gain, l.mean, l.scale, l.shift)
		}
	}, func(start int) {
		for c, l := range lines[:t.n] {
			v := (x[start+c]-l.mean)*l.scale + l.shift
			if grad != nil {
				v += grad[start+c] * l.gain
			}
			dst[start+c] = v
		}
	})
}
