package lex

import (
	"regexp"
	"strings"
)

// A Magic is a line that is not Go: "%name args", "!command", "$command" or
// "name?". A "%%name" or "%main" takes the rest of the cell as its body.
type Magic struct {
	Name string // "%name", "%%name", "!", "$" or "?"

	// Offsets in the text.
	Start, End         int
	NameEnd            int // Start, for "?"
	ArgsStart, ArgsEnd int
	BodyStart          int // End, unless it has a body
}

func (m Magic) takesBody() bool { return strings.HasPrefix(m.Name, "%%") || m.Name == "%main" }

var helpLine = regexp.MustCompile(`^(?:\?{1,2}\s*[%\w.[:^ascii:]]*|[%\w.[:^ascii:]]+\?{1,2})\s*$`)

// unmask removes the "//gonb:" with which GoNB's notebooks may hide a magic from editors.
func unmask(line string) string {
	if rest, ok := strings.CutPrefix(line, "//gonb:"); ok && rest != "" && (rest[0] == '%' || rest[0] == '!') {
		return rest
	}
	return line
}

// magicAt returns the magic that starts where a token of Go's does, or else that token.
func magicAt(text string, t Token) Token {
	before := strings.TrimRight(text[:t.Start], " \t")
	if before != "" && before[len(before)-1] != '\n' {
		return t
	}
	line, _, _ := strings.Cut(text[t.Start:], "\n")
	end := t.Start + len(line)
	line = unmask(line)
	start, name := end-len(line), ""
	switch {
	case strings.Contains(line, "?") && helpLine.MatchString(line):
	case strings.HasPrefix(line, "!"):
		for name = "!"; strings.HasSuffix(line, " \\") && end+1 < len(text); line = text[start:end] {
			next, _, _ := strings.Cut(text[end+1:], "\n")
			end += 1 + len(next)
		}
	case strings.HasPrefix(line, "$"):
		name = "$"
	case strings.HasPrefix(line, "%"):
		name = strings.Fields(line)[0]
	default:
		return t
	}
	m := &Magic{Name: "?", Start: t.Start, End: end, NameEnd: t.Start, ArgsStart: t.Start, ArgsEnd: end, BodyStart: end}
	if name != "" {
		args := strings.TrimLeft(line[len(name):], " \t")
		m.Name, m.NameEnd, m.ArgsStart = name, start+len(name), end-len(args)
		m.ArgsEnd = m.ArgsStart + len(strings.TrimRight(args, " \t\r"))
	}
	if m.takesBody() {
		m.BodyStart, m.End = min(end+1, len(text)), len(text)
	}
	return Token{Magic: m, Text: text[t.Start:end], Start: t.Start, Line: t.Line, Ends: true}
}

// Words splits a magic's arguments at any of the separators, and says where each
// word starts. Quotes keep a word together, and a backslash is an ordinary character,
// as it is in a Windows path. The last word is what follows the last separator, so it
// may be empty, or inside the quote that is returned.
func Words(arguments, separators string) (words []string, starts []int, quote byte) {
	var word []byte
	start := 0
	for i, c := range []byte(arguments) {
		switch {
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case quote == 0 && strings.IndexByte(separators, c) >= 0:
			if i > start {
				words, starts = append(words, string(word)), append(starts, start)
			}
			word, start = nil, i+1
		default:
			word = append(word, c)
		}
	}
	return append(words, string(word)), append(starts, start), quote
}
