package kernel

import (
	"errors"
	"fmt"
	"math"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/internal/shell/assist"
	"github.com/gox-notebook/gox/internal/shell/session"
)

// A kernel owns its process's streams and signals, so each test starts this
// binary again to be one, with the connection file in this variable.
const fakeKernelVariable = "GOX_TEST_KERNEL"

func TestMain(m *testing.M) {
	file := os.Getenv(fakeKernelVariable)
	if file == "" {
		os.Exit(m.Run())
	}
	if err := serve(file, "v-test", func() (interpreter, error) { return new(fakeSession), nil }); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// A fakeSession runs cells whose every line is a verb and an argument.
type fakeSession struct {
	history     []session.HistoryEntry
	interrupted atomic.Bool
}

func plain(text string) display.Data { return display.Data{Data: display.MIMEMap{"text/plain": text}} }

func (s *fakeSession) Execute(c session.Cell, f session.Frontend) *session.Error {
	s.interrupted.Store(false)
	if c.Interrupted != nil && c.Interrupted() {
		return &session.Error{Name: session.Interrupted}
	}
	if !c.Silent {
		s.history = append(s.history, session.HistoryEntry{Count: s.NextCount(), Code: c.Code})
	}
	for line := range strings.SplitSeq(c.Code, "\n") {
		verb, arg, _ := strings.Cut(line, " ")
		if err := s.run(f, verb, arg); s.interrupted.Load() {
			return &session.Error{Name: session.Interrupted}
		} else if err != nil {
			return &session.Error{Name: session.Panic, Message: err.Error(), Trace: []string{"cell 1:1"}}
		}
	}
	return nil
}

func (s *fakeSession) run(f session.Frontend, verb, arg string) error {
	n, _ := strconv.Atoi(arg)
	switch verb {
	case "print":
		fmt.Print(arg)
	case "warn":
		fmt.Fprint(os.Stderr, arg)
	case "lines":
		for i := 0; i < n && !s.interrupted.Load(); i++ {
			fmt.Println(i)
		}
	case "updates":
		for i := range n {
			data := plain(strconv.Itoa(i))
			data.Transient = display.MIMEMap{"display_id": "bar"}
			f.Display(data, i > 0)
		}
	case "result":
		f.Result(plain(arg))
	case "memory":
		f.MemoryLine(plain(arg))
	case "unencodable":
		f.Display(display.Data{Data: display.MIMEMap{"text/plain": "rest", "application/json": math.NaN()}}, false)
	case "clear":
		f.ClearOutput(true)
	case "page":
		f.Page(arg)
	case "read":
		var word string
		_, err := fmt.Scanln(&word)
		fmt.Print(word)
		return err
	case "resetsignals":
		signal.Reset()
	case "wait":
		for !s.interrupted.Load() {
			time.Sleep(time.Millisecond)
		}
	case "fatal":
		new(sync.Mutex).Unlock()
	case "fail":
		return errors.New(arg)
	}
	return nil
}

func (s *fakeSession) Interrupt()                      { s.interrupted.Store(true) }
func (s *fakeSession) NextCount() int                  { return len(s.history) + 1 }
func (s *fakeSession) History() []session.HistoryEntry { return s.history }
func (s *fakeSession) Close()                          {}

func (s *fakeSession) Evaluate(expr string) (display.Data, *session.Error) {
	if expr == "" {
		return display.Data{}, &session.Error{Name: session.CompileError, Message: "empty"}
	}
	return plain(expr), nil
}

func (s *fakeSession) IsComplete(code string) (session.Completeness, string) {
	return session.Completeness(code), "\t"
}

// Complete doubles the word before the cursor.
func (s *fakeSession) Complete(code string, cursor int) ([]assist.Match, int, int) {
	start := strings.LastIndex(code[:cursor], " ") + 1
	return []assist.Match{{Text: strings.Repeat(code[start:cursor], 2), Kind: "variable", Signature: "int"}}, start, cursor
}

func (s *fakeSession) Inspect(code string, cursor, detail int) (string, bool) {
	if code == "panic" {
		panic("a bug")
	}
	return fmt.Sprint(code[:cursor], detail), code != ""
}
