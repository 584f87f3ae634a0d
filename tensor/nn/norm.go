package nn

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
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

func (b *BatchNorm) forward(x *tensor.Tensor, run applier) *tensor.Tensor {
	mustExist(b)
	o := op.BatchNorm{Affine: op.Affine{Weight: b.Weight != nil, Bias: b.Bias != nil}, Epsilon: b.Epsilon}
	if !b.Training || summarizing() != nil {
		y := observed(b, run(o, plus([]*tensor.Tensor{x, b.RunningMean, b.RunningVar}, b.Weight, b.Bias)...))
		b.mode.report(y, "batch norm", b.Weight != nil)
		return y
	}
	if b.member == nil {
		b.mode.choose()
	}
	if b.member.orCaller() != nil && infoOf(o.Name(), x).Len() > 0 {
		var own share
		defer own.tensors.Free()
		b.shareStatistics(x, &own)
		// The variance may not fit the dtype, so what it does goes in with the weight.
		gain, ones := own.scale, own.tensors.Add(tensor.Like(own.scale).Ones(x.Dim(1)))
		if o.Weight {
			gain = own.tensors.Add(gain.Mul(b.Weight))
		}
		o.Weight, o.Epsilon = true, 0
		return observed(b, run(o, plus([]*tensor.Tensor{x, own.mean, ones, gain}, b.Bias)...))
	}
	o.Training = true
	out := core.ApplyAll(o, inner(plus([]*tensor.Tensor{x}, b.Weight, b.Bias))...)
	defer core.FreeAll(out)
	b.track((*tensor.Tensor)(out[1]), (*tensor.Tensor)(out[2]), x.Size()/x.Dim(1))
	y := out[0]
	out[0] = nil
	return (*tensor.Tensor)(y)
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

// shareStatistics sets own's mean and scale to what normalises the whole batch, of which
// x is this replica's part, and updates the original layer.
func (b *BatchNorm) shareStatistics(x *tensor.Tensor, own *share) {
	shape := infoOf("BatchNorm", x).Shape
	op.CheckBatch(shape)
	axes := append([]int{0}, lists.Range(2, len(shape))...)
	own.count = array.Product(shape) / shape[1]
	own.mean = own.tensors.Add(x.Mean(axes...))
	own.scale = own.tensors.Add(x.PopStd(axes...))
	b.member.orCaller().meet(own, func(shares []*share) {
		var temps scratch.List
		defer temps.Free()
		home, total := shares[0].mean.Device(), lists.Sum(shares, func(s *share) int { return s.count })
		if total == 1 {
			fail("BatchNorm", tensor.ErrShape, "the input %v has one value for each channel, and training needs more", shape)
		}
		average := func(term func(*share) *tensor.Tensor) (sum *tensor.Tensor) {
			for _, s := range shares {
				weighted := temps.Add(term(s).Mul(float64(s.count) / float64(total)))
				if sum != nil {
					weighted = temps.Add(weighted.Add(sum))
				}
				sum = weighted
			}
			return sum
		}
		wide := func(t *tensor.Tensor) *tensor.Tensor { return temps.Add(temps.Add(t.To(home)).As(tensor.Float64)) }
		mean := average(func(s *share) *tensor.Tensor { return wide(s.mean) })
		variance := average(func(s *share) *tensor.Tensor {
			distance := temps.Add(wide(s.mean).Sub(mean))
			return temps.Add(temps.Add(distance.Square()).Add(temps.Add(wide(s.scale).Square())))
		})
		// An overflow gives NaN, since a scale of zero would pass for a result.
		scale := temps.Add(temps.Add(temps.Add(variance.Add(b.Epsilon)).Rsqrt()).Add(temps.Add(variance.Mul(0))))
		for _, s := range shares {
			like := func(t, own *tensor.Tensor) *tensor.Tensor {
				return s.tensors.Add(temps.Add(t.As(own.DType())).To(own.Device()))
			}
			s.mean, s.scale = like(mean, s.mean), like(scale, s.scale)
		}
		b.track(mean, variance, total)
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
	switch shape := infoOf(o.Name(), x).Shape; {
	case len(in) > 1:
		o.Shape = infoOf(o.Name(), in[1]).Shape
	case l.width > 0:
		o.Shape = []int{l.width}
	default:
		o.Shape = slices.Clip(shape[max(0, len(shape)-1):])
	}
	return observed(l, run(o, in...))
}

// NormalizeLayer does what [LayerNorm] does. weight and bias may be nil.
// Option: [Epsilon].
func NormalizeLayer(x, weight, bias *tensor.Tensor, options ...Option) *tensor.Tensor {
	l := LayerNorm{Weight: weight, Bias: bias, Epsilon: settle("NormalizeLayer", "Epsilon", options).epsilon}
	return l.Forward(x)
}
