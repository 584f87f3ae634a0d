//go:build cuda

package gputest

import (
	"testing"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
)

func TestGradientsOfPartsAgreeWithTheCPU(t *testing.T) {
	gradient := func(device *storage.Device) *tensor.Tensor {
		tensor.Seed(1)
		w, index := tensor.Randn(900, 3).To(device), tensor.RandInt(0, 9, 70).To(device)
		_, grads := tensor.Grad([]*tensor.Tensor{w}, func() *tensor.Tensor {
			y := w.Sin()
			y.At(4).Assign(w.At(5))
			total := y.Diagonal(-2).Sum()
			for _, part := range []*tensor.Tensor{
				w.At(3), w.T().SliceStep(1, 2, 9, 3), y.IndexSelect(0, index), y.T().IndexSelect(1, index), w.Gather(0, index.Reshape(35, 2)),
				w.Expand(2, -1, -1).IndexSelect(1, index), nn.Embed(index, w, nn.PaddingIndex(2)), y.IndexSelect(0, index.Slice(0, 0, 2)),
			} {
				total = total.Add(part.Square().Sum())
			}
			return total
		})
		return grads[0]
	}
	near(t, "the gradient", gradient(GPU(t, 0)), gradient(storage.CPU(0)), 1e-5)
}
