package tensor_test

import (
	"iter"
	"runtime"
	"testing"
	"time"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/symbol"
)

const unfollowed = "Grad: the loss depends on a tensor"

// newWorker starts a goroutine, and returns a function that runs a job on it.
func newWorker(t *testing.T) func(scalarFunc) *tensor.Tensor {
	jobs, results := make(chan scalarFunc), make(chan *tensor.Tensor)
	go func() {
		for job := range jobs {
			results <- job()
		}
		close(results)
	}()
	t.Cleanup(func() { close(jobs); <-results }) // until then its stack may hold the last job's tensors
	return func(job scalarFunc) *tensor.Tensor { jobs <- job; return <-results }
}

func TestWorkThatGradCannotFollowIsAnError(t *testing.T) {
	device, on := freshDevice(t)
	layer := nn.NewLinear(2, 2)
	nn.To(layer, device)
	w, x, worker := layer.Weight, on.Ones(2, 2), newWorker(t)
	tied, graph := w.T(), symbol.Trace(nn.Sequential{layer, nn.ReLU{}}, 2, 2)
	weights := symbol.Weights(nn.Sequential{layer})
	hybrid := symbol.Hybridize(layer)
	model, err := symbol.NewModel(graph, weights)
	if err != nil {
		t.Fatal(err)
	}
	executor := graph.Bind(device, symbol.Shapes{"data": {2, 2}}, symbol.Args(weights))
	var kept *tensor.Tensor
	keeper := symbol.Hybridize(nn.Func(func(x *tensor.Tensor) *tensor.Tensor { kept = x.Mul(w); return x.Add(1) }))

	for name, job := range map[string]func(y *tensor.Tensor) *tensor.Tensor{
		"a parameter":       func(*tensor.Tensor) *tensor.Tensor { return w.Mul(w) },
		"an earlier view":   func(*tensor.Tensor) *tensor.Tensor { return x.MatMul(tied) },
		"a followed value":  func(y *tensor.Tensor) *tensor.Tensor { return y.Exp().Add(1).T() },
		"a view that fails": func(y *tensor.Tensor) *tensor.Tensor { return y.T().Reshape(4) },
		"a write to it":     func(y *tensor.Tensor) *tensor.Tensor { y.At(0).MulInPlace(2); return y },
		"a constant in it":  func(y *tensor.Tensor) *tensor.Tensor { y.Assign(0); return y },
		"a write from it":   func(y *tensor.Tensor) *tensor.Tensor { z := on.Zeros(3, 2); z.At(1).Assign(y.At(0)); return z },
		"a sum in place":    func(y *tensor.Tensor) *tensor.Tensor { z := on.Zeros(2, 2); z.AddInPlace(y); return z },
		"a move":            func(y *tensor.Tensor) *tensor.Tensor { return y.To(storage.CPU(0)).As(tensor.Float64).To(device) },
		"layers":            func(*tensor.Tensor) *tensor.Tensor { return nn.Sequential{layer, nn.Tanh{}}.Forward(x) },
		"a Hybrid":          func(*tensor.Tensor) *tensor.Tensor { return hybrid.Forward(x) },
		"what one keeps":    func(*tensor.Tensor) *tensor.Tensor { keeper.Forward(x); return kept },
		"a Model":           func(*tensor.Tensor) *tensor.Tensor { return model.Forward(x) },
		"an Executor":       func(*tensor.Tensor) *tensor.Tensor { return executor.Forward(x)[0] },
		"another gradient":  func(*tensor.Tensor) *tensor.Tensor { return gradOf(x, func() *tensor.Tensor { return x.Mul(w).Sum() }) },
		"another loss": func(*tensor.Tensor) *tensor.Tensor {
			loss, _ := tensor.Grad(tensors{w}, func() *tensor.Tensor { return w.Sum() })
			return loss
		},
	} {
		t.Run(name, func(t *testing.T) {
			for _, wrap := range []func(scalarFunc) *tensor.Tensor{plainly, tensor.Checkpoint} {
				var result *tensor.Tensor
				loss := func(use func(*tensor.Tensor) *tensor.Tensor) scalarFunc {
					return func() *tensor.Tensor {
						return wrap(func() *tensor.Tensor {
							y := w.Mul(2)
							result = worker(func() *tensor.Tensor { return job(y) })
							return use(result).Sum().Add(w.Sum())
						})
					}
				}
				wantError(t, tensor.ErrGrad, unfollowed, func() { gradOf(w, loss((*tensor.Tensor).Neg)) })
				// As the message says, and then as a value computed beforehand.
				wantValues(t, gradOf(w, loss((*tensor.Tensor).Detach)), 1, 1, 1, 1)
				wantValues(t, gradOf(w, func() *tensor.Tensor { return result.Sum().Add(w.Sum()) }), 1, 1, 1, 1)
			}
		})
	}
}

func TestEveryKindOfOutsideGoroutineIsNoticed(t *testing.T) {
	w := tensor.Full(3)
	var lazy func(scalarFunc) *tensor.Tensor
	gradOf(w, func() *tensor.Tensor { lazy = newWorker(t); return lazy(w.Square) })
	next, stop := iter.Pull(func(yield func(*tensor.Tensor) bool) { yield(w.Square()) })
	defer stop()
	for _, f := range []scalarFunc{
		func() *tensor.Tensor { return lazy(w.Square) }, // it was started by an earlier Grad
		func() *tensor.Tensor { y, _ := next(); return y.Add(w) },
		func() *tensor.Tensor {
			result := make(chan *tensor.Tensor)
			time.AfterFunc(0, func() { result <- w.Square() })
			return (<-result).Add(w)
		},
	} {
		wantError(t, tensor.ErrGrad, unfollowed, func() { gradOf(w, f) })
	}
}

func TestAWorkerMayGiveViewsAndConstants(t *testing.T) {
	w, worker := tensor.From([]float32{1, 2}), newWorker(t)
	var kept *tensor.Tensor
	frozen := symbol.Hybridize(nn.Func(func(x *tensor.Tensor) *tensor.Tensor { return x.Mul(w.Detach()) }))
	symbol.Hybridize(nn.Func(func(x *tensor.Tensor) *tensor.Tensor { kept = x.Mul(w); return x.Add(1) })).Forward(tensor.Ones(2))
	for _, c := range []struct {
		job  func(y *tensor.Tensor) *tensor.Tensor
		want []float64
	}{
		{func(y *tensor.Tensor) *tensor.Tensor { return y.At(1) }, []float64{4, 10}},
		{func(*tensor.Tensor) *tensor.Tensor { return w.Reshape(1, 2) }, []float64{2, 4}},
		{func(y *tensor.Tensor) *tensor.Tensor { return y.Detach().Neg() }, []float64{-2, -4}},
		{func(y *tensor.Tensor) *tensor.Tensor { return y.Gt(3).As(tensor.Float32) }, []float64{0, 1}},
		{func(*tensor.Tensor) *tensor.Tensor { return tensor.Ones(2).Mul(7) }, []float64{7, 7}},
		{func(*tensor.Tensor) *tensor.Tensor { return frozen.Forward(tensor.Ones(2)) }, []float64{1, 2}},
		{func(*tensor.Tensor) *tensor.Tensor { return kept.Neg() }, []float64{-1, -2}}, // deferred since before Grad
	} {
		wantValues(t, gradOf(w, func() *tensor.Tensor {
			y := w.Mul(2)
			return worker(func() *tensor.Tensor { return c.job(y) }).Mul(w).Sum()
		}), c.want...)
	}
}

func TestServingTheSameWeightsIsNotRecorded(t *testing.T) {
	device, on := freshDevice(t)
	w, server := on.Full(3, 100), newWorker(t)
	grad := gradOf(w, func() *tensor.Tensor {
		y := w.Square()
		before := device.Stats().Live
		answer := server(func() *tensor.Tensor { return sumOf(chain(w, 5, (*tensor.Tensor).Abs)) })
		wantValues(t, answer, 300)
		answer.Square().Free() // the function may look, if the loss does not depend on it
		answer.Free()
		wantLive(t, device, before+4)
		return sumOf(y)
	})
	wantValues(t, grad.At(99), 6)
	runtime.KeepAlive(w)
}
