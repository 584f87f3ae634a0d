package repl

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/internal/device/job"
	"github.com/gox-notebook/gox/internal/lang/lex"
	"github.com/gox-notebook/gox/internal/shell/session"
	"github.com/gox-notebook/gox/internal/show/output"
	"github.com/gox-notebook/gox/repl/internal/editor"
)

// A theme holds the styles in use. The zero value has no colour.
type theme struct {
	in, out, failure, memory, suggestion editor.Style
	syntax                               map[lex.SpanKind]editor.Style
}

// colourTheme keeps to the terminal's own palette, which suits its background.
var colourTheme = theme{
	in: "32", out: "31", failure: "1;31", memory: "2", suggestion: "90",
	syntax: map[lex.SpanKind]editor.Style{
		lex.Keyword:   "1;32",
		lex.Builtin:   "36",
		lex.String:    "33",
		lex.Number:    "34",
		lex.Comment:   "2",
		lex.MagicLine: "35",
	},
}

// streamOutput is the session.Frontend of the prompt and of a plain run. A write to a
// closed pipe never returns: the Go runtime ends the process with SIGPIPE, as a shell expects.
type streamOutput struct {
	liveDisplays
	term           *editor.Terminal // nil for a script
	theme          theme
	stdout, stderr *os.File
	count          atomic.Int64          // of the prompt's running cell
	err            atomic.Pointer[error] // why a result was lost, such as a full disk
}

func newStreamOutput(term *editor.Terminal, colours theme) *streamOutput {
	o := &streamOutput{term: term, theme: colours, stdout: os.Stdout, stderr: os.Stderr}
	o.liveDisplays = liveDisplays{print: o.Page, picture: func(data display.Data) string { return pictureOf(data, term) }, footer: editor.NewFooter(os.Stdout)}
	if job.Current() != nil { // a launcher gives it no terminal, and it may run for hours
		o.period = 30 * time.Second
	}
	return o
}

func (o *streamOutput) Result(data display.Data) {
	o.settle()
	text, separator := endLine(output.TextOf(data)), " "
	if strings.Count(text, "\n") > 1 {
		separator = "\n" // keeps a table's columns in line
	}
	if picture := o.picture(data); picture != "" {
		text, separator = picture, "\n"
	}
	if o.term != nil {
		text = o.theme.out.Apply(fmt.Sprintf("Out[%d]:", o.count.Load())) + separator + text
	}
	o.Page(text)
}

func (o *streamOutput) ClearOutput(bool) { o.term.EraseLine() }
func (o *streamOutput) Page(text string) { o.print(o.stdout, text) }

// MemorySoFar implements session.Watched.
func (o *streamOutput) MemorySoFar(data display.Data) { o.showMemory(output.TextOf(data)) }

func (o *streamOutput) MemoryLine(data display.Data) {
	o.showMemory("")
	o.settle()
	o.print(o.stderr, o.theme.memory.Apply(strings.TrimSuffix(output.TextOf(data), "\n")))
}

func (o *streamOutput) failure(failure *session.Error) {
	o.print(o.stderr, o.theme.failure.Apply(failure.Message)+traceText(failure))
}

// print writes text on lines of its own.
func (o *streamOutput) print(stream *os.File, text string) {
	o.term.FreshLine()
	if _, err := stream.WriteString(endLine(text)); err != nil && stream == o.stdout {
		o.err.Store(&err)
	}
}
