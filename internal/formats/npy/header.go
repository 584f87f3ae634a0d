package npy

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/formats/stored"
)

// A literal is what remains to be read of a header, which is a Python dict.
// The first error sticks, and empties the text so that loops end.
type literal struct {
	rest string
	err  error
}

func parseHeader(text string) (stored.Array, error) {
	var a stored.Array
	l := literal{rest: text}
	seen := map[string]bool{}
	l.expect("{")
	for l.err == nil && !l.take("}") {
		key := l.quoted()
		l.expect(":")
		switch {
		case l.err != nil:
		case seen[key]:
			l.failf("it has the key %q twice", key)
		case key == "descr" && l.take("["):
			return a, unsupportedError("a tensor cannot have a structured dtype; save each field as an array of its own")
		case key == "descr":
			if descr := l.quoted(); l.err == nil {
				a.Type, a.BigEndian, l.err = parseDescr(descr)
			}
		case key == "fortran_order":
			if a.Fortran = l.take("True"); !a.Fortran {
				l.expect("False")
			}
		case key == "shape":
			a.Shape = l.tuple()
		default:
			l.failf("it has the unknown key %.40q", key)
		}
		seen[key] = true
		l.endItem("}")
	}
	for _, key := range []string{"descr", "fortran_order", "shape"} {
		if !seen[key] {
			l.failf("it lacks the key %q", key)
		}
	}
	if l.skipSpace(); l.rest != "" {
		l.failf("%.20q follows its end", l.rest)
	}
	return a, l.err
}

func (l *literal) failf(format string, args ...any) {
	if l.err == nil {
		l.err = fmt.Errorf("the .npy header is damaged: "+format, args...)
	}
	l.rest = ""
}

func (l *literal) skipSpace() { l.rest = strings.TrimLeft(l.rest, " \t\r\n") }

func (l *literal) take(token string) (found bool) {
	l.skipSpace()
	l.rest, found = strings.CutPrefix(l.rest, token)
	return found
}

func (l *literal) expect(token string) {
	if !l.take(token) {
		l.failf("got %.20q, want %q", l.rest, token)
	}
}

// endItem takes the comma after an item, which the last one may lack.
func (l *literal) endItem(closer string) {
	if l.skipSpace(); !strings.HasPrefix(l.rest, closer) {
		l.expect(",")
	}
}

func (l *literal) quoted() string {
	l.take("u") // Python 2
	for _, quote := range []string{"'", `"`} {
		if l.take(quote) {
			if text, rest, closed := strings.Cut(l.rest, quote); closed {
				l.rest = rest
				return text
			}
		}
	}
	l.failf("got %.20q, want a string", l.rest)
	return ""
}

func (l *literal) tuple() []int {
	sizes := []int{}
	l.expect("(")
	for l.err == nil && !l.take(")") {
		rest := strings.TrimLeft(l.rest, "0123456789")
		n, err := strconv.Atoi(l.rest[:len(l.rest)-len(rest)])
		if err != nil {
			l.failf("got %.24q, want the length of an axis", l.rest)
			break
		}
		sizes, l.rest = append(sizes, n), rest
		l.take("L") // Python 2
		l.endItem(")")
	}
	return sizes
}
