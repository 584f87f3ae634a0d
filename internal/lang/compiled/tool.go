package compiled

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/compiled/outline"
)

// toolFlag is the first argument when the go command runs gox in place of one of its tools.
const toolFlag = "--toolexec"

// A mark is a flag for the compiler that says what kind of package it has. The rest of
// it is a hash of what the tool will do, which Go's cache would not know otherwise.
const (
	tableMark = "-D=table."
	hostMark  = "-D=host."
	mainMark  = "-D=main."
)

// orders are what a builder tells the tool.
type orders struct {
	Names    map[string]string // the units', by path
	Stateful []string          // the paths of those that could hold a tensor
	Archives map[string]string // by name, in place of the go command's
	Rewrites []string          // for -trimpath, of the host's packages
	Main     string            // one more file for the main package
}

// A call is one run of one of Go's tools.
type call struct {
	orders
	tool string
	args []string
	// unguarded are the arguments with the package's files as they were, if any was edited.
	unguarded []string
}

func runTool(ordersFile, tool string, args []string) (status int) {
	c := &call{tool: tool, args: args}
	text, err := os.ReadFile(ordersFile)
	if err = errors.Join(err, json.Unmarshal(text, &c.orders)); err == nil {
		err = c.prepare()
	}
	var said []byte
	if err == nil {
		said, err = c.runSomehow()
	}
	_, _ = os.Stdout.Write(said) // the go command takes both streams alike
	if _, hasSpoken := errors.AsType[*exec.ExitError](err); err != nil && !hasSpoken {
		fmt.Println("gox:", err)
	}
	if err != nil {
		return 1
	}
	return 0
}

func (c *call) run(args []string) ([]byte, error) {
	cmd := exec.Command(c.tool, args...)
	cmd.Env = append([]string{"GOGC=400"}, os.Environ()...) // the compiler is much quicker for a larger heap
	return cmd.CombinedOutput()
}

func (c *call) runSomehow() ([]byte, error) {
	said, err := c.run(c.args)
	switch {
	case err != nil && c.unguarded != nil:
		return c.run(c.unguarded) // for errors in the user's own words
	case err != nil && strings.Contains(string(said), clobbersR15):
		last := len(c.args) - 1
		name, _ := filepath.Abs(c.args[last]) // it has just been read
		source, _ := os.ReadFile(name)
		edited, ok := savingR15(string(source))
		if file := *c.flag("-o") + ".s"; ok && os.WriteFile(file, fmt.Appendf(nil, "#line 1 %q\n%s", name, edited), 0o666) == nil {
			if _, err := c.run(append(c.args[:last], "-I", filepath.Dir(name), file)); err == nil {
				return nil, nil
			}
		}
		said = append(said, "Go cannot put that assembly in a plugin. Most packages do without theirs after: %env GOFLAGS=-tags=purego,noasm\n"...)
	}
	return said, err
}

// flag returns the place of a flag's value.
func (c *call) flag(name string) *string {
	if i := slices.Index(c.args, name); i >= 0 {
		return &c.args[i+1]
	}
	return new(string)
}

func (c *call) takeMark(mark string) bool {
	i := slices.IndexFunc(c.args, func(arg string) bool { return strings.HasPrefix(arg, mark) })
	if i >= 0 {
		c.args = slices.Delete(c.args, i, i+1)
	}
	return i >= 0
}

func (c *call) prepare() error {
	tool, path := strings.TrimSuffix(filepath.Base(c.tool), ".exe"), *c.flag("-p")
	switch {
	case tool == "asm" && c.Main == "" && c.Names[path] != "":
		*c.flag("-p") = c.Names[path]
	case tool == "cgo" && c.Main == "" && c.Names[*c.flag("-importpath")] != "": // it goes into the names of C symbols
		*c.flag("-importpath") = c.Names[*c.flag("-importpath")]
	case tool == "link" && *c.flag("-importcfg") != "":
		return c.addArchives()
	case c.takeMark(hostMark):
		*c.flag("-trimpath") = strings.Join(append(c.Rewrites, *c.flag("-trimpath")), ";")
	case c.takeMark(mainMark):
		return errors.Join(c.addArchives(), c.addFile([]byte(c.Main)))
	case c.takeMark(tableMark):
		*c.flag("-p") = cmp.Or(c.Names[path], path)
		return c.addTable(path)
	}
	return nil
}

// addArchives tells the tool of packages that the go command does not know of.
func (c *call) addArchives() error {
	config, err := os.ReadFile(*c.flag("-importcfg"))
	for _, name := range slices.Sorted(maps.Keys(c.Archives)) {
		config = fmt.Appendf(config, "\npackagefile %s=%s", name, c.Archives[name])
	}
	return errors.Join(err, os.WriteFile(*c.flag("-importcfg"), config, 0o666))
}

func (c *call) addFile(source []byte) error {
	name := filepath.Join(filepath.Dir(*c.flag("-importcfg")), "_gox_.go")
	c.args = append(c.args, name)
	return os.WriteFile(name, source, 0o666)
}

// redirectImports gives the compiler the imports under their names, and returns their archives by those.
func (c *call) redirectImports() (map[string]string, error) {
	old, err := os.ReadFile(*c.flag("-importcfg"))
	var config []byte
	archives := map[string]string{}
	for line := range strings.Lines(string(old)) {
		rest, isArchive := strings.CutPrefix(strings.TrimSpace(line), "packagefile ")
		if !isArchive {
			config = append(config, line...)
			continue
		}
		path, file, _ := strings.Cut(rest, "=")
		name := cmp.Or(c.Names[path], path)
		archives[name] = cmp.Or(c.Archives[name], file)
		config = fmt.Appendf(config, "importmap %s=%s\npackagefile %[2]s=%s\n", path, name, archives[name])
	}
	return archives, errors.Join(err, os.WriteFile(*c.flag("-importcfg"), config, 0o666))
}

func (c *call) addTable(path string) error {
	archives, err := c.redirectImports()
	if err != nil || c.Names[path] == "" {
		return err // the host has its own, and this one is not linked
	}
	archived := importer.ForCompiler(token.NewFileSet(), "gc", func(name string) (io.ReadCloser, error) { return os.Open(archives[name]) })
	assembled, _ := os.ReadFile(*c.flag("-symabis")) // there is none without assembly
	language, _ := lists.Find(c.args, func(arg string) bool { return strings.HasPrefix(arg, "-lang=") })
	table, guarded := outline.Write(outline.Package{
		Path: c.Names[path], GoVersion: strings.TrimPrefix(language, "-lang="), HasTensors: slices.Contains(c.Stateful, path),
		Files:     lists.Filter(c.args, func(arg string) bool { return strings.HasSuffix(arg, ".go") && arg != c.Names[path] }),
		Importer:  importerFunc(func(path string) (*types.Package, error) { return archived.Import(cmp.Or(c.Names[path], path)) }),
		Assembled: func(name string) bool { return strings.Contains(string(assembled), "."+name+" ABI") },
	})
	if table == nil {
		return nil
	}
	if err = c.addFile(table); len(guarded) > 0 {
		c.unguarded = slices.Clone(c.args)
	}
	dir := filepath.Join(filepath.Dir(*c.flag("-importcfg")), "guarded")
	for name, source := range guarded {
		edited := filepath.Join(dir, filepath.Base(name))
		c.args[slices.Index(c.args, name)] = edited
		err = errors.Join(err, os.MkdirAll(dir, 0o777), os.WriteFile(edited, source, 0o666))
	}
	return err
}

type importerFunc func(path string) (*types.Package, error)

func (f importerFunc) Import(path string) (*types.Package, error) { return f(path) }
