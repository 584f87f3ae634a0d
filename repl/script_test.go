//go:build unix

package repl

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// startScript pipes in a script, and returns once it has printed its first line.
func startScript(t *testing.T, script string) (cmd *exec.Cmd, stdout io.ReadCloser, stderr *strings.Builder) {
	t.Helper()
	cmd, stderr = replCommand(t), &strings.Builder{}
	cmd.Stdin, cmd.Stderr = strings.NewReader(script), stderr
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	watchdog := time.AfterFunc(patience, func() { _ = cmd.Process.Kill() })
	t.Cleanup(func() { watchdog.Stop() })
	_, err = bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	return cmd, stdout, stderr
}

func TestInterruptStopsAScript(t *testing.T) {
	cmd, stdout, stderr := startScript(t, "func() {\n\tdefer fmt.Println(\"deferred\")\n\tfmt.Println(\"started\")\n\ttime.Sleep(time.Hour)\n}()\n// %%\nfmt.Println(\"next\")")
	must(t, cmd.Process.Signal(os.Interrupt))
	rest, err := io.ReadAll(stdout)
	must(t, err)
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 130 || string(rest) != "deferred\n" {
		t.Errorf("got %v, with output %q and %q", err, rest, stderr)
	}
}

func TestClosedPipeEndsAScriptQuietly(t *testing.T) {
	cmd, stdout, stderr := startScript(t, `for { fmt.Println("y") }`)
	stdout.Close()
	if err := cmd.Wait(); cmd.ProcessState.String() != "signal: broken pipe" || stderr.Len() > 0 {
		t.Errorf("got %v, with %q", err, stderr)
	}
}

func TestLostResultFailsAScript(t *testing.T) {
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	if err != nil {
		t.Skip("no /dev/full:", err)
	}
	defer full.Close()
	cmd, stderr := replCommand(t), &strings.Builder{}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("1 + 1"), full, stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(stderr.String(), "no space left") {
		t.Errorf("got %v, with %q", err, stderr)
	}
}
