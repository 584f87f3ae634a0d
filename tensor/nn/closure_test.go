package nn_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/optim"
)

// A gate is a layer, though no Module.
type gate struct{ Gain *tensor.Tensor }

func (g *gate) Forward(x, y *tensor.Tensor) *tensor.Tensor { return x.Mul(g.Gain).Add(y) }

type hooked struct {
	Body    *nn.Linear
	Head    nn.Sequential
	Hook    func(x *tensor.Tensor) *tensor.Tensor
	Teacher nn.Module `nn:"-"`
	Frozen  nn.Func   `nn:",buffer"`
	scale   float64
}

func (h *hooked) scaled(x *tensor.Tensor) *tensor.Tensor { return x.Mul(h.scale) }

func residual(m nn.Module) nn.Func {
	return func(x *tensor.Tensor) *tensor.Tensor { return x.Add(m.Forward(x)) }
}

func TestTheLayersThatFuncsCaptureAreFound(t *testing.T) {
	linear := func() *nn.Linear { return nn.NewLinear(1, 1, nn.NoBias()) }
	a, b, g, mask := linear(), linear(), &gate{tensor.Ones(1)}, tensor.Ones(1)
	data := &struct {
		X     []*tensor.Tensor
		Notes map[string]any
	}{tensors{mask}, map[string]any{"mask": mask}}
	list, byName := []*nn.Linear{a, b}, map[string]any{"a": a, "mask": mask}
	var late *nn.Linear
	var recursive nn.Func
	recursive = func(x *tensor.Tensor) *tensor.Tensor { return recursive(late.Forward(x)) }
	late = a
	owner := &hooked{Body: a, Teacher: b, Frozen: linear().Forward}
	owner.Head, owner.Hook = nn.Sequential{linear(), nn.Func(owner.scaled)}, residual(owner.Teacher)

	for name, c := range map[string]struct {
		model any
		want  string
	}{
		"after the fields":   {nn.Sequential{residual(a), b}, "1.weight 0.0.weight"},
		"nested":             {residual(residual(nn.Sequential{a})), "0.0.0.weight"},
		"a method value":     {nn.Sequential{nn.Func(a.Forward)}, "0.weight"},
		"an interface's":     {nn.Sequential{nn.Func(owner.Teacher.Forward)}, "0.weight"},
		"a func field":       {hooked{Hook: residual(a)}, "hook.0.weight"},
		"a map of funcs":     {map[string]func(*tensor.Tensor) *tensor.Tensor{"f": a.Forward}, "f.weight"},
		"by reference":       {recursive, "1.weight"},
		"a slice":            {func() { _ = list[0].Weight }, "0.0.weight 0.1.weight"},
		"a map":              {func() { clear(byName) }, "0.a.weight"},
		"another Forward":    {func() { g.Forward(mask, mask) }, "0.gain"},
		"listed anyway":      {nn.Sequential{residual(a), a}, "1.weight"},
		"constants and data": {nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return x.Mul(mask).Add(data.X[0]) }), ""},
		"no captures":        {nn.Func((*tensor.Tensor).ReLU), ""},
		"tags hold":          {owner, "body.weight head.0.weight"},
		"a part of a model":  {owner.Head, "0.weight"},
	} {
		if got := namesOf(nn.NamedParams(c.model)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
	if got := namesOf(nn.NamedBuffers(owner)); got != "frozen.weight" {
		t.Errorf("got the buffers %q", got)
	}
}

func TestEveryWalkReachesCapturedLayers(t *testing.T) {
	listed, norm := nn.NewLinear(2, 2), nn.NewBatchNorm(2)
	net := nn.Sequential{residual(nn.Sequential{norm, listed}), listed}
	nn.SetTraining(net, true)
	nn.As(net, tensor.Float64)
	nn.To(net, storage.CPU(1))
	if v := norm.RunningVar; !norm.Training || v.DType() != tensor.Float64 || v.Device() != storage.CPU(1) {
		t.Errorf("training %v, %v on %v", norm.Training, v.DType(), v.Device())
	}
	path := filepath.Join(t.TempDir(), "w.npz")
	norm.Bias.Assign(3)
	if err := nn.Save(net, path); err != nil {
		t.Fatal(err)
	}
	norm.Bias.Assign(0)
	if said := warnings(t, func() error { return nn.Load(net, path) }); said != "" || norm.Bias.Sum().Item() != 6 {
		t.Errorf("loaded %v, and said %q", norm.Bias, said)
	}
	if err := nn.Load(nn.Sequential{nn.Func(norm.Forward), listed}, path); !strings.Contains(fmt.Sprint(err), "missing from the file (4): 0.weight") {
		t.Errorf("under other names: %v", err)
	}
	const want = `name       layer       result  parameters     saved
(model)    Sequential  [3 2]           10     128 B
0          Func        [3 2]            4      80 B
  0.0      Sequential  [3 2]            4      80 B
    0.0.0  BatchNorm   [3 2]            4      32 B
1          Linear      [3 2]            6      48 B
`
	if got := nn.Summary(net, 3, 2); !strings.HasPrefix(got, want) {
		t.Errorf("got\n%s", got)
	}
}

type cachingGate struct {
	gate
	mu    *sync.Mutex
	cache map[int]any
}

func TestACapturedMapMayBeWrittenMeanwhile(t *testing.T) {
	var mu sync.Mutex
	log, x := map[int]any{}, tensor.Ones(1)
	layer := nn.NewLinear(1, 1)
	registry, cached := map[int]nn.Module{-1: layer}, &cachingGate{mu: &mu, cache: map[int]any{}}
	record := func(i int) {
		mu.Lock()
		defer mu.Unlock()
		log[i%500], registry[i%500], cached.cache[i%500] = x, nn.ReLU{}, i
		delete(registry, i*7%500)
	}
	stop := make(chan struct{})
	var writing sync.WaitGroup
	writing.Go(func() {
		for i := 0; ; i++ {
			select {
			case <-stop:
				return
			default:
				record(i)
			}
		}
	})
	defer writing.Wait()
	defer close(stop)
	for range 30 {
		if params := nn.Params(cached); params != nil {
			t.Fatalf("got %d parameters in the fields", len(params))
		}
		if params := nn.Params(record); len(params) != 2 || params[0] != layer.Weight {
			t.Fatalf("got %d parameters", len(params))
		}
	}
}

// warnings returns what load writes to standard error.
func warnings(t *testing.T, load func() error) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	defer func(old *os.File) { os.Stderr = old }(os.Stderr)
	os.Stderr = file
	if err := load(); err != nil {
		t.Fatal(err)
	}
	said, err := os.ReadFile(file.Name())
	if err != nil {
		t.Fatal(err)
	}
	return string(said)
}

// The files are from a release that did not look into funcs. It took one step of SGD,
// with a rate of 1 and a momentum of 0.5, from zeros by gradients of 1, 2, 3 and 4.
func TestFilesWithoutTheCapturedLayersOpen(t *testing.T) {
	hidden := &nn.Linear{Weight: tensor.Full(7, 2, 1), Bias: tensor.Full(7, 2)}
	net := nn.Sequential{nn.NewLinear(1, 1), residual(hidden), nn.NewLinear(2, 1)}
	params := nn.Params(net)
	opt := optim.NewSGD(params, 9)
	const state = "testdata/without_captured.sgd.safetensors"
	for _, load := range []func() error{
		func() error { return nn.Load(net, "testdata/without_captured.safetensors") },
		func() error { return opt.Load(state) },
	} {
		if said := warnings(t, load); !strings.HasSuffix(said, "nothing was loaded for 1.0.weight, 1.0.bias\n") {
			t.Errorf("said %q", said)
		}
	}
	var grads, flat tensors
	for _, p := range params {
		grads, flat = append(grads, p.Mul(0).Add(1)), append(flat, p.Reshape(-1))
	}
	opt.Step(grads)
	wantNear(t, "after another step", tensor.Concat(0, flat...), tensor.From([]float32{-2.5, -4, -5.5, -5.5, -7, 6, 6, 6, 6}), 0)

	other := nn.Params(nn.Sequential{net[0], net[2], nn.NewLinear(1, 2)})
	if err := optim.NewSGD(other, 1).Load(state); !strings.Contains(fmt.Sprint(err), "the file is for 4 parameters, not 6") {
		t.Errorf("for a longer model: %v", err)
	}
}
