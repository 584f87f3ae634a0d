package cpu

import (
	"math"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/cpu/conv"
	"github.com/gox-notebook/gox/internal/compute/cpu/convgrad"
	"github.com/gox-notebook/gox/internal/compute/cpu/norm"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
	"github.com/gox-notebook/gox/internal/compute/cpu/pooling"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
	"github.com/gox-notebook/gox/internal/compute/window"
)

// Layers has the kernels of network layers for one float dtype. Every view is
// dense. The zero View stands for an absent weight, bias or gradient.
type Layers interface {
	AddToRows(ctx *callctx.Context, y, row array.View)

	Conv(ctx *callctx.Context, s window.Conv, y, x, weight, bias array.View, work Workspace)
	ConvInputGrad(ctx *callctx.Context, s window.Conv, dx, dy, weight array.View, work Workspace)
	ConvWeightGrad(ctx *callctx.Context, s window.Conv, dWeight, dy, x array.View, work Workspace)
	ConvBiasGrad(ctx *callctx.Context, s window.Conv, dBias, dy array.View)
	// These count elements.
	ConvWorkspace(s window.Conv) int
	ConvInputGradWorkspace(s window.Conv) int
	ConvWeightGradWorkspace(s window.Conv) int

	MaxPool(ctx *callctx.Context, s window.Pool, y, x array.View)
	MaxPoolGrad(ctx *callctx.Context, s window.Pool, dx, dy, x array.View)
	AvgPool(ctx *callctx.Context, s window.Pool, y, x array.View)
	AvgPoolGrad(ctx *callctx.Context, s window.Pool, dx, dy array.View)

	BatchNorm(ctx *callctx.Context, s attr.BatchNorm, y, x, mean, variance, weight, bias array.View)
	BatchNormGrad(ctx *callctx.Context, s attr.BatchNorm, dx, dWeight, dBias, dy, x, mean, variance, weight array.View)
	UpdateRunning(count int, momentum float64, runningMean, runningVariance, mean, variance array.View)
	LayerNorm(ctx *callctx.Context, s attr.LayerNorm, y, x, weight, bias array.View)
	LayerNormGrad(ctx *callctx.Context, s attr.LayerNorm, dx, dWeight, dBias, dy, x, weight array.View, work Workspace)

	Dropout(ctx *callctx.Context, y, x array.View, rate float64, s attr.Stream, first int)
	Embedding(ctx *callctx.Context, y, indexes, weight array.View)
	EmbeddingGrad(ctx *callctx.Context, dWeight, dy, indexes array.View, padding int64)

	ClassLoss(ctx *callctx.Context, s attr.ClassLoss, losses, x, labels, weight array.View)
	ClassLossGrad(ctx *callctx.Context, s attr.ClassLoss, dx, dLosses, x, labels, weight array.View)

	SGDStep(o attr.SGD, first bool, param, grad, velocity array.View)
	AdamStep(o attr.Adam, count int, param, grad, mean, square array.View)
}

// LayersOf returns the kernels for Float32 or Float64.
func LayersOf(dtype array.DType) Layers {
	if dtype == array.Float32 {
		return layers[float32]{}
	}
	return layers[float64]{}
}

type layers[T array.Float] struct{}

func (layers[T]) of(v array.View) []T {
	if v.DType == 0 {
		return nil
	}
	return array.Elements[T](v)
}

func (l layers[T]) AddToRows(ctx *callctx.Context, y, row array.View) {
	dst, src := l.of(y), l.of(row)
	parallel.Ranges(ctx, len(dst)/len(src), taskSize/len(src), func(lo, hi int) {
		for i := lo; i < hi; i++ {
			line := dst[i*len(src):][:len(src)]
			vec.Add(line, line, src)
		}
	})
}

func (l layers[T]) Conv(ctx *callctx.Context, s window.Conv, y, x, weight, bias array.View, work Workspace) {
	conv.Forward(ctx, s, l.of(y), l.of(x), l.of(weight), l.of(bias), Scratch[T](work))
}

func (l layers[T]) ConvInputGrad(ctx *callctx.Context, s window.Conv, dx, dy, weight array.View, work Workspace) {
	convgrad.Input(ctx, s, l.of(dx), l.of(dy), l.of(weight), Scratch[T](work))
}

func (l layers[T]) ConvWeightGrad(ctx *callctx.Context, s window.Conv, dWeight, dy, x array.View, work Workspace) {
	convgrad.Weight(ctx, s, l.of(dWeight), l.of(dy), l.of(x), Scratch[T](work))
}

func (l layers[T]) ConvBiasGrad(ctx *callctx.Context, s window.Conv, dBias, dy array.View) {
	conv.BiasGrad(ctx, s, l.of(dBias), l.of(dy))
}

func (layers[T]) ConvWorkspace(s window.Conv) int           { return conv.ForwardWorkspace[T](s) }
func (layers[T]) ConvInputGradWorkspace(s window.Conv) int  { return convgrad.InputWorkspace[T](s) }
func (layers[T]) ConvWeightGradWorkspace(s window.Conv) int { return convgrad.WeightWorkspace[T](s) }

func (l layers[T]) MaxPool(ctx *callctx.Context, s window.Pool, y, x array.View) {
	pooling.Max(ctx, s, l.of(y), l.of(x))
}

func (l layers[T]) MaxPoolGrad(ctx *callctx.Context, s window.Pool, dx, dy, x array.View) {
	pooling.MaxGrad(ctx, s, l.of(dx), l.of(dy), l.of(x))
}

func (l layers[T]) AvgPool(ctx *callctx.Context, s window.Pool, y, x array.View) {
	pooling.Average(ctx, s, l.of(y), l.of(x))
}

func (l layers[T]) AvgPoolGrad(ctx *callctx.Context, s window.Pool, dx, dy array.View) {
	pooling.AverageGrad(ctx, s, l.of(dx), l.of(dy))
}

func (l layers[T]) BatchNorm(ctx *callctx.Context, s attr.BatchNorm, y, x, mean, variance, weight, bias array.View) {
	norm.BatchForward(ctx, s, l.of(y), l.of(x), l.of(mean), l.of(variance), l.of(weight), l.of(bias))
}

func (l layers[T]) BatchNormGrad(ctx *callctx.Context, s attr.BatchNorm, dx, dWeight, dBias, dy, x, mean, variance, weight array.View) {
	norm.BatchGrad(ctx, s, l.of(dx), l.of(dWeight), l.of(dBias), l.of(dy), l.of(x), l.of(mean), l.of(variance), l.of(weight))
}

func (l layers[T]) UpdateRunning(count int, momentum float64, runningMean, runningVariance, mean, variance array.View) {
	s := attr.BatchNorm{Size: count, Channels: mean.Len(), Plane: 1}
	norm.UpdateRunning(s, momentum, l.of(runningMean), l.of(runningVariance), l.of(mean), l.of(variance))
}

func (l layers[T]) LayerNorm(ctx *callctx.Context, s attr.LayerNorm, y, x, weight, bias array.View) {
	norm.LayerForward(ctx, s, l.of(y), l.of(x), l.of(weight), l.of(bias))
}

func (l layers[T]) LayerNormGrad(ctx *callctx.Context, s attr.LayerNorm, dx, dWeight, dBias, dy, x, weight array.View, work Workspace) {
	norm.LayerGrad(ctx, s, l.of(dx), l.of(dWeight), l.of(dBias), l.of(dy), l.of(x), l.of(weight), Scratch[T](work))
}

// Dropout gives element i the stream's draw number first+i.
func (l layers[T]) Dropout(ctx *callctx.Context, y, x array.View, rate float64, s attr.Stream, first int) {
	dst, src := l.of(y), l.of(x)
	threshold, factors := uint64(rate*(1<<32)), [2]T{}
	if rate < 1 {
		factors[1] = T(1 / (1 - rate))
	}
	parallel.Ranges(ctx, len(dst), taskSize/4, func(lo, hi int) {
		stage := stagings.Get().(*staging)
		for ; lo < hi; lo += chunk {
			n, skip := min(chunk, hi-lo), (first+lo)%4
			high, low := pairs(s, stage, (first+lo)/4, ceilDiv(skip+n, 4))
			scales := sliceAt[T](unsafe.Pointer(stage), 4*len(high))
			for i, h := range high {
				scale := func(draw uint64) T { return factors[(threshold-1-draw)>>63] } // 0 if it is below
				*(*[4]T)(scales[4*i:]) = [4]T{scale(h >> 32), scale(h & math.MaxUint32), scale(low[i] >> 32), scale(low[i] & math.MaxUint32)}
			}
			vec.Mul(dst[lo:lo+n], src[lo:], scales[skip:])
		}
		stagings.Put(stage)
	})
}

func (l layers[T]) Embedding(ctx *callctx.Context, y, indexes, weight array.View) {
	dst, table, rows := l.of(y), l.of(weight), array.Elements[int64](indexes)
	count, width := weight.Shape[0], weight.Shape[1]
	parallel.Ranges(ctx, len(rows), taskSize/width, func(lo, hi int) {
		for i := lo; i < hi; i++ {
			copy(dst[i*width:][:width], table[embeddingRow(rows[i], count)*width:])
		}
	})
}

func embeddingRow(index int64, count int) int {
	if index < 0 || index >= int64(count) {
		panic(BadEmbeddingRow(index, count))
	}
	return int(index)
}

// BadEmbeddingRow returns the error of an index outside a table of count rows.
func BadEmbeddingRow(index int64, count int) *errs.Error {
	return errs.Errorf("Embedding", errs.ErrIndex, "index %d is out of range for a table of %d rows", index, count)
}

// EmbeddingGrad gives each task a band of columns, so that rows add up in order.
func (l layers[T]) EmbeddingGrad(ctx *callctx.Context, dWeight, dy, indexes array.View, padding int64) {
	const band = 128
	Fill(ctx, dWeight, array.IntScalar(0))
	dst, src, rows := l.of(dWeight), l.of(dy), array.Elements[int64](indexes)
	count, width := dWeight.Shape[0], dWeight.Shape[1]
	parallel.Ranges(ctx, width, band, func(lo, hi int) {
		for i, index := range rows {
			parallel.Check(ctx)
			if index != padding {
				sum := dst[embeddingRow(index, count)*width:][lo:hi]
				vec.Add(sum, sum, src[i*width:][lo:hi])
			}
		}
	})
}

// inPieces calls step on matching parts of a parameter and of up to three more
// views. No interrupt stops it.
func (l layers[T]) inPieces(views [4]array.View, step func(piece [4][]T)) {
	var whole [4][]T
	for i, v := range views {
		whole[i] = l.of(v)
	}
	parallel.Ranges(nil, len(whole[0]), taskSize, func(lo, hi int) {
		piece := whole
		for i := range piece {
			if piece[i] != nil {
				piece[i] = piece[i][lo:hi]
			}
		}
		step(piece)
	})
}

func (l layers[T]) SGDStep(o attr.SGD, first bool, param, grad, velocity array.View) {
	l.inPieces([4]array.View{param, grad, velocity}, func(p [4][]T) { vec.SGDStep(o, first, p[0], p[1], p[2]) })
}

func (l layers[T]) AdamStep(o attr.Adam, count int, param, grad, mean, square array.View) {
	l.inPieces([4]array.View{param, grad, mean, square}, func(p [4][]T) { vec.AdamStep(o, count, p[0], p[1], p[2], p[3]) })
}
