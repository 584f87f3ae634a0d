//go:build cuda

package gputest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/optim"
	"github.com/gox-notebook/gox/tensor/symbol"
)

// A trainee has an embedding, running statistics and a loss, so two checks in each step.
type trainee struct {
	net    nn.Module
	params []*tensor.Tensor
	opt    *optim.Optimizer
	ema    *optim.Average
	sum    optim.Accumulator
	good   batch
	line   int // of the loss
}

type batch struct{ words, labels *tensor.Tensor }

func newTrainee(device *storage.Device, optimizer func([]*tensor.Tensor) *optim.Optimizer) *trainee {
	tensor.Seed(3)
	m := &trainee{net: nn.Sequential{nn.NewEmbedding(9, 6), nn.NewBatchNorm(6), nn.NewLinear(6, 5)}}
	nn.To(m.net, device)
	nn.SetTraining(m.net, true)
	m.params, m.ema = nn.Params(m.net), optim.NewEMA(m.net, 0.9)
	m.opt = optimizer(m.params)
	m.good = batch{tensor.On(device).From([]int64{1, 8, 3, 0}), tensor.On(device).From([]int64{4, 0, 2, 2})}
	return m
}

func (m *trainee) badLabel() batch { return batch{m.good.words, m.good.labels.Add(3)} }
func (m *trainee) badWord() batch  { return batch{m.good.words.Mul(1 << 40), m.good.labels} }

func (m *trainee) grad(b batch) (loss *tensor.Tensor, grads []*tensor.Tensor) {
	return tensor.Grad(m.params, func() *tensor.Tensor {
		scores := m.net.Forward(b.words)
		_, _, m.line, _ = runtime.Caller(0)
		return nn.CrossEntropy(scores, b.labels)
	})
}

func (m *trainee) step(b batch) *tensor.Tensor {
	loss, grads := m.grad(b)
	m.sum.Add(grads, 2)
	grads = m.sum.Take()
	optim.ClipValue(grads, 0.5)
	m.opt.Step(grads)
	m.ema.Update()
	return loss
}

// state returns the files of all that a step changes.
func (m *trainee) state(t *testing.T) (files []string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "state.safetensors")
	for _, save := range []func(string) error{func(path string) error { return nn.Save(m.net, path) }, m.opt.Save, m.ema.Save} {
		if err := save(path); err != nil {
			t.Fatal(err)
		}
		data, _ := os.ReadFile(path)
		files = append(files, string(data))
	}
	return files
}

// panicOf is tensor.Try without its wait.
func panicOf(f func()) (err error) {
	defer func() { err, _ = recover().(error) }()
	f()
	return nil
}

func wantNoError(t *testing.T, what string, f func()) {
	t.Helper()
	if err := panicOf(f); err != nil {
		t.Errorf("%s: %v", what, err)
	}
}

// A run that learns of its bad batch three steps later ends as one that learns at once.
func TestALateErrorLeavesWhatAPromptOneWould(t *testing.T) {
	gpu := fresh(t, 0)
	optimizers := map[string]func([]*tensor.Tensor) *optim.Optimizer{
		"momentum": momentum, "AdamW": adamW,
		"Adagrad": func(p []*tensor.Tensor) *optim.Optimizer {
			return optim.NewAdagrad(p, 0.1, optim.LRDecay(0.5), optim.Maximize())
		},
	}
	for name, optimizer := range optimizers {
		for _, bad := range []func(*trainee) batch{(*trainee).badLabel, (*trainee).badWord} {
			for _, before := range []int{0, 2} {
				late, prompt := newTrainee(gpu, optimizer), newTrainee(gpu, optimizer)
				for range before {
					prompt.step(prompt.good)
				}
				want := tensor.Try(func() { tensor.DetectNaN(func() { prompt.step(bad(prompt)) }) })
				for _, b := range append(slices.Repeat([]batch{late.good}, before), bad(late), late.good, late.badLabel(), late.good) {
					late.step(b)
				}
				got := tensor.Try(tensor.WaitAll)
				if !errors.Is(got, tensor.ErrIndex) || !strings.HasPrefix(got.Error(), want.Error()+"; the op was queued at late_test.go:") {
					t.Fatalf("%s: got %v, want %v", name, got, want)
				}
				for range 2 {
					if !slices.Equal(late.state(t), prompt.state(t)) {
						t.Errorf("%s, after %d good steps and %v: the states differ", name, before, want)
					}
					late.step(late.good)
					prompt.step(prompt.good)
				}
			}
		}
	}
}

func TestEveryWaitGivesALateError(t *testing.T) {
	gpu := fresh(t, 0)
	m, path := newTrainee(gpu, adamW), filepath.Join(t.TempDir(), "w.safetensors")
	other := tensor.On(gpu).Ones(2)
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	for name, wait := range map[string]func(loss *tensor.Tensor){
		"the loss":          func(loss *tensor.Tensor) { loss.Item() },
		"another tensor":    func(*tensor.Tensor) { other.Float32s() },
		"a copy":            func(*tensor.Tensor) { other.To(storage.CPU(0)) },
		"a write to a CPU":  func(*tensor.Tensor) { tensor.Zeros(2).Assign(other) },
		"a composite op":    func(*tensor.Tensor) { other.Index(other.Gt(0)) },
		"WaitAll":           func(*tensor.Tensor) { tensor.WaitAll() },
		"a save":            func(*tensor.Tensor) { must(nn.Save(m.net, path)) },
		"the optimiser's":   func(*tensor.Tensor) { must(m.opt.Save(path)) },
		"a step by hand":    func(loss *tensor.Tensor) { other.SubInPlace(loss) },
		"clipping":          func(*tensor.Tensor) { optim.ClipNorm([]*tensor.Tensor{other}, 0.1) },
		"a scaler":          func(*tensor.Tensor) { optim.NewGradScaler().Step(m.opt, m.params) },
		"a step in Try":     func(*tensor.Tensor) { must(tensor.Try(func() { m.step(m.good) })) },
		"a print, and then": func(loss *tensor.Tensor) { mentions(t, errors.New(loss.String()), "label 7"); m.step(m.good) },
	} {
		loss := m.step(m.badLabel())
		err := panicOf(func() { wait(loss) })
		mentions(t, fmt.Errorf("%s: %w", name, err), "CrossEntropy: ", "label 7", fmt.Sprint("late_test.go:", m.line+1))
		wantNoError(t, name+", afterwards", func() { tensor.WaitAll(); m.step(m.good).Item() })
	}
	if _, err := os.Stat(path); err == nil || !slices.Equal(other.Float32s(), []float32{1, 1}) {
		t.Errorf("a file was saved, or ones became %v", other)
	}
}

func TestWhatCameFromBadDataIsNeverRead(t *testing.T) {
	gpu := fresh(t, 0)
	m := newTrainee(gpu, momentum)
	good, _ := m.grad(m.good)
	loss, grads := m.grad(m.badWord())
	part := tensor.On(gpu).Zeros(3)
	part.At(1).Assign(loss)
	tainted := []*tensor.Tensor{loss, grads[0], loss.Add(good), loss.Gt(0), part, loss.To(somePeer(t)).Exp()}
	for range 2 {
		for _, x := range tainted {
			mentions(t, tensor.Try(func() { x.Float64s() }), "Embedding: ", "1099511627776")
		}
	}
	mentions(t, tensor.Try(func() { m.opt.Step(grads) }), "Embedding: ")
	wantNoError(t, "an earlier loss", func() { good.Item() })
	wantNoError(t, "once overwritten", func() { part.Assign(1); part.Float64s() })
}

func TestTheKinOfBadLabelsComeLate(t *testing.T) {
	on := tensor.On(fresh(t, 0))
	w, three := on.Rand(3, 2), on.From([]int64{0, 3})
	for name, f := range map[string]func() *tensor.Tensor{
		"Index":              func() *tensor.Tensor { return w.Index(three) },
		"IndexAdd":           func() *tensor.Tensor { return w.IndexAdd(0, three, 1) },
		"IndexSelect":        func() *tensor.Tensor { return w.IndexSelect(0, three) },
		"Gather":             func() *tensor.Tensor { return w.Gather(0, three.Reshape(1, 2)) },
		"Scatter":            func() *tensor.Tensor { return w.Scatter(0, three.Reshape(1, 2), 1) },
		"BinaryCrossEntropy": func() *tensor.Tensor { return nn.BinaryCrossEntropy(w.Mul(0).Add(1.5), w.Detach()) },
		"LinearCrossEntropy": func() *tensor.Tensor { return nn.LinearCrossEntropy(w.Slice(0, 0, 2), w, nil, three) },
		"Mod":                func() *tensor.Tensor { return w.Mul(three.Mod(three)) },
	} {
		want := tensor.Try(func() { f() })
		wantNoError(t, name, func() { tensor.Grad([]*tensor.Tensor{w}, func() *tensor.Tensor { return f().Sum() }) })
		if got := tensor.Try(tensor.WaitAll); want == nil || got == nil || !strings.HasPrefix(got.Error(), want.Error()) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
	}
}

// elsewhere returns once f's goroutine has ended.
func elsewhere(f func()) {
	id := make(chan uint64)
	go func() {
		defer func() { id <- callctx.Goroutine() }()
		f()
	}()
	for g := <-id; !callctx.Ended(g); {
		time.Sleep(time.Millisecond)
	}
}

func TestALateErrorIsItsOwnGoroutines(t *testing.T) {
	gpu := fresh(t, 0)
	mine, theirs, alone := newTrainee(gpu, adamW), newTrainee(gpu, adamW), newTrainee(gpu, adamW)
	alone.step(alone.good)
	want := alone.state(t)
	mine.step(mine.badLabel())
	elsewhere(func() {
		wantNoError(t, "another goroutine", func() {
			theirs.step(theirs.good).Item()
			mine.params[0].Float32s()
			tensor.WaitAll()
		})
	})
	mentions(t, panicOf(func() { mine.step(mine.good) }), "label 7")
	if !slices.Equal(theirs.state(t), want) {
		t.Error("the other goroutine's step was spoiled")
	}

	// Unless that has ended, and its steps were skipped.
	elsewhere(func() { theirs.step(theirs.badLabel()) })
	mentions(t, panicOf(func() { theirs.params[0].Float32s() }), "label 7")
	elsewhere(func() { theirs.params[0].Clone(); mine.grad(mine.badWord()) })
	mentions(t, panicOf(tensor.WaitAll), "Embedding: ")
	theirs.step(theirs.good)
	alone.step(alone.good)
	if !slices.Equal(theirs.state(t)[1:2], alone.state(t)[1:2]) {
		t.Error("the skipped step was counted")
	}
}

func TestALateErrorStopsStepsOnAnotherGPU(t *testing.T) {
	m, other := newTrainee(fresh(t, 0), momentum), fresh(t, 1)
	w := []*tensor.Tensor{tensor.On(other).Ones(1)}
	m.grad(m.badLabel())
	mentions(t, panicOf(func() { optim.NewSGD(w, 1).Step(w) }), "label 7")
	if got := w[0].Item(); got != 1 {
		t.Errorf("the weight became %v", got)
	}
}

func TestASweepDoesNotSwallowALateError(t *testing.T) {
	gpu := fresh(t, 0)
	m, k := newTrainee(gpu, momentum), &keeper{W: tensor.On(gpu).Ones(1)}
	loss := m.step(m.badLabel())
	symbol.Hybridize(k).Forward(loss)
	mentions(t, errors.New(loss.String()), "label 7")
	storage.Collect()
	mentions(t, panicOf(tensor.WaitAll), "label 7")
	mentions(t, tensor.Try(func() { k.kept.Item() }), "label 7")
}

func TestAnExecutorChecksLate(t *testing.T) {
	gpu := fresh(t, 0)
	m := newTrainee(gpu, momentum)
	s := symbol.Trace(nn.Sequential{indexes{}, m.net}, 4)
	ex := s.Bind(gpu, symbol.Shapes{"data": {4}}, symbol.WithGrad())
	step := func(words *tensor.Tensor) *tensor.Tensor {
		y := ex.Forward(words.As(tensor.Float32))[0]
		ex.Backward()
		return y
	}
	step(m.good.words)
	y := step(m.good.words.Add(1))
	step(m.good.words)
	mentions(t, tensor.Try(func() { ex.Grads()[0].Float32s() }), "Embedding: ", "9")
	mentions(t, tensor.Try(func() { y.Float32s() }), "Embedding: ")
	wantNoError(t, "the next pass", func() { step(m.good.words).Float32s(); ex.Grads()[0].Float32s() })
}

type indexes struct{}

func (indexes) Forward(x *tensor.Tensor) *tensor.Tensor { return x.As(tensor.Int64) }

func TestALoopThatNeverWaitsKeepsLittle(t *testing.T) {
	on := tensor.On(fresh(t, 0))
	w, good, bad := on.Zeros(1, 2), on.From([]int64{1}), on.From([]int64{2})
	opt, steps := optim.NewSGD([]*tensor.Tensor{w}, 0.1), 0
	err := panicOf(func() {
		for ; steps < 5000; steps++ {
			label := good
			if steps == 1030 {
				label = bad
			}
			loss, grads := tensor.Grad([]*tensor.Tensor{w}, func() *tensor.Tensor { return nn.CrossEntropy(w, label) })
			opt.Step(grads)
			loss.Free()
			grads[0].Free()
		}
	})
	if mentions(t, err, "label 2"); steps > 1030+1024 {
		t.Errorf("the error came at step %d, want within 1,024 of the bad one", steps)
	}
}
