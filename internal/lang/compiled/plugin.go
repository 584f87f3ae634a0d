package compiled

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/ownsource"
)

// plugin returns the plan's plugin, which it builds if the cache lacks it.
func (p *plan) plugin() (string, error) {
	key := digest(host.stamp, host.settings, p.env, lists.Map(p.units, func(u *unit) string { return u.identity + u.name }))
	file, found, err := cached(key + ".so")
	if err != nil {
		return "", &Unavailable{err.Error()}
	} else if found {
		return file, nil
	}
	source, err := ownsource.Dir()
	if err != nil {
		return "", &Unavailable{err.Error()}
	}
	return file, p.make(strings.Join(p.paths, ", "), source, file, func(b *builder, output string) error { return b.linkPlugin(key, output) })
}

// givingWay lists the symbols that are the process's, if it has them: Go's, which no C name
// matches, and cgo's. A package's C functions must not give way, to libc's or to an earlier version's.
const givingWay = "{ *[^A-Za-z0-9_]*; _cgo*; x_cgo*; crosscall*; };\n"

func (b *builder) linkPlugin(key, output string) error {
	main, list, script := filepath.Join(b.scratch, "main.go"), filepath.Join(b.scratch, "list"), filepath.Join(b.scratch, "script")
	source := fmt.Appendf(nil, "// %s\npackage main\n%s", key, b.importsOfHost()) // a plugin is known by its content
	if err := errors.Join(os.WriteFile(main, source, 0o666), os.WriteFile(list, []byte(givingWay), 0o666)); err != nil {
		return err
	}
	link := func(flags string) error { return b.link("command-line-arguments", output, stripped+flags, main) }
	if runtime.GOOS == "darwin" { // its linker has no lists or scripts
		return link("")
	}
	flags := fmt.Sprintf(` "-tmpdir=%s" "-extldflags=-Xlinker '--dynamic-list=%s'`, b.scratch, list)
	err := link(flags + `"`)
	if err == nil {
		return nil
	}
	// A table keeps functions that no program could call, since they need one that was never written.
	stubs := stubsFor(filepath.Join(b.scratch, "go.o"))
	if stubs == nil || os.WriteFile(script, stubs, 0o666) != nil {
		return err
	}
	return link(fmt.Sprintf(`%s '%s'"`, flags, script))
}

// stubsFor returns a linker script that defines the Go symbols which an object lacks, or nil.
func stubsFor(object string) (script []byte) {
	file, err := elf.Open(object)
	if err != nil {
		return nil
	}
	defer file.Close()
	symbols, _ := file.Symbols()
	for _, s := range symbols {
		if s.Section == elf.SHN_UNDEF && strings.Contains(s.Name, ".") && !strings.HasPrefix(s.Name, "main.") {
			script = fmt.Appendf(script, "HIDDEN(%q = %q);\n", s.Name, "runtime.unreachableMethod")
		}
	}
	return script
}
