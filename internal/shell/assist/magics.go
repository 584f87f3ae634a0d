package assist

import (
	"go/types"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/lex"
)

func findMagic(s Scope, name string) (Magic, bool) {
	return lists.Find(s.Magics(), func(m Magic) bool { return m.Name == name })
}

func (m Magic) next(earlier []string) Argument {
	if m.Next == nil {
		return Argument{}
	}
	return m.Next(earlier)
}

// inFileBody reports whether the last piece is under a cell magic such as
// %%writefile, whose body is not Go.
func inFileBody(s Scope, pieces []*piece) bool {
	return slices.ContainsFunc(pieces[:len(pieces)-1], func(p *piece) bool {
		if !strings.HasPrefix(p.magic, "%%") {
			return false
		}
		m, _ := findMagic(s, p.magic)
		return m.next(nil).Operand == File
	})
}

// completeMagicLine completes at a cursor that is on line's magic.
func completeMagicLine(s Scope, code string, cursor int, line *piece) (matches []Match, start int) {
	from := line.codeStart
	if from == cursor && !line.isCommand() {
		return completeMagicName(s, line.magic), from - len(line.magic)
	}
	// completeFrom hides the arguments before an offset, which are not Go.
	completeFrom := func(offset int) ([]Match, int) {
		return completeGo(s, code[:from]+strings.Repeat(" ", offset-from)+code[offset:], cursor)
	}
	m, _ := findMagic(s, line.magic)
	words, starts, _ := lex.Words(code[from:cursor], " \t<>|;&")
	last := len(words) - 1
	for i, word := range words[:last] {
		if a := m.next(words[:i]); a.Operand == Code && !slices.Contains(a.Words, word) {
			return completeFrom(from + starts[i])
		}
	}

	a, word, start := m.next(words[:last]), words[last], from+starts[last]
	matches = filter(named(kindKeyword, a.Words), word)
	var more []Match
	moreStart := start
	switch a.Operand {
	case Code:
		more, moreStart = completeFrom(start)
	case Variable, Definition:
		more, moreStart = completeFrom(start)
		more = slices.DeleteFunc(more, func(m Match) bool { return !a.Operand.admits(m) })
	case File, Folder:
		more = completeFileArgument(word, a.Operand == Folder)
	case MagicName:
		more = completeMagicName(s, "%"+strings.TrimPrefix(word, "%"))
	}
	switch {
	case len(matches) == 0:
		return more, moreStart
	case moreStart == start:
		matches = append(matches, more...)
	}
	return matches, start
}

// admits reports whether a completion of Go is a Variable or a Definition.
func (o Operand) admits(m Match) bool {
	if o == Variable {
		return m.Kind == kindVariable || m.Kind == kindField
	}
	return m.Kind == kindVariable || m.Kind == kindMethod ||
		m.Kind != kindField && m.Kind != kindModule && m.Kind != kindKeyword && types.Universe.Lookup(m.Text) == nil
}

// completeMagicName offers cell magics also after a single "%", as IPython does.
func completeMagicName(s Scope, prefix string) []Match {
	var matches []Match
	for _, m := range s.Magics() {
		if strings.HasPrefix(m.Name, prefix) || strings.HasPrefix(m.Name, "%"+prefix) {
			matches = append(matches, Match{Text: m.Name, Kind: kindMagic, Signature: m.Usage})
		}
	}
	slices.SortFunc(matches, func(a, b Match) int {
		return strings.Compare(strings.Replace(a.Text, "%%", "~", 1), strings.Replace(b.Text, "%%", "~", 1))
	})
	return matches
}
