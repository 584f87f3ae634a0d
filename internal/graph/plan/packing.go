package plan

import (
	"fmt"
	"math"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/cpu/nhwc"
	"github.com/gox-notebook/gox/internal/compute/cpu/norm"
	"github.com/gox-notebook/gox/internal/compute/ir"
)

// A Packing is the weights of a fused layer as its kernel reads them. The caller of
// a program keeps each from pass to pass, and fills it again when a source changes.
type Packing struct {
	// Sources are the arguments that it is made from.
	Sources []int
	// Recipe is equal for two packings, of any programs, only if equal sources give
	// them equal elements.
	Recipe string

	channels int          // of the layer's result
	filters  nhwc.Filters // if it has a weight
	phases   int          // the stride, if it stands for a transposed convolution
	epsilon  float64
	slope    array.Scalar // for all channels, or none
	parts    [MaxSources]*ir.Value
}

// The parts of a packing, each of which may be absent.
const (
	weightPart = iota
	biasPart
	meanPart // from here to the shift, a batch norm's
	variancePart
	gainPart
	shiftPart
	slopePart

	// MaxSources is the most sources that a Packing has.
	MaxSources
)

// seal notes the sources and the recipe, once the parts are known.
func (p *Packing) seal() {
	var views [MaxSources][2]int
	for part, v := range p.parts {
		if v != nil {
			p.Sources, views[part] = append(p.Sources, v.Root.Index), [2]int{v.View.Offset, v.View.Len()}
		}
	}
	p.Recipe = fmt.Sprint(p.channels, p.filters, p.phases, p.epsilon, p.slope, views)
}

// lengths returns those of the packed weights, or with no weights the scale; of
// the bias; and of the slopes. They lie in that order.
func (p *Packing) lengths() (factors, bias, slopes int) {
	if factors = p.channels; p.parts[weightPart] != nil {
		factors = p.filters.PackedSize()
	}
	if p.parts[biasPart] != nil || p.parts[meanPart] != nil {
		bias = p.channels
	}
	if p.parts[slopePart] != nil || p.slope.DType() != 0 {
		slopes = p.channels
	}
	return factors, bias, slopes
}

// Spec returns what to allocate for the packing.
func (p *Packing) Spec() array.Spec {
	factors, bias, slopes := p.lengths()
	return array.Spec{DType: array.Float32, Shape: []int{factors + bias + slopes}}
}

// split returns nil for what the packing lacks.
func (p *Packing) split(packed array.View) (factors, bias, slopes []float32) {
	rest := array.Elements[float32](packed)
	take := func(n int) (part []float32) {
		if n > 0 {
			part, rest = rest[:n], rest[n:]
		}
		return part
	}
	f, b, s := p.lengths()
	return take(f), take(b), take(s)
}

// Fill sets packed, from the arguments in m.
func (p *Packing) Fill(m *Memory, packed core.Operand) {
	if m.Device.Modelled() {
		return
	}
	var parts [MaxSources][]float32
	for part, v := range p.parts {
		if v != nil {
			parts[part] = array.Elements[float32](m.locate(operand{v, home{kind: inArgument, index: v.Root.Index}}))
		}
	}
	valueOr := func(part, channel int, otherwise float64) float64 {
		if values := parts[part]; values != nil {
			return float64(values[channel%len(values)]) // one slope may serve all, and a bias each phase
		}
		return otherwise
	}
	norm.CheckRunningVariance(parts[variancePart])
	scaleOf := func(channel int) float64 {
		return valueOr(gainPart, channel, 1) / math.Sqrt(valueOr(variancePart, channel, 1)+p.epsilon)
	}
	factors, bias, slopes := p.split(packed.View)
	var scale []float32
	if parts[weightPart] == nil {
		scale = factors
	} else if parts[meanPart] != nil {
		scale = bias // until the weights are packed
	}
	for c := range scale {
		scale[c] = float32(scaleOf(c))
	}
	if p.phases > 0 {
		p.filters.PackEach(callctx.Current(), factors, func(filter, channel, tap int) float32 { return p.phased(parts[weightPart], filter, channel, tap) })
	} else if parts[weightPart] != nil {
		p.filters.Pack(callctx.Current(), factors, parts[weightPart], scale)
	}
	for c := range bias {
		bias[c] = float32((valueOr(biasPart, c, 0)-valueOr(meanPart, c, 0))*scaleOf(c) + valueOr(shiftPart, c, 0))
	}
	for c := range slopes {
		slopes[c] = float32(valueOr(slopePart, c, p.slope.Float()))
	}
}
