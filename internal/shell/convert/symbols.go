package convert

import (
	"fmt"
	"go/token"
	"go/types"
	"regexp"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/lang/engine"
)

type kind int

const (
	packageKind kind = iota
	typeKind
	constantKind
	variableKind
	functionKind // with all its versions
	methodKind   // likewise
	versionKind
	helperKind
	localKind // a variable of main's that no cell wrote
)

// A symbol is something that has a name at the top of the program, or of main.
type symbol struct {
	kind   kind
	wanted string
	name   string // once given
	at     token.Position
	mark   string
	again  bool // its name had another meaning
	doubt  *doubt
	// declaration is that of a type, a constant, a version or a helper.
	declaration *declaration

	path      string // of a package
	qualifies bool   // the package is named where the cells did not name it

	methods    map[string]*symbol // of a type: those that it has now
	boxed      *token.Position    // where one of its values first went into an interface
	nameShown  *token.Position    // where its name is printed
	embeddedAt *token.Position

	*variable
	*function
	of *symbol // a version's function, or a method's type
}

// A doubt is a line after which a cell may have stopped, so that what follows may or may not be defined.
type doubt struct {
	at   token.Position
	cell *cellState
}

// A reference is one use of a symbol.
type reference struct {
	*symbol
	at token.Position
	// lasts is set in a func literal that may be kept, and escapes if a function is not just called.
	lasts, escapes bool
	background     bool // it is in a go statement
	// assigns is set if it gives a variable a value without reading it, and defines if by var or :=.
	assigns, defines bool
	// versions are those of a function that it can reach, or if none, the one that it was written for.
	versions   []*symbol
	writtenFor *symbol
}

// target returns the symbol whose name stands for r.
func (r *reference) target() *symbol {
	switch {
	case r.kind != functionKind || r.switches:
		return r.symbol
	case len(r.versions) > 0:
		return r.versions[0]
	}
	return r.writtenFor
}

// A table has the symbols. Text refers to one by a mark: a number between two
// NULs, which no Go source can hold. With an @, the number is a position's.
type table struct {
	symbols   []*symbol // in the order of their definitions
	marks     []*reference
	positions []token.Position

	byObject     map[types.Object]*symbol
	bySlot       map[*engine.Slot]*symbol
	byName       map[string]*symbol // the latest type, constant or generic
	packages     map[[2]string]*symbol
	helpers      map[string]*symbol
	blankImports map[string]bool
	// words has every identifier in the cells, inner those that their functions
	// and blocks declare, and predeclared those of Go's own that the program uses.
	words, inner, predeclared map[string]bool
}

func newTable() table {
	return table{
		byObject: map[types.Object]*symbol{}, bySlot: map[*engine.Slot]*symbol{}, byName: map[string]*symbol{},
		packages: map[[2]string]*symbol{}, helpers: map[string]*symbol{}, blankImports: map[string]bool{},
		words: map[string]bool{}, inner: map[string]bool{}, predeclared: map[string]bool{},
	}
}

var markPattern = regexp.MustCompile("\x00@?[0-9]+\x00")

func (t *table) markOf(r *reference) string {
	t.marks = append(t.marks, r)
	return fmt.Sprintf("\x00%d\x00", len(t.marks)-1)
}

// referenceOf returns nil for the mark of a position.
func (t *table) referenceOf(mark string) *reference {
	if i, err := strconv.Atoi(strings.Trim(mark, "\x00")); err == nil {
		return t.marks[i]
	}
	return nil
}

// from marks text as the user's, from a position.
func (t *table) from(at token.Position, text string) string {
	t.positions = append(t.positions, at, token.Position{})
	return fmt.Sprintf("\x00@%d\x00%s\x00@%d\x00", len(t.positions)-2, text, len(t.positions)-1)
}

// identity is equal for texts that are the same code, about the same symbols.
func (t *table) identity(text string) string {
	return markPattern.ReplaceAllStringFunc(text, func(mark string) string {
		if r := t.referenceOf(mark); r != nil {
			return r.mark
		}
		return ""
	})
}

func (t *table) newSymbol(kind kind, name string, at token.Position) *symbol {
	s := &symbol{kind: kind, wanted: name, at: at}
	s.mark = t.markOf(&reference{symbol: s})
	t.symbols = append(t.symbols, s)
	return s
}

func (t *table) newLocal(name string) *symbol { return t.newSymbol(localKind, name, token.Position{}) }

// use returns the text that stands for s, which is no function.
func (s *symbol) use() string { return s.mark }

func (t *table) packageNamed(path, name string) *symbol {
	key := [2]string{path, name}
	if t.packages[key] == nil {
		t.packages[key] = t.newSymbol(packageKind, name, token.Position{})
		t.packages[key].path = path
	}
	return t.packages[key]
}

var wordPattern = regexp.MustCompile(`[A-Za-z_]\w*\.?`)

// notePredeclared keeps the cells' names from hiding those of Go's own in made-up text.
func (t *table) notePredeclared(text string) {
	for _, word := range wordPattern.FindAllString(text, -1) {
		if types.Universe.Lookup(word) != nil {
			t.predeclared[word] = true
		}
	}
}

// code is Sprintf for made-up Go. The format may name the helpers, and the packages that their file imports.
func (c *converter) code(format string, args ...any) string {
	return fmt.Sprintf(c.marked(format), args...)
}

func (c *converter) marked(text string) string {
	c.notePredeclared(text)
	return wordPattern.ReplaceAllStringFunc(text, func(word string) string {
		name, qualifies := strings.CutSuffix(word, ".")
		if path := helperFile().imports[name]; qualifies && path != "" {
			return c.packageNamed(path, name).use() + "."
		}
		text, isHelper := helperFile().functions[word]
		if !isHelper {
			return word
		}
		if c.helpers[word] == nil {
			s := c.newSymbol(helperKind, word, token.Position{})
			c.helpers[word] = s
			s.declaration = &declaration{text: c.marked(text)}
		}
		return c.helpers[word].use()
	})
}
