package session

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// state has a little of everything that a cell can change, and describe prints all of it.
const state = `type Counter struct {
	sync.Mutex
	steps int
	byName map[string][]int
}
func (c *Counter) Add() { c.Lock(); defer c.Unlock(); c.steps++; c.byName["a"][0]++; c.byName[fmt.Sprint(c.steps)] = nil }
tensor.Seed(1)
counter := &Counter{byName: map[string][]int{"a": {0}}}
var adder interface{ Add() } = counter
bound, inside := counter.Add, &counter.steps
next := func() func() int { n := 0; return func() int { n++; return n } }()
data := []int{0, 1, 2, 3, 4, 5}
part := data[2:4]
byPointer := map[*Counter]int{counter: 1}
queue := make(chan int, 3)
queue <- 7
var shared sync.Map
shared.Store("counter", counter)
var latest atomic.Pointer[Counter]
latest.Store(counter)
var text strings.Builder
text.WriteString("a")
random, reflected, end := rand.New(rand.NewPCG(1, 2)), reflect.ValueOf(counter), io.EOF
ctx, cancel := context.WithCancel(context.Background())
net := nn.Sequential{nn.NewLinear(4, 4), nn.NewBatchNorm(4), nn.NewDropout(0.5)}
nn.SetTraining(net, true)
params := nn.Params(net)
opt := optim.NewAdam(params, 0.1)
schedule := optim.OnPlateau(opt, 0.5, 0)
loader := dataset.NewLoader(dataset.Tensors(tensor.Rand(12, 4), tensor.RandInt(0, 4, 12)), 4, dataset.Seed(3))
x, doomed := tensor.Rand(2, 4), tensor.Ones(2)
fast := symbol.Hybridize(nn.Sequential{nn.NewLinear(4, 2), nn.ReLU{}})
fast.Forward(x).Free()
func train() {
	for x, y := range loader.All() {
		loss, grads := tensor.Grad(params, func() *tensor.Tensor { return nn.CrossEntropy(net.Forward(x), y) })
		opt.Step(grads)
		schedule(loss.Item())
	}
}
func describe() {
	train()
	_, stored := shared.Load("new")
	fmt.Println(counter.steps, counter.byName, next(), data, byPointer[counter], len(queue), stored, text.String(), random.Int(), ctx.Err(), doomed.Float32s())
	fmt.Println(params[0].Float32s(), x.Float32s(), net.Forward(x).Float32s(), fast.Forward(x).Float32s(), tensor.Rand(1).Item(), x.Device())
}`

const changes = `func describe() {}
type Fresh struct{ n int }
func (f Fresh) String() string { return "fresh" }
fresh := Fresh{1}
counter.Add()
adder.Add()
bound()
*inside += 10
part[0] = 20
held, _ := shared.Load("counter")
shared.Store("new", 1)
text.WriteString("b")
cancel()
got := fmt.Sprint(counter.steps, data[2], byPointer[counter], next(), next(), <-queue, text.Len(), ctx.Err(), fresh,
	held == counter, latest.Load() == counter, reflected.Interface() == counter, end == io.EOF)
if got != "13 20 1 1 2 7 2 context canceled fresh true true true true" {
	panic("the copies are not as the variables are: " + got)
}
byPointer[counter]++
random.Int()
train()
train()
nn.SetTraining(net, false)
tensor.Seed(5)
x.Assign(0)
doomed.Free()
nn.Params(fast)[0].Assign(0)
fast.Forward(tensor.Rand(5, 4))
fast.Free()
x.Device().SetLimit(1 << 40)
var wg sync.WaitGroup
wg.Go(counter.Add)
wg.Wait()
go func() { for { time.Sleep(time.Millisecond); counter.Add() } }()
time.AfterFunc(50*time.Millisecond, counter.Add)
data := "now a string"
%device cpu:78`

func TestFitChangesNothing(t *testing.T) {
	var described [2]string
	for i := range described {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			n, device := fitting(t)
			n.really(state)
			before, names := device.Stats(), n.run("%who")
			if i == 1 {
				n.predict("", changes)
				time.Sleep(60 * time.Millisecond)
			}
			after := device.Stats()
			if after.Live != before.Live || after.Pool != before.Pool || after.Limit == 1<<40 || n.run("%who") != names {
				t.Errorf("got %+v and %s, want %+v and %s", after, n.run("%who"), before, names)
			}
			described[i] = n.run("describe()") + n.run("%goroutines")
			n.expect("Fresh{}", "CompileError: ...undefined: Fresh\n......")
		})
	}
	if described[0] != described[1] || !strings.HasPrefix(described[0], "0 map[a:[0]] 1 [0 1 2 3 4 5] 1 1 false a ") {
		t.Errorf("without the prediction:\n%swith it:\n%s", described[0], described[1])
	}
}

func TestFitLeavesAServerAtWork(t *testing.T) {
	n, _ := fitting(t)
	n.really(`var served struct {
	sync.Mutex
	count int
	log   map[int]any
	last  []int
}
served.log = map[int]any{}
sum, stop, stopped := tensor.Zeros(4), make(chan bool), make(chan bool)
func serve() {
	served.Lock()
	defer served.Unlock()
	served.count++
	served.log[served.count%50], served.last = []any{served.count, "text"}[served.count%2], make([]int, served.count%9)
	next := sum.Add(1)
	sum.Assign(next)
	next.Free()
}
go func() {
	for {
		select {
		case <-stop:
			close(stopped)
			return
		case <-time.After(50 * time.Microsecond):
			serve()
		}
	}
}()
var flip any
var quit atomic.Bool
go func() {
	for i := 0; !quit.Load(); i++ {
		flip = []any{&served, []string{"a"}, nil}[i%3]
	}
}()`)
	for range 5 {
		n.predict("", "for range 500 { serve() }\nserved.count = -1e6\nsum.Assign(-1e6)")
	}
	n.expect("quit.Store(true)\nclose(stop)\n<-stopped\nfmt.Println(served.count > 5, sum.Max().Item() == float64(served.count))", "true true")
}

func TestFitStaysInTheProcess(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	n, _ := fitting(t)
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("HF_HOME", dir+"/hub")
	t.Setenv("HF_ENDPOINT", server.URL)
	n.really(fmt.Sprintf(`import "net"
url := %q
os.WriteFile("kept", []byte("one\ntwo\n"), 0o666)
reading, _ := os.Open("kept")
reading.Seek(4, 0)
logFile, _ := os.Create("log")
logger, remove := log.New(logFile, "", 0), os.Remove
conn, _ := net.Dial("tcp", url[7:])
buffered := bufio.NewWriter(conn)
model, jobs := nn.NewLinear(2, 2), make(chan int)
pulled, stop := iter.Pull(slices.Values([]int{1, 2}))`, server.URL))
	defer n.run("conn.Close()\nstop()")

	r, _ := n.predict("", `os.WriteFile("new", nil, 0o666)
f, err := os.Create("created")
fmt.Fprintln(f, "text")
remove("kept")
os.MkdirAll("a/b", 0o777)
nn.Save(model, "model.safetensors")
os.Setenv("GOX_FIT_TEST", "set")
!touch touched
logger.Println("logged")
logFile.Close()
buffered.WriteString("GET / HTTP/1.0\r\n\r\n")
buffered.Flush()
fmt.Println("printed")
json.NewEncoder(os.Stdout).Encode(1)
log.Println("logged")
println("printed")
Display(display.HTML("shown"))
if rest, _ := io.ReadAll(reading); string(rest) != "two\n" || err != nil { panic("the file's copy gave " + string(rest)) }
time.Sleep(time.Hour)
os.Exit(0)`)
	var skipped []int
	for _, note := range r.Notes {
		skipped = append(skipped, note.Line)
	}
	if fmt.Sprint(skipped) != "[2 3 5 6 7 8 9]" {
		t.Errorf("got the notes %+v", r.Notes)
	}
	for code, want := range map[string]string{
		"http.Get(url)":                                "it would call http.Get, which uses the network",
		"var w io.Writer = conn; w.Write(nil)":         "it would call net.(*...).Write, which uses the network",
		`exec.Command("touch", "touched").Run()`:       "it would call exec.(*Cmd).Run, which starts a process",
		`defer func() { recover() }(); os.Chdir("..")`: "it would call os.Chdir, which may change the system",
		`hub.Fetch("owner/model")`:                     "it would download owner/model; call hub.Fetch in a cell of its own first",
		"pulled()":                                     "it would move an iterator from iter.Pull on, which cannot be copied",
		"go http.Get(url); time.Sleep(1); select {}":   "it would call http.Get, which uses the network",
	} {
		n.expect("%%fit\n"+code, "MagicError: cell ...: %%fit: the cell cannot be sized without running it: "+want+"\n  at cell ..., line 2: "+code)
	}
	n.expect("%%fit\nos.Args[0] = \"\"", "MagicError: ...:2 would change os.Args[0]")
	n.expect("%%fit\n%reset\nmodel", "MagicError: ...line 2: %reset cannot be part of a dry run...")
	if engineUnderTest == "" {
		n.expect("%%fit\njobs <- 1", "MagicError: ...it waits, as if for a goroutine or a timer of an earlier cell...\n  at cell ..., line 2: jobs <- 1")
	}

	n.expect(`rest, _ := io.ReadAll(reading)
_, err := logFile.WriteString("real")
logged, _ := os.ReadFile("log")
fmt.Printf("%q %v %q %v\n", rest, err, logged, buffered.Buffered())
pulled()`, `"two\n" <nil> "real" 0`+"\n=> ...1...true...")
	if files, _ := os.ReadDir(dir); len(files) != 2 || requests.Load() != 0 || os.Getenv("GOX_FIT_TEST") != "" {
		t.Errorf("got the files %v and %d requests", files, requests.Load())
	}
}

func TestFitGuardsCallbacks(t *testing.T) {
	n, _ := fitting(t)
	t.Chdir(t.TempDir())
	t.Setenv("GOX_FIT_TEST", "kept")
	n.really(`calls := 0
func tidy() { calls++; os.WriteFile("tidied", nil, 0o666) }
func say[T any](v T) { fmt.Fprintln(os.Stdout, v) }
ctx, cancel := context.WithCancel(context.Background())
context.AfterFunc(ctx, tidy)
warn := func() { fmt.Fprintf(os.Stderr, "printed") }
var once sync.Once`)
	r, _ := n.predict("", `cancel()
runtime.SetFinalizer(new([64]int), func(*[64]int) { tidy() })
say("printed")
warn()
log.Writer().Write([]byte("logged"))
slog.With("a", 1).Info("logged")
for i := 0; calls == 0 && i < 1e6; i++ { runtime.Gosched() }`)
	if len(r.Notes) != 1 || r.Notes[0].Kind != "skipped" {
		t.Errorf("got the notes %+v", r.Notes)
	}
	n.expect("%%fit\nonce.Do(os.Clearenv)", "MagicError: ...:2 would have once.Do call os.Clearenv; pass a func literal that calls it")
	n.expect("%%fit\nsync.OnceValue(exec.Command(\"touch\", \"tidied\").Run)()", "MagicError: ...which starts a process\n......")
	n.predict("", `os.Expand("$HOME", os.Getenv)`)
	n.expect(`runtime.GC()
time.Sleep(10 * time.Millisecond)
_, err := os.Stat("tidied")
fmt.Println(calls, ctx.Err(), err != nil, os.Getenv("GOX_FIT_TEST"))`, "0 <nil> true kept")
}

func TestFitCanBeInterrupted(t *testing.T) {
	n, _ := fitting(t)
	n.really("count := 0")
	defer time.AfterFunc(200*time.Millisecond, n.Interrupt).Stop()
	n.expect("%%fit\nfor { count++ }", "Interrupted: ...\n......")
	n.expect("count", "=> 0")
}
