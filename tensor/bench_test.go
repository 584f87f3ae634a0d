package tensor_test

import (
	"testing"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
	"github.com/gox-notebook/gox/tensor"
)

// Each run is 1,000 chains of three small ops, so its microseconds are a chain's nanoseconds.
func BenchmarkSmallChain(b *testing.B) {
	x := tensor.Rand(16)
	b.Run("freed", func(b *testing.B) {
		isatest.Best(b, 3000, func() {
			for range 1000 {
				square := x.Mul(x)
				sum := square.Add(1)
				square.Free()
				sum.Tanh().Free()
				sum.Free()
			}
		})
	})
	b.Run("swept", func(b *testing.B) {
		isatest.Best(b, 3000, func() {
			for range 1000 {
				x.Mul(x).Add(1).Tanh()
			}
		})
	})
}

func BenchmarkLarge(b *testing.B) {
	x, row := tensor.Rand(4096, 4096), tensor.Rand(4096)
	transposed, pixels, three := x.T(), x.Slice(1, 0, 4095).Clone().Reshape(-1, 3), tensor.Rand(3)
	for _, c := range []struct {
		name string
		f    func() *tensor.Tensor
	}{
		{"Ones", func() *tensor.Tensor { return tensor.Ones(4096, 4096) }},
		{"Rand", func() *tensor.Tensor { return tensor.Rand(4096, 4096) }},
		{"Randn", func() *tensor.Tensor { return tensor.Randn(4096, 4096) }},
		{"Mul", x.Square},
		{"AddNumber", func() *tensor.Tensor { return x.Add(1) }},
		{"AddRow", func() *tensor.Tensor { return x.Add(row) }},
		{"AddThree", func() *tensor.Tensor { return pixels.Add(three) }},
		{"AddTransposed", func() *tensor.Tensor { return x.Add(transposed) }},
		{"NegTransposed", transposed.Neg},
		{"CloneTransposed", transposed.Clone},
		{"Pow3", func() *tensor.Tensor { return x.Pow(3) }},
		{"Tanh", x.Tanh},
		{"Sum", func() *tensor.Tensor { return x.Sum() }},
		{"SumColumns", func() *tensor.Tensor { return x.Sum(0) }},
		{"SumThrees", func() *tensor.Tensor { return pixels.Sum(1) }},
		{"ArgMax", func() *tensor.Tensor { return x.ArgMax(1) }},
		{"Softmax", func() *tensor.Tensor { return x.Softmax(1) }},
	} {
		b.Run(c.name, func(b *testing.B) { isatest.Best(b, x.Size(), func() { c.f().Free() }) })
	}
}
