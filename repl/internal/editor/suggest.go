package editor

import (
	"slices"
	"strings"
	"unicode"

	"github.com/chzyer/readline"
)

// suggestion returns the rest of the latest line in the history that starts as the
// cell's last does, if the cursor is at its end.
func (e *Editor) suggestion() string {
	typed := strings.TrimLeft(e.buf.left(), " \t")
	if e.prompt.Suggestion == "" || typed == "" || e.buf.cursor() < len(e.buf.text()) || e.menu != nil || e.search != nil {
		return ""
	}
	for _, entry := range slices.Backward(e.history.entries) {
		if !strings.Contains(entry, typed) {
			continue
		}
		for line := range strings.SplitSeq(entry, "\n") {
			if rest, ok := strings.CutPrefix(strings.TrimSpace(line), typed); ok {
				return rest
			}
		}
	}
	return ""
}

// acceptKey reports whether the key took the suggestion, or its first word.
func (e *Editor) acceptKey(k key) bool {
	if k.code != readline.CharForward && k.code != readline.CharLineEnd && k.code != readline.MetaForward {
		return false
	}
	rest := e.suggestion()
	if k.code == readline.MetaForward {
		inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) || r == '_' }
		after := strings.TrimLeftFunc(strings.TrimLeftFunc(rest, func(r rune) bool { return !inWord(r) }), inWord)
		rest = rest[:len(rest)-len(after)]
	}
	e.buf.insert(rest)
	return rest != ""
}
