package plan

import (
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/nhwc"
	"github.com/gox-notebook/gox/internal/compute/cpu/pooling"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/compute/window"
)

// These are the ops that fusion makes. They run only in plans for the CPU, on
// float32, and have no gradients. The ops that they stand for checked the shapes.

// shaped is embedded by an op whose inputs are dense and whose result has this shape.
type shaped []int

func (shape shaped) Infer(s *op.Inference) {
	for i := range s.In {
		s.Dense(i)
	}
	s.Result(array.Float32, shape)
}

func floats(v array.View) []float32 { return array.Elements[float32](v) }

// imagesOf takes the shape of images with their channels last.
func imagesOf(shape []int) nhwc.Images {
	last := len(shape) - 1
	return nhwc.Images{Batch: shape[0], Pixels: array.Product(shape[1:last]), Channels: shape[last]}
}

// A fusedLayer is a convolution or a fully connected layer with what follows it. It
// takes any residual, the images and the packing, or in place of that the weight and any bias.
type fusedLayer struct {
	shaped
	name     string
	conv     nhwc.Conv
	packing  *Packing
	bend     nhwc.Bend
	residual bool
	inPlace  bool // on the residual
}

func (o *fusedLayer) Name() string                         { return o.name }
func (o *fusedLayer) MayOverwrite([]array.Spec) bool       { return o.inPlace }
func (o *fusedLayer) CPUWorkspace(_, _ []array.Spec) int64 { return 4 * int64(o.conv.Workspace()) }

// Flops is for op.Flops.
func (o *fusedLayer) Flops() float64 {
	c := o.conv
	return 2 * float64(c.Batch*c.H.Out()*c.W.Out()) * float64(c.Out*(c.In/c.Groups)*c.H.Kernel*c.W.Kernel)
}

func (o *fusedLayer) CPU(r *op.Run) {
	in, operands := r.In, nhwc.Operands{Y: floats(r.Out[0]), Bend: o.bend}
	if o.residual {
		operands.Residual, in = floats(in[0]), in[1:]
	}
	if operands.X = floats(in[0]); o.packing != nil {
		operands.Weights, operands.Bias, operands.Slopes = o.packing.split(in[1])
	} else if operands.Weights = floats(in[1]); len(in) > 2 {
		operands.Bias = floats(in[2])
	}
	o.conv.Run(r.Ctx, operands, array.Reinterpret[float32](r.Work))
}

// A fusedNorm is a batch norm and its activation. It takes the images and the packing.
type fusedNorm struct {
	shaped
	packing *Packing
	bend    nhwc.Bend
}

func (fusedNorm) Name() string                   { return "BatchNorm" }
func (fusedNorm) MayOverwrite([]array.Spec) bool { return true }

func (o fusedNorm) CPU(r *op.Run) {
	scale, shift, slopes := o.packing.split(r.In[1])
	imagesOf(o.shaped).Rescale(r.Ctx, floats(r.Out[0]), floats(r.In[0]), scale, shift, slopes, o.bend)
}

// A poolChannelsLast is a Pool2D of images with their channels last.
type poolChannelsLast struct {
	shaped
	of      op.Pool2D
	windows window.Pool
}

func (o poolChannelsLast) Name() string { return o.of.Name() }

func (o poolChannelsLast) CPU(r *op.Run) {
	pooling.ChannelsLast(r.Ctx, o.windows, o.shaped[3], o.of.Max, floats(r.Out[0]), floats(r.In[0]))
}

type toChannelsLast struct{ shaped }

func (toChannelsLast) Name() string { return "ToChannelsLast" }

func (o toChannelsLast) CPU(r *op.Run) {
	imagesOf(o.shaped).FromPlanes(r.Ctx, floats(r.Out[0]), floats(r.In[0]))
}

type toChannelsFirst struct{ shaped }

func (toChannelsFirst) Name() string { return "ToChannelsFirst" }

func (toChannelsFirst) CPU(r *op.Run) {
	imagesOf(r.In[0].Shape).ToPlanes(r.Ctx, floats(r.Out[0]), floats(r.In[0]))
}
