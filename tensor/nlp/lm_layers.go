package nlp

import (
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/encoder"
	"github.com/gox-notebook/gox/tensor/internal/pretrained"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
	"github.com/gox-notebook/gox/tensor/nn"
)

// A place says where some ids are in their sequences. The zero place is the start, with no cache.
type place struct {
	start  int
	caches []*nn.KVCache // for each layer; with them, hidden need give only the last position

	// Only for rows that are padded on the left:
	positions *tensor.Tensor // [batch length], in place of start
	padding   *tensor.Tensor // [batch keys]
}

// lookUp calls f, which reads tables at ids or positions. Generation has checked those on
// the host, so a GPU need not stop to check them again.
func (at *place) lookUp(f func()) {
	if at.caches == nil {
		f()
	} else {
		core.Vouch(f)
	}
}

// A causalAttention is the part of a layer's attention that has no weights.
type causalAttention struct {
	layer, window, headWidth int
	scale                    float64
	dropout                  *nn.Dropout `nn:"attn_dropout"`
}

func newCausalAttention(c *lmConfig, layer int) causalAttention {
	a := causalAttention{layer, c.windows[layer], c.headWidth, c.scale, nn.NewDropout(c.attentionDrop)}
	if c.scaleByLayer {
		a.scale /= float64(layer + 1)
	}
	return a
}

// split views [batch length width] as [batch heads length headWidth].
func (a *causalAttention) split(temps *scratch.List, x *tensor.Tensor) *tensor.Tensor {
	return temps.Add(temps.Add(x.Reshape(x.Dim(0), x.Dim(1), x.Dim(2)/a.headWidth, a.headWidth)).Transpose(1, 2))
}

// attend takes what split returns, and joins the heads again.
func (a *causalAttention) attend(temps *scratch.List, query, key, value *tensor.Tensor, at *place) *tensor.Tensor {
	return temps.Add(temps.Add(a.mix(temps, query, key, value, at).Transpose(1, 2)).Flatten(2))
}

// mix is attend that leaves the heads apart.
func (a *causalAttention) mix(temps *scratch.List, query, key, value *tensor.Tensor, at *place) *tensor.Tensor {
	options := append(make([]nn.Option, 0, 6), nn.Causal(), nn.Scale(a.scale))
	if at.caches != nil {
		options = append(options, nn.Cached(at.caches[a.layer]))
	}
	if a.window > 0 {
		options = append(options, nn.SlidingWindow(a.window))
	}
	if at.padding != nil {
		options = append(options, nn.KeyPadding(at.padding))
	}
	if a.dropout.Training {
		options = append(options, nn.DropRate(a.dropout.Rate))
	}
	y := temps.Add(nn.Attention(query, key, value, options...))
	if a.dropout.Rate > 0 && !a.dropout.Training {
		y = temps.Add(a.dropout.Forward(y)) // it drops nothing, but tells an optimiser if the mode was never set
	}
	return y
}

// tableAndHead returns no head if it is the table. A file may have a tied weight under either name or both.
func tableAndHead(c *lmConfig, w *pretrained.Weights, table string) (*nn.Embedding, *nn.Linear) {
	const head = "lm_head"
	if c.tied && !w.Has(table+".weight") && w.Has(head+".weight") {
		return w.Embedding(head, c.vocabulary, c.width), nil
	}
	embedding := w.Embedding(table, c.vocabulary, c.width)
	if c.tied && (!w.Has(head+".weight") || w.Repeats(head+".weight", table+".weight")) {
		return embedding, nil
	}
	return embedding, w.Linear(head, c.width, c.vocabulary, false)
}

func applyHead(x *tensor.Tensor, norm nn.Module, table *nn.Embedding, head *nn.Linear) *tensor.Tensor {
	x = norm.Forward(x)
	defer x.Free()
	if head == nil {
		return nn.Affine(x, table.Weight, nil)
	}
	return head.Forward(x)
}

// widened frees x, and returns it as Float32 if it is of halves. Every later product then reads
// half weights where they lie, and gives Float32.
func widened(x *tensor.Tensor) *tensor.Tensor {
	if x.DType() == tensor.Float64 {
		return x
	}
	defer x.Free()
	return x.As(tensor.Float32)
}

// lastPosition frees x, and returns [batch 1 width].
func lastPosition(x *tensor.Tensor) *tensor.Tensor {
	defer x.Free()
	return x.Slice(1, x.Dim(1)-1, x.Dim(1))
}

// residual frees x, and returns it with what branch gives added. The branch's temporaries
// are freed then, so only one branch's exist at a time.
func residual(x *tensor.Tensor, branch func(temps *scratch.List) *tensor.Tensor) *tensor.Tensor {
	temps := append(make(scratch.List, 0, 24), x)
	defer temps.Free()
	return encoder.AddTo(x, temps.Add(branch(&temps)))
}
