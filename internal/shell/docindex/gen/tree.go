package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/tools/go/packages"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/shell/docindex/entries"
)

// A tree is a module's source, or the standard library's.
type tree struct {
	dir      string
	patterns []string
	skip     []string // packages to leave out, with those beneath them
}

// index returns the entries of every public package, by import path. An
// internal type that has a public alias is indexed too, under its own package,
// because that is where reflection says its methods live.
func (t tree) index() (map[string]entries.Package, error) {
	// One fixed platform, so that every machine makes the same index.
	env := append(os.Environ(), "GOOS=linux", "GOARCH=amd64", "CGO_ENABLED=0", "GOWORK=off", "GOFLAGS=-tags=")
	loaded, err := packages.Load(&packages.Config{Mode: packages.NeedName | packages.NeedFiles, Dir: t.dir, Env: env}, t.patterns...)
	if err != nil {
		return nil, err
	}
	all, index := map[string]entries.Package{}, map[string]entries.Package{}
	var aliased []qualifiedName
	for _, pkg := range loaded {
		within := func(skipped string) bool { return strings.HasPrefix(pkg.PkgPath+"/", skipped+"/") }
		if pkg.Name == "main" || len(pkg.GoFiles) == 0 || slices.ContainsFunc(t.skip, within) {
			continue
		}
		fset := token.NewFileSet()
		files := lists.Map(pkg.GoFiles, func(name string) *ast.File {
			return errs.Must(parser.ParseFile(fset, name, nil, parser.ParseComments))
		})
		targets := lists.FlatMap(files, aliasTargets) // before go/doc strips the files
		if all[pkg.PkgPath] = entries.Read(fset, files, pkg.PkgPath); !isInternal(pkg.PkgPath) {
			index[pkg.PkgPath], aliased = all[pkg.PkgPath], append(aliased, targets...)
		}
	}
	for _, target := range aliased {
		if index[target.path] == nil && all[target.path] != nil {
			index[target.path] = entries.Package{}
		}
		for name, e := range all[target.path] {
			if owner, _, _ := strings.Cut(name, "."); owner == target.name {
				index[target.path][name] = e
			}
		}
	}
	return index, nil
}

func isInternal(path string) bool { return strings.Contains("/"+path+"/", "/internal/") }

type qualifiedName struct{ path, name string }

// aliasTargets returns the p.T of each exported "type A = p.T" in file.
func aliasTargets(file *ast.File) []qualifiedName {
	imports := map[string]string{}
	for _, spec := range file.Imports {
		importPath, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
		if spec.Name != nil {
			imports[spec.Name.Name] = importPath
		} else {
			imports[path.Base(importPath)] = importPath
		}
	}
	var targets []qualifiedName
	for node := range ast.Preorder(file) {
		spec, ok := node.(*ast.TypeSpec)
		if !ok || !spec.Assign.IsValid() || !spec.Name.IsExported() {
			continue
		}
		if target, ok := spec.Type.(*ast.SelectorExpr); ok {
			targets = append(targets, qualifiedName{imports[fmt.Sprint(target.X)], target.Sel.Name})
		}
	}
	return targets
}
