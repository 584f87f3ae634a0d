// Package tidy formats cells as gofmt formats Go.
//
// Invariants:
//   - A cell means what it meant, and formatting it again changes nothing.
//   - What is not Go stays as it was typed: options, shell commands, and the body of %%writefile.
package tidy

import (
	"go/format"
	"go/token"
	"regexp"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/lang/lex"
	"github.com/gox-notebook/gox/internal/shell/magic"
)

// Cell returns a cell's text, formatted, or else its syntax error.
func Cell(source cell.Source) (string, error) {
	if err := cell.CheckSyntax(source); err != nil {
		return "", err
	}
	text, from := source.Text, lex.OptionsEnd(source.Text)
	out := lines{text: []string{text[:from]}}
	for _, m := range lex.Scan(text).Magics {
		out.add(text[from:m.Start], code)
		line, body := text[m.Start:m.BodyStart], text[m.BodyStart:m.End]
		known := slices.IndexFunc(magic.All(), func(other *magic.Magic) bool { return other.Name == m.Name })
		takes := ""
		if known >= 0 {
			takes = magic.All()[known].Arguments
		}
		out.add(line, func(string) string { return magicLine(text, m, strings.HasSuffix(takes, "CODE")) })
		if from = m.End; known < 0 || strings.HasSuffix(takes, "FILE") {
			if body != "" {
				return out.String() + "\n" + body, nil
			}
		} else if strings.TrimSpace(body) != "" {
			formatted, err := Cell(source.Slice(m.BodyStart, m.End))
			if err != nil {
				return "", err
			}
			out.add(body, func(string) string { return formatted })
		}
	}
	out.add(text[from:], code)
	return out.String(), nil
}

// lines joins the parts of a cell, with one blank line where there was any.
type lines struct {
	text   []string
	breaks int // since the last part
}

func (l *lines) add(part string, tidy func(string) string) {
	rest := strings.TrimLeft(part, " \t\r\n")
	l.breaks += strings.Count(part[:len(part)-len(rest)], "\n")
	trimmed := strings.TrimRight(rest, " \t\r\n")
	if trimmed == "" {
		return
	}
	if l.breaks > 1 {
		l.text = append(l.text, "")
	}
	l.text, l.breaks = append(l.text, tidy(trimmed)), strings.Count(rest[len(trimmed):], "\n")
}

func (l *lines) String() string { return strings.TrimLeft(strings.Join(l.text, "\n"), "\n") }

var leadingFlags = regexp.MustCompile(`^(?:-[nr] *\d+ +)*`)

func magicLine(text string, m lex.Magic, takesCode bool) string {
	if !strings.HasPrefix(m.Name, "%") {
		return text[m.Start:m.End]
	}
	args := text[m.ArgsStart:m.ArgsEnd]
	if flags := leadingFlags.FindString(args); takesCode {
		if formatted := code(args[len(flags):]); !strings.Contains(formatted, "\n") {
			args = strings.Join(append(strings.Fields(flags), formatted), " ")
		}
	}
	return strings.TrimSpace(text[m.Start:m.NameEnd] + " " + args)
}

// code formats Go that has no magics. Declarations and statements may mix, which
// gofmt does not allow, so then each run of either goes through it alone.
func code(text string) string {
	if formatted, ok := gofmt(text, asFile, ""); ok {
		return formatted
	}
	var out lines
	from, end, declaring := 0, 0, false
	flush := func(to int) {
		out.add(text[from:to], func(run string) string {
			formatted, _ := gofmt(run, asFile, "", asStatements)
			return formatted
		})
		from = to
	}
	scanned := lex.Scan(text)
	for _, statement := range scanned.Statements() {
		if declares := lex.IsDeclaration(statement); declares != declaring {
			flush(afterComment(scanned.Tokens, end, statement[0]))
			declaring = declares
		}
		end = statement[len(statement)-1].End()
	}
	flush(len(text))
	return out.String()
}

// afterComment moves the end of a statement past a comment on its last line.
func afterComment(tokens []lex.Token, end int, next lex.Token) int {
	i, _ := slices.BinarySearchFunc(tokens, end, func(t lex.Token, offset int) int { return t.Start - offset })
	for ; i > 0 && tokens[i].Kind == token.COMMENT && tokens[i].Line == tokens[i-1].Line && tokens[i].Line < next.Line; i++ {
		end = tokens[i].End()
	}
	return end
}

// What gofmt needs before a text.
const (
	asFile       = "package p\n\n" // or it does not sort imports
	asStatements = "_ = 0\n\n"     // or it takes a function literal for a declaration
)

// gofmt formats a text after the first opening with which it parses. It refuses to bring
// a ! to the start of a line, where it is a shell command.
func gofmt(text string, openings ...string) (string, bool) {
	for _, opening := range openings {
		formatted, err := format.Source([]byte(opening + text + "\n"))
		if err == nil {
			formatted, err = format.Source(formatted) // one pass does not always settle
		}
		result := strings.TrimSpace(strings.TrimPrefix(string(formatted), opening))
		if err == nil && len(lex.Scan(result).Magics) == 0 {
			return result, true
		}
	}
	return text, false
}
