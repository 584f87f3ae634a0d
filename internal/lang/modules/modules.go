// Package modules finds a package's source from the current directory's module.
//
// It asks the go command. Where there is none, it reads go.mod, go.work and vendor/
// itself, and answers only if they settle the version.
//
// Invariants:
//   - It downloads nothing, and changes none of a module's files.
//   - It gives the source that "go build" would compile, or an error.
package modules

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"

	"golang.org/x/mod/module"
)

// A Package is where an import path leads.
type Package struct {
	Dir       string
	GoVersion string // of its module, such as "go1.22"
}

// defaultGo is the language of a module that names none. Its loops share their variables.
const defaultGo = "1.16"

// A Build is the current directory and environment, at one moment.
type Build struct {
	Tags []string

	flags  map[string]string // GOFLAGS
	listed map[string]listing
}

// A listing is what "go list" says of a package.
type listing struct {
	ImportPath, Dir string
	Module          *struct{ GoVersion string }
	Error           struct{ Err string }
}

// goFlag matches one word of GOFLAGS, which may be in quotes.
var goFlag = regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`)

// NewBuild returns a build with these tags and those in GOFLAGS.
func NewBuild(tags []string) *Build {
	b := &Build{flags: map[string]string{}, listed: map[string]listing{}}
	for _, word := range goFlag.FindAllString(setting("GOFLAGS"), -1) {
		name, value, _ := strings.Cut(strings.Trim(word, `'"`), "=")
		b.flags[strings.TrimLeft(name, "-")] = value
	}
	b.Tags = slices.Concat(tags, strings.Fields(strings.ReplaceAll(b.flags["tags"], ",", " ")))
	return b
}

// Find locates a package that is not built into gox.
func (b *Build) Find(path string) (Package, error) {
	if err := module.CheckImportPath(path); err != nil {
		return Package{}, err
	} else if b.flags["overlay"] != "" {
		return Package{}, errors.New("GOFLAGS has -overlay, which gox cannot follow")
	}
	w, err := b.readWorkspace()
	if err != nil {
		return Package{}, err
	}
	// Only the files are needed to refuse a path such as "all", which go list would take for a pattern.
	if _, err := exec.LookPath("go"); err != nil || len(w.providers(path)) == 0 && (len(w.mains) == 0 || IsStandard(path)) {
		return w.find(path)
	}
	if _, known := b.listed[path]; !known {
		if err := b.list(path); err != nil {
			return Package{}, err
		}
	}
	l := b.listed[path]
	if l.Dir != "" && l.Module != nil { // a fault in its files is found when they are read
		return Package{l.Dir, "go" + cmp.Or(l.Module.GoVersion, defaultGo)}, nil
	}
	// The go command would blame the settings that keep it from downloading.
	if _, err := w.find(path); err != nil {
		return Package{}, err
	}
	return Package{}, errors.New(oneLine(l.Error.Err))
}

// Mentions reports whether go.mod names a module that could have a package.
func (b *Build) Mentions(path string) bool {
	w, err := b.readWorkspace()
	return err != nil || len(w.providers(path)) > 0
}

// list asks about a package and all beneath it, which will be wanted next.
func (b *Build) list(path string) error {
	args := []string{"list", "-e", "-deps", "-json=ImportPath,Dir,Module,Error", "-tags=" + strings.Join(b.Tags, ",")}
	if b.flags["mod"] == "mod" {
		args = append(args, "-mod=readonly")
	}
	command := exec.Command("go", append(args, path)...)
	command.Env = append(os.Environ(), "GOPROXY=off", "GONOPROXY=none", "GO111MODULE=on", "CGO_ENABLED=0")
	var complaint strings.Builder
	command.Stderr = &complaint
	output, err := command.Output()
	if err != nil {
		return errors.New(cmp.Or(oneLine(complaint.String()), "go list: "+err.Error()))
	}
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var l listing
		if err := decoder.Decode(&l); err != nil {
			return fmt.Errorf("go list: %w", err)
		}
		b.listed[l.ImportPath] = l
	}
	return nil
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// IsStandard reports whether a path has the form of the standard library's.
func IsStandard(path string) bool {
	first, _, _ := strings.Cut(path, "/")
	return !strings.Contains(first, ".")
}

// CheckBuiltIn returns an error if a package is compiled into gox from another
// version of its module than go.mod asks for. gox's own packages, like the standard
// ones, are those of the program that runs.
func CheckBuiltIn(path string) error {
	info, ok := debug.ReadBuildInfo()
	if !ok || IsStandard(path) {
		return nil
	}
	i := slices.IndexFunc(info.Deps, func(m *debug.Module) bool {
		return within(path, m.Path) && !within(reflect.TypeFor[Build]().PkgPath(), m.Path)
	})
	if i < 0 {
		return nil
	}
	own := module.Version{Path: info.Deps[i].Path, Version: info.Deps[i].Version}
	// With a go.mod that cannot be read, go build uses no version.
	if w, err := NewBuild(nil).readWorkspace(); err == nil && w.required[own.Path] != "" {
		if source, _ := w.replaced(module.Version{Path: own.Path, Version: w.required[own.Path]}); source != own {
			return fmt.Errorf("gox has %v built in, but go.mod asks for %v; drop any replace of it, and run: go get %[1]v", own, source)
		}
	}
	return nil
}

func within(path, module string) bool { return strings.HasPrefix(path+"/", module+"/") }
