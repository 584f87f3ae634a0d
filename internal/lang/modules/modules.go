// Package modules finds packages' source from the current directory's module.
//
// It asks the go command, through go/packages. Where there is none, it answers
// only if one go.mod settles the question.
//
// Invariants:
//   - It gives the source that "go build" would compile, or an error.
//   - Only Get changes a module of the user's, or downloads for one.
package modules

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"golang.org/x/mod/module"
	"golang.org/x/tools/go/packages"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/lang/ownsource"
)

// A Package is where an import path leads. Without the go command it has only Path, Dir, GoVersion and Mutable.
type Package struct {
	Path, Name, Dir string
	GoVersion       string // of its module, such as "go1.22"
	// Mutable is set unless it lies in the module cache.
	Mutable bool

	Module   *packages.Module
	Files    []string   // all that go into it
	Imports  []*Package // other than
	Standard []string   // these
	Err      error      // why go build would refuse it
}

// defaultGo is the language of a module that names none. Its loops share their variables.
const defaultGo = "1.16"

// A Build is the current directory and environment, at one moment.
type Build struct {
	Root
	Tags []string
	Env  []string // for the go command, on top of the process's

	flags  map[string]string // GOFLAGS
	listed map[string]*Package
}

// goFlag matches one word of GOFLAGS, which may be in quotes.
var goFlag = regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`)

// NewBuild returns a build for this machine, with these tags and those in GOFLAGS.
func NewBuild(tags []string, env ...string) *Build {
	b := &Build{Root: RootOf("."), flags: map[string]string{}, listed: map[string]*Package{}}
	for _, word := range goFlag.FindAllString(setting("GOFLAGS"), -1) {
		name, value, _ := strings.Cut(strings.Trim(word, `'"`), "=")
		if b.flags[strings.TrimLeft(name, "-")] = value; strings.TrimLeft(name, "-") == "modfile" {
			// It goes on the command line, since go/packages runs one command without modules.
			env = append(env, "GOFLAGS="+strings.Replace(setting("GOFLAGS"), word, "-modfile=", 1))
		}
	}
	b.Tags = slices.Concat(tags, strings.Fields(strings.ReplaceAll(b.flags["tags"], ",", " ")))
	b.Env = append([]string{"GO111MODULE=on", "GOPACKAGESDRIVER=off", "GOOS=" + runtime.GOOS, "GOARCH=" + runtime.GOARCH}, env...)
	if name := b.flags["modfile"]; name != "" {
		b.flags["modfile"], _ = filepath.Abs(name) // the go command runs in Dir
	}
	if b.Fetched {
		b.Env = append(b.Env, "GOWORK=off")
	}
	return b
}

// Offline is the environment in which the go command downloads nothing.
var Offline = []string{"GOPROXY=off", "GONOPROXY=none"}

// HasGo reports whether the go command is on the PATH.
func HasGo() bool {
	_, err := exec.LookPath("go")
	return err == nil
}

// Flags are those with which the go command picks the build's files, and changes none.
func (b *Build) Flags() []string {
	flags := []string{"-tags=" + strings.Join(b.Tags, ",")}
	if b.flags["mod"] == "mod" || b.Fetched {
		flags = append(flags, "-mod=readonly")
	}
	if b.flags["modfile"] != "" {
		flags = append(flags, "-modfile="+b.flags["modfile"])
	}
	return flags
}

// Find locates a package that is not built into gox. A fault in its files is left for their reader to find.
func (b *Build) Find(path string) (*Package, error) {
	if err := b.Check(path); err != nil {
		return nil, err
	} else if !HasGo() {
		return b.findAlone(path)
	}
	found, err := b.Load(path)
	if err != nil {
		return nil, err
	} else if p := found[0]; p.Dir == "" || p.Module == nil {
		return nil, p.Err
	}
	return found[0], nil
}

var errNotStandard = errors.New("it is not among the standard packages built into gox, nor in the current module")

// Check refuses what is no use asking the go command, or would be a pattern to it.
func (b *Build) Check(path string) error {
	switch err := module.CheckImportPath(path); {
	case err != nil:
		return err
	case b.flags["overlay"] != "":
		return errors.New("GOFLAGS has -overlay, which gox cannot follow")
	case slices.Contains([]string{"all", "std", "cmd", "tool", "work", "C"}, path) || IsStandard(path) && b.Dir == "":
		return errNotStandard
	case b.Dir == "":
		return fmt.Errorf("there is no go.mod in or above the current directory; run: %%get %s", path)
	}
	return nil
}

// Load returns packages that have passed Check, with all beneath them.
func (b *Build) Load(paths ...string) ([]*Package, error) {
	if slices.ContainsFunc(paths, func(path string) bool { return b.listed[path] == nil }) {
		if err := b.list(paths, b.Flags(), Offline); err != nil {
			return nil, err
		}
		// "go get" fetches only what the packages that it is given need.
		if b.Fetched && b.lacksDependencies(paths) {
			clear(b.listed)
			if err := b.list(paths, append(b.Flags(), "-mod=mod"), nil); err != nil {
				return nil, err
			}
		}
	}
	found := make([]*Package, len(paths))
	for i, path := range paths {
		found[i] = cmp.Or(b.listed[path], &Package{Path: path, Err: errNotStandard})
	}
	return found, nil
}

// lacksDependencies reports whether all the paths are in modules that go.mod names, yet something is missing.
func (b *Build) lacksDependencies(paths []string) bool {
	return !slices.ContainsFunc(paths, func(path string) bool { return !b.Mentions(path) }) &&
		slices.ContainsFunc(slices.Collect(maps.Values(b.listed)), func(p *Package) bool { return p.Dir == "" && !Within(p.Path, ownsource.Module) })
}

func (b *Build) list(paths, flags, env []string) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	call := callctx.Current()
	go func(interrupt <-chan struct{}) {
		select {
		case <-interrupt:
			cancel()
		case <-ctx.Done():
		}
	}(call.Done())
	roots, err := packages.Load(&packages.Config{
		Mode:    packages.NeedName | packages.NeedFiles | packages.NeedEmbedFiles | packages.NeedImports | packages.NeedDeps | packages.NeedModule,
		Context: ctx, Dir: b.Dir, BuildFlags: flags, Env: slices.Concat(os.Environ(), b.Env, env),
	}, paths...)
	if call.Check(); err != nil {
		_, message, _ := strings.Cut(err.Error(), "stderr: ")
		return b.explain(cmp.Or(message, err.Error()))
	}
	for p := range packages.Postorder(roots) {
		if isStandard := p.Module == nil && p.Dir != ""; !isStandard {
			b.listed[p.PkgPath] = b.describe(p)
		}
	}
	return nil
}

var notProvided = regexp.MustCompile(`cannot find module providing|no required module provides`)

// describe takes a package whose imports are listed already.
func (b *Build) describe(p *packages.Package) *Package {
	found := &Package{Path: p.PkgPath, Name: p.Name, Dir: p.Dir, Module: p.Module, Files: slices.Concat(p.GoFiles, p.OtherFiles, p.EmbedFiles)}
	if m := p.Module; m != nil {
		found.GoVersion = "go" + cmp.Or(m.GoVersion, defaultGo)
		found.Mutable = cmp.Or(m.Replace, m).Version == "" || found.IsVendored()
	}
	for _, path := range slices.Sorted(maps.Keys(p.Imports)) {
		if imported := b.listed[p.Imports[path].PkgPath]; imported != nil {
			found.Imports = append(found.Imports, imported)
		} else {
			found.Standard = append(found.Standard, path)
		}
	}
	switch {
	case len(p.Errors) > 0 && p.Dir == "" && IsStandard(p.PkgPath) && strings.Contains(p.Errors[0].Msg, "is not in std"):
		found.Err = errNotStandard
	case len(p.Errors) > 0 && p.Dir == "" && notProvided.MatchString(p.Errors[0].Msg):
		found.Err = b.notFound(p.PkgPath)
	case len(p.Errors) > 0 && p.Dir != "" && p.Errors[0].Pos != "":
		found.Err = b.explain(p.Errors[0].Error())
	case len(p.Errors) > 0:
		found.Err = b.explain(p.Errors[0].Msg)
	case p.Name == "main":
		found.Err = errors.New("it is a program, not a package")
	}
	return found
}

// IsVendored reports whether the package is a copy in vendor/.
func (p *Package) IsVendored() bool {
	return p.Module != nil && !p.Module.Main && strings.HasSuffix(p.Dir, filepath.FromSlash("/vendor/"+p.Path))
}

// explain turns the go command's complaint into one that a cell can act on.
func (b *Build) explain(message string) error {
	message = strings.Join(strings.Fields(message), " ")
	if b.Fetched {
		message = strings.ReplaceAll(message, "go get ", "%get ")
	}
	if strings.Contains(message, "disabled by GOPROXY=off") {
		// The go command would blame the setting that keeps it from downloading.
		return errors.New("a module that it needs is not downloaded; run: go mod download")
	}
	return errors.New(message)
}

// IsStandard reports whether a path has the form of the standard library's.
func IsStandard(path string) bool {
	first, _, _ := strings.Cut(path, "/")
	return !strings.Contains(first, ".")
}

// Within reports whether an import path is in a module, as far as its name tells.
func Within(path, module string) bool { return strings.HasPrefix(path+"/", module+"/") }

// Linked returns the module of another's that a path is in, if this program was built with it.
func Linked(path string) (module.Version, bool) {
	if info, ok := debug.ReadBuildInfo(); ok && !Within(path, ownsource.Module) {
		for _, m := range slices.Backward(info.Deps) { // the longest first
			if Within(path, m.Path) {
				return module.Version{Path: m.Path, Version: m.Version}, true
			}
		}
	}
	return module.Version{}, false
}

// CheckBuiltIn returns an error if a package is compiled into gox from another
// version of its module than go build would use. gox's own packages, like the standard
// ones, are those of the program that runs.
func (b *Build) CheckBuiltIn(path string) error {
	own, isLinked := Linked(path)
	if !isLinked || b.Dir == "" {
		return nil
	}
	// With a go.mod that cannot be read, go build uses no version.
	var wanted module.Version
	if HasGo() {
		if found, err := b.Load(path); err == nil && found[0].Module != nil {
			m := cmp.Or(found[0].Module.Replace, found[0].Module)
			wanted = module.Version{Path: m.Path, Version: m.Version}
		}
	}
	if wanted.Path == "" { // it need not be downloaded
		wanted = b.required(own.Path)
	}
	if wanted.Path != "" && wanted != own {
		return fmt.Errorf("gox has %v built in, but go.mod asks for %v; drop any replace of it, and run: go get %[1]v", own, wanted)
	}
	return nil
}
