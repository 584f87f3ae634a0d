package session

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gox-notebook/gox/internal/shell/memory"
	"github.com/gox-notebook/gox/storage"
)

const mib = 1 << 20

// cleanNotebook starts with an empty pool, and leaves its settings as they were.
func cleanNotebook(t *testing.T) *notebook {
	reset := func() {
		storage.Collect()
		storage.CPU(0).SetLimit(0)
		storage.CPU(0).EmptyCache()
		if err := storage.CPU(0).SetPoolType(storage.BestFit); err != nil {
			t.Error(err)
		}
	}
	reset()
	t.Cleanup(reset)
	return newNotebook(t, Options{NoMemoryLine: true})
}

// holders runs %mem --json, and checks that they add up to live.
func (n *notebook) holders() map[string]int64 {
	n.t.Helper()
	var report memory.Report
	if err := json.Unmarshal([]byte(n.run(`%mem --json`)), &report); err != nil {
		n.t.Fatal(err)
	}
	byName, sum := map[string]int64{}, int64(0)
	for _, h := range report.Holders {
		byName[h.Name], sum = h.Bytes, sum+h.Bytes
	}
	if d := report.Devices[0]; sum != d.Live || d.Pool != d.Live+d.Slack+d.Cached {
		n.t.Errorf("the figures do not add up: %+v", report)
	}
	return byName
}

func TestACacheIsListedApartFromItsModel(t *testing.T) {
	n := cleanNotebook(t)
	n.run(`model := struct{ W *tensor.Tensor; Cache *nn.KVCache }{tensor.Ones(2, 1024), nn.NewKVCache()}`)
	n.run(`nn.Attention(model.W, model.W, model.W, nn.Cached(model.Cache)).Free()`)
	var report memory.Report
	if err := json.Unmarshal([]byte(n.run(`%mem --json`)), &report); err != nil {
		t.Fatal(err)
	}
	want := []memory.Holder{{Name: "model", Device: "cpu:0", Bytes: mib, Cell: 2, KVCache: true}, {Name: "model", Device: "cpu:0", Bytes: 8192, Cell: 1}}
	if !slices.Equal(report.Holders, want) {
		t.Errorf("got the holders %+v, want %+v", report.Holders, want)
	}
	if text := n.run(`%mem`); strings.Count(text, "key-value cache") != 1 {
		t.Errorf("want one key-value cache in\n%s", text)
	}
}

// In IPython each of these keeps its tensor, with no word to the user.
func TestTheFourTraps(t *testing.T) {
	n := cleanNotebook(t)
	n.run(`func big() *tensor.Tensor { return tensor.Ones(1 << 20) }`)
	for _, trap := range []struct {
		name, want string
		run        func() string
	}{
		{"a displayed value", "=> ", func() string { return n.run(`big()`) }},
		{"a traceback", "Panic: ", func() string { return n.run(`func() { t := big(); t.Add(t.At(1 << 20)) }()`) }},
		{"an interrupted function", "Interrupted: ", func() string {
			patiently(t)
			return n.interrupt(`func() { t := big(); fmt.Println("started"); for { t.Sum() } }()`)
		}},
	} {
		output := trap.run()
		if s := storage.CPU(0).Stats(); !strings.Contains(output, trap.want) || s.Peak < 4*mib || s.Live != 0 {
			t.Errorf("%s left %+v, and printed\n%s", trap.name, s, output)
		}
	}
	n.expect("v := big().Slice(0, 0, 4)\n%mem", "......\n    v  4.00 MiB ... a view of 16 B keeps 4.00 MiB: keep v.Clone() instead\n......")
}

func TestHoldersWhileMapsAreWritten(t *testing.T) {
	n := cleanNotebook(t)
	n.expect(`byGoroutine := map[int]any{-1: tensor.Ones(100)}
		byHandler := map[int]any{-1: tensor.Ones(200)}
		var stop atomic.Bool
		churn := func(m map[int]any) {
			for i := 0; !stop.Load(); i++ {
				m[i%64], m[i%64+64] = tensor.Ones(1), "text"
				delete(m, (i+32)%64)
			}
		}
		server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { churn(byHandler) }))
		go http.Get(server.URL)
		go churn(byGoroutine)`, "")
	for range 20 {
		if held := n.holders(); held["byGoroutine"] < 400 || held["byHandler"] < 800 {
			t.Errorf("got %v", held)
		}
	}
	n.expect(`stop.Store(true); server.Close()`, "")
}

func TestManyTensorsFitAScreen(t *testing.T) {
	n := cleanNotebook(t)
	n.run("var all []*tensor.Tensor\nfor range 100_000 { all = append(all, tensor.Ones(1)) }\nstop := make(chan bool)\n" +
		strings.Repeat("go func(t *tensor.Tensor) { <-stop; t.Sum() }(tensor.Ones(2))\n", 40))
	if held := n.holders(); held["all"] != 400_000 || len(held) != 41 {
		t.Errorf("got %v", held)
	}
	for _, code := range []string{"%mem", "%mem all"} {
		if output := n.run(code); strings.Count(output, "\n") > 24 || !strings.Contains(output, " more ") {
			t.Errorf("%s printed\n%s", code, output)
		}
	}
}

func TestOutOfMemoryNamesHoldersOnAnyGoroutine(t *testing.T) {
	n := cleanNotebook(t)
	n.expect(`%mem limit 8MiB
		weights := map[string]*tensor.Tensor{"w": tensor.Ones(6, 1 << 18)}
		errs := make([]error, 8)
		var group sync.WaitGroup
		for i := range errs { group.Go(func() { errs[i] = tensor.Try(func() { weights["w"].Tanh() }) }) }
		group.Wait()
		for _, err := range errs { fmt.Print(err.(*storage.OutOfMemoryError).Holders[0].Name[:1]) }
		fmt.Println("\n" + errs[0].Error())`, `wwwwwwww
out of memory on cpu:0: Tanh asked for 6.00 MiB for shape [6 262144]; live 6.00 MiB, cached 0 B, largest free block 0 B, limit 8.00 MiB (as set)
held by:
  weights  6.00 MiB  [6 262144] float32; cell 1, line 2; at weights["w"]
next step: deleting what this cell does not use would not make room; use a smaller batch, shape or dtype, or raise the limit with %mem limit SIZE`)
}

func TestOutOfMemoryNamesALayerOfYourOwn(t *testing.T) {
	n := cleanNotebook(t)
	n.expect(`%mem limit 8MiB
		type Outer struct{}
		func (Outer) Forward(x *tensor.Tensor) *tensor.Tensor { return x.Reshape(-1, 1).Mul(x.Reshape(1, -1)) }
		type Block struct{ WideLayer *nn.Linear; Tail nn.Sequential }
		func (b *Block) Forward(x *tensor.Tensor) *tensor.Tensor { return b.Tail.Forward(b.WideLayer.Forward(x).Tanh().Mul(x)) }
		type Net struct{ Blocks []*Block }
		func (n *Net) Forward(x *tensor.Tensor) *tensor.Tensor { return n.Blocks[0].Forward(x) }
		net := &Net{[]*Block{{nn.NewLinear(1, 1024), nn.Sequential{nn.NewLinear(1024, 1024), Outer{}}}}}
		for _, rows := range []int{4096, 4} {
			err := tensor.Try(func() { net.Forward(tensor.Ones(rows, 1)) })
			fmt.Println(strings.Split(err.Error(), ";")[0])
		}`, `out of memory on cpu:0: Linear asked for 16.0 MiB for shape [4096 1024], in layer blocks.0.wide_layer
out of memory on cpu:0: Mul asked for 64.0 MiB for shape [4096 4096], in layer blocks.0.tail.1`)
}

func TestTheMemoryLineTellsOfRecomputation(t *testing.T) {
	n := newNotebook(t, Options{})
	n.run(`%mem limit cpu:32 8MiB
		w := tensor.On(storage.CPU(32)).Ones(1 << 18)
		func step(length int) {
			tensor.Grad([]*tensor.Tensor{w}, func() *tensor.Tensor {
				h := w.Tanh()
				for range length { h = h.Tanh() }
				return h.Sum()
			})
		}`)
	row := regexp.MustCompile(`(?m)^cpu:32 .*\n        to fit, Grad dropped and recomputed [\d.]+ MiB, for about \d+% more work$`)
	if got := n.run("step(10)"); !row.MatchString(got) {
		t.Errorf("got\n%s", got)
	}
	if got := n.run("step(2)\n%del w\n%mem limit cpu:32 off"); strings.Contains(got, "recomputed") {
		t.Errorf("with memory enough, got\n%s", got)
	}
}

func TestABadVariableIsAnErrorUntilMended(t *testing.T) {
	t.Setenv("GOX_CPU_MEM_POOL_TYPE", "fast")
	n := newNotebook(t, Options{NoMemoryLine: true})
	// A device reads its variables once, so no other test may use this one.
	n.expect(`on := tensor.On(storage.CPU(76)); on.Ones(1).Item()`, "Panic: ...GOX_CPU_MEM_POOL_TYPE: ...want bestfit, naive, round or unpooled\n......")
	n.expect("%env GOX_CPU_MEM_POOL_TYPE=round\non.Ones(1).Device().PoolType() == storage.Round", "......\n=> true")
}

func TestIdleEmptiesTheCache(t *testing.T) {
	n := cleanNotebook(t)
	n.expect("%mem idle 20ms\n%mem idle\nx := tensor.Ones(1 << 20)", "idle 20ms")
	n.expect("x.Free()\ntime.Sleep(60 * time.Millisecond)\nstorage.CPU(0).Stats().Cached > 0", "=> true")
	for deadline := time.Now().Add(time.Minute); storage.CPU(0).Stats().Pool != 0; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the cache was never emptied")
		}
	}
}

func TestAChainOnASessionVariable(t *testing.T) {
	n := cleanNotebook(t)
	n.run(`x := tensor.Zeros(16 << 20)`)
	for _, cached := range []string{"", "tensor.Zeros(256 << 20).Free()"} {
		n.run(cached)
		n.expectLive(`for range 12 { x = x.Mul(x).Add(1).Tanh() }`, 64*mib)
		if peak := storage.CPU(0).Stats().Peak; peak > 256*mib {
			t.Errorf("after %q the peak is %d MiB, want at most 256", cached, peak/mib)
		}
	}
}
