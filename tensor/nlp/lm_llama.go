package nlp

import (
	"fmt"

	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/encoder"
	"github.com/gox-notebook/gox/tensor/internal/pretrained"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
	"github.com/gox-notebook/gox/tensor/nn"
)

// A llama is also a Mistral, which has a window, a Qwen2, which has biases, and a Qwen3, which
// normalises each head's queries and keys.
type llama struct {
	Model struct {
		EmbedTokens *nn.Embedding
		Layers      []*llamaLayer
		Norm        *nn.RMSNorm
	}
	LMHead *nn.Linear // nil if tied

	padding     *int
	base        float64
	frequencies []float32 // not a tensor, which nn.As would round
}

type llamaLayer struct {
	InputLayernorm         *nn.RMSNorm
	SelfAttn               llamaAttention
	PostAttentionLayernorm *nn.RMSNorm
	MLP                    llamaMLP
}

type llamaAttention struct {
	QProj, KProj, VProj, OProj *nn.Linear
	QNorm, KNorm               *nn.RMSNorm // or nil
	causalAttention
}

type llamaMLP struct {
	GateProj, UpProj, DownProj *nn.Linear
	ActFn                      nn.Module
}

func newLlama(c *lmConfig, w *pretrained.Weights) *llama {
	norm := func(name string, width int) *nn.RMSNorm {
		return &nn.RMSNorm{Weight: w.Tensor(name+".weight", width), Epsilon: c.epsilon}
	}
	m, queries, keys := &llama{padding: c.padding, base: c.rope.base}, c.heads*c.headWidth, c.keyHeads*c.headWidth
	m.Model.EmbedTokens, m.LMHead = tableAndHead(c, w, "model.embed_tokens")
	for i := range c.layers {
		name := fmt.Sprintf("model.layers.%d.", i)
		l := &llamaLayer{
			InputLayernorm: norm(name+"input_layernorm", c.width),
			SelfAttn: llamaAttention{
				QProj:           w.Linear(name+"self_attn.q_proj", c.width, queries, c.inputBias),
				KProj:           w.Linear(name+"self_attn.k_proj", c.width, keys, c.inputBias),
				VProj:           w.Linear(name+"self_attn.v_proj", c.width, keys, c.inputBias),
				OProj:           w.Linear(name+"self_attn.o_proj", queries, c.width, c.outputBias),
				causalAttention: newCausalAttention(c, i),
			},
			PostAttentionLayernorm: norm(name+"post_attention_layernorm", c.width),
			MLP: llamaMLP{
				GateProj: w.Linear(name+"mlp.gate_proj", c.width, c.inner, c.mlpBias),
				UpProj:   w.Linear(name+"mlp.up_proj", c.width, c.inner, c.mlpBias),
				DownProj: w.Linear(name+"mlp.down_proj", c.inner, c.width, c.mlpBias),
				ActFn:    c.activation,
			},
		}
		if c.headNorms {
			l.SelfAttn.QNorm, l.SelfAttn.KNorm = norm(name+"self_attn.q_norm", c.headWidth), norm(name+"self_attn.k_norm", c.headWidth)
		}
		m.Model.Layers = append(m.Model.Layers, l)
	}
	m.Model.Norm, m.frequencies = norm("model.norm", c.width), c.rope.frequencies(c.headWidth)
	return m
}

func (m *llama) ends() (*nn.Embedding, *nn.Linear) { return m.Model.EmbedTokens, m.LMHead }

func (m *llama) logits(x *tensor.Tensor) *tensor.Tensor {
	return applyHead(x, m.Model.Norm, m.Model.EmbedTokens, m.LMHead)
}

func (m *llama) hidden(ids *tensor.Tensor, at *place) (x *tensor.Tensor) {
	rotary := []nn.Option{nn.StartAt(at.start), nn.RotaryBase(m.base)}
	if at.positions != nil {
		rotary[0] = nn.Positions(at.positions)
	}
	if m.frequencies != nil {
		frequencies := tensor.On(ids.Device()).From(m.frequencies)
		defer frequencies.Free()
		rotary[1] = nn.Frequencies(frequencies)
	}
	at.lookUp(func() {
		if m.padding != nil {
			x = widened(nn.Embed(ids, m.Model.EmbedTokens.Weight, nn.PaddingIndex(*m.padding)))
		} else {
			x = widened(m.Model.EmbedTokens.Forward(ids))
		}
	})
	lone := isLoneToken(x, at)
	for i, l := range m.Model.Layers {
		if lone && l.fuses() {
			x = m.token(l, x, at, rotary)
			continue
		}
		x = residual(x, func(temps *scratch.List) *tensor.Tensor {
			return l.SelfAttn.forward(temps, temps.Add(l.InputLayernorm.Forward(x)), at, rotary)
		})
		if at.caches != nil && i == len(m.Model.Layers)-1 {
			x = lastPosition(x)
		}
		x = residual(x, func(temps *scratch.List) *tensor.Tensor {
			return l.MLP.forward(temps, temps.Add(l.PostAttentionLayernorm.Forward(x)))
		})
	}
	return x
}

func (a *llamaAttention) forward(temps *scratch.List, x *tensor.Tensor, at *place, rotary []nn.Option) *tensor.Tensor {
	project := func(layer *nn.Linear) *tensor.Tensor { return a.split(temps, temps.Add(layer.Forward(x))) }
	query, key, value := turned(temps, project(a.QProj), a.QNorm, rotary), turned(temps, project(a.KProj), a.KNorm, rotary), project(a.VProj)
	return a.OProj.Forward(a.attend(temps, query, key, value, at))
}

// turned applies a norm, unless it is nil, and then the rotary embedding.
func turned(temps *scratch.List, heads *tensor.Tensor, norm *nn.RMSNorm, rotary []nn.Option) *tensor.Tensor {
	if norm != nil {
		heads = temps.Add(norm.Forward(heads))
	}
	return temps.Add(nn.Rotary(heads, rotary...))
}

func (m *llamaMLP) forward(temps *scratch.List, x *tensor.Tensor) *tensor.Tensor {
	gate := temps.Add(nn.Sequential{m.GateProj, encoder.Field(&m.ActFn)}.Forward(x))
	return m.DownProj.Forward(temps.Add(encoder.MulBy(gate, temps.Add(m.UpProj.Forward(x)))))
}
