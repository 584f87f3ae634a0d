package repl

import (
	"strings"

	"github.com/gox-notebook/gox/internal/shell/session"
)

func endLine(text string) string { return strings.TrimSuffix(text, "\n") + "\n" }

// traceText returns an error's trace, each line after a line break.
func traceText(failure *session.Error) string {
	if len(failure.Trace) == 0 {
		return ""
	}
	return "\n" + strings.Join(failure.Trace, "\n")
}
