package session

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/tools/txtar"
)

const workspace = `
-- app/go.mod --
module example.com/app
go 1.26
require (
	example.com/Cached v1.2.0
	example.com/absent v1.0.0
	example.com/old v0.0.0
)
replace example.com/old => ../old
-- app/shapes/shapes.go --
package shapes

import (
	"fmt"

	cached "example.com/Cached/v"
)

var Made int

func init() { fmt.Println("loading shapes") }

type Shape interface{ Area() int; sealed() }

type Square struct{ side int }

func New(side int) *Square   { Made++; return &Square{side} }
func (s *Square) Area() int  { return s.side * s.side * cached.One }
func (s *Square) sealed()    {}
func Fail()                  { panic("in the library") }

type Box[T any] struct{ items []T }

func (b *Box[T]) Put(v T) int { b.items = append(b.items, v); return count(len(b.items)) }
func count(n int) int          { return n + Made }
-- app/yaml.v3/yaml.go --
package yaml

type Node struct{ Kids map[string][]*Node }
type Kind int
type List[T any] []T

func (*Node) Walk(func(Kind) Node) {}

var Values = []any{Node{}.Kids, Kind(0), &Node{}, new(Node).Walk, List[Node]{}, struct{ K [1]Kind }{}}
-- app/tally/tally.go --
package tally

import "example.com/old"

var total int

func Add() int { total += old.Last(); return total }

func Same[T any](v T) T { return func(v T) T { return v }(v) }
-- app/adds/adds.go --
package adds

import "example.com/app/tally"

func Add() int { return tally.Same(0) + tally.Add() }
-- app/named/named.go --
package named

import _ "embed"

//go:embed name.txt
var Name string
-- app/named/name.txt --
embedded
-- app/fast/fast.go --
package fast

func Add(a, b int) int
-- app/native/native.go --
package native

import "C"
-- app/broken/broken.go --
package broken

var X int = "x"
-- app/uses/uses.go --
package uses

import _ "example.com/app/fast"
-- old/go.mod --
module example.com/old
go 1.21
-- old/old.go --
package old

func Last() int {
	var fs []func() int
	for i := 0; i < 2; i++ {
		fs = append(fs, func() int { return i })
	}
	return fs[0]()
}
-- cache/example.com/!cached@v1.2.0/v/v.go --
package v

var One = 1
`

// enter makes a folder of an archive's files the current one.
func enter(t *testing.T, archive string) (root string) {
	root = t.TempDir()
	files, err := txtar.FS(txtar.Parse([]byte(archive)))
	if err != nil {
		t.Fatal(err)
	}
	if err := os.CopyFS(root, files); err != nil {
		t.Fatal(err)
	}
	t.Chdir(root)
	return root
}

func TestImportsFromTheCurrentModule(t *testing.T) {
	root := enter(t, workspace)
	t.Setenv("PATH", "") // no toolchain
	t.Setenv("GOMODCACHE", filepath.Join(root, "cache"))
	n := newNotebook(t, Options{NoMemoryLine: true})

	n.expect(`import "example.com/app/shapes"`, "CompileError: cell 1:1:8: cannot import ...: there is no go.mod in or above ...\n......")
	n.expect("%cd app\nimport \"example.com/app/shapes\"\nundefined", "...app\nCompileError: cell 2:3:1: undefined: undefined\n......")
	n.expect(`import "example.com/app/shapes"; var s shapes.Shape = shapes.New(3); box := &shapes.Box[string]{}`, "loading shapes")
	n.expect(`import "example.com/app/shapes"; shapes.New(2); fmt.Println(s.Area(), shapes.Made)`, "9 2")
	n.expect(`box.Put("a")`, "=> 3")
	n.expect(`shapes.Fail()`, "Panic: cell 6:1: in the library\n  at ...shapes.go:20, in shapes.Fail\n  at cell 6:1\n......")
	n.expect(`import "example.com/old"; old.Last()`, "=> 2") // its go.mod asks for one variable a loop
	n.expect(`import "example.com/app/named"; named.Name == "embedded\n"`, "=> true")
	n.expect(`import "example.com/app/yaml.v3"; for _, v := range append(yaml.Values, []yaml.List[int]{}) { fmt.Printf("%T\n", v) }`,
		"map[string][]*yaml.Node\nyaml.Kind\n*yaml.Node\nfunc(func(yaml.Kind) yaml.Node)\n"+
			"yaml.List[example.com/app/yaml...v3.Node]\nstruct { K [1]yaml.Kind }\n[]yaml.List[int]")
	n.expect(`fmt.Println(reflect.TypeFor[yaml.Node]().PkgPath(), reflect.TypeFor[yaml.Node]().Name())`, "example.com/app/yaml.v3 Node")
	// A literal in a generic must not bring a second copy of its package.
	n.expect(`import ("example.com/app/tally"; "example.com/app/adds"); fmt.Println(tally.Same(tally.Add()), adds.Add(), tally.Add())`, "2 4 6")

	for path, why := range map[string]string{
		"example.com/app/fast":   "...fast.go:3:1: Add is written in assembly ...",
		"example.com/app/uses":   "...could not import example.com/app/fast: ...assembly...",
		"example.com/app/native": "it needs cgo...",
		"example.com/app/broken": `...broken.go:3:13: cannot use "x" ...`,
		"example.com/app/none":   "module example.com/app has no such package",
		"example.com/absent":     "example.com/absent@v1.0.0 is not downloaded; run: go mod download",
		"example.com/unknown":    "no module in go.mod provides it; run: %get example.com/unknown",
		"nosuch":                 "it is not among the standard packages ...",
	} {
		n.expect("fmt.Println(`ran`)\nimport \""+path+`"`, `CompileError: cell ...:2:8: cannot import "`+path+`": `+why+"\n......")
	}
}

const versions = `
-- go.mod --
module x.test/app
go 1.26
require x.test/lib v1.0.0
replace x.test/lib => ./general
replace x.test/lib v1.0.0 => ./exact
-- own/own.go --
package own

import ("x.test/lib"; "github.com/gox-notebook/gox/tensor")

func Origin() string { return lib.Origin + tagged }
func One() float64   { return tensor.Ones(1).Item() }
-- own/on.go --
//go:build mine

package own

const tagged = ", tagged"
-- own/off.go --
//go:build !mine

package own

const tagged = ""
-- general/go.mod --
module x.test/lib
-- general/lib.go --
package lib

const Origin = "general"
-- exact/go.mod --
module x.test/lib
-- exact/lib.go --
package lib

const Origin = "exact"
`

func TestImportsAreWhatGoBuildUses(t *testing.T) {
	for name, path := range map[string]string{"with go": os.Getenv("PATH"), "without": ""} {
		t.Run(name, func(t *testing.T) {
			enter(t, versions)
			t.Setenv("PATH", path)
			t.Setenv("GOFLAGS", "-tags=mine")
			n := newNotebook(t, Options{NoMemoryLine: true})
			const use = `import "x.test/app/own"; fmt.Println(own.Origin(), own.One())`
			n.expect(use, "exact, tagged 1")
			n.expect(use, "exact, tagged 1")

			require := func(lines string) {
				n.expect("%%writefile go.mod\nmodule x.test/app\ngo 1.26\n"+lines, "......")
			}
			require("require x.test/lib v1.0.0\nreplace x.test/lib => ./general")
			n.expect("own.Origin()", "=> exact, tagged")
			n.expect(use, "general, tagged 1")
			require("require x.test/lib v1.0.0\nreplace x.test/lib => ./gone")
			n.expect(use, "CompileError: ...gone...\n......")
			n.expect("%cd ..\n"+use, "......\ngeneral, tagged 1")
		})
	}
}

const edited = `
-- go.mod --
module x.test/app
go 1.26
-- base/base.go --
package base

var Factor = 2
-- model/model.go --
package model

import "x.test/app/base"

type Net struct{ Bias int }

// Forward is documented.
func (n Net) Forward(x int) int { return base.Factor*x + n.Bias }
-- other/other.go --
package other

var Calls int
`

func TestAnEditedPackageIsDefinedAgain(t *testing.T) {
	enter(t, edited)
	t.Setenv("PATH", "")
	n := newNotebook(t, Options{NoMemoryLine: true})
	setBase := func(text string) { n.expect("%%writefile base/base.go\npackage base\n"+text, "wrote ...") }
	n.expect(`import ("x.test/app/model"; "x.test/app/other"; . "x.test/app/base")
		type Pair struct{ A, B model.Net }
		func score(p Pair) int { return p.A.Forward(10) }
		func fresh() int { return score(Pair{}) + Factor }
		old := Pair{A: model.Net{Bias: 1}}
		other.Calls++
		fresh()`, "=> 22")
	if text, _ := n.Inspect("old.A.Forward", 13, 0); !strings.Contains(text, "Forward is documented.") {
		t.Errorf("got the help %q", text)
	}

	setBase("var Factor = 30")
	n.expect(`fmt.Println(fresh(), old.A.Forward(10), other.Calls)`, "330 21 1")
	n.expect(`score(old)`, "CompileError: ......")

	setBase("var Factor int = `text`")
	n.expect(`other.Calls`, "=> 1\nwarning: x.test/app/base no longer compiles: ...\nwarning: x.test/app/model no longer compiles: ...")
	n.expect(`other.Calls`, "=> 1")
	n.expect(`model.Net{}`, "CompileError: ...x.test/app/model no longer compiles: ...base.go:2:18: ......")
	setBase("var Factor = 400")
	n.expect(`fresh()`, "=> 4400")

	setBase("var Factor = 400 // and so\nvar _ = undefined")
	n.expect(`kept := Pair{}`, "......")
	setBase("var Factor = 400")
	n.expect(`fmt.Println(score(kept), fresh())`, "4000 4400")
}

func TestEveryBuiltInPackageImports(t *testing.T) {
	n := newNotebook(t, Options{NoMemoryLine: true})
	paths := n.scope.ImportPaths()
	if len(paths) < 150 {
		t.Errorf("only %d packages are built in", len(paths))
	}
	for _, path := range paths {
		n.expect(`import _ "`+path+`"`, "")
	}
}
