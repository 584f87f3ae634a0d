package session

import (
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/lex"
	"github.com/gox-notebook/gox/internal/shell/assist"
	"github.com/gox-notebook/gox/internal/shell/magic"
)

// IsComplete says whether code can run as it is and, if it needs more, how to
// indent the next line. A cell magic needs more until it ends in a blank line.
func (s *Session) IsComplete(code string) (c Completeness, indent string) {
	if len(code) > cell.MaxSize {
		return Invalid, ""
	}
	if more, indent := lex.NeedsMore(code); more {
		return Incomplete, indent
	}
	if cell.CheckSyntax(cell.Source{Line: 1, Text: code}) != nil {
		return Invalid, ""
	}
	return Complete, ""
}

// Complete returns what could replace code[start:end], around a byte offset.
func (s *Session) Complete(code string, cursor int) (matches []assist.Match, start, end int) {
	return assist.Complete(editorScope{s.scope, s}, code, cursor)
}

// Inspect describes what is at a byte offset.
func (s *Session) Inspect(code string, cursor, detail int) (text string, found bool) {
	return assist.Inspect(editorScope{s.scope, s}, code, cursor, detail)
}

type editorScope struct {
	*cell.Scope
	session *Session
}

func (e editorScope) Magics() []assist.Magic {
	return lists.Map(magic.All(), func(m *magic.Magic) assist.Magic {
		record := assist.Magic{Name: m.Name, Usage: m.Usage(), Help: m.Help()}
		if m.Next != nil {
			record.Next = func(earlier []string) assist.Argument { return m.Next(&execution{session: e.session}, earlier) }
		}
		return record
	})
}
