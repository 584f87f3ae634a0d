package symbol_test

import (
	"testing"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/symbol"
)

func TestNormsOfHugeValues(t *testing.T) {
	tensor.Seed(1)
	plain, data := tensor.Randn(2, 5, 3, 3), symbol.Var("data")
	for _, s := range []*symbol.Symbol{apply("L2Normalization", "unit", "", data), apply("LRN", "local", "nsize=3;beta=0.5;knorm=0", data)} {
		step := func(scale float64) (y, grad *tensor.Tensor) {
			ex := s.Bind(storage.CPU(0), symbol.Shapes{"data": plain.Shape()}, symbol.WithGrad("data"))
			y = ex.Forward(plain.Mul(scale))[0]
			ex.Backward(plain.Cos())
			return y, ex.Grad("data").Mul(scale)
		}
		wantY, wantGrad := step(1)
		y, grad := step(1e30)
		near(t, "the result", y, wantY, 1e-5)
		near(t, "the gradient", grad, wantGrad, 1e-5)
	}
}

func TestTheInverseDeviationOfHugeValues(t *testing.T) {
	tensor.Seed(1)
	x, s := tensor.Randn(2, 5, 3, 3).Mul(1e30), apply("BatchNorm", "norm", "output_mean_var=True", symbol.Var("data"))
	got := s.Bind(storage.CPU(0), symbol.Shapes{"data": x.Shape()}, symbol.WithGrad("data")).Forward(x)[2]
	near(t, "the third result", got, x.PopStd(0, 2, 3).Reciprocal(), 1e-6)
}

func TestAnOverflowedVarianceIsRefusedWhenFused(t *testing.T) {
	norm, x := nn.NewBatchNorm(16), tensor.Randn(2, 16, 4, 4)
	nn.SetTraining(norm, true)
	norm.Forward(x.Mul(1e30))
	net := nn.Sequential{nn.NewConv2D(16, 16, 1), norm}
	nn.SetTraining(net, false)
	for _, m := range []nn.Module{net, symbol.Hybridize(net)} {
		refuses(t, tensor.ErrValue, func() { m.Forward(x) }, "running variance", "infinite")
	}
}
