package repl

import (
	"github.com/gox-notebook/gox/internal/lang/lex"
	"github.com/gox-notebook/gox/internal/shell/session"
	"github.com/gox-notebook/gox/repl/internal/editor"
)

// language passes the editor's questions to the session.
type language struct {
	session *session.Session
	theme   theme
}

func (l language) NeedsMore(text string) (more bool, indent string) {
	completeness, indent := l.session.IsComplete(text)
	return completeness == session.Incomplete, indent
}

func (l language) Complete(text string, cursor int) (choices []editor.Choice, start, end int) {
	matches, start, end := l.session.Complete(text, cursor)
	for _, match := range matches {
		choices = append(choices, editor.Choice{Text: match.Text, Detail: match.Signature})
	}
	return choices, start, end
}

func (l language) Highlight(text string) (spans []editor.Span) {
	for _, span := range lex.Highlight(text) {
		spans = append(spans, editor.Span{Start: span.Start, End: span.End, Style: l.theme.syntax[span.Kind]})
	}
	return spans
}
