package nlp

import (
	"github.com/gox-notebook/gox/internal/compute/attr"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
	"github.com/gox-notebook/gox/tensor/nn"
)

// To generate one sequence, a llama runs each layer as four op.TokenLinear around its
// attention. A small model would otherwise spend as long between its products as in them.

// isLoneToken reports whether x is one position of one sequence, which op.TokenLinear can take.
func isLoneToken(x *tensor.Tensor, at *place) bool {
	return at.caches != nil && at.positions == nil && x.Dim(0)*x.Dim(1) == 1 && x.DType() == tensor.Float32 &&
		!core.Recorded() && !core.Autocasting()
}

// fuses reports whether op.TokenLinear does all that the layer does.
func (l *llamaLayer) fuses() bool {
	a, m := &l.SelfAttn, &l.MLP
	for _, layer := range [...]*nn.Linear{a.QProj, a.KProj, a.VProj, a.OProj, m.GateProj, m.UpProj, m.DownProj} {
		if (*core.Tensor)(layer.Weight).Has(core.Adapted) {
			return false
		}
	}
	_, gated := m.ActFn.(nn.SiLU)
	return gated
}

// tokenLinear takes a norm and a residual that may be nil.
func tokenLinear(o op.TokenLinear, x *tensor.Tensor, norm *nn.RMSNorm, residual *tensor.Tensor, layers ...*nn.Linear) *tensor.Tensor {
	in := make([]*core.Tensor, 0, 8)
	add := func(t *tensor.Tensor) bool {
		if t != nil {
			in = append(in, (*core.Tensor)(t))
		}
		return t != nil
	}
	if add(x); norm != nil {
		o.Normed, o.Epsilon = add(norm.Weight), norm.Epsilon
	}
	for _, layer := range layers {
		add(layer.Weight)
		o.Biased = add(layer.Bias)
	}
	o.Residual = add(residual)
	return (*tensor.Tensor)(core.Apply(o, in...))
}

// token is a layer's part of hidden, for a lone token. It frees x.
func (m *llama) token(l *llamaLayer, x *tensor.Tensor, at *place, rotary []nn.Option) *tensor.Tensor {
	temps := append(make(scratch.List, 0, 12), x)
	defer temps.Free()
	a := &l.SelfAttn
	heads, keyHeads := a.QProj.Weight.Dim(0)/a.headWidth, a.KProj.Weight.Dim(0)/a.headWidth
	o := op.TokenLinear{HeadWidth: a.headWidth}
	if a.QNorm == nil && m.frequencies == nil {
		o.Turned, o.Rotary = heads+keyHeads, attr.Rotary{Base: m.base, Width: a.headWidth, Start: at.start}
	}
	all := temps.Add(tokenLinear(o, x, l.InputLayernorm, nil, a.QProj, a.KProj, a.VProj))
	part := func(first, count int) *tensor.Tensor { return temps.Add(all.Slice(1, first, first+count)) }
	query, key := part(0, heads), part(heads, keyHeads)
	if o.Turned == 0 {
		query, key = turned(&temps, query, a.QNorm, rotary), turned(&temps, key, a.KNorm, rotary)
	}
	y := a.mix(&temps, query, key, part(heads+keyHeads, keyHeads), at)
	x = temps.Add(tokenLinear(op.TokenLinear{}, y, nil, x, a.OProj))
	y = temps.Add(tokenLinear(op.TokenLinear{Gated: true}, x, l.PostAttentionLayernorm, nil, l.MLP.GateProj, l.MLP.UpProj))
	return tokenLinear(op.TokenLinear{}, y, nil, x, l.MLP.DownProj)
}
