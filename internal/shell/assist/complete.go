package assist

import (
	"go/ast"
	"go/token"
	"go/types"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/gox-notebook/gox/internal/base/lists"
)

// placeholder stands in for the name being typed, which may be empty or a keyword.
const placeholder = "goxCursor_"

// Complete returns what could replace code[start:end], most likely first. The
// cursor and the range are byte offsets.
func Complete(s Scope, code string, cursor int) (matches []Match, start, end int) {
	end = min(max(cursor, 0), len(code))
	if len(code) > maxCodeSize {
		return nil, end, end
	}
	defer func() {
		if recover() != nil { // go/types promises nothing for broken syntax trees
			matches, start = nil, end
		}
	}()
	matches, start = complete(s, code, end)
	return matches, start, end
}

func complete(s Scope, code string, cursor int) (matches []Match, start int) {
	pieces := splitPieces(code[:cursor])
	switch here := pieces[len(pieces)-1]; {
	case inFileBody(s, pieces), cursor > 0 && cursor == pieces[0].start:
		return nil, cursor
	case here.magic != "":
		return completeMagicLine(s, code, cursor, here)
	}
	return completeGo(s, code, cursor)
}

func completeGo(s Scope, code string, cursor int) (matches []Match, start int) {
	before := code[:cursor]
	pieces := splitPieces(before)
	here := pieces[len(pieces)-1]
	if c := here.comment; c.Open || strings.HasPrefix(c.Text, "//") && !strings.Contains(before[c.Start:], "\n") {
		return nil, cursor
	}
	if n := len(here.tokens); n > 0 && here.tokens[n-1].End() == cursor {
		switch last := here.tokens[n-1]; {
		case last.Kind == token.STRING && last.Open && here.startsWith(token.IMPORT):
			return filter(named(kindModule, s.ImportPaths()), before[last.Start+1:]), last.Start + 1
		case last.Kind == token.STRING && last.Open:
			return completeFileInString(before[last.Start+1:], before[last.Start]), last.Start + 1
		case last.Kind.IsLiteral() && last.Kind != token.IDENT:
			return nil, cursor
		}
	}
	if here.startsWith(token.IMPORT) && len(strings.Fields(before[here.tokens[0].Start:]+"_")) > 1 {
		return nil, cursor
	}

	start = len(strings.TrimRightFunc(before, isNameRune))
	prefix := before[start:]
	// Without the prefix, a half-typed "type" or "func" is an ordinary name.
	edited := code[:start] + placeholder + code[cursor:]
	pieces = splitPieces(edited)
	target := pieceAt(pieces, start)
	a := analyze(s, edited, pieces, target, edited[target.codeStart:start+len(placeholder)])
	return a.candidates(a.pos(start), prefix), start
}

func isNameRune(r rune) bool { return r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }

// candidates returns the names that start with prefix and may stand at pos.
func (a *analysis) candidates(pos token.Pos, prefix string) []Match {
	path := a.pathTo(pos)
	var symbols []symbol
	var words []Match
	if selector := selectorOf(path); selector != nil {
		symbols = a.members(selector.X)
	} else {
		if path != nil {
			symbols = a.literalFields(path)
		}
		symbols = append(symbols, a.visible(pos)...)
		words = append(named(kindModule, slices.AppendSeq(slices.Clone(a.scope.PackageNames()), maps.Keys(a.imports))), keywords()...)
	}

	var all []Match
	byName := map[string]symbol{}
	for _, sym := range symbols {
		if _, hidden := byName[sym.Name()]; !hidden && sym.Name() != placeholder {
			byName[sym.Name()] = sym
			all = append(all, Match{Text: sym.Name(), Kind: kindOf(sym.Object)})
		}
	}
	all = append(all, lists.Filter(words, func(word Match) bool { return byName[word.Text].Object == nil })...)
	matches := filter(all, prefix)
	for i, match := range matches {
		if sym, ok := byName[match.Text]; ok {
			matches[i].Signature = a.signature(sym)
		}
	}
	return matches
}

// selectorOf returns the x.name whose name is path's identifier, or nil.
func selectorOf(path []ast.Node) *ast.SelectorExpr {
	if len(path) > 1 {
		if selector, ok := path[1].(*ast.SelectorExpr); ok && selector.Sel == path[0] {
			return selector
		}
	}
	return nil
}

func keywords() []Match {
	var words []string
	for tok := token.BREAK; tok.IsKeyword(); tok++ {
		words = append(words, tok.String())
	}
	return named(kindKeyword, words)
}

// named returns a match for each distinct name, sorted.
func named(kind string, names []string) []Match {
	return lists.Map(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) Match { return Match{Text: name, Kind: kind} })
}

// filter keeps the matches that start with prefix or, if none does, those that
// would in another case, so that "x.ta" finds Tanh.
func filter(matches []Match, prefix string) []Match {
	var exact, folded []Match
	for _, match := range matches {
		if strings.HasPrefix(match.Text, prefix) {
			exact = append(exact, match)
		} else if len(match.Text) >= len(prefix) && strings.EqualFold(match.Text[:len(prefix)], prefix) {
			folded = append(folded, match)
		}
	}
	if exact == nil {
		return folded
	}
	return exact
}

func kindOf(obj types.Object) string {
	switch obj := obj.(type) {
	case *types.PkgName:
		return kindModule
	case *types.TypeName:
		return kindType
	case *types.Const, *types.Nil:
		return kindConstant
	case *types.Builtin:
		return kindFunction
	case *types.Func:
		if obj.Signature().Recv() != nil {
			return kindMethod
		}
		return kindFunction
	case *types.Var:
		if obj.IsField() {
			return kindField
		}
	}
	return kindVariable
}
