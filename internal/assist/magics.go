package assist

import (
	"regexp"
	"slices"
	"strings"
)

var (
	fileArgument = regexp.MustCompile(`\b(FILE|DIR|PATH)`)
	// literalWord finds the words of a usage that are typed as they stand.
	literalWord = regexp.MustCompile(`[ \[|]([a-z][a-z_]+)`)
)

func findMagic(s Scope, name string) (Magic, bool) {
	magics := s.Magics()
	if i := slices.IndexFunc(magics, func(m Magic) bool { return m.Name == name }); i >= 0 {
		return magics[i], true
	}
	return Magic{}, false
}

// usage returns the line of a magic's help that shows its arguments, or "".
func usage(m Magic) string {
	for line := range strings.Lines(m.Help) {
		if words := strings.Fields(line); len(words) > 0 && words[0] == m.Name {
			return strings.TrimSpace(line)
		}
	}
	return ""
}

func takesFile(s Scope, name string) bool {
	m, _ := findMagic(s, name)
	return name == "!" || fileArgument.MatchString(usage(m))
}

// usageWords returns a magic's subcommands, such as "auto" for %mem.
func usageWords(s Scope, name string) []Match {
	m, _ := findMagic(s, name)
	var words []string
	for _, found := range literalWord.FindAllStringSubmatch(usage(m), -1) {
		words = append(words, found[1])
	}
	return named(kindKeyword, words)
}

// inFileBody reports whether the last piece is under a cell magic such as
// %%writefile, whose body is not Go.
func inFileBody(s Scope, pieces []*piece) bool {
	return slices.ContainsFunc(pieces[:len(pieces)-1], func(p *piece) bool {
		return strings.HasPrefix(p.magic, "%%") && takesFile(s, p.magic)
	})
}

// completeMagicLine completes the end of before, which is on line's magic. If
// ok is false, the arguments there are to be completed as Go.
func completeMagicLine(s Scope, before string, line *piece) (matches []Match, start int, ok bool) {
	arguments := before[line.codeStart():]
	switch {
	case arguments == "" && line.magic != "!":
		return completeMagicName(s, line.magic), line.magicStart, true
	case line.magic == "%help":
		start = strings.LastIndexAny(before, " \t") + 1
		return completeMagicName(s, "%"+strings.TrimPrefix(before[start:], "%")), start, true
	case takesFile(s, line.magic):
		matches, start = completeFileArgument(arguments)
		matches = append(filter(usageWords(s, line.magic), arguments[start:]), matches...)
		return matches, line.codeStart() + start, true
	}
	return nil, 0, false
}

// completeMagicName offers cell magics also after a single "%", as IPython does.
func completeMagicName(s Scope, prefix string) []Match {
	var matches []Match
	for _, m := range s.Magics() {
		if strings.HasPrefix(m.Name, prefix) || strings.HasPrefix(m.Name, "%"+prefix) {
			matches = append(matches, Match{Text: m.Name, Kind: kindMagic, Signature: usage(m)})
		}
	}
	slices.SortFunc(matches, func(a, b Match) int {
		return strings.Compare(strings.Replace(a.Text, "%%", "~", 1), strings.Replace(b.Text, "%%", "~", 1))
	})
	return matches
}
