package modules

import (
	"cmp"
	"errors"
	"fmt"
	"go/build"
	"go/version"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
	"golang.org/x/mod/semver"
)

// A workspace is what go.work and the main modules' go.mod say.
type workspace struct {
	dir          string // of go.work, or else of go.mod
	isWork       bool
	mains        map[string]string // each one's folder
	roots        []module.Version  // all that they require
	required     map[string]string // the highest version of each of those
	replacements [][]*modfile.Replace
	vendored     []string // the lines of vendor/modules.txt, if it is in use
}

func (b *Build) readWorkspace() (*workspace, error) {
	w := &workspace{mains: map[string]string{}, required: map[string]string{}}
	root := RootOf(".")
	name := root.GoWork
	files := map[string]string{} // each main module's go.mod, by its folder
	if w.isWork = name != ""; w.isWork {
		work, err := parse(name, modfile.ParseWork)
		if err != nil {
			return nil, err
		}
		w.dir = filepath.Dir(name)
		w.replacements = append(w.replacements, anchored(work.Replace, w.dir))
		for _, use := range work.Use {
			dir := resolve(w.dir, use.Path)
			files[dir] = filepath.Join(dir, "go.mod")
		}
	} else if name = root.GoMod; name != "" {
		w.dir = filepath.Dir(name)
		files[w.dir] = cmp.Or(b.flags["modfile"], name)
	}
	var replacements []*modfile.Replace
	vendors := w.isWork
	for _, dir := range slices.Sorted(maps.Keys(files)) {
		file, err := parse(files[dir], modfile.Parse)
		if err != nil {
			return nil, err
		} else if file.Module != nil {
			w.mains[file.Module.Mod.Path] = dir
		}
		vendors = vendors || file.Go != nil && version.Compare(language(file), "go1.14") >= 0
		replacements = append(replacements, anchored(file.Replace, dir)...)
		for _, r := range file.Require {
			w.roots, w.required[r.Mod.Path] = append(w.roots, r.Mod), slices.MaxFunc([]string{r.Mod.Version, w.required[r.Mod.Path]}, semver.Compare)
		}
	}
	w.replacements = append(w.replacements, replacements)
	list, err := os.ReadFile(filepath.Join(w.dir, "vendor", "modules.txt"))
	vendors = vendors && err == nil && strings.HasPrefix(string(list), "## workspace") == w.isWork
	if mode := b.flags["mod"]; mode == "vendor" || mode == "" && vendors {
		w.vendored = strings.Split(strings.ReplaceAll(string(list), "\r", "")+"\n", "\n")
	}
	return w, nil
}

// providers lists the modules that could have a package. A main one has no version.
func (w *workspace) providers(path string) (all []module.Version) {
	for name := path; name != "."; name = filepath.ToSlash(filepath.Dir(name)) {
		if w.mains[name] != "" {
			all = append(all, module.Version{Path: name})
		} else if w.required[name] != "" {
			all = append(all, module.Version{Path: name, Version: w.required[name]})
		}
	}
	return all
}

// find is Build.Find without the go command.
func (w *workspace) find(path string) (found Package, notFound error) {
	var provider module.Version
	for _, m := range w.providers(path) {
		root, goVersion, err := w.open(m)
		dir := filepath.Join(root, filepath.FromSlash(path[len(m.Path):]))
		switch {
		case err != nil:
			notFound = cmp.Or(notFound, err)
		case !isPackage(dir, root) && m.Version != "" && w.vendored != nil:
			notFound = cmp.Or(notFound, errors.New("it is not in vendor/; import it in one of the module's Go files, and "+vendorAgain))
		case !isPackage(dir, root):
			notFound = cmp.Or(notFound, fmt.Errorf("module %s has no such package", m.Path))
		case found.Dir != "" && found.Dir != dir:
			return Package{}, fmt.Errorf("it is ambiguous: both %v and %v provide it", provider, m)
		case found.Dir == "":
			found, provider = Package{dir, goVersion}, m
		}
	}
	switch {
	case found.Dir != "":
		return found, w.checkSettled(provider)
	case notFound != nil:
		return Package{}, notFound
	case IsStandard(path):
		return Package{}, errors.New("it is not among the standard packages built into gox, nor in the current module")
	case len(w.mains) == 0:
		return Package{}, fmt.Errorf("there is no go.mod in or above the current directory; run: go mod init NAME && go get %s", path)
	}
	return Package{}, fmt.Errorf("no module in go.mod provides it; run: go get %s", path)
}

// open returns a module's folder and its language.
func (w *workspace) open(m module.Version) (dir, goVersion string, err error) {
	source, err := w.replaced(m)
	if err != nil {
		return "", "", err
	} else if m.Version != "" && w.vendored != nil {
		return w.openVendored(m, source)
	}
	dir, _ = locate(source)
	if _, err := os.Stat(dir); err != nil && source.Version == "" {
		return "", "", err
	} else if err != nil {
		return "", "", fmt.Errorf("%v is not downloaded; run: go mod download", m)
	}
	file, _ := parse(filepath.Join(dir, "go.mod"), modfile.ParseLax) // it may be older than modules
	return dir, language(file), nil
}

// openVendored looks for "# PATH VERSION [=> SOURCE]", which "## explicit; go VERSION" follows.
func (w *workspace) openVendored(m, source module.Version) (dir, goVersion string, err error) {
	for i, line := range w.vendored {
		head, replacement, _ := strings.Cut(line, " => ")
		had := cmp.Or(strings.Replace(replacement, " ", "@", 1), m.String())
		if modfile.IsDirectoryPath(replacement) {
			had = resolve(w.dir, replacement)
		}
		if head == "# "+m.Path+" "+m.Version && had == source.String() {
			_, goVersion, _ = strings.Cut(w.vendored[i+1], " go ")
			return filepath.Join(w.dir, "vendor", filepath.FromSlash(m.Path)), "go" + cmp.Or(goVersion, defaultGo), nil
		}
	}
	return "", "", fmt.Errorf("vendor/ does not have %v as go.mod gives it; %s", m, vendorAgain)
}

const vendorAgain = "run: go mod vendor, or in a workspace: go work vendor"

// checkSettled returns an error if another module may raise m's version. A go.mod
// from Go 1.17 on lists all that its packages need, but a workspace can mix versions.
func (w *workspace) checkSettled(m module.Version) error {
	if m.Version == "" || w.vendored != nil {
		return nil
	}
	seen := map[module.Version]bool{}
	for waiting := slices.Clone(w.roots); len(waiting) > 0; waiting = waiting[1:] {
		if seen[waiting[0]] {
			continue
		}
		seen[waiting[0]] = true
		source, _ := w.replaced(waiting[0])
		_, name := locate(source)
		file, err := parse(name, modfile.ParseLax)
		if err != nil {
			continue // the go command has fetched each one that counts
		}
		for _, r := range file.Require {
			if r.Mod.Path == m.Path && semver.Compare(r.Mod.Version, m.Version) > 0 {
				return fmt.Errorf("go.mod has %v, but %v needs %s; put the go command on the PATH to choose, or run: go get %v", m, waiting[0], r.Mod.Version, r.Mod)
			} else if w.isWork || version.Compare(language(file), "go1.17") < 0 {
				waiting = append(waiting, r.Mod)
			}
		}
	}
	return nil
}

// replaced returns where a module's source comes from: itself, another module, or a
// folder, which has no version. go.work's replacements come before go.mod's, and in
// each, that of one version before that of all.
func (w *workspace) replaced(m module.Version) (source module.Version, err error) {
	if m.Version == "" {
		return module.Version{Path: w.mains[m.Path]}, nil
	}
	for _, replacements := range w.replacements {
		for _, old := range []module.Version{m, {Path: m.Path}} {
			for _, r := range replacements {
				if r.Old == old && source.Path != "" && source != r.New {
					return m, fmt.Errorf("%v is replaced by both %v and %v", old, source, r.New)
				} else if r.Old == old {
					source = r.New
				}
			}
			if source.Path != "" {
				return source, nil
			}
		}
	}
	return m, nil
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

// locate returns the folder and the go.mod of what replaced returns.
func locate(source module.Version) (dir, goMod string) {
	if source.Version == "" {
		return source.Path, filepath.Join(source.Path, "go.mod")
	}
	first, _, _ := strings.Cut(cmp.Or(setting("GOPATH"), build.Default.GOPATH), string(filepath.ListSeparator))
	cache := cmp.Or(setting("GOMODCACHE"), filepath.Join(first, "pkg", "mod"))
	// go.mod has been parsed, so both are valid; a failure would read as not downloaded.
	path, _ := module.EscapePath(source.Path)
	version, _ := module.EscapeVersion(source.Version)
	return filepath.Join(cache, path+"@"+version), filepath.Join(cache, "cache", "download", path, "@v", version+".mod")
}

func language(file *modfile.File) string {
	if file == nil || file.Go == nil {
		return "go" + defaultGo
	}
	return "go" + file.Go.Version
}

// isPackage reports whether dir has Go files that belong to the module at root.
func isPackage(dir, root string) bool {
	for above := dir; len(above) > len(root); above = filepath.Dir(above) {
		if isFile(filepath.Join(above, "go.mod")) {
			return false
		}
	}
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return filepath.Ext(e.Name()) == ".go" })
}

func parse[File any](name string, parser func(string, []byte, modfile.VersionFixer) (*File, error)) (*File, error) {
	content, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return parser(name, content, nil)
}

func resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
