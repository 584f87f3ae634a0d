package session

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/device/pool"
)

const (
	orRaise = ", or raise the limit with %mem limit SIZE"
	noRoom  = "deleting what this cell does not use would not make room; "
	helpers = `func mib(n int) *tensor.Tensor { return tensor.Ones(n << 18) }
		func build() []*tensor.Tensor {
			return []*tensor.Tensor{mib(5), mib(5)}
		}
		`
)

// short returns a notebook with a limit of 16 MiB, in which a cell has failed, and the advice.
func short(t *testing.T, setup, failing string) (n *notebook, advice string) {
	t.Helper()
	n = cleanNotebook(t)
	n.expect("%mem limit 16MiB\n"+helpers+setup, "")
	output := n.run(failing)
	_, advice, ok := strings.Cut(output, "\nnext step: ")
	if !ok {
		t.Fatalf("got %s", output)
	}
	advice, _, _ = strings.Cut(advice, "\n")
	return n, advice
}

var steps = regexp.MustCompile(`with ([\w, ]+ = (?:(?:nil|\w+\{\})(?:, )?)+?)(?:$| |, or)|(%del [\w ]+)|(%mem pool [\w: ]+)`)

// follow runs the code in a piece of advice, as it is printed.
func (n *notebook) follow(advice string) {
	n.t.Helper()
	for _, step := range steps.FindAllStringSubmatch(advice, -1) {
		if failure := n.Execute(Cell{Code: strings.Join(step[1:], "")}, printer{}); failure != nil {
			n.t.Error(failure)
		}
		n.run("") // drops any warning of code that no longer compiles
	}
}

func TestOutOfMemoryGivesANextStepThatWorks(t *testing.T) {
	const old = "net still holds its old value (10.0 MiB) while the new one is made; let go of it first, with "
	t.Chdir(t.TempDir())
	if err := os.WriteFile("again.gox", []byte("net := build()\n_ = net[0]"), 0o666); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct{ setup, failing, advice string }{
		"one is enough":      {"a, b := mib(10), mib(2)", "y := mib(8)", "free 10.0 MiB with %del a" + orRaise},
		"it takes several":   {"a, b, c, d := mib(5), mib(4), mib(3), mib(2)", "y := mib(13)", "free 12.0 MiB with %del a b c" + orRaise},
		"shared":             {"a := mib(10); b := a.At(0)", "y := mib(8)", "free 10.0 MiB with %del a b (they share it)" + orRaise},
		"kept by a closure":  {"a := mib(10); f := func() { a.Sum() }", "y := mib(8)", "free 10.0 MiB with a = nil" + orRaise},
		"by an iterator":     {"a := tensor.Ones(10, 1<<18); all := optim.Batches(a, a, 1)", "y := mib(8)", "free 10.0 MiB with %del a all (they share it)" + orRaise},
		"assigned later":     {"a := mib(10)", "y := mib(8)\na = y", "free 10.0 MiB with a = nil" + orRaise},
		"a parameter's name": {"x := mib(10); func f(x int) *tensor.Tensor { return mib(x) }", "y := f(8)", "free 10.0 MiB with %del x" + orRaise},
		"other code reads it": {"a := mib(10); type T int; func (T) M() { a.Sum() }; var v any = 1", "y := mib(8 * v.(int))",
			"free 10.0 MiB with %del a" + orRaise},
		"interleaved": {"var a, b []*tensor.Tensor\nfor range 64 { a, b = append(a, tensor.Ones(16 << 10)), append(b, tensor.Ones(16 << 10)) }\nc := mib(3)",
			"y := mib(8); _ = b", "free 3.00 MiB with %del c" + orRaise},
		"replaced":            {"net, other := build(), mib(2)", "net = build()", old + "net = nil"},
		"and used after":      {"net := build(); func use() { net[0].Sum() }", "net := build()\nuse()", old + "net = nil"},
		"in a function":       {"net := build(); func load() {\nnet = build()\nnet[0].Sum()\n}", "load()", old + "net = nil"},
		"in a script":         {"net := build()", "%run again.gox", old + "net = nil"},
		"with its optimiser":  {"net := build(); opt := struct{ p any }{net}", "net := build()", old + "net = nil and %del opt (they share it)"},
		"both are made again": {"type O struct{ p any }; net := build(); opt := O{net}", "net = build()\nopt = O{net}", old + "net, opt = nil, O{} (they share it)"},
		"rounded": {"%mem pool round\na := mib(8); b := mib(2)", "y := mib(5); _, _ = a, b",
			"the request would fit, but not as this type of pool rounds it; try %mem pool bestfit" + orRaise},
	} {
		t.Run(name, func(t *testing.T) {
			n, advice := short(t, c.setup, c.failing)
			if advice != c.advice {
				t.Errorf("got  %s\nwant %s", advice, c.advice)
			}
			n.follow(advice)
			n.expect(c.failing, "")
		})
	}
}

// In each, data is the largest holder, and would be enough.
func TestAdviceSparesWhatTheCellReads(t *testing.T) {
	t.Cleanup(setArgs([]string{"gox"})) // or %% would reset the test's own flags
	const (
		double = "func double() *tensor.Tensor { return data.Mul(2) }\n"
		layer  = "type L struct{}\nfunc (L) Forward(*tensor.Tensor) *tensor.Tensor { return data.Mul(2) }\n"
		sum    = "func sum() { data.Sum() }\n"
	)
	for name, c := range map[string]struct{ setup, failing string }{
		"the line":          {"", "y := data.Mul(2)"},
		"an earlier line":   {"", "data.Sum()\ny := mib(6)"},
		"a later line":      {"", "y := mib(6)\n_ = data"},
		"after a shell":     {"", "!echo data/* >/dev/null\ny := mib(6)\n_ = data"},
		"a magic":           {"", "y := mib(6)\n%time _ = data"},
		"an alias":          {"alias := data.At(0)", "mib(6); _ = alias.Item()"},
		"its own old value": {"", "data = data.Mul(2)"},
		"a function":        {double, "y := double()"},
		"a function's":      {sum + "func outer() {\nmib(6)\nsum()\n}", "outer()"},
		"a later function":  {"", "%time y := mib(6)\n" + sum + "sum()"},
		"a generic":         {"func g[T any]() { data.Sum() }", "mib(6); g[int]()"},
		"a closure":         {"f := func() { data.Sum() }", "mib(6); f()"},
		"a closure's call":  {sum + "f := func() { sum() }", "mib(6); f()"},
		"a func value":      {sum + "all := map[int]func(){1: sum}", "mib(6); all[1]()"},
		"a method value":    {layer + "f := L{}.Forward", "mib(6); _ = f(nil)"},
		"a layer":           {layer + "net := nn.Sequential{L{}}", "mib(6); _ = net.Forward(tensor.Ones(1))"},
		"a func in a layer": {double + "net := nn.Sequential{nn.Func(func(*tensor.Tensor) *tensor.Tensor { return double() })}", "mib(6); _ = net.Forward(tensor.Ones(1))"},
		"an iterator":       {"all := optim.Batches(data.Reshape(6, -1), nil, 1)", "mib(6); for range all { break }"},
		"a worker":          {sum + "jobs := make(chan int)\ngo func() { for range jobs { sum() } }()", "mib(6); jobs <- 1"},
		"a shadow":          {sum, "%%\ndata := mib(6)\nsum(); _ = data"},
		"under Try":         {double, "if err := tensor.Try(func() { double() }); err != nil { fmt.Println(err) }"},
		"just received":     {"queue := make(chan *tensor.Tensor, 2); queue <- data; queue <- data; data = nil", "data = <-queue\ny := data.Mul(2)"},
	} {
		t.Run(name, func(t *testing.T) {
			n, advice := short(t, "data, junk := mib(6), mib(5)\n"+c.setup, c.failing)
			if want := "free 5.00 MiB with %del junk" + orRaise; advice != want {
				t.Errorf("got %s", advice)
			}
			n.follow(advice)
			n.expect(c.failing, "......")
			if n.history[len(n.history)-1].failed {
				t.Error("it failed again")
			}
			n.expect("data.Max().Item() >= 1", "=> true")
		})
	}
}

func TestAdviceSaysWhenDeletingCannotHelp(t *testing.T) {
	const smaller = noRoom + "use a smaller batch, shape or dtype"
	for name, c := range map[string]struct{ setup, failing, advice string }{
		"all is read":       {"data := mib(10)", "y := data.Mul(2)", smaller},
		"the rest is small": {"data, junk := mib(10), mib(2)", "y := data.Mul(2)", smaller},
		"a caller reads it": {"net := build(); func next() []*tensor.Tensor { made := build(); net[0].Sum(); return made }", "net = next()", smaller},
		"the cell makes it": {"junk := mib(2)", "a := mib(10)\ny := mib(8)", smaller},
		"only slivers": {"var junk, b []*tensor.Tensor\nfor range 96 { junk, b = append(junk, tensor.Ones(16 << 10)), append(b, tensor.Ones(16 << 10)) }",
			"y := mib(6); _ = b", smaller},
		"too large": {"junk := mib(2)", "y := mib(17)", "this is more than the limit by itself, so freeing cannot help; use a smaller shape or dtype"},
		"running code": {"", "_ = append(build(), build()...)",
			"no variable holds 15.0 MiB of it, but running code does; use a smaller batch or shape"},
	} {
		t.Run(name, func(t *testing.T) {
			n, advice := short(t, c.setup, c.failing)
			if advice != c.advice+orRaise {
				t.Errorf("got %s", advice)
			}
			n.run("%del junk")
			n.expect(c.failing, "OutOfMemoryError: ...\n......")
			n.expect("%mem limit 32MiB\n"+c.failing, "")
		})
	}
}

func TestAdviceThatChangesTheCell(t *testing.T) {
	for name, c := range map[string]struct{ setup, failing, advice, changed string }{
		"in place": {"x := mib(10)", "x = x.Add(1)",
			noRoom + "an in-place op, such as AddInPlace, makes no second copy of what it changes" + orRaise, "x.AddInPlace(1)"},
		"a view": {"v := mib(10).At(0)", "y := mib(8)",
			"in v, a view of 4 B keeps 10.0 MiB: keep v.Clone() instead" + orRaise, "v = v.Clone()\ny := mib(8)"},
		"a view that is read": {"v := mib(10).At(0)", "y := mib(7).Add(v)",
			"views of 4 B keep 10.0 MiB, as noted above: keep their Clone() instead" + orRaise, "v = v.Clone()\ny := mib(7).Add(v)"},
		"a loop": {"var x *tensor.Tensor", "for range 2 {\nx = mib(10)\nx.Sum()\n}",
			"x still holds its old value (10.0 MiB) while the new one is made; let go of it first, with x = nil just before the assignment",
			"for range 2 {\nx = nil\nx = mib(10)\nx.Sum()\n}"},
		"no room to repeat": {"junk := mib(5)", "a := mib(9)\ny := mib(4)",
			"free 5.00 MiB with %del junk, then go on from the statement that failed, as there is no room to repeat those before it" + orRaise,
			"%del junk\ny := mib(4)"},
	} {
		t.Run(name, func(t *testing.T) {
			n, advice := short(t, c.setup, c.failing)
			if advice != c.advice {
				t.Errorf("got  %s\nwant %s", advice, c.advice)
			}
			n.expect(c.changed+"\n_ = 0", "")
		})
	}
}

func TestAdviceNamesNothingIfRoomHasComeSince(t *testing.T) {
	n := cleanNotebook(t)
	n.expect("x := tensor.Ones(1 << 20)", "")
	pool.Default().Intercept(func() bool { return true })
	n.expect("y := tensor.Ones(8)", "......\nnext step: there is room by now; try again\n......")
	pool.Default().Intercept(nil)
	n.expect("y := tensor.Ones(8)", "")
}
