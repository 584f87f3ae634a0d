package zoo

import (
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
	"github.com/gox-notebook/gox/tensor/nn"
)

// A ResNet is a residual network. Replace FC to fine-tune it for other classes, or
// by nn.Identity to get features.
type ResNet struct {
	Conv1                          *nn.Conv2D
	BN1                            *nn.BatchNorm
	MaxPool                        nn.Module `nn:"maxpool"`
	Layer1, Layer2, Layer3, Layer4 nn.Sequential
	AvgPool                        nn.Module `nn:"avgpool"`
	FC                             nn.Module
}

// Forward maps [batch 3 height width] to logits, [batch classes].
func (r *ResNet) Forward(x *tensor.Tensor) *tensor.Tensor {
	return nn.Sequential{r.Conv1, r.BN1, nn.ReLU{}, r.MaxPool, r.Layer1, r.Layer2, r.Layer3, r.Layer4, r.AvgPool, nn.Flatten{}, r.FC}.Forward(x)
}

// String is the model's nn.Summary, or why there is none.
func (r *ResNet) String() string { return scratch.Text(func() string { return nn.Summary(r) }) }

// A block has two convolutions or, as a bottleneck, three.
type block struct {
	conv1      *nn.Conv2D
	bn1        *nn.BatchNorm
	conv2      *nn.Conv2D
	bn2        *nn.BatchNorm
	conv3      *nn.Conv2D
	bn3        *nn.BatchNorm
	downsample nn.Sequential // empty if the input already has the result's shape
}

func newBlock(in, width, stride int, bottleneck bool) (b *block, out int) {
	normalized := func(in, out, kernel, stride int) (*nn.Conv2D, *nn.BatchNorm) {
		return convolution(in, out, kernel, nn.Stride(stride), nn.NoBias()), nn.NewBatchNorm(out)
	}
	b, out = new(block), width
	if bottleneck {
		out = 4 * width
		b.conv1, b.bn1 = normalized(in, width, 1, 1)
		b.conv2, b.bn2 = normalized(width, width, 3, stride)
		b.conv3, b.bn3 = normalized(width, out, 1, 1)
	} else {
		b.conv1, b.bn1 = normalized(in, width, 3, stride)
		b.conv2, b.bn2 = normalized(width, width, 3, 1)
	}
	if stride != 1 || in != out {
		conv, bn := normalized(in, out, 1, stride)
		b.downsample = nn.Sequential{conv, bn}
	}
	return b, out
}

func (b *block) Forward(x *tensor.Tensor) *tensor.Tensor {
	path := nn.Sequential{b.conv1, b.bn1, nn.ReLU{}, b.conv2, b.bn2, nn.ReLU{}, b.conv3, b.bn3}
	if b.conv3 == nil {
		path = path[:5]
	}
	y := path.Forward(x)
	defer y.Free()
	shortcut := b.downsample.Forward(x)
	defer shortcut.Free()
	sum := core.ApplyLast(op.Add.Op(), (*core.Tensor)(y), (*core.Tensor)(shortcut))
	shortcut.Free()
	return (*tensor.Tensor)(core.ApplyLast(op.ReLU.Op(), sum))
}

func resNet(classes int, bottleneck bool, depths ...int) *ResNet {
	r := &ResNet{
		Conv1: convolution(3, 64, 7, nn.Stride(2), nn.NoBias()), BN1: nn.NewBatchNorm(64),
		MaxPool: nn.NewMaxPool2D(3, nn.Stride(2), nn.Padding(1)), AvgPool: nn.NewAdaptiveAvgPool2D(1),
	}
	channels := 64
	for stage, layer := range []*nn.Sequential{&r.Layer1, &r.Layer2, &r.Layer3, &r.Layer4} {
		*layer = make(nn.Sequential, depths[stage])
		for i := range *layer {
			stride := 1
			if i == 0 && stage > 0 {
				stride = 2
			}
			(*layer)[i], channels = newBlock(channels, 64<<stage, stride, bottleneck)
		}
	}
	r.FC = nn.NewLinear(channels, classes)
	return r
}

// ResNet18 returns a network whose FC has 512 inputs.
func ResNet18(classes int) *ResNet { return resNet(classes, false, 2, 2, 2, 2) }

// ResNet34 is like [ResNet18].
func ResNet34(classes int) *ResNet { return resNet(classes, false, 3, 4, 6, 3) }

// ResNet50 returns a network of bottleneck blocks, whose FC has 2048 inputs.
func ResNet50(classes int) *ResNet { return resNet(classes, true, 3, 4, 6, 3) }

// ResNet101 is like [ResNet50].
func ResNet101(classes int) *ResNet { return resNet(classes, true, 3, 4, 23, 3) }

// ResNet152 is like [ResNet50].
func ResNet152(classes int) *ResNet { return resNet(classes, true, 3, 8, 36, 3) }
