package repl

import (
	"maps"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/internal/shell/session"
)

// plainText returns a bundle's text form. A library's own bundle may have none,
// and then its types are named.
func plainText(data display.Data) string {
	switch text := data.Data[display.MIMETypeText].(type) {
	case string:
		return text
	case []byte:
		return string(text)
	}
	return "<" + strings.Join(slices.Sorted(maps.Keys(data.Data)), ", ") + ">"
}

func endLine(text string) string { return strings.TrimSuffix(text, "\n") + "\n" }

// traceText returns an error's trace, each line after a line break.
func traceText(failure *session.Error) string {
	if len(failure.Trace) == 0 {
		return ""
	}
	return "\n" + strings.Join(failure.Trace, "\n")
}
