package compiled

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/modfile"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/compiled/outline"
	"github.com/gox-notebook/gox/internal/lang/modules"
	"github.com/gox-notebook/gox/internal/lang/ownsource"
	"github.com/gox-notebook/gox/internal/lang/waits"
)

// A builder runs the go command three times: on gox's own source for the packages that the
// host provides, in the user's module for the units, and on gox's source again to link.
type builder struct {
	*plan
	source, scratch string
	orders          orders
}

const stripped = "-ldflags=-s -w"

// make compiles the units, has link write a file, and puts that in the cache.
func (p *plan) make(what, source, file string, link func(b *builder, output string) error) (err error) {
	if stampOf(host.program) != host.stamp {
		return &Unavailable{"gox has been replaced since this session started"}
	}
	scratch, err := os.MkdirTemp(filepath.Dir(file), scratchPrefix)
	if err != nil {
		return &Unavailable{err.Error()}
	}
	defer os.RemoveAll(scratch)
	outcome := "stopped"
	defer showProgress(what, &outcome)()

	b := &builder{plan: p, source: source, scratch: scratch}
	b.orders = orders{Rewrites: p.rewrites(source), Names: map[string]string{}}
	output := filepath.Join(scratch, filepath.Base(file))
	if err = b.compile(); err == nil {
		err = link(b, output)
	}
	if err == nil && p.changed() {
		err = errors.New("a file changed while it was being compiled; run the cell again")
	}
	if outcome = "failed"; err != nil {
		return err
	}
	outcome = "done"
	return publish(output, file)
}

// showProgress keeps a line growing on standard error, until the func that it returns is called.
func showProgress(what string, outcome *string) (end func()) {
	start, ticks, stop := time.Now(), time.NewTicker(2*time.Second), make(chan struct{})
	fmt.Fprintf(os.Stderr, "compiling %s .", what)
	go func() {
		for {
			select {
			case <-ticks.C:
				fmt.Fprint(os.Stderr, ".")
			case <-stop:
				return
			}
		}
	}()
	return func() {
		ticks.Stop()
		stop <- struct{}{}
		fmt.Fprintf(os.Stderr, " %s in %.0f s\n", *outcome, time.Since(start).Seconds())
	}
}

// ofHost lists the packages that the units import and the host provides.
func (b *builder) ofHost() []string {
	paths := lists.Map(b.own, func(p *modules.Package) string { return p.Path })
	paths = append(paths, lists.FlatMap(b.units, func(u *unit) []string { return u.Standard })...)
	if paths = append(paths, "syscall"); b.hasCgo {
		paths = append(paths, "runtime/cgo") // the code that cgo writes imports those two
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (b *builder) importsOfHost() string {
	return strings.Join(lists.Map(b.ofHost(), func(path string) string { return fmt.Sprintf("import _ %q\n", path) }), "")
}

func (b *builder) compile() (err error) {
	if len(b.units) == 0 {
		return nil
	}
	const listing = "-f={{.ImportPath}}={{.Export}}"
	provided, err := b.archives(b.onSource("list", slices.Concat([]string{"-export", listing}, b.ofHost())))
	if err != nil {
		return &Unavailable{"gox's own packages do not compile: " + err.Error()}
	}
	b.orders.Archives = provided

	// Go's cache tells a package's versions apart by their flags.
	salt := digest(b.settings, host.settings["-tags"])
	for _, name := range []string{"tool.go", "assembly.go", "outline/outline.go", "outline/guard.go"} {
		content, failure := os.ReadFile(filepath.Join(b.source, "internal/lang/compiled", name))
		salt, err = digest(salt, string(content)), errors.Join(err, failure)
	}
	args := slices.Concat(b.build.Flags(), markAll(tableMark+salt))
	for _, u := range b.units {
		b.orders.Names[u.Path] = u.name
		if u.usesGox {
			b.orders.Stateful = append(b.orders.Stateful, u.Path)
		}
		if u.name != u.Path || u.usesGox {
			imported := lists.Map(u.Imports, func(p *modules.Package) string { return provided[p.Path] })
			args = append(args, mark(u.Path, tableMark+digest(salt, u.name, imported)))
		}
	}
	overlay, failure := b.standIns()
	if err = errors.Join(err, failure); err != nil {
		return err
	}
	cmd := b.build.Command(b.arguments("list", slices.Concat(args, overlay, []string{"-export", "-deps", listing}, b.paths))...)
	cmd.Env = append(cmd.Env, modules.Offline...)
	archives, err := b.archives(cmd)
	for _, u := range b.units {
		b.orders.Archives[u.name] = archives[u.Path]
	}
	return err
}

// standIns puts empty packages in place of the host's, for the go command's sake: go.mod
// need not name gox, and the version that it names is not to be compiled. It returns any flag.
func (b *builder) standIns() ([]string, error) {
	files := map[string][]byte{}
	var goMod *modfile.File
	for _, p := range b.own {
		isGox, module := modules.Within(p.Path, ownsource.Module), ownsource.Module
		if m := p.Module; m != nil && (m.Main || p.IsVendored() || !isGox) {
			continue
		} else if linked, ok := modules.Linked(p.Path); ok {
			module = linked.Path
		}
		if goMod == nil {
			var err error
			if goMod, err = b.build.ReadGoMod(); err != nil {
				return nil, err
			}
		}
		root := filepath.Join(b.scratch, filepath.Base(module))
		if !slices.ContainsFunc(goMod.Require, func(r *modfile.Require) bool { return r.Mod.Path == module }) {
			goMod.AddNewRequire(module, "v0.0.0", false)
		}
		if err := goMod.AddReplace(module, "", root, ""); err != nil {
			return nil, err
		}
		files[filepath.Join(root, "go.mod")] = []byte("module " + module)
		files[filepath.Join(root, p.Path[len(module):], "empty.go")] = []byte("package empty")
	}
	if goMod == nil {
		return nil, nil
	}
	goMod.Cleanup()
	for name, content := range files {
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o777), os.WriteFile(name, content, 0o666)); err != nil {
			return nil, err
		}
	}
	return b.overlay(goMod.Syntax.Name, modfile.Format(goMod.Syntax))
}

// overlay returns the flag with which the go command sees a file as having some content.
func (b *builder) overlay(name string, content []byte) ([]string, error) {
	file, index := filepath.Join(b.scratch, "overlaid"), filepath.Join(b.scratch, "overlay.json")
	text, err := json.Marshal(map[string]any{"Replace": map[string]string{name: file}})
	return []string{"-overlay=" + index}, errors.Join(err, os.WriteFile(file, content, 0o666), os.WriteFile(index, text, 0o666))
}

// link builds a main package, to which the tool adds the units and their variable Packages.
func (b *builder) link(main, output string, args ...string) error {
	var imports, entries strings.Builder
	for i, u := range b.units {
		fmt.Fprintf(&imports, "import p%d %q\n", i, u.name)
		fmt.Fprintf(&entries, "{%q, %q, p%d.%s},\n", u.identity, u.name, i, outline.TableName(u.name))
	}
	b.orders.Main = fmt.Sprintf("package main\n%svar Packages = [][3]any{\n%s}\n", &imports, &entries)
	flags := []string{"-o", output, stripped, mark(main, mainMark+digest(b.orders.Main, b.orders.Archives))}
	_, err := b.run(b.onSource("build", append(flags, args...)))
	return err
}

// mark returns a flag that gives the packages of a pattern a word for the tool.
func mark(pattern, word string) string {
	return "-gcflags=" + pattern + "=" + compilerFlags() + " " + word
}

// markAll spares the standard library, which Go's cache can then share with other builds.
func markAll(word string) []string { return []string{mark("all", word), mark("std", "")} }

func (b *builder) arguments(verb string, args []string) []string {
	quote := func(word string) string {
		if strings.Contains(word, "'") {
			return `"` + word + `"`
		}
		return "'" + word + "'"
	}
	flags := []string{
		verb, "-toolexec=" + quote(host.program) + " " + toolFlag + " " + quote(filepath.Join(b.scratch, "orders.json")),
		"-trimpath=" + cmp.Or(host.settings["-trimpath"], "false"), mark("all", ""), "-buildmode=default",
		"-race=false", "-msan=false", "-asan=false", "-cover=false", "-pgo=off", "-buildvcs=false", // whatever GOFLAGS has
	}
	if b.forPlugin {
		flags = append(flags, "-buildmode=plugin")
	}
	return append(flags, args...)
}

// onSource returns a go command for gox's own module. It may download what that requires.
func (b *builder) onSource(verb string, args []string) *exec.Cmd {
	flags := []string{"-tags=" + host.settings["-tags"]}
	if len(b.orders.Rewrites) > 0 {
		flags = append(flags, markAll(hostMark+digest(b.orders.Rewrites))...)
	}
	cmd := b.build.Command(b.arguments(verb, append(flags, args...))...)
	cmd.Dir = b.source
	cmd.Env = append(cmd.Env, "PWD="+b.source, "GOWORK=off", "GOFLAGS=-mod=readonly", "GOTOOLCHAIN="+release(b.env.GOVERSION))
	return cmd
}

// archives runs "go list -export", and returns each package's file.
func (b *builder) archives(cmd *exec.Cmd) (map[string]string, error) {
	output, err := b.run(cmd)
	files := map[string]string{}
	for line := range strings.Lines(output) {
		if path, file, _ := strings.Cut(strings.TrimSpace(line), "="); file != "" {
			files[path] = file
		}
	}
	return files, err
}

func (b *builder) run(cmd *exec.Cmd) (string, error) {
	text, err := json.Marshal(b.orders)
	if err = errors.Join(err, os.WriteFile(filepath.Join(b.scratch, "orders.json"), text, 0o666)); err != nil {
		return "", err
	}
	var output, complaint strings.Builder
	cmd.Stdout, cmd.Stderr = &output, &complaint
	cmd.Env = append(cmd.Env, "GOTMPDIR="+b.scratch, "TMPDIR="+b.scratch) // so that an interrupt leaves nothing
	if err := waits.RunGroup(cmd); err != nil {
		const most = 12
		lines := lists.Filter(strings.Split(strings.TrimSpace(complaint.String()), "\n"), func(line string) bool {
			return !strings.HasPrefix(line, "# ") && !strings.HasPrefix(line, "go: downloading") && !strings.Contains(line, "go.o ") // the C linker's command
		})
		return "", errors.New(cmp.Or(strings.Join(lines[:min(most, len(lines))], "\n"), "go: "+err.Error()))
	}
	return output.String(), nil
}
