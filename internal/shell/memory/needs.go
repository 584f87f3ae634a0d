package memory

import (
	"go/token"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"github.com/gox-notebook/gox/internal/base/walk"
	"github.com/gox-notebook/gox/internal/lang/cell"
)

// An Attempt is the code that was running when memory ran out.
type Attempt struct {
	Cell    []cell.Source    // the running cell, if any, and then the files that it has run
	Since   uint64           // buffers with higher IDs were made since it started
	Running []token.Position // the failing line, and those that started the goroutines
}

// needs is what running a cell again may use of the session. When in doubt, it does.
type needs struct {
	*Inspector
	variables map[string]cell.Variable
	read      map[string]bool // the present value may be used
	mentioned map[string]bool // the name must stay declared
	replaced  map[string]bool // the cell has given it a new value by now
	sources   map[token.Position][]cell.Statement
}

// needsOf follows an attempt's code. failed is the line that its top level had reached, if known.
func (in *Inspector) needsOf(attempt Attempt, variables []cell.Variable, failed token.Position) *needs {
	n := &needs{
		Inspector: in, variables: map[string]cell.Variable{}, sources: map[token.Position][]cell.Statement{},
		read: map[string]bool{}, mentioned: map[string]bool{}, replaced: map[string]bool{},
	}
	for _, v := range variables {
		n.variables[v.Name] = v
	}
	for _, at := range attempt.Running {
		n.followAt(at)
	}
	var declarations []cell.Statement
	reached := false
	for _, source := range attempt.Cell {
		for _, s := range cell.Statements(source) {
			if s.Declaration {
				declarations = append(declarations, s)
				continue
			}
			n.follow(s)
			// What was replaced before the failure has the value that the failing line saw.
			reached = reached || s.Covers(failed)
			for _, name := range s.Replaces {
				n.replaced[name], n.mentioned[name] = n.replaced[name] || reached, true
			}
		}
	}
	for _, s := range declarations { // the scope has yet to get those after a magic
		n.follow(s)
	}
	return n
}

func (n *needs) follow(s cell.Statement) {
	for _, name := range s.Assigns {
		n.mentioned[name] = true
	}
	for _, name := range s.Reads {
		n.use(name)
	}
}

func (n *needs) followAt(at token.Position) {
	source, ok := n.SourceAt(at)
	if !ok {
		return
	}
	start := source.Position(0)
	if n.sources[start] == nil {
		n.sources[start] = cell.Statements(source)
	}
	for _, s := range n.sources[start] {
		if s.Covers(at) {
			n.follow(s)
		}
	}
}

func (n *needs) use(name string) {
	if n.mentioned[name] = true; n.read[name] || n.replaced[name] {
		return
	}
	n.read[name] = true
	for _, s := range n.Declared(name) {
		n.follow(s)
	}
	v, ok := n.variables[name]
	if !ok {
		return
	}
	// A value can be called on: the funcs in it, and the methods of the types in it.
	var names []string
	funcs := map[token.Position]bool{}
	finder := walk.Finder{Met: func(t reflect.Type) {
		if t.PkgPath() == "main" {
			names = append(names, t.Name()[:strings.IndexFunc(t.Name()+"[", endsName)])
		}
	}}
	finder.Captured = func(f func()) ([]string, []any) {
		funcs[n.Position(f)] = true
		return n.Captured(f)
	}
	searcher(finder)(v.Value)
	for at := range funcs {
		n.followAt(at)
	}
	for _, name := range append(names, n.hiddenIn(v)...) {
		n.use(name)
	}
}

func endsName(r rune) bool { return r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// hiddenIn returns, for a func that no cell wrote, such as an iterator, the names that
// it was made from. A search cannot see what it has kept of them.
func (in *Inspector) hiddenIn(v cell.Variable) []string {
	if v.Value.Kind() != reflect.Func || v.Value.IsNil() {
		return nil
	}
	if _, written := in.SourceAt(in.Position(walk.FuncOf(v.Value))); written {
		return nil
	}
	for count := in.Cells(); count > 0; count-- {
		if source, _ := in.Source(count); strings.Contains(source.Text, v.Name) {
			for _, s := range slices.Backward(cell.Statements(source)) {
				if slices.Contains(s.Replaces, v.Name) {
					return s.Reads
				}
			}
		}
	}
	return nil
}
