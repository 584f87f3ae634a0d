package numbers

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gox-notebook/gox/tensor"
)

func TestSummaryOfAnyViewMatchesItsElements(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	dtypes := []tensor.DType{tensor.Bool, tensor.Uint8, tensor.Int32, tensor.Int64, tensor.Float32, tensor.Float64}
	for trial := range 120 {
		dtype, rows, columns := dtypes[trial%len(dtypes)], 1+random.IntN(300), 1+random.IntN(100)
		values, base := make([]float64, rows*columns), float64(random.IntN(250))
		for i := range values {
			values[i] = base + float64(random.IntN(3))
		}
		// Rare values, which a sample or a skipped block would miss.
		for _, rare := range []float64{0, 255, -1e9, 127, 128, math.NaN(), math.Inf(1)} {
			if random.IntN(2) == 0 && (dtype >= tensor.Float32 || Finite(rare)) {
				values[random.IntN(len(values))] = rare
			}
		}
		x := tensor.From(values).As(dtype).Reshape(rows, 1, columns)
		x = []*tensor.Tensor{x, x.Transpose(0, 2), x.Expand(rows, 3, columns), x.SliceStep(2, 0, columns, 2).Transpose(0, 2)}[random.IntN(4)]

		want, sum := Summary{Range: NoRange()}, 0.0
		for _, v := range x.Float64s() {
			switch want.Add(v); {
			case math.IsNaN(v):
				want.NaNs++
			case math.IsInf(v, 0):
				want.Infinities++
			default:
				sum += v
			}
		}
		want.Mean = sum / float64(x.Size()-want.NaNs-want.Infinities)
		got := Summarise("test", x)
		if got.Range != want.Range || got.NaNs != want.NaNs || got.Infinities != want.Infinities || math.Abs(got.Mean-want.Mean) > 1e-9*max(1, math.Abs(want.Mean)) {
			got.floats, got.integers = nil, nil
			t.Errorf("trial %d, %v %v: got %+v, want %+v", trial, dtype, x.Shape(), got, want)
		}
	}
}
