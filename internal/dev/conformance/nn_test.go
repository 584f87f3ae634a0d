package conformance

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
)

func init() {
	checks["dropout"] = checkDropout
	maps.Copy(functions, map[string]any{
		"Affine": nn.Affine,
		"Convolve": func(x, weight, bias *tensor.Tensor, stride, padding, dilation []int, groups int) *tensor.Tensor {
			return nn.Convolve(x, weight, bias, nn.Stride(stride...), nn.Padding(padding...), nn.Dilation(dilation...), nn.Groups(groups))
		},
		"MaxPool": func(x *tensor.Tensor, kernel, stride, padding, dilation []int, ceil bool) *tensor.Tensor {
			return nn.MaxPool(x, kernel[0], nn.KernelWidth(kernel[1]), nn.Stride(stride...), nn.Padding(padding...), nn.Dilation(dilation...), optionIf(ceil, nn.CeilMode()))
		},
		"AvgPool": func(x *tensor.Tensor, kernel, stride, padding []int, ceil, counted bool) *tensor.Tensor {
			return nn.AvgPool(x, kernel[0], nn.KernelWidth(kernel[1]), nn.Stride(stride...), nn.Padding(padding...), optionIf(ceil, nn.CeilMode()), optionIf(!counted, nn.ExcludePadding()))
		},
		"AdaptiveAvgPool": func(x *tensor.Tensor, size []int) *tensor.Tensor { return nn.AdaptiveAvgPool(x, size...) },
		"AdaptiveMaxPool": func(x *tensor.Tensor, size []int) *tensor.Tensor { return nn.AdaptiveMaxPool(x, size...) },

		"TrainBatchNorm": func(on tensor.Maker, x, weight, bias *tensor.Tensor) tensors {
			mean, variance := on.Of(x.DType()).Full(0.5, x.Dim(1)), on.Of(x.DType()).Full(2, x.Dim(1))
			return tensors{nn.NormalizeBatch(x, mean, variance, weight, bias, true, nn.Momentum(0.3), nn.Epsilon(1e-3)), mean, variance}
		},
		"BatchStatistics": func(x, weight, bias *tensor.Tensor) *tensor.Tensor {
			return nn.NormalizeBatch(x, nil, nil, weight, bias, true, nn.Epsilon(1e-3))
		},
		"NormalizeBatch": func(x, mean, variance, weight, bias *tensor.Tensor) *tensor.Tensor {
			return nn.NormalizeBatch(x, mean, variance, weight, bias, false)
		},
		"NormalizeLayer": nn.NormalizeLayer,
		"Embed": func(indexes, weight *tensor.Tensor, padding []int) *tensor.Tensor {
			if padding == nil {
				return nn.Embed(indexes, weight)
			}
			return nn.Embed(indexes, weight, nn.PaddingIndex(padding[0]))
		},
		"Attention": func(q, k, v *tensor.Tensor, causal bool, allow, padding, bias *tensor.Tensor) *tensor.Tensor {
			return nn.Attention(q, k, v, optionIf(causal, nn.Causal()), optionIf(allow != nil, nn.Allow(allow)),
				optionIf(padding != nil, nn.KeyPadding(padding)), optionIf(bias != nil, nn.ScoreBias(bias)))
		},
		"Multihead": func(q, k, v, weight, bias, outWeight, outBias *tensor.Tensor, causal bool, padding *tensor.Tensor) *tensor.Tensor {
			var layer *nn.MultiheadAttention
			core.Unrecorded(func() { layer = nn.NewMultiheadAttention(4, 2, optionIf(causal, nn.Causal())) })
			freeAll(nn.Params(layer))
			layer.InProjWeight, layer.InProjBias, layer.OutProj = weight, bias, &nn.Linear{Weight: outWeight, Bias: outBias}
			return layer.Attend(q, k, v, optionIf(padding != nil, nn.KeyPadding(padding)))
		},
		"Activation": activation,
	})
}

func optionIf(wanted bool, o nn.Option) nn.Option {
	if wanted {
		return o
	}
	return nn.Option{}
}

// activation applies a layer by itself, and where it may overwrite its input.
func activation(on tensor.Maker, x *tensor.Tensor, name string) tensors {
	layer := map[string]nn.Module{
		"Identity": nn.Identity{}, "Flatten": nn.Flatten{}, "ReLU": nn.ReLU{}, "LeakyReLU": nn.LeakyReLU{}, "ELU": nn.ELU{},
		"GELU": nn.GELU{}, "SiLU": nn.SiLU{}, "Sigmoid": nn.Sigmoid{}, "Tanh": nn.Tanh{}, "Softplus": nn.Softplus{},
		"Softmax": nn.Softmax{}, "LogSoftmax": nn.LogSoftmax{},
	}[name]
	double := &nn.Linear{Weight: on.From([][]float64{{2, 0, 0}, {0, 2, 0}, {0, 0, 2}})}
	defer double.Weight.Free()
	return tensors{layer.Forward(x), nn.Sequential{double, layer}.Forward(x)}
}

func checkDropout(t *testing.T, on tensor.Maker) {
	const n = 70_001
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float64} {
		x := on.Of(dtype).Ones(n)
		for _, rate := range []float64{0, 0.75, 1} {
			drop := func() *tensor.Tensor {
				tensor.Seed(3)
				return nn.Drop(x, rate, true)
			}
			want, kept := drop().Float64s(), 0.0
			for _, v := range want {
				if v != 0 && v != 1/(1-rate) {
					t.Fatalf("rate %v: got an element of %v", rate, v)
				}
				kept += min(v, 1)
			}
			if math.Abs(kept-n*(1-rate)) > 4*math.Sqrt(n*rate*(1-rate)) {
				t.Errorf("rate %v: kept %v of %d", rate, kept, n)
			}
			isatest.OnThreads(5, func() {
				// The second gradient needs the result, which Checkpoint has to make again.
				_, plain := tensor.Grad(tensors{x}, func() *tensor.Tensor { return drop().Sum() })
				_, replayed := tensor.Grad(tensors{x}, func() *tensor.Tensor {
					return tensor.Checkpoint(func() *tensor.Tensor { return drop().Mul(x).Sum().Div(2) })
				})
				if !slices.Equal(plain[0].Float64s(), want) || !slices.Equal(replayed[0].Float64s(), want) {
					t.Errorf("rate %v: a gradient has another mask than the result", rate)
				}
			})
		}
	}
}
