//go:build unix

package repl

import (
	"strings"
	"syscall"
	"testing"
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
