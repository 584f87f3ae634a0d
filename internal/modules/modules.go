// Package modules finds a package's source from the current directory's module.
//
// It reads go.mod, go.work, vendor/ and the module cache itself, so it needs no
// Go toolchain. Invariant: it downloads nothing and writes nothing.
package modules

import (
	"errors"
	"fmt"
	"go/build"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
	"golang.org/x/mod/semver"
)

// A Package is where an import path leads.
type Package struct {
	Dir       string
	GoVersion string // of its module, such as "go1.22"; empty if unknown
}

// A provider is a module and the directory that should hold it.
type provider struct {
	module.Version
	dir string
}

// Find locates a package that is not built into gox.
func Find(path string) (Package, error) {
	if err := module.CheckImportPath(path); err != nil {
		return Package{}, err
	}
	providers, err := providers()
	if err != nil {
		return Package{}, err
	}
	// The longest module path wins; among equals, local ones, then the newest.
	slices.SortStableFunc(providers, func(a, b provider) int {
		if n := len(b.Path) - len(a.Path); n != 0 {
			return n
		} else if a.Version.Version == "" || b.Version.Version == "" {
			return len(a.Version.Version) - len(b.Version.Version)
		}
		return semver.Compare(b.Version.Version, a.Version.Version)
	})
	var notFound error
	for _, p := range providers {
		rest, ok := strings.CutPrefix(path+"/", p.Path+"/")
		if !ok {
			continue
		}
		dir := filepath.Join(p.dir, filepath.FromSlash(rest))
		switch {
		case isDir(dir):
			return Package{Dir: dir, GoVersion: goVersion(p.dir)}, nil
		case notFound != nil:
		case isDir(p.dir):
			notFound = fmt.Errorf("module %s has no such package", p.Path)
		default:
			notFound = fmt.Errorf("%v is not downloaded; run: go mod download", p.Version)
		}
	}
	first, _, _ := strings.Cut(path, "/")
	switch {
	case notFound != nil:
		return Package{}, notFound
	case !strings.Contains(first, "."):
		return Package{}, errors.New("it is not among the standard packages built into gox, nor in the current module")
	case len(providers) == 0:
		return Package{}, fmt.Errorf("there is no go.mod in or above the current directory; run: go mod init NAME && go get %s", path)
	}
	return Package{}, fmt.Errorf("no module in go.mod provides it; run: go get %s", path)
}

// providers lists the main modules and what they require.
func providers() ([]provider, error) {
	var roots []string
	var replacements []*modfile.Replace
	if name := findUp("go.work"); name != "" && os.Getenv("GOWORK") != "off" {
		work, err := parse(name, modfile.ParseWork)
		if err != nil {
			return nil, err
		}
		for _, use := range work.Use {
			roots = append(roots, resolve(filepath.Dir(name), use.Path))
		}
		replacements = anchored(work.Replace, filepath.Dir(name))
	} else if name := findUp("go.mod"); name != "" {
		roots = []string{filepath.Dir(name)}
	}
	var all []provider
	for _, root := range roots {
		file, err := parse(filepath.Join(root, "go.mod"), modfile.Parse)
		if err != nil {
			return nil, err
		}
		if file.Module != nil {
			all = append(all, provider{module.Version{Path: file.Module.Mod.Path}, root})
		}
		replacements = append(replacements, anchored(file.Replace, root)...)
		for _, require := range file.Require {
			all = append(all, provider{require.Mod, dependencyDir(root, require.Mod, replacements)})
		}
	}
	return all, nil
}

// anchored makes the directories in replacements absolute.
func anchored(replacements []*modfile.Replace, dir string) []*modfile.Replace {
	for _, r := range replacements {
		if r.New.Version == "" {
			r.New.Path = resolve(dir, r.New.Path)
		}
	}
	return replacements
}

func dependencyDir(root string, m module.Version, replacements []*modfile.Replace) string {
	if _, err := os.Stat(filepath.Join(root, "vendor", "modules.txt")); err == nil {
		return filepath.Join(root, "vendor", filepath.FromSlash(m.Path))
	}
	for _, r := range replacements {
		if r.Old.Path == m.Path && (r.Old.Version == "" || r.Old.Version == m.Version) {
			if m = r.New; m.Version == "" {
				return m.Path
			}
			break
		}
	}
	// go.mod has been parsed, so both are valid; a failure would read as not downloaded.
	path, _ := module.EscapePath(m.Path)
	version, _ := module.EscapeVersion(m.Version)
	return filepath.Join(cacheDir(), filepath.FromSlash(path)+"@"+version)
}

func cacheDir() string {
	if dir := setting("GOMODCACHE"); dir != "" {
		return dir
	}
	gopath := setting("GOPATH")
	if gopath == "" {
		gopath = build.Default.GOPATH
	}
	first, _, _ := strings.Cut(gopath, string(filepath.ListSeparator))
	return filepath.Join(first, "pkg", "mod")
}

// setting reads a variable as the go command does: the environment, then "go env -w".
func setting(name string) string {
	if value := os.Getenv(name); value != "" {
		return value
	}
	config, _ := os.UserConfigDir()
	saved, _ := os.ReadFile(filepath.Join(config, "go", "env"))
	for line := range strings.Lines(string(saved)) {
		if value, ok := strings.CutPrefix(strings.TrimSpace(line), name+"="); ok {
			return value
		}
	}
	return ""
}

func goVersion(moduleDir string) string {
	file, err := parse(filepath.Join(moduleDir, "go.mod"), modfile.ParseLax)
	if err != nil || file.Go == nil {
		return ""
	}
	return "go" + file.Go.Version
}

func parse[File any](name string, parser func(string, []byte, modfile.VersionFixer) (*File, error)) (*File, error) {
	content, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return parser(name, content, nil)
}

// findUp returns the nearest file of that name in or above the current directory, or "".
func findUp(name string) string {
	dir, err := os.Getwd()
	for err == nil {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && !info.IsDir() {
			return filepath.Join(dir, name)
		}
		if dir == filepath.Dir(dir) {
			break
		}
		dir = filepath.Dir(dir)
	}
	return ""
}

func resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
