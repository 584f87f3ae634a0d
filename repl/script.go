package repl

import (
	"fmt"
	"os"
	"sync/atomic"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/internal/script"
	"github.com/gox-notebook/gox/internal/session"
)

func runScript(name string, cells []script.Cell, o Options) (status int) {
	options := o.forSession(name)
	options.Script = true
	s, err := session.New(options)
	if err != nil {
		return fail(err)
	}
	defer s.Close()

	// Between cells the session has nothing to interrupt, so remember the signal.
	var interrupted atomic.Bool
	defer onSignal(func(os.Signal) {
		interrupted.Store(true)
		s.Interrupt()
	}, os.Interrupt)()

	out := &scriptOutput{stdout: os.Stdout, stderr: os.Stderr}
	for _, cell := range cells {
		placed := session.Cell{Code: cell.Code}
		if cell.Line > 0 {
			placed.File, placed.Line = name, cell.Line
		}
		if failure := s.Execute(placed, out); failure != nil {
			if failure.Name != session.Exit {
				fmt.Fprintln(out.stderr, failure.Message+traceText(failure))
			}
			return failure.Status
		}
		if err := out.err.Load(); err != nil {
			return fail(*err)
		}
		if interrupted.Load() {
			return statusInterrupted
		}
	}
	return 0
}

// scriptOutput is a script's session.Frontend. A write to a closed pipe never
// returns: the Go runtime ends the process with SIGPIPE, as a shell expects.
type scriptOutput struct {
	stdout, stderr *os.File
	err            atomic.Pointer[error] // why a result was lost, such as a full disk
}

func (o *scriptOutput) Result(data display.Data)          { o.Page(plainText(data)) }
func (o *scriptOutput) Display(data display.Data, _ bool) { o.Page(plainText(data)) }
func (o *scriptOutput) ClearOutput(bool)                  {}
func (o *scriptOutput) MemoryLine(data display.Data)      { fmt.Fprint(o.stderr, endLine(plainText(data))) }

func (o *scriptOutput) Page(text string) {
	if _, err := o.stdout.WriteString(endLine(text)); err != nil {
		o.err.Store(&err)
	}
}
