package editor

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/chzyer/readline"
)

// A recall is a walk through the entries that start with what was typed.
type recall struct {
	typed string
	index int    // of the entry shown; one past the last for typed
	shown string // differs from the text once that is edited, which ends the walk
}

func (e *Editor) browse(step direction) {
	text, entries := e.buf.text(), e.history.entries
	if e.recall == nil || e.recall.shown != text {
		e.recall = &recall{typed: text, index: len(entries), shown: text}
	}
	r := e.recall
	i, found := e.history.find(r.index, step, func(entry string) bool { return entry != text && strings.HasPrefix(entry, r.typed) })
	switch {
	case found:
		r.index, r.shown = i, entries[i]
	case step == newer && r.index < len(entries):
		r.index, r.shown = len(entries), r.typed
	default:
		return
	}
	e.buf.set(r.shown, len(r.shown))
}

// A search looks for text anywhere in the entries, as it is typed.
type search struct {
	query  string
	index  int // of the entry shown; one past the last before any
	failed bool
	// What to go back to if the search is abandoned.
	text   string
	cursor int
}

func (s *search) status() string {
	if s.failed {
		return "failed search: " + s.query
	}
	return "search: " + s.query
}

func (e *Editor) startSearch() {
	e.search = &search{index: len(e.history.entries), text: e.buf.text(), cursor: e.buf.cursor()}
}

// searchKey reports whether the search used the key. One that it has no use for
// ends it, keeping the entry found.
func (e *Editor) searchKey(k key) bool {
	s := e.search
	switch {
	case k.code == readline.CharBckSearch:
		e.searchFrom(s.index, older, e.buf.text())
	case k.code == readline.CharFwdSearch:
		e.searchFrom(s.index, newer, e.buf.text())
	case k.code == readline.CharBackspace:
		_, size := utf8.DecodeLastRuneInString(s.query)
		s.query = s.query[:len(s.query)-size]
		e.searchFrom(len(e.history.entries), older, "")
	case k.code == keyPaste || k.code >= 0 && !unicode.IsControl(k.code):
		if s.query += k.text; k.code != keyPaste {
			s.query += string(k.code)
		}
		e.searchFrom(min(s.index+1, len(e.history.entries)), older, "")
	case k.code == readline.CharBell || k.code == readline.CharInterrupt:
		e.buf.set(s.text, s.cursor)
		e.search = nil
	default:
		e.search = nil
		if s.index < len(e.history.entries) {
			e.recall = &recall{index: s.index, shown: e.buf.text()}
		}
		return k.code == readline.CharEnter
	}
	return true
}

// searchFrom shows the next entry beyond from that holds the query, other than skip.
func (e *Editor) searchFrom(from int, step direction, skip string) {
	s := e.search
	i, found := e.history.find(from, step, func(entry string) bool { return entry != skip && strings.Contains(entry, s.query) })
	if s.failed = !found; found {
		entry := e.history.entries[i]
		s.index = i
		e.buf.set(entry, strings.Index(entry, s.query))
	}
}
