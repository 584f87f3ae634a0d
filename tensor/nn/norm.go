package nn

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
)

// BatchNorm normalises each channel of [batch channels ...], so it serves for
// PyTorch's BatchNorm1d, 2d and 3d.
type BatchNorm struct {
	Weight, Bias            *tensor.Tensor // [channels], or nil
	RunningMean, RunningVar *tensor.Tensor `nn:",buffer"`
	NumBatchesTracked       *tensor.Tensor `nn:",buffer"`

	Epsilon, Momentum float64
	// Training has the layer use each batch's statistics, and move the running ones
	// towards them. Otherwise it uses the running ones.
	Training bool

	mode   mode
	member *member // in a replica
}

func (s *settings) onesAndZeros(made *scratch.List, shape ...int) (weight, bias *tensor.Tensor) {
	if !s.noAffine {
		weight = made.Add(tensor.Ones(shape...))
	}
	if !s.noAffine && !s.noBias {
		bias = made.Add(tensor.Zeros(shape...))
	}
	return weight, bias
}

// NewBatchNorm returns a layer that is not yet training.
// Options: [Epsilon], [Momentum], [NoAffine].
func NewBatchNorm(channels int, options ...Option) *BatchNorm {
	s := settle("NewBatchNorm", "Epsilon Momentum NoAffine", options)
	s.positive("number of channels", channels)
	var made scratch.List
	defer made.Free()
	b := &BatchNorm{Epsilon: s.epsilon, Momentum: s.momentum}
	b.Weight, b.Bias = s.onesAndZeros(&made, channels)
	b.RunningMean, b.RunningVar = made.Add(tensor.Zeros(channels)), made.Add(tensor.Ones(channels))
	b.NumBatchesTracked = tensor.Of(tensor.Int64).Zeros()
	made.Keep()
	return b
}

// Forward normalises x.
func (b *BatchNorm) Forward(x *tensor.Tensor) *tensor.Tensor { return b.forward(x, apply) }

// infer normalises x by the running statistics.
func (b *BatchNorm) infer(x *tensor.Tensor, run applier) *tensor.Tensor {
	return run(b.record(), plus([]*tensor.Tensor{x, b.RunningMean, b.RunningVar}, b.Weight, b.Bias)...)
}

func (b *BatchNorm) record() op.BatchNorm {
	return op.BatchNorm{Affine: op.Affine{Weight: b.Weight != nil, Bias: b.Bias != nil}, Epsilon: b.Epsilon}
}

func (b *BatchNorm) forward(x *tensor.Tensor, run applier) *tensor.Tensor {
	mustExist(b)
	summary := summarizing()
	if !b.Training || summary != nil && (x.Rank() < 2 || x.Size() <= x.Dim(1)) {
		y := observed(b, b.infer(x, run))
		b.mode.report(y, "batch norm", b.Weight != nil)
		return y
	}
	if b.member == nil && summary == nil {
		b.mode.choose()
	}
	if b.member.orCaller() != nil && infoOf("BatchNorm", x).Len() > 0 {
		return observed(b, b.inReplica(x, run))
	}
	o := b.record()
	o.Training = true
	out := core.ApplyAll(o, inner(plus([]*tensor.Tensor{x}, b.Weight, b.Bias))...)
	defer core.FreeAll(out)
	if summary == nil {
		b.track((*tensor.Tensor)(out[1]), (*tensor.Tensor)(out[2]), x.Size()/x.Dim(1))
	}
	y := out[0]
	out[0] = nil
	return observed(b, (*tensor.Tensor)(y))
}

// statistic returns one of a population. It is never a half, in which a mean could be off by
// more than the deviation.
func statistic(kind *op.Reduction, x *tensor.Tensor, axes []int) *tensor.Tensor {
	return apply(op.Reduce{Kind: kind, Axes: axes, Unrounded: true}, x)
}

// track moves the running statistics towards those of count values a channel.
func (b *BatchNorm) track(mean, variance *tensor.Tensor, count int) {
	if b.member != nil {
		b = b.member.original
		defer callctx.Bind(callctx.Current().WithFence(0)).Restore()
	}
	if b.RunningMean == nil && b.RunningVar == nil {
		return
	}
	targets := inner(plus([]*tensor.Tensor{b.RunningMean, b.RunningVar}, b.NumBatchesTracked))
	for _, t := range targets {
		core.Writable("BatchNorm", t).Free()
	}
	core.Unrecorded(func() {
		var temps scratch.List
		defer temps.Free()
		home := b.RunningMean.Device()
		batch := inner([]*tensor.Tensor{temps.Add(mean.To(home)), temps.Add(variance.To(home))})
		core.Update(op.RunningStats{Momentum: b.Momentum, Count: count}, append(targets, batch...)...)
	})
}

// NormalizeBatch does what [BatchNorm] does. weight and bias may be nil, and in
// training so may the running statistics. Options: [Epsilon], [Momentum].
func NormalizeBatch(x, runningMean, runningVar, weight, bias *tensor.Tensor, training bool, options ...Option) *tensor.Tensor {
	s := settle("NormalizeBatch", "Epsilon Momentum", options)
	b := BatchNorm{Weight: weight, Bias: bias, RunningMean: runningMean, RunningVar: runningVar, Epsilon: s.epsilon, Momentum: s.momentum, Training: training, mode: callersMode()}
	return b.Forward(x)
}

// LayerNorm normalises over the last axes: those of Weight, or else just one.
type LayerNorm struct {
	Weight, Bias *tensor.Tensor // or nil
	Epsilon      float64

	width int
}

// NewLayerNorm returns a layer for [... width]. Options: [Epsilon], [NoBias], [NoAffine].
func NewLayerNorm(width int, options ...Option) *LayerNorm {
	s := settle("NewLayerNorm", "Epsilon NoBias NoAffine", options)
	s.positive("width", width)
	var made scratch.List
	defer made.Free()
	weight, bias := s.onesAndZeros(&made, width)
	made.Keep()
	return &LayerNorm{weight, bias, s.epsilon, width}
}

// Forward normalises x.
func (l *LayerNorm) Forward(x *tensor.Tensor) *tensor.Tensor { return l.forward(x, apply) }

func (l *LayerNorm) forward(x *tensor.Tensor, run applier) *tensor.Tensor {
	mustExist(l)
	o := op.LayerNorm{Affine: op.Affine{Weight: l.Weight != nil, Bias: l.Bias != nil}, Epsilon: l.Epsilon}
	in := plus([]*tensor.Tensor{x}, l.Weight, l.Bias)
	o.Shape = lastAxes(o.Name(), in, l.width)
	return observed(l, run(o, in...))
}

// lastAxes returns the shape to normalise the first input over: that of a parameter
// after it, or else the layer's width, or else its last axis.
func lastAxes(name string, in []*tensor.Tensor, width int) []int {
	switch shape := infoOf(name, in[0]).Shape; {
	case len(in) > 1:
		return infoOf(name, in[1]).Shape
	case width > 0:
		return []int{width}
	default:
		return slices.Clip(shape[max(0, len(shape)-1):])
	}
}

// NormalizeLayer does what [LayerNorm] does. weight and bias may be nil.
// Option: [Epsilon].
func NormalizeLayer(x, weight, bias *tensor.Tensor, options ...Option) *tensor.Tensor {
	l := LayerNorm{Weight: weight, Bias: bias, Epsilon: settle("NormalizeLayer", "Epsilon", options).epsilon}
	return l.Forward(x)
}
