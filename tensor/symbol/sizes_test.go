package symbol_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/symbol"
	"github.com/gox-notebook/gox/tensor/zoo"
)

// reloaded returns a model of a graph that has been through its file format.
func reloaded(t *testing.T, s *symbol.Symbol, weights map[string]*tensor.Tensor) *symbol.Model {
	t.Helper()
	s, err := symbol.Parse(s.JSON())
	if err != nil {
		t.Fatal(err)
	}
	m, err := symbol.NewModel(s, weights)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestATracedGraphIsRightOrRefuses(t *testing.T) {
	type x = *tensor.Tensor
	for name, c := range map[string]struct {
		f     nn.Func
		takes string // the batch sizes, of those tried
	}{
		"no size":           {func(x x) x { return x.Exp().Sum(1) }, "[1 2 3 4 5 8 12 100]"},
		"another axis":      {func(x x) x { return x.Div(x.Dim(1)) }, "[1 2 3 4 5 8 12 100]"},
		"flattening":        {func(x x) x { return x.Reshape(x.Dim(0), -1) }, "[1 2 3 4 5 8 12 100]"},
		"heads":             {func(x x) x { return x.Reshape(x.Dim(0), 2, 3).Sum(1) }, "[1 2 3 4 5 8 12 100]"},
		"rows of three":     {func(x x) x { return x.Reshape(-1, 3) }, "[1 2 3 4 5 8 12 100]"},
		"a fixed reshape":   {func(x x) x { return x.Reshape(4, -1).Sum(1) }, "[4]"},
		"a mean":            {func(x x) x { return x.Sum(0).Div(x.Dim(0)) }, "[4]"},
		"a mean by Shape":   {func(x x) x { return x.Sum(0).Div(x.Shape()[0]) }, "[4]"},
		"a mean by Size":    {func(x x) x { return x.Sum().Div(x.Exp().Size()) }, "[4]"},
		"a table":           {func(x x) x { return x.Sum(1).Add(tensor.From(make([]float32, x.Dim(0)))) }, "[4]"},
		"the first half":    {func(x x) x { return x.Slice(0, 0, x.Dim(0)/2) }, "[4 5]"},
		"a loop over rows":  {func(x x) x { return tensor.Stack(1, x.Unstack(0)...) }, "[4]"},
		"a branch for one":  {func(x x) x { return x.Mul(min(x.Dim(0), 2)) }, "[2 3 4 5 8 12 100]"},
		"a multiple":        {func(x x) x { return x.Mul(min(x.Dim(0)%3, 1)) }, "[4]"},
		"a full batch":      {func(x x) x { return x.Mul(map[int]int{32: 1}[x.Dim(0)]) }, "[4]"},
		"a branch for many": {func(x x) x { return x.Mul(1 + x.Dim(0)/10) }, "[1 2 3 4 5 8]"},
	} {
		m, takes := reloaded(t, symbol.Trace(c.f, 4, 6), nil), []int{}
		for _, n := range []int{1, 2, 3, 4, 5, 8, 12, 100} {
			var got x
			in := tensor.Randn(n, 6)
			if err := tensor.Try(func() { got = m.Forward(in) }); err == nil {
				takes = append(takes, n)
				near(t, fmt.Sprint(name, " at ", n), got, c.f(in), 1e-6)
			} else if mentions(t, err, "on axis 0", "traced with [4 6]", "Hybridize"); !errors.Is(err, tensor.ErrShape) {
				t.Errorf("%s at %d: got %v, want a shape error", name, n, err)
			}
		}
		if got := fmt.Sprint(takes); got != c.takes {
			t.Errorf("%s takes the sizes %s, want %s", name, got, c.takes)
		}
	}
}

func TestSizesThatOnlyChangeTogether(t *testing.T) {
	model := func(f func(a, b *tensor.Tensor) *tensor.Tensor) *symbol.Model {
		return reloaded(t, symbol.TraceFunc(func(in tensors) tensors { return tensors{f(in[0], in[1])} }, nil,
			symbol.Input{Name: "a", Shape: []int{4, 3}}, symbol.Input{Name: "b", Shape: []int{4, 3}}), nil)
	}
	a, b := tensor.Randn(7, 3), tensor.Randn(7, 3)
	sum := model(func(a, b *tensor.Tensor) *tensor.Tensor { return a.Add(b).Reshape(a.Dim(0), 3, 1) })
	near(t, "the sum", sum.Run(a, b)[0], a.Add(b).Reshape(7, 3, 1), 0)
	mean := model(func(a, b *tensor.Tensor) *tensor.Tensor { return a.Add(b).Sum(0).Div(b.Dim(0)) })
	refuses(t, tensor.ErrShape, func() { mean.Run(a, b) }, "want a size of 4 on axis 0")
}

func TestAnExecutorRefusesSizesThatItsGraphDoes(t *testing.T) {
	s := symbol.Trace(nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return x.Div(x.Dim(0)) }), 2, 3)
	refuses(t, tensor.ErrShape, func() { s.Bind(storage.CPU(0), symbol.Shapes{"data": {5, 3}}) }, "want a size of 2 on axis 0")
	refuses(t, tensor.ErrShape, func() { s.InferShapes(symbol.Shapes{"data": {5, 3}}) }, "want a size of 2 on axis 0")
}

func TestLayersThatNameNoSizeAreTracedOnce(t *testing.T) {
	calls, net := 0, zoo.ResNet18(10)
	symbol.Trace(nn.Func(func(x *tensor.Tensor) *tensor.Tensor { calls++; return net.Forward(x) }), 1, 3, 32, 32)
	if calls != 1 {
		t.Errorf("Forward ran %d times, want once", calls)
	}
}

func TestTheZooTakesAnyBatch(t *testing.T) {
	skipIfSlow(t)
	for net, side := range map[nn.Module][]int{zoo.LeNet(10): {1, 28, 28}, zoo.ResNet18(10): {3, 64, 64}, zoo.ResNet50(10): {3, 64, 64}, zoo.VGG11BN(10): {3, 224, 224}} {
		for _, traced := range []int{1, 8} {
			s := symbol.Trace(net, append([]int{traced}, side...)...)
			for _, n := range []int{1, 2, 3, 50, 5000} {
				if err := tensor.Try(func() { s.InferShapes(symbol.Shapes{"data": append([]int{n}, side...)}) }); err != nil {
					t.Errorf("%T, traced at %d: %v", net, traced, err)
				}
			}
		}
		free(nn.Params(net))
	}
}

// Go data of the square of such a size, as for a mask, would end the process.
func TestAFunctionThatRefusesLargerSizesIsNotTriedOnHugeOnes(t *testing.T) {
	w, most := tensor.Ones(20, 2), 0
	symbol.Trace(nn.Func(func(x *tensor.Tensor) *tensor.Tensor {
		most = max(most, x.Dim(1))
		return x.MatMul(w)
	}), 4, 20)
	if most != 40 {
		t.Errorf("the largest size tried is %d, want 40", most)
	}
}

func TestATraceAndItsFileWantTheSameOfTheirWeights(t *testing.T) {
	net := nn.Sequential{nn.NewConv2D(2, 4, 3), nn.NewLinear(2, 5)}
	traced := symbol.Trace(net, 1, 2, 4, 4)
	for _, s := range []*symbol.Symbol{traced, reloaded(t, traced, symbol.Weights(net)).Symbol()} {
		shapes := s.InferShapes(symbol.Shapes{"data": {1, 3, 5, 5}})
		if got, want := fmt.Sprint(shapes["0.weight"], shapes["1.weight"]), "[4 3 3 3] [5 3]"; got != want {
			t.Errorf("got the shapes %s, want %s", got, want)
		}
		weights := symbol.Weights(net)
		m, _ := symbol.NewModel(s, weights)
		refuses(t, tensor.ErrShape, func() { m.Forward(tensor.Ones(1, 2, 5, 5)) },
			`"1.weight" has shape [5 2], but node "fullyconnected0" (FullyConnected) wants [5 3]`)
		weights["0.weight"] = tensor.Ones(6, 2, 3, 3)
		_, err := symbol.NewModel(s, weights)
		mentions(t, err, `node "convolution0" (Convolution) wants [4 ? 3 3]`)
	}
}
