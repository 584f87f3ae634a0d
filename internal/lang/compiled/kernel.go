package compiled

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/modules"
	"github.com/gox-notebook/gox/internal/lang/ownsource"
	"github.com/gox-notebook/gox/internal/lang/waits"
)

// A kernel is gox built again, by the toolchain at hand. Its name in the cache is
// "kernel-STAMP-MODULE", where STAMP is the installed gox's. One that loads plugins serves any module.

func kernelName(module string) string {
	stamp := host.stamp
	if own, isKernel := kernelStamp(); isKernel {
		stamp = own
	}
	return "kernel-" + stamp + "-" + digest(module) + ".exe"
}

func kernelStamp() (stamp string, isKernel bool) {
	name := filepath.Base(host.program)
	rest, isKernel := strings.CutPrefix(name, "kernel-")
	stamp, _, _ = strings.Cut(rest, "-")
	return stamp, isKernel && cacheEntry.MatchString(name)
}

// UseKernel hands the process over to the kernel that Rebuild made for the current directory, if there is one.
func UseKernel() {
	if _, isKernel := kernelStamp(); isKernel || host.program == "" || os.Getenv("GOX_IMPORTS") == "interpreted" {
		return
	}
	for _, module := range []string{"", modules.RootOf(".").Dir} {
		if file, err := cacheFile(kernelName(module)); err == nil && touch(file) {
			fmt.Fprintf(os.Stderr, "gox: warning: going on without %s: %v\n", file, become(file))
		}
	}
}

// Rebuild makes a kernel that later sessions will run in. It loads plugins if it can,
// and else has these packages compiled in, with those in use. It reports whether this process will do as it is.
func Rebuild(paths []string, builtIn func(string) bool) (needless bool, err error) {
	if host.program == "" {
		return false, errors.New("only the gox command can be built again")
	} else if !modules.HasGo() {
		return false, errors.New("it needs the go command on the PATH")
	} else if _, err := pluginToolchain(); err == nil {
		return true, nil
	}
	t := newToolchain(true)
	if err := t.readEnv(); err != nil {
		return false, err
	}
	t, env := newToolchain(t.hasCompilerForC()), t.env
	t.env = env
	p, module := &plan{toolchain: t}, ""
	if loadsPlugins := t.hasCgo && slices.Contains([]string{"linux", "darwin", "freebsd"}, runtime.GOOS); !loadsPlugins {
		for _, path := range paths {
			if err := t.build.Check(path); err != nil {
				return false, fmt.Errorf("%s: %w", path, err)
			}
		}
		if paths = append(paths, t.inUse()...); len(paths) == 0 {
			return false, errors.New("there are no plugins here, so it needs the packages to compile in")
		} else if p, err = newPlan(t, paths, builtIn, &process.registry); err != nil {
			return false, err
		} else if len(p.collect(&Set{Loaded: map[string]*Package{}})) == 0 {
			return true, nil
		} else if p, err = newPlan(t, paths, builtIn, new(newRegistry())); err != nil {
			return false, err
		}
		module = t.build.Dir
	}
	source, err := ownsource.Dir()
	if err != nil {
		return false, err
	}
	file, _, err := cached(kernelName(module))
	if err != nil {
		return false, err
	}
	err = p.make("a kernel", source, file, (*builder).linkKernel)
	if general, _ := cacheFile(kernelName("")); err == nil && general != file {
		_ = os.Remove(general) // it would be preferred, and no longer matches the toolchain
	}
	return false, err
}

// inUse lists the packages that were imported or compiled in, as far as the module still has them.
func (t *toolchain) inUse() []string {
	process.Lock()
	paths := slices.Concat(process.asked, lists.Map(slices.Sorted(maps.Keys(process.tables)), modules.PathOf))
	process.Unlock()
	if t.build.Dir == "" || len(paths) == 0 {
		return nil
	}
	found, _ := t.build.Load(paths...) // the plan meets the same error
	return lists.Map(lists.Filter(found, func(p *modules.Package) bool { return p.Err == nil }), func(p *modules.Package) string { return p.Path })
}

func (b *builder) linkKernel(output string) error {
	const main = ownsource.Module + "/cmd/gox"
	text := fmt.Appendf(nil, "package main\n%simport %q\nfunc init() { compiled.Add(Packages) }\n", b.importsOfHost(), ownsource.Module+"/internal/lang/compiled")
	overlay, err := b.overlay(filepath.Join(b.source, "cmd", "gox", "rebuilt.go"), text)
	if err != nil {
		return err
	} else if err := b.link(main, output, append(overlay, main)...); err != nil {
		return err
	}
	// It initialises its packages as it starts, so one that panics would end every session.
	if said, err := waits.CombinedOutput(exec.Command(output, "version")); err != nil {
		first, _, _ := strings.Cut(string(said), "\n\n")
		return fmt.Errorf("the new kernel does not start: %w: %s", err, first)
	}
	return nil
}
