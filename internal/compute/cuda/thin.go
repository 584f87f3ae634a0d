package cuda

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/quant"
)

// FewTokens is the most for which a product takes about as long as reading its weights.
const FewTokens = 8

// A ThinLayer has a matrix [outputs inputs] of consecutive rows, or a quantised one, and a dense bias or the zero View.
type ThinLayer struct{ Weight, Bias array.View }

// Thin is up to three linear layers on a few tokens, with their results side by side. It is computed in float32.
type Thin struct {
	Out, In array.View  // [tokens outputs], dense, and [tokens inputs], of consecutive rows
	Layers  []ThinLayer // just one, for several tokens

	// The rest are as in op.TokenLinear, for one token. Views are dense, or the zero View.
	Gains    array.View
	Epsilon  float64
	Gated    bool
	Residual array.View // Float32
}

// SuitsThin reports whether ThinProducts is the best way to multiply matrices x and weightᵀ.
func (s *Stream) SuitsThin(x, weight array.View) bool {
	outputs, inputs := weight.Shape[0], weight.Shape[1]
	return x.Shape[0] <= FewTokens && x.Len() > 0 && x.Strides[1] == 1 && weight.DType.Computed() == array.Float32 && x.DType.Computed() == array.Float32 &&
		outputs >= max(64, inputs/64) && inVectors(&weight, 16/weight.DType.Size()) && s.uses(vectorsFamily)
}

// ThinProducts computes t in one launch, with no workspace.
func ThinProducts(s *Stream, t *Thin) {
	tokens, width := t.In.Shape[0], t.In.Shape[1]
	k, together := oneTokenKernel, 1
	if tokens > 1 {
		k, together = fourTokensKernel, 4
	}
	args := thinArgs{
		in: Addr(&t.In), gains: Addr(&t.Gains), residual: Addr(&t.Residual), out: Addr(&t.Out),
		inDtype: int64(t.In.DType), gainsDtype: int64(t.Gains.DType), outDtype: int64(t.Out.DType),
		tokens: int64(tokens), width: int64(width), stride: int64(t.In.Strides[0]), outputs: int64(t.Out.Shape[1]),
		aligned: flag(inVectors(&t.In, 4) && (t.Gains.DType == 0 || inVectors(&t.Gains, 4)) && s.uses(vectorsFamily)),
		count:   int64(len(t.Layers)), gated: flag(t.Gated), epsilon: t.Epsilon, tokenBlocks: divisorOf(ceilDiv(tokens, together)),
	}
	panels, outputs, each := 0, 0, 16 // columns that a thread takes at once
	for i := range t.Layers {
		weight, bias, layer := &t.Layers[i].Weight, &t.Layers[i].Bias, &args.layers[i]
		rows, size := weight.Shape[0], weight.DType.Size()
		*layer = thinLayer{
			weights: Addr(weight), bias: Addr(bias), dtype: int64(weight.DType), biasDtype: int64(bias.DType),
			rows: int64(rows), rowBytes: int64(weight.Strides[0] * size), firstPanel: int64(panels), firstOutput: int64(outputs),
		}
		aligned := layer.weights%16 == 0
		if m, packed := quant.Of(weight.Spec); packed {
			layer.rowBytes, layer.packing = int64(m.RowBytes()), *packings[m.Format]
		} else {
			aligned, each = inVectors(weight, 16/size), min(each, 16/size)
		}
		layer.plain = flag(!aligned || !s.uses(vectorsFamily))
		if !t.Gated || i == 0 {
			panels, outputs = panels+ceilDiv(rows, quant.Panel), outputs+rows
		}
	}
	// Where there are blocks enough to fill the card, each thread does more, and the block's sum less.
	most := 9
	if panels >= 1024 {
		most = 7
	}
	args.logThreads = int64(min(max(6, ceilLog2(4*ceilDiv(width, each))), most))
	launchBlocks(s, k, panels*ceilDiv(tokens, together), 1<<args.logThreads, &args)
}
