//go:build cuda

package gputest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/nn"
	"github.com/gox-notebook/gox/tensor/optim"
	"github.com/gox-notebook/gox/tensor/symbol"
)

const instantiate = "cuGraphInstantiateWithFlags"

func streamOf(gpu *storage.Device) *cuda.Stream { return cuda.StreamOf((*pool.Device)(gpu)) }

// tinyNet has a constant, a convolution, products, a variance that is checked, and dropout.
func tinyNet(gpu *storage.Device) nn.Module {
	net := nn.Sequential{
		scaled{}, nn.NewConv2D(3, 4, 3), nn.NewBatchNorm(4), nn.ReLU{}, nn.Flatten{},
		nn.NewLinear(16, 8), nn.NewDropout(0.5), nn.NewLayerNorm(8), nn.NewLinear(8, 4),
	}
	nn.To(net, gpu)
	nn.SetTraining(net, false)
	return net
}

func TestAPlanIsOneLaunch(t *testing.T) {
	gpu := fresh(t, 0)
	net, x := tinyNet(gpu), tensor.On(gpu).Randn(2, 3, 4, 4)
	model, err := symbol.NewModel(symbol.Trace(net, x.Shape()...), symbol.Weights(net))
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "m.onnx")
	if err := model.SaveONNX(path); err != nil {
		t.Fatal(err)
	}
	loaded, err := symbol.LoadONNX(path)
	if err != nil {
		t.Fatal(err)
	}
	want := net.Forward(x)
	for name, m := range map[string]nn.Module{"hybrid": symbol.Hybridize(net), "model": model, "ONNX": loaded.To(gpu)} {
		m.Forward(x)
		before := Calls(instantiate)
		for range 3 {
			var y *tensor.Tensor
			if got := Count(t, func() { y = m.Forward(x) }); got.Graphs != 1 || got.Kernels+got.Copies+got.Waits != 0 {
				t.Errorf("%s: got %+v, want one graph", name, got)
			}
			near(t, name, y, want, 1e-5)
		}
		if got := Calls(instantiate) - before; got != 1 {
			t.Errorf("%s: %d graphs were made, want 1", name, got)
		}
	}
}

func TestAnExecutorReplaysBothPasses(t *testing.T) {
	gpu, cpu := fresh(t, 0), storage.CPU(0)
	net := tinyNet(cpu)
	nn.SetTraining(net, true)
	s, results := symbol.Trace(net, 6, 3, 4, 4), map[*storage.Device][]*tensor.Tensor{}
	for _, device := range []*storage.Device{cpu, gpu} {
		tensor.Seed(2)
		ex := s.Bind(device, symbol.Shapes{"data": {6, 3, 4, 4}}, symbol.WithGrad())
		opt := optim.NewSGD(ex.Params(), 0.01)
		for step := range 5 {
			x, seed := tensor.On(device).Randn(6, 3, 4, 4), tensor.On(device).Randn(6, 4)
			passes := func() {
				results[device] = append(results[device], ex.Forward(x)...)
				ex.Backward(seed)
			}
			if device != gpu || step == 0 || !OnDouble() {
				passes()
			} else if got := Count(t, passes); got != (Work{Graphs: 2}) {
				t.Errorf("step %d: got %+v, want two graphs", step, got)
			}
			opt.Step(ex.Grads())
		}
		results[device] = append(results[device], ex.Args()["2.running_var"], ex.Params()[0])
	}
	for i, want := range results[cpu] {
		near(t, fmt.Sprint("result ", i), results[gpu][i], want, 1e-3)
	}
}

func TestABadLabelInAReplayChangesNoWeight(t *testing.T) {
	gpu := fresh(t, 0)
	s := symbol.Var("data")
	for _, name := range []string{"a", "b"} {
		s = symbol.Apply("BatchNorm", name+"_norm", nil, symbol.Apply("FullyConnected", name, symbol.Attrs{"num_hidden": "3"}, s))
	}
	ex := symbol.Apply("SoftmaxOutput", "softmax", nil, s).Bind(gpu, symbol.Shapes{"data": {4, 5}}, symbol.WithGrad())
	opt, x := optim.NewSGD(ex.Params(), 0.1), tensor.On(gpu).Randn(4, 5)
	passes := func(label float32) {
		ex.Forward(x, tensor.On(gpu).From([]float32{0, 1, 2, label}))
		ex.Backward()
	}
	for range 3 {
		passes(1)
		opt.Step(ex.Grads())
	}
	before := ex.Params()[0].Clone()
	if err := tensor.Try(func() { passes(3); opt.Step(ex.Grads()); tensor.WaitAll() }); !errors.Is(err, tensor.ErrIndex) {
		t.Errorf("got %v, want ErrIndex", err)
	}
	near(t, "the weight", ex.Params()[0], before, 0)
	passes(0)
	if got := Count(t, func() { passes(2) }); got != (Work{Kernels: 1, Graphs: 2, Uploaded: 16}) {
		t.Errorf("got %+v, want the labels, the executor's copy of them, and two graphs", got)
	}
	tensor.WaitAll()
}

func TestALibrarysNodesDoNotOutliveAnUnmapping(t *testing.T) {
	NeedDouble(t)
	gpu, r := fresh(t, 0), new(cuda.Routine)
	for i, want := range []int{0, 1, 0, 1, 0} {
		if i == 3 { // the second request makes the pool give the first one's pages back
			buffer(t, gpu, 20*mib).Release()
			buffer(t, gpu, 40*mib).Release()
		}
		before := Calls(instantiate)
		if replayPowers(t, gpu, r, 1, func() {}); Calls(instantiate)-before != want {
			t.Errorf("run %d made %d graphs, want %d", i, Calls(instantiate)-before, want)
		}
	}
}

// Between replays everything that a graph names moves, changes or is unmapped.
func TestAReplayIsNeverStale(t *testing.T) {
	gpu := fresh(t, 0)
	on := tensor.On(gpu)
	for seed := range uint64(4) {
		random, net := rand.New(rand.NewPCG(seed, 19)), tinyNet(gpu)
		fast := symbol.Hybridize(net)
		var ballast, got, want []*tensor.Tensor
		steps := func() {
			for step := range 60 {
				weights := nn.Params(net)
				switch random.IntN(10) {
				case 0:
					weights[random.IntN(len(weights))].MulInPlace(1.1)
				case 1:
					nn.To(net, storage.CPU(0))
					ballast = append(ballast, bytesOn(gpu, 1+random.Int64N(999)))
					nn.To(net, gpu)
				case 2:
					for _, b := range ballast {
						b.Free()
					}
				case 3: // ever larger, so that the pool unmaps pages, and keeps the graphs
					buffer(t, gpu, int64(20+step)*mib).Release()
				case 4:
					nn.NamedBuffers(net)[1].Tensor.AddInPlace(0.5)
				case 5:
					nn.SetTraining(net.(nn.Sequential)[6], random.IntN(2) == 0)
				case 6:
					if random.IntN(4) == 0 {
						gpu.EmptyCache()
					}
				}
				ballast = append(ballast, bytesOn(gpu, 1+random.Int64N(2000)))
				x := on.Randn(2+random.IntN(2), 3, 4, 4)
				tensor.Seed(step)
				got = append(got, fast.Forward(x))
				tensor.Seed(step)
				want = append(want, net.Forward(x))
				x.MulInPlace(0)
				x.Free()
			}
		}
		if !OnDouble() {
			steps()
		} else if work := Count(t, steps); work.Graphs < 30 {
			t.Errorf("seed %d: got %+v, want most of 60 calls to be graphs", seed, work)
		}
		for step := range want {
			near(t, fmt.Sprintf("seed %d, step %d", seed, step), got[step], want[step], 1e-5)
		}
	}
}

func TestAReplayChecksItsData(t *testing.T) {
	gpu := fresh(t, 0)
	net := nn.Sequential{nn.NewEmbedding(5, 4), nn.NewLinear(4, 4), nn.NewLayerNorm(4), nn.NewLinear(4, 4)}
	nn.To(net, gpu)
	fast := symbol.Hybridize(net)
	for step, id := range []int64{0, 1, 2, 1 << 40, 3, 4, 5, 0} {
		ids := tensor.On(gpu).From([]int64{1, id})
		var y *tensor.Tensor
		err := tensor.Try(func() { y = fast.Forward(ids); y.Float32s() })
		if bad := id >= 5; bad != errors.Is(err, tensor.ErrIndex) || !bad && err != nil {
			t.Errorf("step %d, with the id %d: got %v", step, id, err)
		} else if !bad {
			near(t, fmt.Sprint("step ", step), y, net.Forward(ids), 1e-5)
		}
	}
	ids := tensor.On(gpu).From([]int64{1, 2})
	if got := Count(t, func() { fast.Forward(ids) }); got.Kernels != 1 || got.Waits != 1 || got.Graphs != 1 {
		t.Errorf("got %+v, want the check and then one graph", got)
	}
}

// powers is eager work of five launches and a product, that frees as it goes. It returns 2x+12.
func powers(x *tensor.Tensor, midway func()) *tensor.Tensor {
	eye := tensor.On(x.Device()).From([][]float32{{2, 0}, {0, 2}})
	defer eye.Free()
	y := x.MatMul(eye)
	for i := range 8 {
		if i == 4 {
			midway()
		}
		next := y.Add(1.5)
		y.Free()
		y = next
	}
	return y
}

func replayPowers(t *testing.T, gpu *storage.Device, r *cuda.Routine, value float64, midway func()) {
	t.Helper()
	x := tensor.On(gpu).Full(value, 2, 2)
	var y *tensor.Tensor
	streamOf(gpu).Replay(r, func() { y = powers(x, midway) })
	x.Free()
	near(t, fmt.Sprint("from ", value), y, tensor.Full(2*value+12, 2, 2), 0)
	y.Free()
}

func TestAnythingMayHappenWithinAReplay(t *testing.T) {
	gpu := fresh(t, 0)
	on := tensor.On(gpu)
	elsewhere := func(f func()) func() {
		requests, done := make(chan bool), make(chan bool)
		t.Cleanup(func() { close(requests) })
		go func() {
			for range requests {
				f()
				done <- true
			}
		}()
		return func() { requests <- true; <-done }
	}
	// This takes the memory that the held launches have just freed.
	ownWork := func() {
		x := on.Full(7, 2, 2)
		defer x.Free()
		if got := x.Sum().Item(); got != 28 {
			t.Errorf("the other work gave %v, want 28", got)
		}
	}
	for name, c := range map[string]struct {
		midway func()
		graphs int
	}{
		"nothing":                     {func() {}, 1},
		"a wait":                      {tensor.WaitAll, 2},
		"a look at the figures":       {func() { gpu.Stats() }, 1},
		"an allocation":               {func() { buffer(t, gpu, 9*mib).Release() }, 1},
		"an emptied cache":            {func() { gpu.EmptyCache() }, 2},
		"a large upload":              {func() { on.From(make([]float32, 1<<16)).Free() }, 2},
		"another call context":        {func() { tensor.Autocast(tensor.Float16, func() { on.Ones(1).Free() }) }, 1},
		"a replay":                    {func() { streamOf(gpu).Replay(new(cuda.Routine), func() { on.Ones(1).Free() }) }, 1},
		"another goroutine's work":    {elsewhere(ownWork), 0},
		"another goroutine's release": {elsewhere(func() { buffer(t, gpu, 9*mib).Release(); gpu.EmptyCache() }), 0},
		"another goroutine's replay":  {elsewhere(func() { streamOf(gpu).Replay(new(cuda.Routine), ownWork) }), 0},
	} {
		t.Run(name, func(t *testing.T) {
			r := new(cuda.Routine)
			for i := range 3 {
				replayPowers(t, gpu, r, float64(i), c.midway)
			}
			if got := Count(t, func() { replayPowers(t, gpu, r, 9, c.midway) }); got.Graphs != c.graphs {
				t.Errorf("got %+v, want %d graphs", got, c.graphs)
			}
		})
	}
}

func TestAPanicWithinAReplayLosesNoWork(t *testing.T) {
	gpu, r := fresh(t, 0), new(cuda.Routine)
	x := tensor.On(gpu).Zeros(1)
	for i := range 6 {
		err := tensor.Try(func() {
			streamOf(gpu).Replay(r, func() {
				for range 5 {
					x.AddInPlace(1)
				}
				if i%2 == 1 {
					x.Reshape(2)
				}
			})
		})
		if got := x.Item(); got != float64(5*i+5) || (i%2 == 1) != errors.Is(err, tensor.ErrShape) {
			t.Errorf("run %d: got %v and %v", i, got, err)
		}
	}
}

func TestGoroutinesReplayAtOnce(t *testing.T) {
	gpu, shared := fresh(t, 0), new(cuda.Routine)
	var workers sync.WaitGroup
	for worker := range 6 {
		workers.Go(func() {
			for i := range 40 {
				r := shared
				if worker%3 == 0 {
					r = new(cuda.Routine) // which is never held back
				}
				if replayPowers(t, gpu, r, float64(100*worker+i), func() {}); worker == 0 && i%10 == 0 {
					gpu.EmptyCache()
				}
			}
		})
	}
	workers.Wait()
}

func TestLaunchesGoOneByOneIfAGraphFails(t *testing.T) {
	NeedDouble(t)
	for _, call := range []string{
		"cuGraphCreate", "cuGraphAddKernelNode", "cuStreamBeginCapture", "cuStreamEndCapture", "cuGraphAddChildGraphNode", instantiate,
		"cuGraphUpload", "cuGraphLaunch", "cuGraphExecKernelNodeSetParams", "cuGraphExecChildGraphNodeSetParams",
	} {
		t.Run(call, func(t *testing.T) {
			gpu, r, before := fresh(t, 0), new(cuda.Routine), Calls(call)
			Fail(t, call, 0, 2, OutOfMemory)
			for i := range 5 {
				tensor.On(gpu).Ones(1) // so that the addresses change
				replayPowers(t, gpu, r, float64(i), func() {})
			}
			if gpu.EmptyCache(); Calls(call)-before < 2 || GraphObjects() != 0 {
				t.Errorf("it was called %d times, and %d graphs are left", Calls(call)-before, GraphObjects())
			}
		})
	}
}

func TestAHeldLaunchThatFailsIsTheReplaysError(t *testing.T) {
	gpu, r := fresh(t, 0), new(cuda.Routine)
	NeedDouble(t)
	replayPowers(t, gpu, r, 1, func() {})
	x := tensor.On(gpu).Ones(2, 2)
	Fail(t, "cuGraphLaunch", 0, 1, OutOfMemory)
	Fail(t, "cuLaunchKernel", 3, 1, OutOfMemory)
	_ = outOfMemory(t, func() { streamOf(gpu).Replay(r, func() { powers(x, func() {}) }) })
	replayPowers(t, gpu, r, 2, func() {})
}

func TestWorkThatNeverRepeatsSeldomPaysForAGraph(t *testing.T) {
	NeedDouble(t)
	gpu, r := fresh(t, 0), new(cuda.Routine)
	x, before := tensor.On(gpu).Zeros(1), Calls(instantiate)
	for i := range 49 {
		streamOf(gpu).Replay(r, func() {
			for range 4 + i {
				x.AddInPlace(1)
			}
		})
	}
	if got := Calls(instantiate) - before; got != 9 || x.Item() != 49*28 {
		t.Errorf("got %v, and %d graphs for 49 runs", x, got)
	}
}

func TestGraphsAreCountedAndGivenBack(t *testing.T) {
	NeedDouble(t)
	gpu := fresh(t, 0)
	net, x := tinyNet(gpu), tensor.On(gpu).Randn(2, 3, 4, 4)
	rest := func() int64 { tensor.WaitAll(); s := gpu.Stats(); return s.Used - s.Pool }
	for name, release := range map[string]func(**symbol.Hybrid){
		"Free":       func(h **symbol.Hybrid) { (*h).Free() },
		"EmptyCache": func(**symbol.Hybrid) { gpu.EmptyCache() },
		"no memory":  func(**symbol.Hybrid) { _ = outOfMemory(t, func() { bytesOn(gpu, gpu.Stats().Total) }) },
		"collection": func(h **symbol.Hybrid) { *h = nil; storage.Collect() },
	} {
		fast := symbol.Hybridize(net)
		fast.Forward(x)
		before := rest()
		fast.Forward(x)
		const nodeBytes = 2 << 10 // on the double
		if k := keptBy(gpu).Graphs; len(k) != 1 || k[0].Count != 1 || k[0].Bytes != int64(k[0].Nodes*nodeBytes) || rest()-before != k[0].Bytes {
			t.Errorf("before %s: got %+v, and the driver has %d more bytes", name, k, rest()-before)
		}
		if release(&fast); keptBy(gpu).Graphs != nil || GraphObjects() != 0 || rest() != before {
			t.Errorf("after %s: got %+v, and the driver has %d more bytes", name, keptBy(gpu), rest()-before)
		}
		runtime.KeepAlive(fast)
	}
}

func TestTheOldestGraphsGo(t *testing.T) {
	NeedDouble(t)
	gpu := fresh(t, 0)
	x, routines := tensor.On(gpu).Zeros(1), make([]cuda.Routine, 5)
	for i := range routines {
		routines[i].Name = fmt.Sprint(i)
		for _, launches := range []int{1, 4000} {
			streamOf(gpu).Replay(&routines[i], func() {
				for range launches {
					x.AddInPlace(1)
				}
			})
		}
	}
	if k := keptBy(gpu).Graphs; len(k) != 4 || k[0].Name != "1" || x.Item() != 5*4001 {
		t.Errorf("got %v and %+v, want the last four graphs", x, k)
	}
	runtime.KeepAlive(routines)
}
