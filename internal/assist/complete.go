package assist

import "strings"

// Complete returns what could replace code[start:end], given a cursor at a byte offset.
func Complete(s Scope, code string, cursor int) (matches []Match, start, end int) {
	end = min(max(cursor, 0), len(code))
	start = strings.LastIndexAny(code[:end], " \t\n") + 1
	for _, name := range s.Package().Scope().Names() {
		if strings.HasPrefix(name, code[start:end]) {
			matches = append(matches, Match{Text: name})
		}
	}
	return matches, start, end
}

// Inspect describes the name at the cursor, a byte offset. Detail 1 adds source.
func Inspect(s Scope, code string, cursor, detail int) (text string, found bool) {
	text = s.Source(strings.TrimSpace(code[:min(max(cursor, 0), len(code))]))
	return text, text != ""
}
