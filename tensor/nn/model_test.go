package nn_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/devicetest"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/optim"
	"github.com/gox-notebook/gox/tensor/tensorio"
)

func namesOf(list []nn.Named) string {
	var names []string
	for _, n := range list {
		names = append(names, n.Name)
	}
	return strings.Join(names, " ")
}

type base struct{ Gain *tensor.Tensor }

type sprawl struct {
	base
	QKVProj, Absent *nn.Linear
	BN1             nn.BatchNorm
	hidden          [1][]any
	byName          map[string]base
	byNumber        map[int]*tensor.Tensor
	Renamed         *tensor.Tensor `nn:"other"`
	Frozen          nn.Module      `nn:",buffer"`
	Ignored         *tensor.Tensor `nn:"-"`
	Tied, Counts    *tensor.Tensor
	parent          *sprawl
	opt             *optim.Optimizer
	ctx             context.Context
	data            []float32
	training        bool
}

func TestParamsWalksEveryKindOfField(t *testing.T) {
	one := func() *tensor.Tensor { return tensor.Ones(1) }
	m := &sprawl{
		base: base{one()}, QKVProj: nn.NewLinear(1, 1), BN1: *nn.NewBatchNorm(1), hidden: [1][]any{{7, nil, base{one()}, nil}},
		byName: map[string]base{"b": {one()}, "a": {one()}}, byNumber: map[int]*tensor.Tensor{10: one(), 9: one()},
		Renamed: one(), Frozen: nn.NewLinear(1, 1, nn.NoBias()), Ignored: one(), Counts: tensor.RandPerm(2),
		opt: optim.NewSGD(tensors{one()}, 1), ctx: context.WithValue(t.Context(), base{}, one()), data: make([]float32, 9),
	}
	m.Tied, m.parent, m.hidden[0][3] = m.QKVProj.Weight, m, m.hidden[0]
	want := "gain qkv_proj.weight qkv_proj.bias bn1.weight bn1.bias hidden.0.2.gain by_name.a.gain by_name.b.gain by_number.9 by_number.10 other"
	if got := namesOf(nn.NamedParams(m)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	want = "bn1.running_mean bn1.running_var bn1.num_batches_tracked frozen.weight counts"
	if got := namesOf(nn.NamedBuffers(m)); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if params := nn.Params(*m); len(params) != 11 || params[1] != m.Tied {
		t.Errorf("got %d parameters, or not the model's own handles", len(params))
	}
	if nn.SetTraining(m, true); !m.training || !m.BN1.Training {
		t.Error("SetTraining missed a flag")
	}
}

func TestAViewOfAParameterIsTrainedThroughIt(t *testing.T) {
	w := tensor.From([][]float32{{1, 2}})
	net := nn.Sequential{&nn.Linear{Weight: w, Bias: w.At(0).Slice(0, 1, 2)}, &nn.Linear{Weight: w.T()}}
	nn.To(net, storage.CPU(1))
	x := tensor.On(storage.CPU(1)).Ones(2, 2)
	for _, m := range []nn.Module{net, nn.DataParallel(net, storage.CPU(1), storage.CPU(2))} {
		// For each row of x, the sum is (a+2b)(a+b).
		_, grads := tensor.Grad(nn.Params(m), func() *tensor.Tensor { return m.Forward(x).Sum() })
		wantNear(t, "the gradients", tensor.Concat(0, grads...), tensor.From([][]float32{{16, 22}}), 0)
	}
}

func TestAWebOfCyclesIsWalkedQuickly(t *testing.T) {
	type node struct {
		W     *tensor.Tensor
		Peers []*node
	}
	nodes := make([]*node, 20)
	for i := range nodes {
		nodes[i] = &node{W: tensor.Ones(1)}
	}
	for _, n := range nodes {
		n.Peers = slices.Clone(nodes)
	}
	if err := nn.Save(nodes, filepath.Join(t.TempDir(), "web.safetensors")); err != nil || len(nn.Params(nodes)) != 20 {
		t.Errorf("got %d parameters, %v", len(nn.Params(nodes)), err)
	}
}

func TestToKeepsHandlesSharingAndOptimisers(t *testing.T) {
	from, on := devicetest.New(t)
	to, there := devicetest.New(t)
	w := on.From([][]float32{{1, 2}, {3, 4}})
	model := tensors{w, w.T(), on.Ones(1 << 20)}
	opt, grad := optim.NewSGD(model[:1], 1, optim.Momentum(0.5)), on.Ones(2, 2)
	opt.Step(tensors{grad})
	grad.Free()

	to.SetLimit(3 << 20)
	if err := tensor.Try(func() { nn.To(model, to) }); !errors.As(err, new(*storage.OutOfMemoryError)) || w.Device() != from {
		t.Errorf("with too little room: %v, and the weight is on %v", err, w.Device())
	}
	devicetest.WantLive(t, to, 0)

	to.SetLimit(0)
	nn.To(model, to)
	devicetest.WantLive(t, to, 16+4<<20)
	nn.As(model, tensor.Float64)
	devicetest.WantLive(t, to, 32+8<<20)
	opt.Step(tensors{there.Ones(2, 2)})
	devicetest.WantLive(t, from, 0)
	wantNear(t, "the tied view", model[1], tensor.From([][]float64{{-1.5, 0.5}, {-0.5, 1.5}}), 0)
}

type tagger struct {
	Table *nn.Embedding
	Norm  *nn.BatchNorm
	Head  *nn.Linear
}

func newTagger(device *storage.Device) *tagger {
	m := &tagger{nn.NewEmbedding(3, 2), nn.NewBatchNorm(2), nn.NewLinear(2, 3)}
	m.Head.Weight = m.Table.Weight
	nn.To(m, device)
	return m
}

func TestSaveAndLoad(t *testing.T) {
	device, _ := devicetest.New(t)
	saved, path := newTagger(storage.CPU(0)), filepath.Join(t.TempDir(), "m.safetensors")
	saved.Norm.RunningVar.Assign(7)
	saved.Table.Weight.At(0, 0).Assign(math.NaN())
	if err := nn.Save(saved, path); err != nil {
		t.Fatal(err)
	}
	whole, _ := tensorio.LoadAll(path)
	if got := strings.Join(slices.Sorted(maps.Keys(whole)), " "); got != "head.bias head.weight norm.bias norm.num_batches_tracked norm.running_mean norm.running_var norm.weight table.weight" {
		t.Fatalf("saved %s", got)
	}
	type file = map[string]*tensor.Tensor
	for name, c := range map[string]struct {
		changes file // nil deletes
		skip    string
		want    string
	}{
		"as saved":                {},
		"one name for a tie":      {changes: file{"table.weight": nil}},
		"counters come and go":    {changes: file{"norm.num_batches_tracked": nil, "old.num_batches_tracked": tensor.Zeros()}},
		"another float dtype":     {changes: file{"norm.running_var": tensor.Of(tensor.Float64).Full(7, 2)}},
		"skipped":                 {changes: file{"head.weight": tensor.Ones(9), "head.bias": nil, "head.more": tensor.Ones(1)}, skip: "head."},
		"skipped by a pattern":    {changes: file{"head.mask": tensor.Ones(9), "norm.mask": tensor.Ones(1)}, skip: "*.mask"},
		"a tie that differs":      {changes: file{"head.weight": tensor.Ones(3, 2)}, want: "but different in the file (1): head.weight and table.weight"},
		"integers for floats":     {changes: file{"norm.bias": tensor.RandPerm(2)}, want: "of another dtype (1): norm.bias (int64 in the file, float32 in the model)"},
		"every fault, all listed": {changes: file{"norm.bias": nil, "head.bias": nil, "z": tensor.Ones(), "norm.weight": tensor.Ones(1)}, want: "\n  missing from the file (2): norm.bias, head.bias\n  extra in the file (1): z\n  mis-shaped (1): norm.weight ([1] in the file, [2] in the model)"},
	} {
		contents := maps.Clone(whole)
		maps.Copy(contents, c.changes)
		maps.DeleteFunc(contents, func(_ string, t *tensor.Tensor) bool { return t == nil })
		if err := tensorio.SaveAll(path, contents); err != nil {
			t.Fatal(err)
		}
		m := newTagger(device)
		row, variance := m.Table.Weight.At(1), m.Norm.RunningVar
		want, wantVariance := saved.Table.Weight.At(1), 7.0
		if c.want != "" {
			want, wantVariance = row.To(storage.CPU(0)), 1
		}
		storage.Collect()
		live := device.Stats().Live
		var skip nn.Option
		if c.skip != "" {
			skip = nn.Skip(c.skip)
		}
		if err := nn.Load(m, path, skip); (err == nil) != (c.want == "") || err != nil && !strings.HasSuffix(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
		devicetest.WantLive(t, device, live)
		wantNear(t, name, row, want, 0)
		wantNear(t, name, variance, tensor.Full(wantVariance, 2), 0)
		runtime.KeepAlive(m)
	}
}

func TestLoadWritesNothingIfOneTensorCannotBeWritten(t *testing.T) {
	path := filepath.Join(t.TempDir(), "m.npz")
	if err := nn.Save(tensors{tensor.Ones(2), tensor.Ones(2)}, path); err != nil {
		t.Fatal(err)
	}
	model := tensors{tensor.Zeros(2), tensor.Zeros(1).Expand(2)}
	if err := nn.Load(model, path); !errors.Is(err, tensor.ErrValue) || model[0].Any().Bool() {
		t.Errorf("got %v, and %v", err, model[0])
	}
}

func TestTwoTensorsCannotBeSavedUnderOneName(t *testing.T) {
	model := struct {
		*nn.Linear
		*nn.Embedding
	}{nn.NewLinear(1, 1), nn.NewEmbedding(1, 1)}
	if err := nn.Save(model, filepath.Join(t.TempDir(), "m.npz")); err == nil || !strings.Contains(err.Error(), `named "weight"`) {
		t.Errorf("got %v", err)
	}
}

func TestSummaryChangesNothing(t *testing.T) {
	device, _ := devicetest.New(t)
	norm := nn.NewBatchNorm(100)
	net := nn.Sequential{nn.NewEmbedding(50, 100), nn.Sequential{norm, nn.ReLU{}}, nn.NewLinear(100, 2)}
	nn.To(net, device)
	nn.SetTraining(net, true)
	const want = `name     layer       result   parameters     saved
(model)  Sequential  [1 2]         5,402     800 B
0        Embedding   [1 100]       5,000       0 B
1        Sequential  [1 100]         200     800 B
  1.0    BatchNorm   [1 100]         200     400 B
  1.1    ReLU        [1 100]           0     400 B
2        Linear      [1 2]           202       0 B
parameters 5,402 · values in buffers 201 · 21.9 KiB`
	if got := nn.Summary(net, 1); got != want || norm.NumBatchesTracked.Item() != 0 || !norm.Training {
		t.Errorf("got\n%s", got)
	}
	if got := nn.Summary([]any{nn.NewTransformerDecoderLayer(2, 1)}); !strings.Contains(got, " TransformerDecoderLayer ") {
		t.Errorf("a layer whose Forward takes two tensors is missing from\n%s", got)
	}
	if got := nn.Summary(norm); !strings.HasPrefix(got, "name     layer      parameters\n(model)  BatchNorm         200\n") {
		t.Errorf("got\n%s", got)
	}
	devicetest.WantLive(t, device, 4*(5402+200)+8)
	runtime.KeepAlive(net)
}

func TestLoadingAWeightThatIsTiedThroughAView(t *testing.T) {
	_, on := devicetest.New(t)
	w, values := on.Zeros(2, 3), on.Arange(6).Reshape(2, 3)
	model := map[string]*tensor.Tensor{"in": w, "out": w.T()}
	path := filepath.Join(t.TempDir(), "w.safetensors")
	for i, c := range []struct {
		file  map[string]*tensor.Tensor
		fault string
	}{
		{map[string]*tensor.Tensor{"in": values, "out": values.T()}, ""},
		{map[string]*tensor.Tensor{"in": values}, ""},
		{map[string]*tensor.Tensor{"out": values.T()}, ""},
		{map[string]*tensor.Tensor{"in": values, "out": values.Reshape(3, 2)}, "tied in the model, but different in the file (1): in and out"},
	} {
		w.Assign(0)
		if err := nn.Save(c.file, path); err != nil {
			t.Fatal(err)
		}
		err := nn.Load(model, path)
		if c.fault == "" && (err != nil || !w.Equal(values)) || c.fault != "" && (!strings.Contains(fmt.Sprint(err), c.fault) || w.Any().Bool()) {
			t.Errorf("file %d gave %v and the error %v, want the error %q", i, w, err, c.fault)
		}
	}
}
