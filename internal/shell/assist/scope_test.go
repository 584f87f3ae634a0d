package assist

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"
)

// The libraries have no parameter names or comments, like those that a session
// gets from reflection.
var librarySources = map[string]string{
	"strings": `package strings
		type Builder struct{ buf []byte }
		func (*Builder) Grow(int)
		func (*Builder) Len() int
		func (*Builder) grow(int)
		func Repeat(string, int) string
		func Replace(string, string, string, int) string
		func explode()`,
	"math/rand/v2": "package rand; func IntN(int) int",
	"math/rand":    "package rand; func Intn(int) int",
	"sync":         "package sync; type Mutex struct{}; func (*Mutex) Lock()",
	"net/http":     "package http; type Request struct{ Method string }; const StatusOK = 200",
	"x.test/tensor": `package tensor
		type Tensor struct{ data []float32 }
		func Ones(...int) *Tensor
		func (*Tensor) Add(any) *Tensor
		func (*Tensor) Tanh() *Tensor
		func (*Tensor) Take() (*Tensor, error)`,
}

var sessionSources = map[string]string{
	"import":     `import ("x.test/tensor"; "strings"; "sync"; "net/http")`,
	"x":          "var x *tensor.Tensor",
	"xs":         "var xs map[string][]*tensor.Tensor",
	"b":          "var b strings.Builder",
	"request":    "// request is the last one.\nvar request *http.Request",
	"limit":      "const limit = 1 << 4 // in steps",
	"größe":      "var größe int",
	"point":      "// A point is a place.\ntype point struct {\n\tx, y int // in pixels\n}",
	"point.move": "// move shifts p.\nfunc (p *point) move(by int) { p.x += by }",
	"shape":      "type shape struct {\n\t*point\n\tsync.Mutex\n\tname string\n}",
	"origin":     "// origin returns a corner.\nfunc origin(scale int) point {\n\treturn point{}\n}",
	"box":        "type box[T any] struct{ item T }",
}

type fakeScope struct {
	pkg       *types.Package
	libraries map[string]*types.Package
}

func newScope(t *testing.T) *fakeScope {
	t.Helper()
	s := &fakeScope{libraries: map[string]*types.Package{}}
	check := func(path, source string) *types.Package {
		fset := token.NewFileSet()
		file, err := parser.ParseFile(fset, "", source, 0)
		if err != nil {
			t.Fatal(err)
		}
		config := types.Config{Importer: importerFunc(func(path string) (*types.Package, error) { return s.libraries[path], nil })}
		pkg, err := config.Check(path, fset, []*ast.File{file}, nil)
		if err != nil {
			t.Fatal(err)
		}
		return pkg
	}
	for path, source := range librarySources {
		s.libraries[path] = check(path, source)
	}
	source := "package main\n" + sessionSources["import"]
	for name, decl := range sessionSources {
		if name != "import" {
			source += "\n" + decl
		}
	}
	s.pkg = check("main", source)
	return s
}

func (s *fakeScope) Package() *types.Package   { return s.pkg }
func (s *fakeScope) Source(name string) string { return sessionSources[name] }

func (*fakeScope) Dir(*types.Package) string { return "" }

func (s *fakeScope) PackageNames() []string {
	return []string{"tensor", "strings", "sync", "http", "rand"}
}

func (s *fakeScope) ImportPaths() []string {
	return []string{"math/rand/v2", "math/rand", "strings"}
}

func (s *fakeScope) Import(name string) *types.Package {
	if path, ok := map[string]string{"tensor": "x.test/tensor", "rand": "math/rand/v2", "http": "net/http"}[name]; ok {
		name = path
	}
	return s.libraries[name]
}

func (s *fakeScope) Magics() []Magic {
	magic := func(usage, summary string, a Argument) Magic {
		return Magic{strings.Fields(usage)[0], usage, usage + "\n\n" + summary, func([]string) Argument { return a }}
	}
	return []Magic{
		magic("%mem [--json | auto on|off]", "Shows memory.", Argument{[]string{"--json", "auto", "on", "off"}, Variable}),
		magic("%%time", "Times the cell.", Argument{}),
		magic("%time STATEMENT", "Times a statement.", Argument{Operand: Code}),
		magic("%del NAME...", "Deletes variables.", Argument{Operand: Definition}),
		magic("%run FILE", "Runs a script.", Argument{Operand: File}),
		magic("%help [MAGIC]", "Explains.", Argument{Operand: MagicName}),
		magic("%%writefile [-a] FILE", "Writes the cell.", Argument{[]string{"-a"}, File}),
		magic("! COMMAND", "Runs a command.", Argument{Operand: File}),
	}
}

// cutCursor removes the ‸ from code and returns its offset, by default the end.
func cutCursor(marked string) (code string, cursor int) {
	before, after, _ := strings.Cut(marked, "‸")
	return before + after, len(before)
}
