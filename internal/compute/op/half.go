package op

import (
	"slices"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// These make or move two-byte elements, or widen them in registers or in the cache.

func (Map) TakesHalves(pool.Kind) bool           { return true }
func (Clone) TakesHalves(pool.Kind) bool         { return true }
func (Cast) TakesHalves(pool.Kind) bool          { return true }
func (Concat) TakesHalves(pool.Kind) bool        { return true }
func (Flip) TakesHalves(pool.Kind) bool          { return true }
func (Embed) TakesHalves(pool.Kind) bool         { return true }
func (Insert) TakesHalves(pool.Kind) bool        { return true }
func (Gather) TakesHalves(pool.Kind) bool        { return true }
func (IndexSelect) TakesHalves(pool.Kind) bool   { return true }
func (Scatter) TakesHalves(pool.Kind) bool       { return true }
func (Embedding) TakesHalves(pool.Kind) bool     { return true }
func (EmbeddingGrad) TakesHalves(pool.Kind) bool { return true }
func (Reduce) TakesHalves(pool.Kind) bool        { return true }
func (ArgSort) TakesHalves(pool.Kind) bool       { return true }
func (Full) TakesHalves(pool.Kind) bool          { return true }
func (Arange) TakesHalves(pool.Kind) bool        { return true }
func (Linspace) TakesHalves(pool.Kind) bool      { return true }
func (Eye) TakesHalves(pool.Kind) bool           { return true }
func (Literal) TakesHalves(pool.Kind) bool       { return true }
func (Rand) TakesHalves(pool.Kind) bool          { return true }
func (Randn) TakesHalves(pool.Kind) bool         { return true }
func (RandInt) TakesHalves(pool.Kind) bool       { return true }

// TakesHalves is true of the bias's gradient, which on a GPU is a Reduce.
func (o Conv2DGrad) TakesHalves(kind pool.Kind) bool { return kind == pool.KindGPU && o.Input == 2 }

func (Pool2D) TakesHalves(kind pool.Kind) bool        { return kind == pool.KindGPU }
func (Pool2DGrad) TakesHalves(kind pool.Kind) bool    { return kind == pool.KindGPU }
func (BatchNorm) TakesHalves(kind pool.Kind) bool     { return kind == pool.KindGPU }
func (BatchNormGrad) TakesHalves(kind pool.Kind) bool { return kind == pool.KindGPU }
func (CumSum) TakesHalves(kind pool.Kind) bool        { return kind == pool.KindGPU }
func (CumProd) TakesHalves(kind pool.Kind) bool       { return kind == pool.KindGPU }
func (SearchSorted) TakesHalves(kind pool.Kind) bool  { return kind == pool.KindGPU }

func (SGDStep) TakesHalves(kind pool.Kind) bool      { return kind == pool.KindGPU }
func (AdamStep) TakesHalves(kind pool.Kind) bool     { return kind == pool.KindGPU }
func (RMSpropStep) TakesHalves(kind pool.Kind) bool  { return kind == pool.KindGPU }
func (RunningStats) TakesHalves(kind pool.Kind) bool { return kind == pool.KindGPU }

func (Softmax) TakesHalves(kind pool.Kind) bool       { return kind == pool.KindGPU }
func (SoftmaxGrad) TakesHalves(kind pool.Kind) bool   { return kind == pool.KindGPU }
func (ClassLoss) TakesHalves(kind pool.Kind) bool     { return kind == pool.KindGPU }
func (ClassLossGrad) TakesHalves(kind pool.Kind) bool { return kind == pool.KindGPU }
func (LayerNorm) TakesHalves(kind pool.Kind) bool     { return kind == pool.KindGPU }
func (LayerNormGrad) TakesHalves(kind pool.Kind) bool { return kind == pool.KindGPU }
func (RMSNorm) TakesHalves(kind pool.Kind) bool       { return kind == pool.KindGPU }
func (RMSNormGrad) TakesHalves(kind pool.Kind) bool   { return kind == pool.KindGPU }
func (GroupNorm) TakesHalves(kind pool.Kind) bool     { return kind == pool.KindGPU }
func (GroupNormGrad) TakesHalves(kind pool.Kind) bool { return kind == pool.KindGPU }
func (Dropout) TakesHalves(kind pool.Kind) bool       { return kind == pool.KindGPU }

// leading returns the set of the first n axes.
func leading(n int) array.AxisSet { return 1<<n - 1 }

// everyAxis is the FreeAxes of an op that takes each element apart from the others.
func everyAxis(in, out []array.Spec) []array.AxisSet {
	return slices.Repeat([]array.AxisSet{leading(in[0].Rank())}, len(in)+len(out))
}

// otherAxes is the FreeAxes of an op on lines along an axis.
func otherAxes(in, out []array.Spec, axis int) []array.AxisSet {
	rank := in[0].Rank()
	return slices.Repeat([]array.AxisSet{leading(rank) &^ (1 << array.Wrap(axis, rank))}, len(in)+len(out))
}

// rowsOf is the FreeAxes of an op on rows with so many axes. Its first inputs and
// its first output have them.
func rowsOf(in, out []array.Spec, inputs, axes int) []array.AxisSet {
	free := make([]array.AxisSet, len(in)+len(out))
	for i := range inputs {
		free[i] = leading(in[0].Rank() - axes)
	}
	free[len(in)] = free[0]
	return free
}

// channelsOf is the FreeAxes of an op on batches, and on vectors with an element for each channel.
func channelsOf(in, out []array.Spec) []array.AxisSet {
	return lists.Map(slices.Concat(in, out), func(s array.Spec) array.AxisSet { return 1 << min(s.Rank()-1, 1) })
}

func (Dropout) FreeAxes(in, out []array.Spec) []array.AxisSet       { return everyAxis(in, out) }
func (SGDStep) FreeAxes(in, out []array.Spec) []array.AxisSet       { return everyAxis(in, out) }
func (AdamStep) FreeAxes(in, out []array.Spec) []array.AxisSet      { return everyAxis(in, out) }
func (RMSpropStep) FreeAxes(in, out []array.Spec) []array.AxisSet   { return everyAxis(in, out) }
func (o Softmax) FreeAxes(in, out []array.Spec) []array.AxisSet     { return otherAxes(in, out, o.Axis) }
func (o CumSum) FreeAxes(in, out []array.Spec) []array.AxisSet      { return otherAxes(in, out, o.Axis) }
func (o CumProd) FreeAxes(in, out []array.Spec) []array.AxisSet     { return otherAxes(in, out, o.Axis) }
func (BatchNorm) FreeAxes(in, out []array.Spec) []array.AxisSet     { return channelsOf(in, out) }
func (BatchNormGrad) FreeAxes(in, out []array.Spec) []array.AxisSet { return channelsOf(in, out) }

func (o Pool) FreeAxes(in, out []array.Spec) []array.AxisSet     { return rowsOf(in, out, 1, o.Axes) }
func (Pool2D) FreeAxes(in, out []array.Spec) []array.AxisSet     { return rowsOf(in, out, 1, 2) }
func (Pool2DGrad) FreeAxes(in, out []array.Spec) []array.AxisSet { return rowsOf(in, out, len(in), 2) }

func (o LayerNorm) FreeAxes(in, out []array.Spec) []array.AxisSet {
	return rowsOf(in, out, 1, len(o.Shape))
}

func (o LayerNormGrad) FreeAxes(in, out []array.Spec) []array.AxisSet {
	return rowsOf(in, out, 2, len(o.Of.Shape))
}

// FreeAxes has none for a mean, whose divisor depends on every label.
func (o ClassLoss) FreeAxes(in, out []array.Spec) []array.AxisSet {
	if o.Mean {
		return make([]array.AxisSet, len(in)+len(out))
	}
	return rowsOf(in, out, 2, 0)
}

func (o ClassLossGrad) FreeAxes(in, out []array.Spec) []array.AxisSet {
	free := make([]array.AxisSet, len(in)+len(out))
	_, weights := o.positions()
	for i := range free {
		if i != weights && !o.Of.Mean {
			free[i] = leading(in[0].Rank())
		}
	}
	return free
}

func (o ClassLoss) from(position int) Op {
	o.ClassLoss = o.From(position)
	return o
}

func (o Dropout) from(position int) Op {
	o.First += position
	return o
}

// FreeAxes has the batch only if all of it has the same positions.
func (o Rotary) FreeAxes(in, out []array.Spec) []array.AxisSet {
	free := rowsOf(in, out, 1, 2)
	if o.Positions && in[1].Rank() == 2 && in[1].Shape[0] > 1 {
		free[0] &^= 1
		free[len(in)] &^= 1
	}
	return free
}
