//go:build unix

package repl

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gox-notebook/gox/internal/show/output"
)

func TestUpdatesRedrawInPlace(t *testing.T) {
	u := start(t, setup{columns: 100, rows: 12})
	u.send(bracketed(`for i := range 3 {
	display.Update("a", fmt.Sprint("frame ", i, "\nof", 3))
	fmt.Println("printed", i)
	fmt.Scanln()
}`) + "\r")
	for _, i := range []string{"0", "1", "2"} {
		u.see("printed " + i)
		u.seeLast("frame "+i, "of3")
		if strings.Count(u.text(), "of3") != 1 {
			t.Errorf("an earlier frame is left:\n%s", u.text())
		}
		u.send("\r")
	}
	u.seeLast("printed 0", "", "printed 1", "", "printed 2", "", "frame 2", "of3", "", "In [2]:")

	u.send(`display.NewProgress("work", 4).Add(1); time.Sleep(time.Hour)` + "\r")
	u.see("25% 1/4")
	must(t, u.cmd.Process.Signal(syscall.SIGTERM))
	u.seeExit("signal: terminated")
	u.waitUntil("the whole screen to scroll again", func() bool {
		return strings.LastIndex(u.rawOutput(), "\x1b[r") > strings.LastIndex(u.rawOutput(), "\x1b[1;11r")
	})
}

func TestAPipeGetsOnlyLastFrames(t *testing.T) {
	cmd := replCommand(t)
	cmd.Stdin = strings.NewReader(`bar := display.NewProgress("work", 300)
for i := range 300 { display.Update("i", i); bar.Add(1); time.Sleep(time.Millisecond) }
fmt.Println("printed")
"result"`)
	out, err := cmd.CombinedOutput()
	must(t, err)
	if first, rest, _ := strings.Cut(string(out), "\n"); !strings.Contains(first, "100% 300/300") || rest != "printed\n299\nresult\n" {
		t.Errorf("got %q", out)
	}
}

func TestABarOfAJobIsPrintedNowAndThen(t *testing.T) {
	var printed []string
	l := liveDisplays{print: func(text string) { printed = append(printed, text) }, period: time.Hour}
	show := func(id, text string) {
		data := output.Text(text)
		data.Transient = map[string]any{output.ID: id}
		l.Display(data, false)
	}
	l.begin()
	show("bar", "1%")
	show("plot", "two\nlines")
	for i := range l.frames {
		l.frames[i].since = time.Now().Add(-time.Hour)
	}
	show("bar", "2%")
	show("plot", "two more\nlines")
	show("bar", "3%")
	if got := strings.Join(printed, ","); got != "2%" {
		t.Errorf("got %q, want only the bar's frame after an hour", got)
	}
}

func TestTheMemoryLineShowsDuringALongCell(t *testing.T) {
	u := start(t, setup{columns: 120, rows: 12})
	u.send("x := tensor.Ones(1 << 18); fmt.Scanln()\r")
	u.see("live 1.00 MiB (+1.00 MiB)")
	u.press("\r", "In [2]:")
	if strings.Count(u.text(), "cpu:0") != 1 {
		t.Errorf("want one line:\n%s", u.text())
	}
}
