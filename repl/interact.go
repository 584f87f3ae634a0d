package repl

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/gox-notebook/gox/internal/shell/session"
	"github.com/gox-notebook/gox/repl/internal/editor"
)

// A console is an interactive session.
type console struct {
	session *session.Session
	term    *editor.Terminal
	editor  *editor.Editor
	history *editor.History
	stdin   *cellInput
	out     *streamOutput
	lang    language

	screen     map[string]*os.File // the standard streams, never diverted
	background *background
}

func interact(o Options) (status int) {
	stdout, stderr := *os.Stdout, *os.Stderr
	term, err := editor.OpenTerminal(os.Stdin, &stdout, &stderr)
	if err != nil {
		return fail(err)
	}
	defer term.Close()

	c := &console{term: term, stdin: lendStdin(), screen: map[string]*os.File{"stdout": &stdout, "stderr": &stderr}}
	defer c.stdin.close()
	if c.session, err = session.New(o.forSession("gox")); err != nil {
		return fail(err)
	}
	defer c.session.Close()

	var colours theme
	if !term.Plain() && os.Getenv("NO_COLOR") == "" {
		colours = colourTheme
	}
	c.out = newStreamOutput(term, colours)
	defer restoreOnDeath(c.out.footer.Close, term.Close)()
	c.lang = language{c.session, colours}
	fmt.Fprintf(c.out.stderr, "gox %s. %%help lists the magics, name? explains a name, Ctrl-D exits.\n", session.Version)
	c.history, err = loadHistory()
	c.warnOfHistory(err)
	c.editor = editor.New(term, c.lang, c.history)
	c.editor.Elsewhere = c.editElsewhere
	if !term.Plain() {
		if c.background, err = watchBackground(c.editor, c.screen); err != nil {
			return fail(err)
		}
		defer c.background.output.Close()
	}

	defer onSignal(func(os.Signal) {
		c.session.Interrupt()
		c.stdin.revoke() // so that a cell waiting for input can unwind
		c.term.Cancel()
	}, os.Interrupt)()
	c.runStartup()
	return c.loop()
}

func (c *console) loop() (status int) {
	for {
		code, err := c.read()
		switch {
		case errors.Is(err, editor.ErrCancelled):
		case errors.Is(err, io.EOF):
			if c.term.Confirm("Do you really want to exit ([y]/n)? ") {
				return 0
			}
		case err != nil:
			return fail(fmt.Errorf("cannot read the terminal: %w", err))
		case c.asksToExit(strings.TrimSpace(code)):
			return 0
		case code != "":
			c.warnOfHistory(c.history.Add(code))
			if failure := c.execute(session.Cell{Code: code}); failure != nil {
				c.out.failure(failure)
			}
		}
	}
}

func (c *console) read() (string, error) {
	defer c.background.divert()()
	return c.editor.ReadCell(c.prompt())
}

func (c *console) prompt() editor.Prompt {
	first := fmt.Sprintf("In [%d]: ", c.session.NextCount())
	return editor.Prompt{First: first, Next: fmt.Sprintf("%*s", len(first), "...: "), Style: c.out.theme.in, Suggestion: c.out.theme.suggestion, Apart: true}
}

func (c *console) execute(cell session.Cell) *session.Error {
	c.out.count.Store(int64(c.session.NextCount()))
	c.out.begin()
	defer c.out.end()
	c.stdin.allow()
	defer c.term.Restore() // the cell may have been stopped with echo off
	defer c.stdin.revoke()
	return c.session.Execute(cell, c.out)
}

// asksToExit recognises IPython's words for leaving, unless the user has
// declared that name: "quit" is a common one for a channel.
func (c *console) asksToExit(code string) bool {
	word := strings.TrimSuffix(code, "()")
	if word != "exit" && word != "quit" {
		return false
	}
	declared, _, _ := c.lang.Complete(word, len(word))
	return !slices.ContainsFunc(declared, func(choice editor.Choice) bool { return choice.Text == word })
}

func (c *console) warnOfHistory(err error) {
	if err != nil {
		fmt.Fprintln(c.out.stderr, "gox: history will not be saved:", err)
	}
}

func loadHistory() (*editor.History, error) {
	path := cmp.Or(os.Getenv("GOX_HISTORY"), userFile("XDG_STATE_HOME", ".local/state", "history"))
	if path == "" {
		return &editor.History{}, errors.New("there is no home folder")
	}
	return editor.LoadHistory(path)
}

// restoreOnDeath gives the terminal back before a signal ends the process.
func restoreOnDeath(restores ...func()) (stop func()) {
	deadly := slices.DeleteFunc([]os.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGABRT}, signal.Ignored)
	return onSignal(func(s os.Signal) {
		for _, restore := range restores {
			restore()
		}
		signal.Reset(s)
		if self, err := os.FindProcess(os.Getpid()); err != nil || self.Signal(s) != nil {
			os.Exit(statusFailed)
		}
	}, deadly...)
}
