package main

import (
	"errors"
	"fmt"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/version"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A tree is a module's source, or the standard library's.
type tree struct {
	dir     string
	path    string   // the module's path; "" for the standard library
	skip    []string // top-level folders to leave out
	release string   // such as "go1.26"
}

// index returns the entries of every public package, by import path. An
// internal type that has a public alias is indexed too, under its own package,
// because that is where reflection says its methods live.
func (t tree) index() (map[string]entries, error) {
	packages := map[string]entries{}
	var aliased []qualifiedName
	err := fs.WalkDir(os.DirFS(t.dir), ".", func(folder string, d fs.DirEntry, err error) error {
		if err != nil || !d.IsDir() {
			return err
		}
		if folder != "." && t.isPrivate(folder) {
			return fs.SkipDir
		}
		found, aliases, err := t.indexFolder(folder)
		if found != nil {
			packages[path.Join(t.path, folder)] = found
			aliased = append(aliased, aliases...)
		}
		return err
	})
	if err != nil {
		return nil, err
	}

	for _, target := range aliased {
		folder, inTree := strings.CutPrefix(target.path, t.path)
		if !inTree || !slices.Contains(strings.Split(folder, "/"), "internal") {
			continue
		}
		found, _, err := t.indexFolder(folder)
		if err != nil {
			return nil, err
		}
		if packages[target.path] == nil {
			packages[target.path] = entries{}
		}
		for name, e := range found {
			if owner, _, _ := strings.Cut(name, "."); owner == target.name {
				packages[target.path][name] = e
			}
		}
	}
	return packages, nil
}

func (t tree) isPrivate(folder string) bool {
	name := path.Base(folder)
	if slices.Contains(t.skip, folder) || name == "internal" || name == "testdata" || name == "vendor" || name[0] == '.' || name[0] == '_' {
		return true
	}
	_, err := os.Stat(filepath.Join(t.dir, folder, "go.mod"))
	return err == nil // another module
}

// indexFolder returns nil for a folder with no importable package.
func (t tree) indexFolder(folder string) (entries, []qualifiedName, error) {
	// One fixed platform, so that every machine makes the same index.
	context := build.Context{GOOS: "linux", GOARCH: "amd64", Compiler: "gc"}
	for minor := 1; version.Compare(fmt.Sprint("go1.", minor), t.release) <= 0; minor++ {
		context.ReleaseTags = append(context.ReleaseTags, fmt.Sprint("go1.", minor))
	}
	pkg, err := context.ImportDir(filepath.Join(t.dir, folder), 0)
	if noGo := new(*build.NoGoError); errors.As(err, noGo) {
		return nil, nil, nil
	}
	if err != nil || pkg.IsCommand() || len(pkg.GoFiles) == 0 {
		return nil, nil, err
	}

	fset := token.NewFileSet()
	var files []*ast.File
	var aliases []qualifiedName
	for _, name := range pkg.GoFiles {
		file, err := parser.ParseFile(fset, filepath.Join(pkg.Dir, name), nil, parser.ParseComments)
		if err != nil {
			return nil, nil, err
		}
		files = append(files, file)
		aliases = append(aliases, aliasTargets(file)...)
	}
	found, err := indexPackage(fset, files, path.Join(t.path, folder))
	return found, aliases, err
}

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
