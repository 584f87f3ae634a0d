package convert

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/mod/modfile"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/modules"
	"github.com/gox-notebook/gox/internal/lang/ownsource"
)

// vendored returns the modules to take from vendor/. A copy has only the packages that
// the user's code imports, so it cannot stand for a module that gox's library requires too.
func (s *site) vendored(build *modules.Build, library string) ([]modules.Vendored, error) {
	all, _ := build.Vendor()
	all = lists.Filter(all, func(v modules.Vendored) bool { return v.Path != ownsource.Module })
	if library == "" || len(all) == 0 {
		return all, nil
	}
	name := filepath.Join(library, "go.mod")
	content, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	own, err := modfile.Parse(name, content, nil)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(v modules.Vendored) bool {
		shared := slices.ContainsFunc(own.Require, func(r *modfile.Require) bool { return r.Mod.Path == v.Path })
		if shared {
			fmt.Fprintf(s.log, "gox: note: %s is not taken from vendor/, since gox's library requires it too\n", v.Path)
		}
		return shared
	}), nil
}

// addVendored makes each copy a module of the workspace's. The go command reads only a
// workspace's own vendor/, so they become replacements, whose go.mod is in an overlay.
func (s *site) addVendored(files map[string][]byte, all []modules.Vendored) (err error) {
	overlay := map[string]string{}
	for i, v := range all {
		name := fmt.Sprintf("vendored/%d.mod", i)
		overlay[filepath.Join(v.Dir, "go.mod")] = filepath.Join(s.dir, name)
		files[name] = []byte("module " + v.Path + "\n" + when(v.Language != "", "go "+v.Language+"\n"))
		files["go.mod"] = fmt.Appendln(files["go.mod"], "require", v.Path, v.Version.Version)
		files["go.work"] = fmt.Appendln(files["go.work"], "replace", v.Path, "=>", modfile.AutoQuote(v.Dir))
	}
	if s.flags = nil; len(all) > 0 {
		s.flags = []string{"-overlay=" + filepath.Join(s.dir, "overlay.json")}
		files["overlay.json"], err = json.Marshal(map[string]any{"Replace": overlay})
	}
	return err
}
