package nlp

import (
	"fmt"

	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/encoder"
	"github.com/gox-notebook/gox/tensor/internal/pretrained"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
	"github.com/gox-notebook/gox/tensor/nn"
)

// gpt2Blocks starts the names of the matrices that files have transposed.
const gpt2Blocks = "transformer.h."

type gpt2 struct {
	Transformer struct {
		WTE, WPE *nn.Embedding // of tokens, and of positions
		Drop     *nn.Dropout
		H        []*gpt2Block
		LNF      *nn.LayerNorm `nn:"ln_f"`
	}
	LMHead *nn.Linear // nil if tied
}

type gpt2Block struct {
	LN1  *nn.LayerNorm `nn:"ln_1"`
	Attn gpt2Attention
	LN2  *nn.LayerNorm `nn:"ln_2"`
	MLP  gpt2MLP
}

type gpt2Attention struct {
	CAttn, CProj *nn.Linear
	ResidDropout *nn.Dropout
	causalAttention
}

type gpt2MLP struct {
	CFc     *nn.Linear
	Act     nn.Module
	CProj   *nn.Linear
	Dropout *nn.Dropout
}

func newGPT2(c *lmConfig, w *pretrained.Weights) *gpt2 {
	linear := func(name string, in, out int) *nn.Linear {
		if c.outputsFirst {
			return w.Linear(name, in, out, true)
		}
		return &nn.Linear{Weight: w.Transposed(name+".weight", out, in), Bias: w.Tensor(name+".bias", out)}
	}
	m := &gpt2{}
	t := &m.Transformer
	t.WTE, m.LMHead = tableAndHead(c, w, "transformer.wte")
	t.WPE, t.Drop = &nn.Embedding{Weight: w.Tensor("transformer.wpe.weight", c.context, c.width)}, nn.NewDropout(c.embeddingDrop)
	for i := range c.layers {
		name := fmt.Sprintf("%s%d.", gpt2Blocks, i)
		t.H = append(t.H, &gpt2Block{
			LN1: w.LayerNorm(name+"ln_1", c.width, c.epsilon),
			Attn: gpt2Attention{
				linear(name+"attn.c_attn", c.width, 3*c.width), linear(name+"attn.c_proj", c.width, c.width),
				nn.NewDropout(c.residualDrop), newCausalAttention(c, i),
			},
			LN2: w.LayerNorm(name+"ln_2", c.width, c.epsilon),
			MLP: gpt2MLP{
				linear(name+"mlp.c_fc", c.width, c.inner), c.activation,
				linear(name+"mlp.c_proj", c.inner, c.width), nn.NewDropout(c.residualDrop),
			},
		})
	}
	t.LNF = w.LayerNorm("transformer.ln_f", c.width, c.epsilon)
	return m
}

func (m *gpt2) ends() (*nn.Embedding, *nn.Linear) { return m.Transformer.WTE, m.LMHead }

func (m *gpt2) logits(x *tensor.Tensor) *tensor.Tensor {
	return applyHead(x, m.Transformer.LNF, m.Transformer.WTE, m.LMHead)
}

func (m *gpt2) embed(ids *tensor.Tensor, at *place) *tensor.Tensor {
	var temps scratch.List
	defer temps.Free()
	t := &m.Transformer
	var where *tensor.Tensor
	if at.positions != nil {
		where = temps.Add(t.WPE.Forward(at.positions))
	} else {
		where = temps.Add(t.WPE.Weight.Slice(0, at.start, at.start+ids.Dim(1)))
	}
	return t.Drop.Forward(temps.Add(temps.Add(widened(t.WTE.Forward(ids))).Add(where)))
}

func (m *gpt2) hidden(ids *tensor.Tensor, at *place) (x *tensor.Tensor) {
	at.lookUp(func() { x = m.embed(ids, at) })
	for _, b := range m.Transformer.H {
		x = residual(x, func(temps *scratch.List) *tensor.Tensor {
			return b.Attn.forward(temps, temps.Add(b.LN1.Forward(x)), at)
		})
		x = residual(x, func(*scratch.List) *tensor.Tensor {
			return nn.Sequential{b.LN2, b.MLP.CFc, encoder.Field(&b.MLP.Act), b.MLP.CProj, b.MLP.Dropout}.Forward(x)
		})
	}
	return x
}

func (a *gpt2Attention) forward(temps *scratch.List, x *tensor.Tensor, at *place) *tensor.Tensor {
	all, width := temps.Add(a.CAttn.Forward(x)), x.Dim(2)
	part := func(i int) *tensor.Tensor { return a.split(temps, temps.Add(all.Slice(2, i*width, (i+1)*width))) }
	return nn.Sequential{a.CProj, a.ResidDropout}.Forward(a.attend(temps, part(0), part(1), part(2), at))
}
