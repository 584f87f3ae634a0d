//go:build unix

package repl

import (
	"bufio"
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/hinshun/vt10x"
	"golang.org/x/term"
)

// patience bounds every wait. It is met only by a failing test.
const patience = 60 * time.Second

// TestMain lets the tests start this binary again as the REPL.
func TestMain(m *testing.M) {
	if os.Getenv("GOX_TEST_REPL") != "" {
		os.Exit(Run(Options{}))
	}
	os.Exit(m.Run())
}

// A user sits at an emulated terminal, joined to the REPL by a real pty.
type user struct {
	t        *testing.T
	cmd      *exec.Cmd
	keyboard *os.File
	tty      *os.File
	initial  *term.State
	exited   chan struct{}
	screen   vt10x.Terminal

	mu     sync.Mutex
	output bytes.Buffer // everything that the terminal was sent
}

type setup struct {
	columns, rows int
	env           []string
	stdout        io.Writer // instead of the terminal
}

func start(t *testing.T, s setup) *user {
	t.Helper()
	if s.columns == 0 {
		s.columns, s.rows = 100, 200
	}
	keyboard, tty, err := pty.Open()
	must(t, err)
	must(t, pty.Setsize(tty, &pty.Winsize{Cols: uint16(s.columns), Rows: uint16(s.rows)}))
	u := &user{t: t, keyboard: keyboard, tty: tty, exited: make(chan struct{}), screen: vt10x.New(vt10x.WithSize(s.columns, s.rows))}
	u.initial = u.mode()

	u.cmd = replCommand(t, s.env...)
	u.cmd.Stdin, u.cmd.Stdout, u.cmd.Stderr = tty, tty, tty
	if s.stdout != nil {
		u.cmd.Stdout = s.stdout
	}
	u.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	must(t, u.cmd.Start())
	go func() {
		_ = u.cmd.Wait() // tests read ProcessState
		close(u.exited)
	}()
	go u.watch()
	t.Cleanup(func() {
		_ = u.cmd.Process.Kill() // it may have exited
		<-u.exited
		tty.Close()
		keyboard.Close()
	})
	u.seeLast("In [1]:")
	return u
}

func replCommand(t *testing.T, env ...string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	cmd := exec.Command(self)
	cmd.Dir = t.TempDir()
	cmd.Env = append(os.Environ(), "GOX_TEST_REPL=1", "TERM=xterm", "NO_COLOR=", "GOX_PICTURES=", "VISUAL=", "GOX_STARTUP="+os.DevNull, "GOX_HISTORY="+filepath.Join(cmd.Dir, "history"), "GORACE=atexit_sleep_ms=0")
	cmd.Env = append(cmd.Env, env...)
	return cmd
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (u *user) watch() {
	// The emulator takes only whole characters.
	for output := bufio.NewReader(u.keyboard); ; {
		r, _, err := output.ReadRune()
		if err != nil {
			return
		}
		u.mu.Lock()
		u.output.WriteRune(r)
		_, _ = u.screen.Write([]byte(string(r))) // it cannot fail
		u.mu.Unlock()
	}
}

func (u *user) mode() *term.State {
	u.t.Helper()
	state, err := term.GetState(int(u.tty.Fd()))
	must(u.t, err)
	return state
}

func (u *user) rawOutput() string {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.output.String()
}

// text returns what the screen shows, without trailing space.
func (u *user) text() string {
	u.mu.Lock()
	defer u.mu.Unlock()
	lines := strings.Split(u.screen.String(), "\n")
	for i := range lines {
		lines[i] = strings.TrimRight(lines[i], " ")
	}
	return strings.TrimRight(strings.Join(lines, "\n"), "\n")
}

func (u *user) send(keys string) {
	u.t.Helper()
	_, err := u.keyboard.WriteString(keys)
	must(u.t, err)
}

func (u *user) waitUntil(what string, done func() bool) {
	u.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			u.t.Fatalf("waited in vain for %s; the screen shows:\n%s", what, u.text())
		}
	}
}

// seeLast waits until the screen ends with the given lines.
func (u *user) seeLast(lines ...string) {
	u.t.Helper()
	want := strings.Join(lines, "\n")
	u.waitUntil(strconv.Quote(want), func() bool { return strings.HasSuffix(u.text(), want) })
}

// see waits until text is anywhere on the screen.
func (u *user) see(text string) {
	u.t.Helper()
	u.waitUntil(strconv.Quote(text), func() bool { return strings.Contains(u.text(), text) })
}

// press sends keys, and waits until the screen ends with the given lines.
func (u *user) press(keys string, lines ...string) {
	u.t.Helper()
	u.send(keys)
	u.seeLast(lines...)
}

// seeExit waits for the process to end so, and checks that it gave the terminal back.
func (u *user) seeExit(want string) {
	u.t.Helper()
	select {
	case <-u.exited:
	case <-time.After(patience):
		u.t.Fatalf("it did not exit; the screen shows:\n%s", u.text())
	}
	if got := u.cmd.ProcessState.String(); got != want {
		u.t.Errorf("got %q, want %q; the screen shows:\n%s", got, want, u.text())
	}
	// macOS revokes a terminal when its session's leader exits.
	if mode, err := term.GetState(int(u.tty.Fd())); err == nil && *mode != *u.initial {
		u.t.Errorf("the terminal was left in mode %v, want %v", mode, u.initial)
	}
	u.waitUntil("bracketed paste to be off", func() bool {
		output := u.rawOutput()
		return strings.LastIndex(output, "\x1b[?2004h") <= strings.LastIndex(output, "\x1b[?2004l")
	})
}
