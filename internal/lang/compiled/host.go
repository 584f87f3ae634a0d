package compiled

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/module"

	"github.com/gox-notebook/gox/internal/lang/modules"
	"github.com/gox-notebook/gox/internal/lang/waits"
)

// host is the running program, if it is the gox command.
var host struct {
	program, stamp string
	settings       map[string]string // of its build
	open           func(file string) ([][3]any, error)
}

// Start lets the program compile packages. It is the first thing that the gox command does,
// and does not return if the go command has run that as a tool. open loads a plugin and
// returns its variable Packages; it is nil if this build has no plugins.
func Start(open func(file string) ([][3]any, error)) {
	if len(os.Args) > 3 && os.Args[1] == toolFlag {
		os.Exit(runTool(os.Args[2], os.Args[3], os.Args[4:]))
	}
	info, ok := debug.ReadBuildInfo()
	program, err := os.Executable()
	if !ok || err != nil || testing.Testing() {
		return
	}
	host.program, host.stamp, host.open, host.settings = program, stampOf(program), open, map[string]string{}
	for _, s := range info.Settings {
		host.settings[s.Key] = s.Value
	}
}

func stampOf(program string) string {
	file, err := os.Open(program)
	if err != nil {
		return ""
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return ""
	} else if !cacheEntry.MatchString(info.Name()) {
		return digest(info.Size(), info.ModTime().UnixNano())
	}
	// A kernel is touched at each use. Go puts its build id this near the start.
	head, _ := io.ReadAll(io.LimitReader(file, 32<<10))
	return digest(info.Size(), string(head))
}

// Wanted reports whether imports are to be compiled, if they can be.
func Wanted() bool {
	return host.program != "" && os.Getenv("GOX_IMPORTS") != "interpreted" && modules.HasGo()
}

// A toolchain is the go command, set to compile as it did for the host.
type toolchain struct {
	build     *modules.Build // of the user's module
	env       goEnv
	settings  []string // on top of the process's environment
	hasCgo    bool
	forPlugin bool
}

// goEnv is what "go env" says, of what could change a package.
type goEnv struct {
	GOVERSION, GOMODCACHE, CC, CXX                      string
	CGO_CFLAGS, CGO_CPPFLAGS, CGO_CXXFLAGS, CGO_LDFLAGS string //nolint:revive // their names
}

func newToolchain(hasCgo bool, more ...string) *toolchain {
	t := &toolchain{hasCgo: hasCgo, settings: append([]string{"CGO_ENABLED=0"}, more...)}
	if hasCgo {
		t.settings[0] = "CGO_ENABLED=1"
	}
	for _, name := range []string{"GOAMD64", "GOARM64", "GOEXPERIMENT", "GOFIPS140"} {
		t.settings = append(t.settings, name+"="+host.settings[name])
	}
	t.build = modules.NewBuild(nil, t.settings...)
	return t
}

// plainToolchain picks files as for the running program.
func plainToolchain() *toolchain { return newToolchain(host.settings["CGO_ENABLED"] == "1") }

func (t *toolchain) readEnv() error {
	cmd := t.build.Command("env", "-json")
	cmd.Env = append(cmd.Env, modules.Offline...)
	output, err := waits.Output(cmd)
	if err != nil {
		return fmt.Errorf("go env: %w", err)
	}
	return json.Unmarshal(output, &t.env)
}

func (t *toolchain) hasCompilerForC() bool {
	_, err := exec.LookPath(strings.Trim(append(strings.Fields(t.env.CC), "")[0], `"'`))
	return err == nil
}

// pluginToolchain returns the one that built the host, or an *Unavailable.
func pluginToolchain() (*toolchain, error) {
	process.Lock()
	spoiled := process.spoiled
	process.Unlock()
	isOn := func(flag string) bool { return host.settings[flag] != "" }
	switch {
	case spoiled != nil:
		return nil, spoiled
	case host.open == nil:
		return nil, &Unavailable{"this build of gox cannot load compiled code"}
	case slices.ContainsFunc([]string{"-race", "-msan", "-asan", "-cover", "-pgo"}, isOn):
		return nil, &Unavailable{"this build of gox is instrumented"}
	}
	t := newToolchain(true)
	err := t.readEnv()
	if found := t.env.GOVERSION; release(found) != release(runtime.Version()) {
		// The go command may have that one too, on the PATH or in its cache.
		if t = newToolchain(true, "GOTOOLCHAIN="+release(runtime.Version())); t.readEnv() != nil {
			if err != nil {
				return nil, &Unavailable{err.Error()}
			}
			return nil, &Unavailable{fmt.Sprintf("gox was built with %s, and the go command is %s", runtime.Version(), found)}
		}
	}
	if !t.hasCompilerForC() {
		return nil, &Unavailable{fmt.Sprintf("a plugin needs a C compiler, and %s is not on the PATH", t.env.CC)}
	}
	t.forPlugin = true
	return t, nil
}

// release takes the experiments from a version.
func release(version string) string {
	name, _, _ := strings.Cut(strings.Replace(version, "-X:", " ", 1), " ")
	return name
}

// compilerFlags are the host's for all packages. Leaving out DWARF changes nothing that the runtime compares.
func compilerFlags() string {
	flags, forAll := strings.CutPrefix(host.settings["-gcflags"], "all=")
	if !forAll {
		flags = ""
	}
	return strings.TrimSpace(strings.ReplaceAll(flags, "-dwarf=false", "") + " -dwarf=false")
}

// rewrites returns what -trimpath needs to give gox's files the names that they had when the
// host was built. The runtime compares packages by a hash that has those names in it.
func (t *toolchain) rewrites(source string) (list []string) {
	folderOf := func(function any, within string) string {
		pc := reflect.ValueOf(function).Pointer()
		file, _ := runtime.FuncForPC(pc).FileLine(pc)
		return file[:max(0, strings.LastIndex(file, within))]
	}
	own, cache := folderOf(Start, "/internal/lang/compiled/"), folderOf(module.CheckPath, "/golang.org/x/mod@")
	if isTrimmed := host.settings["-trimpath"] == "true"; !isTrimmed || strings.Contains(own, "@") {
		list = append(list, source+"=>"+own)
	}
	if cache != "" && cache != filepath.ToSlash(t.env.GOMODCACHE) {
		list = append(list, t.env.GOMODCACHE+"=>"+cache)
	}
	return list
}
