package tensor_test

import (
	"testing"

	"pgregory.net/rapid"

	"github.com/gox-notebook/gox/tensor"
)

func TestANumberFirstGivesWhatATensorOfItDoes(t *testing.T) {
	check(t, func(t *rapid.T) {
		x, _ := drawTensor(t, drawShape(t, 0, 1, 3, 70), drawDType(t))
		x = x.MaskedFill(x.IsFinite().Not(), 0).Abs().Add(1)
		number := rapid.SampledFrom([]any{7, 2.5}).Draw(t, "number")
		first := x.Mul(0).Add(number)
		for name, pair := range map[string][2]*tensor.Tensor{
			"RSub": {x.RSub(number), first.Sub(x)}, "RDiv": {x.RDiv(number), first.Div(x)}, "RMod": {x.RMod(number), first.Mod(x)},
			"RSub of a tensor": {x.RSub(first), first.Sub(x)},
		} {
			if got, want := pair[0], pair[1]; got.DType() != want.DType() || !got.Equal(want) {
				t.Fatalf("%s: got %v, want %v", name, got, want)
			}
		}
	})
}

func TestIndexAssignStoresWhatIndexPutGives(t *testing.T) {
	check(t, func(t *rapid.T) {
		x, _ := drawTensor(t, append(drawShape(t, 1, 2, 5), 4), drawDType(t))
		x.Assign(x.MaskedFill(x.IsNaN(), 0)) // which would equal nothing
		index := rapid.SampledFrom([]*tensor.Tensor{x.Gt(1), x.Sum(-1).Gt(1), tensor.From([]int{0, -1, 0}), tensor.From(0)}).Draw(t, "index")
		values := rapid.SampledFrom([]any{3, x.Index(index).Mul(2)}).Draw(t, "values")
		want, view := x.IndexPut(values, index), x.Detach()
		if x.IndexAssign(index, values); !view.Equal(want) {
			t.Fatalf("got %v, want %v", view, want)
		}
	})
}

func TestAFailedIndexAssignChangesNothing(t *testing.T) {
	x := tensor.Arange(3)
	wantError(t, tensor.ErrIndex, "IndexAssign: index 3", func() { x.IndexAssign(tensor.From([]int{0, 3}), 9) })
	x.IndexAssign(tensor.From([]int{2, 1, 0}), x)
	wantValues(t, x, 2, 1, 0)
}
