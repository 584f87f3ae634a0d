// Package zoo has well-known image classifiers, with random weights. The ResNets
// and VGGs have torchvision's layers, names and initialisation, so nn.Load reads
// their state_dicts.
//
// Like the layers of package nn, a model here neither keeps, frees nor changes its
// input, and frees each of its temporaries as soon as it can.
package zoo

import (
	"math"

	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
	"github.com/gox-notebook/gox/tensor/nn"
)

// convolution keeps the size of the image, but for a stride, and has He's
// initialisation by fan-out.
func convolution(in, out, kernel int, options ...nn.Option) *nn.Conv2D {
	deviation := math.Sqrt(2 / float64(out*kernel*kernel))
	return nn.NewConv2D(in, out, kernel, append(options, nn.Padding(kernel/2), nn.InitNormal(deviation))...)
}

// A Plain network, LeNet or a VGG, is one stack of layers. Replace the last of Classifier to
// fine-tune it for other classes.
type Plain struct {
	Features   nn.Sequential
	Pool       nn.Module `nn:"avgpool"`
	Classifier nn.Sequential
}

// Forward maps [batch channels height width] to logits, [batch classes].
func (p *Plain) Forward(x *tensor.Tensor) *tensor.Tensor {
	return nn.Sequential{p.Features, p.Pool, nn.Flatten{}, p.Classifier}.Forward(x)
}

// String is the model's nn.Summary, or why there is none.
func (p *Plain) String() string { return scratch.Text(func() string { return nn.Summary(p) }) }

// LeNet returns LeNet-5, with ReLU and max pooling, for [batch 1 28 28].
func LeNet(classes int) *Plain {
	return &Plain{
		Features: nn.Sequential{
			nn.NewConv2D(1, 6, 5, nn.Padding(2)), nn.ReLU{}, nn.NewMaxPool2D(2),
			nn.NewConv2D(6, 16, 5), nn.ReLU{}, nn.NewMaxPool2D(2),
		},
		Pool: nn.Identity{},
		Classifier: nn.Sequential{
			nn.NewLinear(16*5*5, 120), nn.ReLU{}, nn.NewLinear(120, 84), nn.ReLU{}, nn.NewLinear(84, classes),
		},
	}
}

// vgg has five stages, each of the given number of convolutions.
func vgg(classes int, batchNorm bool, depths ...int) *Plain {
	small := nn.InitNormal(0.01)
	last := nn.NewLinear(4096, classes, small) // first, so that a bad count costs nothing
	var features nn.Sequential
	channels := 3
	for stage, depth := range depths {
		width := min(64<<stage, 512)
		for range depth {
			features, channels = append(features, convolution(channels, width, 3)), width
			if batchNorm {
				features = append(features, nn.NewBatchNorm(width))
			}
			features = append(features, nn.ReLU{})
		}
		features = append(features, nn.NewMaxPool2D(2))
	}
	return &Plain{features, nn.NewAdaptiveAvgPool2D(7), nn.Sequential{
		nn.NewLinear(512*7*7, 4096, small), nn.ReLU{}, nn.NewDropout(0.5),
		nn.NewLinear(4096, 4096, small), nn.ReLU{}, nn.NewDropout(0.5), last,
	}}
}

// VGG11 returns a network for [batch 3 height width], of at least 32×32.
func VGG11(classes int) *Plain { return vgg(classes, false, 1, 1, 2, 2, 2) }

// VGG13 is like [VGG11].
func VGG13(classes int) *Plain { return vgg(classes, false, 2, 2, 2, 2, 2) }

// VGG16 is like [VGG11].
func VGG16(classes int) *Plain { return vgg(classes, false, 2, 2, 3, 3, 3) }

// VGG19 is like [VGG11].
func VGG19(classes int) *Plain { return vgg(classes, false, 2, 2, 4, 4, 4) }

// VGG11BN is [VGG11] with batch norm after each convolution.
func VGG11BN(classes int) *Plain { return vgg(classes, true, 1, 1, 2, 2, 2) }

// VGG13BN is like [VGG11BN].
func VGG13BN(classes int) *Plain { return vgg(classes, true, 2, 2, 2, 2, 2) }

// VGG16BN is like [VGG11BN].
func VGG16BN(classes int) *Plain { return vgg(classes, true, 2, 2, 3, 3, 3) }

// VGG19BN is like [VGG11BN].
func VGG19BN(classes int) *Plain { return vgg(classes, true, 2, 2, 4, 4, 4) }
