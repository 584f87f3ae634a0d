package modules

import (
	"cmp"
	"errors"
	"fmt"
	"go/build"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"

	"github.com/gox-notebook/gox/internal/base/lists"
)

// Without the go command, gox chooses no version. A go.mod that go build accepts
// lists the one in use, and whatever else could have a say is an error.

func needsGo(reason string) error {
	return errors.New(reason + ", which only the go command can follow; put it on the PATH")
}

// findAlone is Find without the go command.
func (b *Build) findAlone(path string) (*Package, error) {
	if b.GoWork != "" {
		return nil, needsGo("there is a go.work")
	}
	file, err := b.ReadGoMod()
	if err != nil {
		return nil, err
	}
	var found []*Package
	for _, m := range providers(file, path) {
		root, source, err := b.locate(file, m)
		if err != nil {
			return nil, err
		}
		dir := filepath.Join(root, filepath.FromSlash(path[len(m.Path):]))
		if !hasGoFiles(dir) || len(findUp(dir, "go.mod")) > len(filepath.Join(root, "go.mod")) {
			continue
		}
		found = append(found, &Package{Path: path, Dir: dir, GoVersion: "go" + cmp.Or(source.language, defaultGo), Mutable: source.mutable})
	}
	switch len(found) {
	case 0:
		return nil, b.notFound(path)
	case 1:
		return found[0], nil
	}
	return nil, fmt.Errorf("it is ambiguous: both %s and %s have it", found[0].Dir, found[1].Dir)
}

func (b *Build) notFound(path string) error {
	var named []module.Version
	if file, err := b.ReadGoMod(); err == nil {
		named = providers(file, path)
	}
	switch {
	case len(named) > 0 && named[0].Version == "":
		return fmt.Errorf("module %s has no such package", named[0].Path)
	case len(named) > 0 && isFile(filepath.Join(b.Dir, "vendor", "modules.txt")):
		return errors.New("it is not in vendor/; import it in one of the module's Go files, and run: go mod vendor")
	case len(named) > 0:
		return fmt.Errorf("module %v has no such package; if another has, run: %%get %s", named[0], path)
	case IsStandard(path):
		return errNotStandard
	}
	return fmt.Errorf("no module in go.mod provides it; run: %%get %s", path)
}

// Mentions reports whether go.mod names a module that could have a package, or else may.
func (b *Build) Mentions(path string) bool {
	if b.Dir == "" || b.GoWork != "" {
		return b.Dir != ""
	}
	file, err := b.ReadGoMod()
	return err != nil || len(providers(file, path)) > 0
}

// required returns where go.mod says that a module comes from, or nothing.
func (b *Build) required(path string) module.Version {
	if file, err := b.ReadGoMod(); err == nil {
		if m, ok := lists.Find(providers(file, path), func(m module.Version) bool { return m.Path == path }); ok {
			source, _ := replaced(file, m)
			return source
		}
	}
	return module.Version{}
}

// ReadGoMod parses the module's go.mod.
func (b *Build) ReadGoMod() (*modfile.File, error) {
	name := cmp.Or(b.flags["modfile"], b.GoMod)
	content, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return modfile.Parse(name, content, nil)
}

// providers lists the modules that could have a package. The main one has no version.
func providers(file *modfile.File, path string) []module.Version {
	all := lists.Map(file.Require, func(r *modfile.Require) module.Version { return r.Mod })
	if file.Module != nil {
		all = append(all, module.Version{Path: file.Module.Mod.Path})
	}
	return lists.Filter(all, func(m module.Version) bool { return Within(path, m.Path) })
}

// replaced returns where a module's source comes from: itself, another module, or a folder, which has no version.
func replaced(file *modfile.File, m module.Version) (module.Version, error) {
	for _, old := range []module.Version{m, {Path: m.Path}} {
		matching := lists.Filter(file.Replace, func(r *modfile.Replace) bool { return r.Old == old })
		if len(matching) > 1 {
			return m, needsGo(fmt.Sprintf("%v is replaced twice", old))
		} else if len(matching) == 1 {
			return matching[0].New, nil
		}
	}
	return m, nil
}

type origin struct {
	language string
	mutable  bool
}

// locate returns a module's folder.
func (b *Build) locate(file *modfile.File, m module.Version) (string, origin, error) {
	if m.Version == "" {
		return b.Dir, origin{language(file), true}, nil
	}
	source, err := replaced(file, m)
	if err != nil {
		return "", origin{}, err
	}
	if all, isUsed := b.Vendor(); isUsed {
		v, found := lists.Find(all, func(v Vendored) bool { return v.Version == m && v.Source == source })
		if !found {
			return "", origin{}, fmt.Errorf("vendor/ does not have %v as go.mod gives it; run: go mod vendor", m)
		}
		return v.Dir, origin{v.Language, true}, nil
	}
	dir := source.Path
	if source.Version != "" {
		first, _, _ := strings.Cut(cmp.Or(setting("GOPATH"), build.Default.GOPATH), string(filepath.ListSeparator))
		// go.mod has been parsed, so both are valid; a failure would read as not downloaded.
		path, _ := module.EscapePath(source.Path)
		version, _ := module.EscapeVersion(source.Version)
		dir = filepath.Join(cmp.Or(setting("GOMODCACHE"), filepath.Join(first, "pkg", "mod")), path+"@"+version)
	} else if !filepath.IsAbs(dir) {
		dir = filepath.Join(b.Dir, dir)
	}
	if _, err := os.Stat(dir); err != nil && source.Version == "" {
		return "", origin{}, err
	} else if err != nil {
		return "", origin{}, fmt.Errorf("%v is not downloaded; run: go mod download", m)
	}
	content, _ := os.ReadFile(filepath.Join(dir, "go.mod")) // it may be older than modules
	own, _ := modfile.ParseLax("go.mod", content, nil)
	return dir, origin{language(own), source.Version == ""}, nil
}

func language(file *modfile.File) string {
	if file == nil || file.Go == nil {
		return ""
	}
	return file.Go.Version
}

func hasGoFiles(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) == ".go" })
}
