package modules

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/mod/modfile"
	"golang.org/x/mod/module"
)

// A Vendored module is a copy in vendor/, which has no go.mod.
type Vendored struct {
	module.Version
	Source   module.Version // itself, or what replaces it
	Dir      string
	Language string // such as "1.22", or "" if it names none
}

// Vendor lists the modules in vendor/, and reports whether the build takes its packages from there.
func (b *Build) Vendor() (all []Vendored, isUsed bool) {
	dir := filepath.Join(filepath.Dir(cmp.Or(b.GoWork, b.GoMod)), "vendor")
	list, err := os.ReadFile(filepath.Join(dir, "modules.txt"))
	if b.Dir == "" || err != nil || cmp.Or(b.flags["mod"], "vendor") != "vendor" || strings.HasPrefix(string(list), "## workspace") != (b.GoWork != "") {
		return nil, false
	}
	// Its lines are "# PATH VERSION [=> SOURCE]", then "## explicit; go VERSION", then the packages.
	for line := range strings.Lines(string(list)) {
		head, source, isReplaced := strings.Cut(line, " => ")
		switch words := strings.Fields(head); {
		case len(words) == 3 && words[0] == "#":
			m := module.Version{Path: words[1], Version: words[2]}
			v := Vendored{Version: m, Source: m, Dir: filepath.Join(dir, filepath.FromSlash(m.Path))}
			if source = strings.TrimSpace(source); isReplaced && modfile.IsDirectoryPath(source) {
				v.Source = module.Version{Path: source}
			} else if isReplaced {
				v.Source.Path, v.Source.Version, _ = strings.Cut(source, " ")
			}
			all = append(all, v)
		case len(all) > 0 && len(words) > 2 && words[0] == "##" && words[len(words)-2] == "go":
			all[len(all)-1].Language = words[len(words)-1]
		}
	}
	return all, true
}
