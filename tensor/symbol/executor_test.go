package symbol_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/optim"
	"github.com/gox-notebook/gox/tensor/symbol"
)

func mlp(hidden string) *symbol.Symbol {
	s := apply("FullyConnected", "fc1", "num_hidden="+hidden, symbol.Var("data"))
	s = apply("Activation", "relu1", "act_type=relu", apply("BatchNorm", "bn1", "fix_gamma=False", s))
	return apply("SoftmaxOutput", "softmax", "normalization=batch", apply("FullyConnected", "fc2", "num_hidden=3", s))
}

func TestBuildingByHand(t *testing.T) {
	s := mlp("8")
	for _, c := range [][2]string{
		{strings.Join(s.Arguments(), " "), "data fc1_weight fc1_bias bn1_gamma bn1_beta fc2_weight fc2_bias softmax_label"},
		{strings.Join(s.Auxiliary(), " "), "bn1_moving_mean bn1_moving_var"},
		{s.Inner("relu1", "fc1_output").String(), "symbol relu1_output, fc1_output (3 operators, 7 variables)"},
		{s.Inner("bn1").Summary(symbol.Shapes{"data": {5, 4}}), `node  operator        output  parameters  from
fc1   FullyConnected  [5 8]   40          data
bn1   BatchNorm       [5 8]   32          fc1
72 parameters`},
	} {
		if c[0] != c[1] {
			t.Errorf("got\n%s\nwant\n%s", c[0], c[1])
		}
	}
	refuses(t, tensor.ErrValue, func() { s.Inner("relu_output") }, `did you mean "relu1_output"`)
	refuses(t, tensor.ErrValue, func() { s.InferShapes(symbol.Shapes{"date": {1, 4}}) }, `did you mean "data"`)
	refuses(t, tensor.ErrShape, func() { s.InferShapes(nil) }, `"data" is not given`)
	refuses(t, tensor.ErrValue, func() { apply("FullyConnected", "f", "num_hiden=3", s) }, "num_hidden is missing", `unknown attribute "num_hiden"`)
	refuses(t, tensor.ErrValue, func() { apply("relu", "r", "", nil) }, "nil")
}

func TestFineTuning(t *testing.T) {
	tensor.Seed(3)
	x := tensor.Randn(60, 4)
	labels := x.Slice(1, 0, 3).ArgMax(1)
	ex := mlp("16").Bind(storage.CPU(0), symbol.Shapes{"data": {60, 4}}, symbol.WithGrad())
	opt := optim.NewAdam(ex.Params(), 0.03)
	for range 100 {
		free(ex.Forward(x, labels))
		ex.Backward()
		opt.Step(ex.Grads())
	}
	if right := ex.Model().Forward(x).ArgMax(1).Eq(labels).Mean().Item(); right < 0.95 {
		t.Errorf("the accuracy is %v", right)
	}
	ex.Forward(x)
	refuses(t, tensor.ErrValue, func() { ex.Backward() }, "softmax_label") // the last batch's would be wrong
	ex.Forward(x, labels.Add(1))
	refuses(t, tensor.ErrIndex, func() { ex.Backward() }, "label 3")
}

func TestNothingIsInventedUnasked(t *testing.T) {
	cpu, s, shapes, x := storage.CPU(0), mlp("8"), symbol.Shapes{"data": {5, 4}}, tensor.Randn(5, 4)
	args := s.Bind(cpu, shapes).Args()
	ex := s.Bind(cpu, shapes, symbol.Args(args), symbol.WithGrad())
	refuses(t, tensor.ErrGrad, func() { ex.Backward() }, "needs a Forward")
	ex.Forward(x)
	refuses(t, tensor.ErrValue, func() { ex.Backward() }, "softmax_label", "AllowMissing")
	ex.Arg("softmax_label").Assign(1)
	refuses(t, tensor.ErrValue, func() { ex.Backward(tensor.Ones(5, 3)) }, "takes no gradient")
	ex.Backward()
	refuses(t, tensor.ErrGrad, func() { ex.Backward() }, "needs a Forward")
	ex.Forward(x)
	x.AddInPlace(1)
	refuses(t, tensor.ErrGrad, func() { ex.Backward() }, "data was changed")
	refuses(t, tensor.ErrShape, func() { ex.Forward(tensor.Ones(6, 4)) }, "data has shape [6 4], want [5 4]")
	refuses(t, tensor.ErrGrad, func() { tensor.Grad(tensors{x}, func() *tensor.Tensor { return ex.Forward(x)[0].Sum() }) }, "use its Model")
	ex.Free()
	refuses(t, tensor.ErrFreed, func() { ex.Forward(x) })
	args["fc1_weight"].Sum() // Free leaves what it was given

	delete(args, "fc2_weight")
	delete(args, "bn1_moving_var")
	refuses(t, tensor.ErrValue, func() { s.Bind(cpu, shapes, symbol.Args(args)) }, "lacks bn1_moving_var, fc2_weight")
	ex = s.Bind(cpu, shapes, symbol.Args(args), symbol.AllowMissing(), symbol.WithGrad("fc2_weight"))
	ex.Forward(x)
	ex.Backward()
	if len(ex.Grads()) != 1 || ex.Plan().Gradients != 3*8*4 || ex.Arg("fc1_weight") != args["fc1_weight"] {
		t.Errorf("got %d gradients and the plan %v", len(ex.Grads()), ex.Plan())
	}
	args["fc1_bias"], args["bn1_beta"] = tensor.Ones(9), tensor.Ones(8, 1)
	refuses(t, tensor.ErrShape, func() { s.Bind(cpu, shapes, symbol.Args(args)) }, `"fc1_bias" has shape [9]`, `"bn1_beta" has shape [8 1]`)
}

func TestReshapeAndSharedArenas(t *testing.T) {
	d := newDevice(t)
	x := tensor.On(d).Randn(64, 4)
	inputs, few := d.Stats().Live, x.Slice(0, 0, 8)
	small := mlp("8").Bind(d, symbol.Shapes{"data": {8, 4}}, symbol.WithGrad())
	large := small.Reshape(symbol.Shapes{"data": {64, 4}})
	other := mlp("100").Bind(d, symbol.Shapes{"data": {64, 4}}, symbol.ShareArena(small))
	wantLive(t, d, "after binding", inputs)

	free(small.Forward(few))
	free(large.Forward(x))
	refuses(t, tensor.ErrGrad, func() { small.Backward() }, "no other pass")
	large.Backward()
	free(other.Forward(x))
	if !slices.Equal(small.Params(), large.Params()) || !slices.Equal(small.Grads(), large.Grads()) {
		t.Error("Reshape does not share the weights and gradients")
	}
	a, b := large.Plan(), other.Plan()
	arena := max(a.Activations+a.Workspace, b.Activations+b.Workspace)
	const smallLabels = 8 * 4
	wantLive(t, d, "after the passes", inputs+a.Parameters+smallLabels+a.Gradients+b.Parameters+b.Packed+arena)
	refuses(t, tensor.ErrShape, func() { small.Reshape(symbol.Shapes{"data": {8, 5}}) }, "fc1_weight")

	small.Free()
	other.Free()
	free(large.Forward(x))
	large.Free()
	wantLive(t, d, "after Free", inputs)
	free(tensors{x, few})
}

// A traced module trains as the module itself does, dropout and statistics included.
func TestTrainingMatchesGrad(t *testing.T) {
	build := func() nn.Module {
		tensor.Seed(5)
		net := nn.Sequential{nn.NewConv2D(2, 4, 3), nn.NewBatchNorm(4), nn.ReLU{}, nn.NewMaxPool2D(2), nn.NewDropout(0.3), nn.Flatten{}, nn.NewLinear(36, 3)}
		nn.SetTraining(net, true)
		return net
	}
	x, seed, eager := tensor.Randn(4, 2, 8, 8), tensor.Randn(4, 3), build()
	tensor.Seed(7)
	_, want := tensor.Grad(nn.Params(eager), func() *tensor.Tensor { return eager.Forward(x).Mul(seed).Sum() })

	for _, option := range []symbol.Option{{}, symbol.Recompute()} {
		net := build()
		s, err := symbol.Parse(symbol.Trace(net, 2, 2, 8, 8).JSON()) // for another batch size
		if err != nil || strings.Contains(string(s.JSON()), "_gox_") {
			t.Fatalf("got %v, or operators that are not MXNet's", err)
		}
		ex := s.Bind(storage.CPU(0), symbol.Shapes{"data": x.Shape()}, symbol.Args(symbol.Weights(net)), symbol.WithGrad(), option)
		tensor.Seed(7)
		first := ex.Forward(x)[0]
		ex.Backward(seed)
		for i, p := range nn.NamedParams(net) {
			near(t, p.Name, ex.Grad(p.Name), want[i], 0)
		}
		for _, name := range s.Auxiliary() {
			near(t, name, ex.Arg(name), symbol.Weights(eager)[name], 1e-6)
		}
		if slices.Equal(ex.Forward(x)[0].Float32s(), first.Float32s()) {
			t.Error("dropout made the same draws twice")
		}
	}
}

func TestALabelServesOneBatchUnlessItWasSetInPlace(t *testing.T) {
	s, cpu, shapes := mlp("8"), storage.CPU(0), symbol.Shapes{"data": {5, 4}}
	x, labels, weights := tensor.Randn(5, 4), tensor.Ones(5), s.Bind(cpu, shapes).Args()
	labelled := symbol.Args(map[string]*tensor.Tensor{"softmax_label": tensor.Zeros(5)})
	for _, options := range [][]symbol.Option{{}, {symbol.Args(weights)}, {symbol.Args(weights), labelled}} {
		ex := s.Bind(cpu, shapes, append(options, symbol.WithGrad())...)
		step := func() {
			ex.Forward(x)
			ex.Backward()
		}
		label := ex.Arg("softmax_label")
		if len(options) == 1 { // it was read, but never set
			refuses(t, tensor.ErrValue, step, "softmax_label")
		}
		ex.Forward(x, labels)
		ex.Backward()
		refuses(t, tensor.ErrValue, step, "softmax_label")
		label.Assign(labels)
		step()
		step()
	}
}

func TestABatchNormUsedTwiceMakesBothUpdates(t *testing.T) {
	tensor.Seed(1)
	x := tensor.Randn(5, 2).Add(3)
	for _, option := range []symbol.Option{{}, symbol.Recompute()} {
		eager, bound := nn.NewBatchNorm(2), nn.NewBatchNorm(2)
		eager.Training, bound.Training = true, true
		net := nn.Sequential{bound, nn.Tanh{}, bound}
		ex := symbol.Trace(net, 5, 2).Bind(storage.CPU(0), nil, symbol.Args(symbol.Weights(net)), symbol.WithGrad(), option)
		for range 2 {
			near(t, "the result", ex.Forward(x)[0], nn.Sequential{eager, nn.Tanh{}, eager}.Forward(x), 1e-6)
			ex.Backward()
			near(t, "the running mean", bound.RunningMean, eager.RunningMean, 1e-6)
			near(t, "the running variance", bound.RunningVar, eager.RunningVar, 1e-6)
		}
		ex.Free()
	}
}

func TestAnEmptyBatchHasGradientsOfZero(t *testing.T) {
	fc := apply("FullyConnected", "fc", "num_hidden=2", symbol.Var("data"))
	ex := symbol.Group(fc, apply("sum", "sum", "", fc)).Bind(storage.CPU(0), symbol.Shapes{"data": {0, 3}}, symbol.WithGrad())
	defer ex.Free()
	ex.Grad("fc_bias").Assign(1)
	ex.Forward(tensor.Ones(0, 3))
	ex.Backward(tensor.Ones(0, 2), tensor.Ones(1))
	near(t, "the gradient", ex.Grad("fc_bias"), tensor.Zeros(2), 0)
}
