package repl

import (
	"fmt"
	"os"
	"strings"
	"sync/atomic"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/internal/lang/lex"
	"github.com/gox-notebook/gox/internal/shell/session"
	"github.com/gox-notebook/gox/repl/internal/editor"
)

// A theme holds the styles in use. The zero value has no colour.
type theme struct {
	in, out, failure, memory editor.Style
	syntax                   map[lex.SpanKind]editor.Style
}

// colourTheme keeps to the terminal's own palette, which suits its background.
var colourTheme = theme{
	in: "32", out: "31", failure: "1;31", memory: "2",
	syntax: map[lex.SpanKind]editor.Style{
		lex.Keyword:   "1;32",
		lex.Builtin:   "36",
		lex.String:    "33",
		lex.Number:    "34",
		lex.Comment:   "2",
		lex.MagicLine: "35",
	},
}

// terminalOutput is the prompt's session.Frontend.
type terminalOutput struct {
	*liveDisplays
	term           *editor.Terminal
	theme          theme
	stdout, stderr *os.File
	count          atomic.Int64 // of the running cell
}

func (o *terminalOutput) Result(data display.Data) {
	o.settle()
	text, separator := endLine(plainText(data)), " "
	if strings.Count(text, "\n") > 1 {
		separator = "\n" // keeps a table's columns in line
	}
	o.print(o.stdout, o.theme.out.Apply(fmt.Sprintf("Out[%d]:", o.count.Load()))+separator+text)
}

func (o *terminalOutput) ClearOutput(bool) { o.term.EraseLine() }
func (o *terminalOutput) Page(text string) { o.print(o.stdout, text) }

func (o *terminalOutput) MemoryLine(data display.Data) {
	o.settle()
	o.print(o.stderr, o.theme.memory.Apply(strings.TrimSuffix(plainText(data), "\n")))
}

func (o *terminalOutput) failure(failure *session.Error) {
	o.print(o.stderr, o.theme.failure.Apply(failure.Message)+traceText(failure))
}

// print writes text on lines of its own.
func (o *terminalOutput) print(stream *os.File, text string) {
	o.term.FreshLine()
	fmt.Fprint(stream, endLine(text))
}
