package convert

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// giveNames names the symbols that the program has. Packages come first, then what the
// cells defined, then what was made up. A name that is taken gets a number.
func (c *converter) giveNames(used map[*symbol]bool) {
	taken := map[string]bool{"main": true, "init": true}
	fresh := func(stem string, from int) string {
		if last, _ := utf8.DecodeLastRuneInString(stem); unicode.IsDigit(last) {
			stem += "_"
		}
		for n := from; ; n++ {
			if name := stem + strconv.Itoa(n); !taken[name] && !c.words[name] {
				return name
			}
		}
	}
	symbols := slices.DeleteFunc(slices.Clone(c.symbols), func(s *symbol) bool { return !used[s] || s.name != "" })
	slices.SortStableFunc(symbols, func(a, b *symbol) int { return cmp.Compare(a.rank(), b.rank()) })
	// A type's name can be printed, so it goes to the last, which a script ends up using.
	lastType := map[string]*symbol{}
	for _, s := range symbols {
		if s.kind == typeKind {
			lastType[s.wanted] = s
		}
	}
	for _, s := range symbols {
		if s.kind == versionKind && s.of.kind == functionKind && s.wanted == "main" && !c.words["run"] {
			s.wanted = "run"
		}
		switch {
		case s.kind == methodKind && s.of.methods[s.wanted] == s:
			s.name = s.wanted
			continue
		case s.kind == methodKind:
			s.name = fresh(unexported(s.wanted), 1)
		case s.kind == versionKind && s.of.kind == methodKind && s == s.of.only():
			s.name = s.of.name
			continue
		case s.kind == versionKind && s.of.kind == methodKind:
			s.name = fresh(unexported(s.wanted), 1)
		case s.kind == versionKind && s.of.switches, s.kind == typeKind && lastType[s.wanted] != s:
			s.name = fresh(s.wanted, 1)
		case taken[s.wanted] || c.predeclared[s.wanted] || (s.qualifies || s.kind == helperKind) && c.inner[s.wanted]:
			s.name = fresh(s.wanted, 2)
		default:
			s.name = s.wanted
		}
		taken[s.name] = true
		if s.kind == typeKind && s.name != s.wanted {
			c.checkRenamed(s)
		}
	}
}

func (s *symbol) rank() int {
	switch s.kind {
	case packageKind:
		return 0
	case typeKind:
		return 1
	case helperKind, localKind:
		return 3
	}
	return 2
}

// checkRenamed refuses a program in which a type's new name would show.
func (c *converter) checkRenamed(s *symbol) {
	const cause = "the %s of %s must be called %s in a program, where something else has its name, and %s; give it a name of its own"
	if s.nameShown != nil {
		c.refuse(*s.nameShown, cause, s.wanted, place(s.at), s.name, "this line could print that")
	} else if s.embeddedAt != nil {
		c.refuse(*s.embeddedAt, cause, s.wanted, place(s.at), s.name, "that would rename the field that embeds it")
	}
}

func unexported(name string) string {
	first, size := utf8.DecodeRuneInString(name)
	return strings.ToLower(string(first)) + name[size:]
}
