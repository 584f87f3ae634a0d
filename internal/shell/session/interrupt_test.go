package session

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// interrupt runs a cell that prints "started" and then blocks, and interrupts it.
// A cell that takes too long to stop says so in its error, so no clock is needed.
func (n *notebook) interrupt(code string) string {
	n.t.Helper()
	before, err := n.output.Stat()
	if err != nil {
		n.t.Fatal(err)
	}
	finished := make(chan struct{})
	defer close(finished)
	go func() {
		for {
			select {
			case <-finished:
				return
			case <-time.After(5 * time.Millisecond):
			}
			if content, _ := os.ReadFile(n.output.Name()); strings.Contains(string(content[before.Size():]), "started\n") {
				time.Sleep(20 * time.Millisecond)
				n.Interrupt()
				return
			}
		}
	}()
	return n.run(code)
}

// patiently lets cells take as long as a busy machine needs to unwind.
func patiently(t *testing.T) {
	abandon, stop := abandonAfter, stopWithin
	abandonAfter, stopWithin = 20*time.Second, 20*time.Second
	t.Cleanup(func() { abandonAfter, stopWithin = abandon, stop })
}

func TestInterruptUnwindsEveryKindOfWait(t *testing.T) {
	patiently(t)
	n := newNotebook(t, Options{NoMemoryLine: true})
	n.expect(`kept := 42
		var wg sync.WaitGroup; var mu sync.Mutex; var rw sync.RWMutex
		wg.Add(1); mu.Lock(); rw.Lock()
		type Endless struct{}
		type Queue struct{ sync.Mutex }
		func (Endless) String() string { for {} }
		func spin(n int) int { if n == 0 { return 0 }; return spin(n-1) + spin(n-1) }`, "")
	for name, blocking := range map[string]string{
		"loop":          `for {}`,
		"goto":          `again: goto again`,
		"recursion":     `spin(100)`,
		"iterator":      `for range func(yield func() bool) { for yield() {} } {}`,
		"recover":       `for { func() { defer func() { recover() }(); for {} }() }`,
		"Try":           `for { tensor.Try(func() { for {} }) }`,
		"callback":      `sort.Slice([]int{1, 2}, func(i, j int) bool { for {} })`,
		"String":        `_ = fmt.Sprint(Endless{})`,
		"sleep":         `time.Sleep(time.Hour)`,
		"receive":       `<-make(chan int)`,
		"send":          `make(chan int) <- 1`,
		"range channel": `for range make(chan int) {}`,
		"select":        `select {}`,
		"WaitGroup":     `wg.Wait()`,
		"Mutex":         `mu.Lock()`,
		"Locker":        `sync.Locker(&mu).Lock()`,
		"RWMutex":       `rw.RLock()`,
		"Cond":          `c := sync.NewCond(new(sync.Mutex)); c.L.Lock(); defer c.L.Unlock(); for { c.Wait() }`,
		"own lock":      `c := sync.NewCond(new(Queue)); c.L.Lock(); defer c.L.Unlock(); for { c.Wait() }`,
		"process":       `exec.Command("sleep", "100").Run()`,
		"server":        `http.ListenAndServe("127.0.0.1:0", nil)`,
		"tensor op":     `x := tensor.Ones(1).Expand(1<<22, 1<<22); x.Sum()`,
	} {
		got := n.interrupt("func() {\ndefer func() { for range 3 { fmt.Print(kept) }; fmt.Println() }()\nfmt.Println(`started`)\n" + blocking + "\n}()")
		if want := "started\n424242\nInterrupted: cell ...: interrupted\n......\n  at cell ...:4, in func literal\n......\n"; !matches(got, want) {
			t.Errorf("%s: got\n%swant\n%s", name, got, want)
		}
	}
	if got := n.interrupt("!echo started; sleep 100 | cat"); !matches(got, "started\nInterrupted: ...line 1: interrupted") {
		t.Errorf("a shell command: got\n%s", got)
	}
	// What was waited on is still usable.
	n.expect(`wg.Done(); wg.Wait(); mu.Unlock(); mu.Lock(); rw.Unlock(); rw.Lock(); kept`, "=> 42")
	n.expect(`%goroutines`, "no goroutines")
}

func TestCallbacksOnTheLibrarysGoroutinesOutliveAnInterrupt(t *testing.T) {
	patiently(t)
	n := newNotebook(t, Options{NoMemoryLine: true})
	n.expect(`type Slow struct{}
		func (Slow) Write(p []byte) (int, error) {
			fmt.Print(string(p))
			for start := time.Now(); time.Since(start) < 60*time.Millisecond; { time.Sleep(time.Millisecond); <-time.After(time.Millisecond) }
			return len(p), nil
		}`, "")
	got := n.interrupt(`cmd := exec.Command("sh", "-c", "trap '' INT; echo started; exec sleep 100"); cmd.Stdout = Slow{}; cmd.Run()`)
	if !matches(got, "started\nInterrupted: cell 2:1: interrupted\n......") {
		t.Errorf("a child's output: got\n%s", got)
	}
	got = n.interrupt(`server := httptest.NewServer(http.NotFoundHandler()); defer server.Close()
		http.Post(server.URL, "", io.TeeReader(strings.NewReader("started\n"), Slow{}))
		select {}`)
	if !matches(got, "started\nInterrupted: ...\n......") {
		t.Errorf("a request's body: got\n%s", got)
	}
}

func TestInterruptStopsOnlyTheCellsOwnGoroutines(t *testing.T) {
	patiently(t)
	n := newNotebook(t, Options{NoMemoryLine: true})
	n.expect(`requests := make(chan int)
		go func() { defer fmt.Println("background ended"); for { requests <- 7 } }()`, "")
	got := n.interrupt(`var wg sync.WaitGroup
		wg.Go(func() { defer fmt.Println("worker ended"); fmt.Println("started"); for {} })
		wg.Wait()
		fmt.Println("went on")`)
	if want := "started\nworker ended\nInterrupted: cell 2:3: interrupted\n......\n"; !matches(got, want) {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	n.expect(`<-requests + <-requests`, "=> 14")
	n.expect(`%goroutines`, "ID ...\n1   cell 1, line 2 ...")
	n.expect(`%goroutines stop 9`, "MagicError: cell 5:1: %goroutines: there is no goroutine 9")
	n.expect(`%goroutines stop 1`, "background ended\nstopped 1 goroutine")
	n.expect(`%goroutines`, "no goroutines")
}

func TestServerOutlivesTheInterruptOfItsCell(t *testing.T) {
	patiently(t)
	n := newNotebook(t, Options{NoMemoryLine: true})
	n.interrupt(`server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { io.WriteString(w, "up") }))
		fmt.Println("started")
		select {}`)
	n.expect(`reply, _ := http.Get(server.URL); body, _ := io.ReadAll(reply.Body); server.Close(); string(body)`, "=> up")
}

func TestCellStuckInCompiledCodeIsLeftBehind(t *testing.T) {
	n := newNotebook(t, Options{NoMemoryLine: true})
	n.expect(`r, w := io.Pipe(); reached, n := false, 7; ended := make(chan bool)`, "")
	got := n.interrupt("defer close(ended)\nfmt.Println(`started`)\nn, _ = r.Read(make([]byte, 1))\nreached = true")
	if want := "started\nInterrupted: cell 2, line 3: interrupted; ... goroutine 1 until it does"; !matches(got, want) {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	n.expect(`w.Close(); <-ended; fmt.Sprint(reached, n)`, "=> false 7")
}

func TestInterruptWhenIdleDoesNothing(t *testing.T) {
	n := newNotebook(t, Options{NoMemoryLine: true})
	n.expect(`1`, "=> 1")
	n.Interrupt()
	n.expect(`2`, "=> 2")
}

func TestInterruptJustBeforeACellIsNotLost(t *testing.T) {
	patiently(t)
	n := newNotebook(t, Options{NoMemoryLine: true})
	failure := n.Execute(Cell{Code: `fmt.Println("ran")`, Interrupted: func() bool { return true }}, printer{})
	if failure == nil || failure.Name != Interrupted {
		t.Errorf("got %v, want an interrupt", failure)
	}
	n.expect(`1`, "=> 1")
}

func TestScriptEndsAsAProgramDoes(t *testing.T) {
	for code, want := range map[string]Error{
		`defer fmt.Println("never"); os.Exit(3)`:                       {Name: Exit, Status: 3},
		`go os.Exit(4); select {}`:                                     {Name: Exit, Status: 4},
		`var wg sync.WaitGroup; wg.Go(func() { panic(1) }); wg.Wait()`: {Name: Panic, Status: 1},
	} {
		t.Run(code, func(t *testing.T) {
			n := newNotebook(t, Options{Script: true, NoMemoryLine: true})
			if got := n.Execute(Cell{Code: code}, printer{}); got == nil || got.Name != want.Name || got.Status != want.Status {
				t.Errorf("got %+v, want %+v", got, want)
			}
			n.expect("", "")
		})
	}
}

func TestScriptDoesNotRunOnPastAPanicInACallback(t *testing.T) {
	n := newNotebook(t, Options{Script: true, NoMemoryLine: true})
	next := filepath.Join(t.TempDir(), "next")
	got := n.Execute(Cell{Code: fmt.Sprintf(`type Broken struct{}
		func (Broken) Read([]byte) (int, error) { panic("in Read") }
		server := httptest.NewServer(http.NotFoundHandler())
		http.Post(server.URL, "", Broken{})
		os.WriteFile(%q, nil, 0o600)`, next)}, printer{})
	if got == nil || got.Name != Panic || got.Status != 1 {
		t.Errorf("got %+v, want a panic", got)
	}
	time.Sleep(100 * time.Millisecond)
	if _, err := os.Stat(next); err == nil {
		t.Error("the script went on")
	}
}
