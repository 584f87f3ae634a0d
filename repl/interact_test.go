//go:build unix

package repl

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

const (
	up, left            = "\x1b[A", "\x1b[D"
	ctrlC, ctrlD, ctrlR = "\x03", "\x04", "\x12"
	exitQuestion        = "Do you really want to exit ([y]/n)?"
)

func bracketed(text string) string { return "\x1b[200~" + text + "\x1b[201~" }

func TestCellsAndErrors(t *testing.T) {
	u := start(t, setup{})
	u.press("x := 40\r", "In [1]: x := 40", "", "In [2]:")
	u.press("\r", "In [2]:", "", "In [2]:")
	u.press("fmt.Print(\"no newline\"); x + 2\r", "no newline", "Out[2]: 42", "", "In [3]:")
	u.press("x + nothing\r", "In [4]:")
	u.see("undefined: nothing")
	u.press("panic(\"bo\" + \"om\")\r", "In [5]:")
	u.see("boom")
	u.press("strings.Repeat?\r", "In [6]:")
	u.see("func Repeat(s string, count int) string")
	u.press("x\r", "Out[6]: 40", "", "In [7]:")
	u.send("exit\r")
	u.seeExit("exit status 0")
}

func TestMemoryLine(t *testing.T) {
	u := start(t, setup{})
	u.press("x := tensor.Ones(256, 1024)\r", "In [2]:")
	u.see("\ncpu:0  live 1.00 MiB (+1.00 MiB)")
}

func TestMultiLineInput(t *testing.T) {
	u := start(t, setup{})
	u.press("func f() int {\r", "In [1]: func f() int {", "   ...:")
	u.press("return 1\r", "   ...:     return 1", "   ...:")
	u.press("}", "   ...:     return 1", "   ...: }")
	u.press(up+"\x057\x1b[B\r", "In [1]: func f() int {", "   ...:     return 17", "   ...: }", "", "In [2]:")
	u.press("f()\r", "Out[2]: 17", "", "In [3]:")

	u.press("%%writefile a.txt\r", "In [3]: %%writefile a.txt", "   ...:")
	u.press("it's {\r", "   ...: it's {", "   ...:")
	u.press("\r", "In [4]:")
	if got, err := os.ReadFile(filepath.Join(u.cmd.Dir, "a.txt")); err != nil || string(got) != "it's {\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestPasting(t *testing.T) {
	const code = "func tabs() int {\r\treturn strings.Count(`\r\ta\tb\r\r\t\tc`, \"\\t\")\r}\r"
	u := start(t, setup{})
	u.press(code+"tabs()\r", "Out[2]: 4", "", "In [3]:")
	u.press(bracketed(code+"tabs() + 1\r"), "   ...: }", "   ...: tabs() + 1", "   ...:")
	u.press("\r", "   ...: tabs() + 1", "Out[3]: 5", "", "In [4]:")
}

func TestLongAndTallInput(t *testing.T) {
	u := start(t, setup{columns: 20, rows: 5})
	u.press(`len("0123456789abcdef")`, `In [1]: len("012345`, `6789abcdef")`)
	u.press(strings.Repeat(left, 14)+"é", "", `In [1]: len("0123é4`, `56789abcdef")`)
	u.press("\r", `In [1]: len("0123é45`, `6789abcdef")`, "Out[1]: 18", "", "In [2]:")

	u.press(bracketed("1+\n2+\n3+\n4+\n5+\n6+\n7"), "   ...: 3+", "   ...: 4+", "   ...: 5+", "   ...: 6+", "   ...: 7")
	u.press(strings.Repeat(up, 6)+"0", "In [2]: 10+", "   ...: 2+", "   ...: 3+", "   ...: 4+", "   ...: 5+")
	u.press("\x1b\r", "   ...: 7", "Out[2]: 37", "", "In [3]:")
}

func TestCompletion(t *testing.T) {
	u := start(t, setup{})
	u.press("var words strings.Buil\t", "In [1]: var words strings.Builder")
	u.press("\r", "In [2]:")
	u.press("wor\t", "In [2]: words")
	u.press(".WriteR\t", "In [2]: words.WriteRune")
	u.press("\x17Wr\t", "In [2]: words.Write", "Write        WriteByte    WriteRune    WriteString")
	u.press("\t\t", "In [2]: words.WriteByte", "Write        WriteByte    WriteRune    WriteString", "func(c byte) error")
	u.press("(", "In [2]: words.WriteByte(")
	u.press("\x15%empty\t", "In [2]: %empty_cache")
	u.press("\x15%mem ti\t", "In [2]: %mem timeline")
	u.press("\x15%device cp\t", "In [2]: %device cpu:0")
}

func TestHistoryPersists(t *testing.T) {
	shared := setup{env: []string{"GOX_HISTORY=", "XDG_STATE_HOME=" + t.TempDir()}}
	u := start(t, shared)
	u.press("for i := range 2 {\r\tfmt.Println(i)\r}\r", "0", "1", "", "In [2]:")
	u.press("6 * 7\r", "In [3]:")
	must(t, u.cmd.Process.Kill())

	u = start(t, shared)
	banner := strings.TrimSuffix(u.text(), "In [1]:")
	loop := "In [1]: for i := range 2 {\n   ...:     fmt.Println(i)\n   ...: }"
	u.press(up+up, banner+loop)
	u.press("\x1b[B", banner+"In [1]: 6 * 7")
	u.press(ctrlR+"Print", banner+loop, "search: Print")
	u.press("\r", banner+loop)
	u.press("\x1b\r", banner+loop, "0", "1", "", "In [2]:")
}

func TestUnusableHistoryIsOnlyAWarning(t *testing.T) {
	u := start(t, setup{env: []string{"GOX_HISTORY=" + t.TempDir()}})
	u.see("history will not be saved")
	u.press("1 + 1\r", "Out[1]: 2", "", "In [2]:")
	u.press(up, "In [2]: 1 + 1")
}

func TestCtrlCAndCtrlD(t *testing.T) {
	u := start(t, setup{})
	u.press("quit := 5\r", "In [2]:")
	u.press("if true {\r"+ctrlC, "In [2]: if true {", "", "In [2]:")
	u.press("fmt.Println(\"looping\"); for {}\r", "\nlooping")
	u.press(ctrlC, "In [3]:")
	u.press(ctrlD, exitQuestion)
	u.press("n\r", "In [3]:")
	u.press("quit\r", "Out[3]: 5", "", "In [4]:")
	u.press(ctrlD, exitQuestion)
	u.send(ctrlD)
	u.seeExit("exit status 0")
}

func TestCellsReadTheTerminal(t *testing.T) {
	u := start(t, setup{})
	u.press("in := bufio.NewReader(os.Stdin)\r", "In [2]:")
	u.press(`c := exec.Command("sh", "-c", "echo first:; head -n 1 | tr a-z A-Z"); c.Stdin, c.Stdout = os.Stdin, os.Stdout; c.Run()`+"\r", "\nfirst:")
	u.press("child\r", "child", "CHILD", "", "In [3]:")
	u.press("fmt.Print(\"name: \"); line, _ := in.ReadString('\\n'); len(line)\r", "\nname:")
	u.press("Adx\x7fa\r", "name: Ada", "Out[3]: 4", "", "In [4]:")

	// The interrupted read must not take the next cell's keys.
	u.press("fmt.Print(\"again: \"); in.ReadString('\\n')\r", "\nagain:")
	u.press(ctrlC, "In [5]:")
	u.see("interrupted")
	u.press("12345\r", "Out[5]: 12345", "", "In [6]:")
}

func TestTerminalIsRestored(t *testing.T) {
	for want, leave := range map[string]func(*user){
		"signal: terminated": func(u *user) { must(u.t, u.cmd.Process.Signal(syscall.SIGTERM)) },
		"exit status 2":      func(u *user) { must(u.t, u.cmd.Process.Signal(syscall.SIGQUIT)) },
		"exit status 0": func(u *user) {
			u.press("!stty -echo\r", "In [2]:")
			u.press("os.Exit(3)\r", "In [3]:") // ends only the cell
			u.send("quit\r")
		},
	} {
		t.Run(want, func(t *testing.T) {
			u := start(t, setup{})
			leave(u)
			u.seeExit(want)
		})
	}
}

func TestColour(t *testing.T) {
	u := start(t, setup{})
	u.press("var s = \"a\" // b\r", "In [2]:")
	if want := "\x1b[1;32mvar\x1b[0m s = \x1b[33m\"a\"\x1b[0m \x1b[2m// b\x1b[0m"; !strings.Contains(u.rawOutput(), want) {
		t.Errorf("no %q in %q", want, u.rawOutput())
	}

	u = start(t, setup{env: []string{"NO_COLOR=1"}})
	u.press("len(\"a\")\r", "In [2]:")
	u.press("nothing\r", "In [3]:")
	if style := regexp.MustCompile(`\x1b\[[0-9;]*m`).FindString(u.rawOutput()); style != "" {
		t.Errorf("with NO_COLOR, got %q", style)
	}
}

func TestPlainTerminals(t *testing.T) {
	var redirected bytes.Buffer
	for _, s := range []setup{{env: []string{"TERM=dumb"}}, {stdout: &redirected}} {
		u := start(t, s)
		u.press("(1 +\r", "   ...:")
		u.press(ctrlC, "In [1]:")
		u.press("(2 +\r", "   ...:")
		u.press("3)\r", "In [2]:")
		u.press(ctrlD, exitQuestion)
		u.send("y\r")
		u.seeExit("exit status 0")
		if got := u.rawOutput() + redirected.String(); strings.Contains(got, "\x1b") || !strings.Contains(got, "Out[1]: 5") {
			t.Errorf("%v: got %q", s.env, got)
		}
	}
	if got := redirected.String(); got != "Out[1]: 5\n" {
		t.Errorf("standard output got %q", got)
	}
}
