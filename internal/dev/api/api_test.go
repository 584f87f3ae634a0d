package api

import (
	"flag"
	"fmt"
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"
)

var promise = flag.Bool("promise", false, "add the new names to promised.txt")

const module = "github.com/gox-notebook/gox/"

// publicPackages loads every package that another module can import.
func publicPackages(t *testing.T, mode packages.LoadMode) []*packages.Package {
	all, err := packages.Load(&packages.Config{Mode: packages.NeedName}, module+"...")
	if err != nil {
		t.Fatal(err)
	}
	var paths []string
	for _, p := range all {
		if p.Name != "main" && p.PkgPath+"/" != module && !slices.Contains(strings.Split(p.PkgPath, "/"), "internal") {
			paths = append(paths, p.PkgPath)
		}
	}
	public, err := packages.Load(&packages.Config{Mode: mode | packages.NeedName}, paths...)
	if err != nil || len(public) == 0 || packages.PrintErrors(public) > 0 {
		t.Fatalf("loaded %d packages: %v", len(public), err)
	}
	return public
}

func TestPromisesAreKept(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs the compiler")
	}
	offered := magics(t)
	for _, p := range publicPackages(t, packages.NeedTypes) {
		offered = append(offered, declarations(p.Types)...)
	}
	content, err := os.ReadFile("promised.txt")
	if err != nil {
		t.Fatal(err)
	}
	promised := strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' || r == '\r' })
	for _, line := range promised {
		if !slices.Contains(offered, line) {
			t.Errorf("promised, but gone or changed: %s", line)
		}
	}
	for _, line := range offered {
		switch {
		case slices.Contains(promised, line):
		case *promise:
			promised = append(promised, line)
		default:
			t.Errorf("new; unexport it, or promise it for good with -promise: %s", line)
		}
	}
	if *promise {
		slices.Sort(promised)
		if err := os.WriteFile("promised.txt", []byte(strings.Join(promised, "\n")+"\n"), 0o666); err != nil {
			t.Fatal(err)
		}
	}
}

// magics reads the manual's page, which is generated from their records.
func magics(t *testing.T) (lines []string) {
	page, err := os.ReadFile("../../../docs/magics.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile("(?m)^(?:#+|\\|) `(%%?\\w+)").FindAllSubmatch(page, -1) {
		lines = append(lines, "magic "+string(match[1]))
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}

// declarations spells what users' code can depend on, and so leaves out the names of parameters.
func declarations(p *types.Package) (lines []string) {
	add := func(format string, args ...any) {
		lines = append(lines, strings.TrimPrefix(p.Path(), module)+" "+fmt.Sprintf(format, args...))
	}
	for _, name := range p.Scope().Names() {
		switch object := p.Scope().Lookup(name); {
		case !object.Exported():
		case is[*types.Const](object):
			add("const %s %s = %s", name, spell(p, object.Type()), object.(*types.Const).Val().ExactString())
		case is[*types.TypeName](object):
			if fields, ok := object.Type().Underlying().(*types.Struct); ok {
				add("type %s struct", name)
				for field := range fields.Fields() {
					if field.Exported() {
						add("field %s.%s %s", name, field.Name(), spell(p, field.Type()))
					}
				}
			} else {
				add("type %s %s", name, spell(p, object.Type().Underlying()))
			}
			onValues := types.NewMethodSet(object.Type())
			for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
				if m := method.Obj(); m.Exported() && onValues.Lookup(m.Pkg(), m.Name()) != nil {
					add("method %s.%s %s", name, m.Name(), spell(p, m.Type()))
				} else if m.Exported() {
					add("method *%s.%s %s", name, m.Name(), spell(p, m.Type()))
				}
			}
		default:
			add("%s %s", name, spell(p, object.Type()))
		}
	}
	return lines
}

func is[T types.Object](object types.Object) bool {
	_, ok := object.(T)
	return ok
}

func spell(in *types.Package, t types.Type) string {
	if signature, ok := t.(*types.Signature); ok {
		t = types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
	}
	return types.TypeString(t, func(p *types.Package) string {
		if p == in {
			return ""
		}
		return strings.TrimPrefix(p.Path(), module)
	})
}

func unnamed(tuple *types.Tuple) *types.Tuple {
	var list []*types.Var
	for v := range tuple.Variables() {
		list = append(list, types.NewParam(token.NoPos, nil, "", v.Type()))
	}
	return types.NewTuple(list...)
}

func TestEverythingPublicIsDocumented(t *testing.T) {
	for _, p := range publicPackages(t, packages.NeedFiles) {
		paths, _ := filepath.Glob(filepath.Join(p.Dir, "*.go"))
		fset := token.NewFileSet()
		var files []*ast.File
		for _, path := range paths {
			file, err := parser.ParseFile(fset, path, nil, parser.ParseComments)
			if err != nil {
				t.Fatal(err)
			}
			files = append(files, file)
		}
		page, err := doc.NewFromFiles(fset, files, p.PkgPath)
		if err != nil {
			t.Fatal(err)
		}
		if !slices.ContainsFunc(page.Examples, func(e *doc.Example) bool { return e.Output != "" }) {
			t.Errorf("%s has no example that runs", p.PkgPath)
		}
		comments := map[string]string{"the package": page.Doc}
		funcs, values := page.Funcs, slices.Concat(page.Consts, page.Vars)
		for _, typ := range page.Types {
			comments[typ.Name] = typ.Doc
			funcs, values = slices.Concat(funcs, typ.Funcs, typ.Methods), slices.Concat(values, typ.Consts, typ.Vars)
		}
		for _, f := range funcs {
			comments[f.Recv+" "+f.Name] = f.Doc
		}
		for _, v := range values {
			comments[v.Names[0]] = v.Doc
		}
		for name, comment := range comments {
			if comment == "" {
				t.Errorf("%s: %s has no doc comment", p.PkgPath, name)
			}
		}
	}
}
