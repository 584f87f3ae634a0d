package tensorio_test

import (
	"fmt"
	"testing"

	"github.com/gox-notebook/gox/internal/base/testenv"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/tensorio"
)

func TestPublicTables(t *testing.T) {
	iris, err := tensorio.Load(testenv.Shared(t, "data", "datasets/iris.csv.gz"))
	check(t, err)
	if got := fmt.Sprint(iris.Shape(), iris.At(0).Float32s(), iris.Sum(0).At(4).Item()); got != "[150 5] [5.1 3.5 1.4 0.2 0] 150" {
		t.Errorf("iris: got %s", got)
	}
	labels, err := tensorio.Load(testenv.Shared(t, "data", "datasets/mnist_5k.csv.gz"), tensorio.Columns(784), tensorio.Rows(0, 600), tensorio.Of(tensor.Int64))
	check(t, err)
	if got := fmt.Sprint(labels.Shape(), labels.Sum().Int64()); got != "[600 1] 100" { // 500 of each digit, in order
		t.Errorf("MNIST: got %s", got)
	}
}

func TestPublicArchive(t *testing.T) {
	all, err := tensorio.LoadAll(testenv.Shared(t, "data", "checkpoints/linreg-expected.npz"))
	check(t, err)
	if got := fmt.Sprintf("%d %.5f", len(all), all["output0"].Item()); got != "2 4.99999" {
		t.Errorf("got %s", got)
	}
}
