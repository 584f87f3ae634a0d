package session

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/tensor"
)

// useFreshMux gives cells a way to leave code behind, and the test a way to call it.
func useFreshMux(t *testing.T) (call func(w http.ResponseWriter) error) {
	old, mux := http.DefaultServeMux, http.NewServeMux()
	http.DefaultServeMux = mux
	t.Cleanup(func() { http.DefaultServeMux = old })
	return func(w http.ResponseWriter) error {
		return tensor.Try(func() { mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil)) })
	}
}

func handler(body string) string {
	return "\nhttp.HandleFunc(\"/\", func(w http.ResponseWriter, _ *http.Request) { " + body + " })"
}

func TestResetFreesWhateverRefersToATensor(t *testing.T) {
	for name, code := range map[string]string{
		"a variable":     `x := tensor.Ones(1000)` + handler(`x.Sum()`),
		"a view":         `x := tensor.Ones(1000).At(3)` + handler(`x.Item()`),
		"another device": `x := tensor.On(storage.CPU(1)).Ones(1000)` + handler(`x.Sum()`),
		"a pulled iterator": `next, _ := iter.Pull2(optim.Batches(tensor.Ones(16, 4), tensor.Ones(16), 4)); next()` +
			handler(`next()`),
		"a Grad that is suspended": `x := tensor.Ones(1000)
			next, _ := iter.Pull(func(yield func(int) bool) {
				tensor.Grad([]*tensor.Tensor{x}, func() *tensor.Tensor { loss := x.Tanh().Exp().Sum(); yield(0); return loss })
			})
			next()` + handler(`next()`),
		"an arena and packed weights": `net := symbol.Hybridize(zoo.LeNet(10)); net.Forward(tensor.Ones(1, 1, 28, 28))` +
			handler(`net.Forward(tensor.Ones(1, 1, 28, 28))`),
		"a goroutine's": `made := make(chan *tensor.Tensor); go func() { made <- tensor.Ones(1000) }(); x := <-made` + handler(`x.Sum()`),
	} {
		t.Run(name, func(t *testing.T) {
			call, n := useFreshMux(t), cleanNotebook(t)
			n.expect(code, "")
			n.expect("%reset\nstorage.CPU(0).Stats().Live + storage.CPU(1).Stats().Live", "=> 0")
			n.expectLive(`y := tensor.Zeros(1000)`, 4000) // which may reuse the memory
			if err := call(httptest.NewRecorder()); err == nil || !strings.Contains(err.Error(), "was made before %reset, which freed it") {
				t.Errorf("a later use gave %v", err)
			}
			n.expectLive(`%reset`, 0)
		})
	}
}

// With no cache, a buffer that went too early would be unmapped under its kernel.
func TestResetWhileOpsAreInFlight(t *testing.T) {
	n := cleanNotebook(t)
	n.expect("%mem pool unpooled", "")
	for _, work := range []string{
		`x.Add(1).Tanh().Mean().Item()`,
		`x.MatMul(x).Mean().Item()`,
		`x.At(0).Slice(0, 0, 8).Add(1).Mul(2)`,
		`tensor.Grad([]*tensor.Tensor{x}, func() *tensor.Tensor { return x.Mul(x).Exp().Sum() })`,
		`x.AddInPlace(1); x.At(0).Float32s()`,
		`net.Forward(x.Reshape(-1, 1, 32, 32).Slice(2, 0, 28).Slice(3, 0, 28))`,
	} {
		for range 3 {
			call := useFreshMux(t)
			n.expect(`x, net := tensor.Ones(512, 512), symbol.Hybridize(zoo.LeNet(10))`+handler(`for { w.Write(nil); `+work+` }`), "")
			w, ended := signalWriter{httptest.NewRecorder(), make(chan bool, 1)}, make(chan error)
			go func() {
				callctx.Bind(callctx.Current().WithTenant(n.tenant)) // as a server that a cell started has
				ended <- call(w)
			}()
			for range 2 {
				<-w.wrote
			}
			n.run(`%reset`)
			if err := <-ended; err == nil || !strings.Contains(err.Error(), "%reset") {
				t.Errorf("%s: got %v", work, err)
			}
			n.expectLive(``, 0)
		}
	}
}

type signalWriter struct {
	http.ResponseWriter
	wrote chan bool
}

func (w signalWriter) Write(data []byte) (int, error) {
	select {
	case w.wrote <- true:
	default:
	}
	return len(data), nil
}

func TestResetLeavesOthersTensors(t *testing.T) {
	own, other := tensor.Ones(10), cleanNotebook(t)
	defer own.Free()
	other.run(`x := tensor.Ones(100)`)
	n := newNotebook(t, Options{NoMemoryLine: true})
	n.expectLive(`x := tensor.Ones(1000)`, 4440)
	later := own.Add(1)
	defer later.Free()
	n.expectLive(`%reset`, 480)
	if data, failure := other.Evaluate(`x.Sum().Item()`); failure != nil || text(data) != "100" || own.Add(later).Sum().Item() != 30 {
		t.Errorf("got %v and %v", data, failure)
	}
}

func TestResetAloneFreesWhatHadNoContext(t *testing.T) {
	Alone = true
	defer func() { Alone = false }()
	useFreshMux(t)
	n := cleanNotebook(t)
	n.expectLive(`var x *tensor.Tensor
		pprof.Do(context.Background(), pprof.Labels("a", "b"), func(context.Context) { x = tensor.Ones(100) })`+handler(`x.Sum()`), 400)
	n.expectLive(`%reset`, 0)
}

func TestResetRestartsPackagesThatKeptTensors(t *testing.T) {
	files, err := txtar.FS(txtar.Parse([]byte(`
-- go.mod --
module example.com/app
go 1.26
-- stats/stats.go --
package stats

import (_ "embed"; "strings"; "sync"; "github.com/gox-notebook/gox/tensor")

//go:embed one.txt
var one string

var once sync.Once
var mean, lazy = tensor.Ones(100), (*tensor.Tensor)(nil)

func Sum() float64 {
	once.Do(func() { lazy = mean.Add(len(strings.TrimSpace(one))) })
	return lazy.Sum().Item()
}
-- stats/one.txt --
1
-- front/front.go --
package front

import ("fmt"; "example.com/app/stats")

func init() { fmt.Println("loading front") }

func Sum() float64 { return stats.Sum() }
`)))
	if err != nil {
		t.Fatal(err)
	}
	t.Chdir(t.TempDir())
	if err := os.CopyFS(".", files); err != nil {
		t.Fatal(err)
	}
	n := cleanNotebook(t)
	n.expect(`import "example.com/app/front"; front.Sum()`, "loading front\n=> 200")
	n.expectLive(`%reset`, 0)
	n.expect(`import "example.com/app/front"; front.Sum()`, "=> 200")
}
