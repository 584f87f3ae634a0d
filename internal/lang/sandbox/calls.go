package sandbox

import (
	"fmt"
	"io"
	"io/fs"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/compiled"
	"github.com/gox-notebook/gox/internal/lang/engine/rtype"
)

// A rule is for a package and those beneath it. Its functions and methods are refused, but for
// those whose names start with one of the words.
type rule struct{ path, why, except string }

const (
	network = "uses the network"
	process = "changes the process"
)

// rules has the first that applies first.
var rules = []rule{
	{"net/url", "", "*"}, {"net/netip", "", "*"}, {"net/mail", "", "*"}, {"os/user", "", "*"},
	{"net/http", network, "Header. (*Header). NewRequest StatusText CanonicalHeaderKey DetectContentType NewServeMux (*ServeMux).Handle"},
	{"net", network, "Parse IP (*IP JoinHostPort SplitHostPort"},
	{"crypto/tls", network, ""}, {"database/sql", network, "Null (*Null"}, {"log/syslog", network, ""},
	{module + "tensor/cluster", network, "(*World).Rank (*World).Size"},
	{"os/exec", "starts a process", "Command LookPath (*Cmd).String"}, {"go/importer", "starts a process", ""}, {"go/build", "starts a process", ""},
	{"os/signal", process, ""}, {"syscall", "may change the system", "Errno. (*Errno). Get"},
	{"runtime/pprof", process, ""}, {"runtime/trace", process, ""}, {"runtime/coverage", process, ""},
	{"runtime/debug", process, "Stack PrintStack Read FreeOSMemory"},
	{"flag", process, "Arg NArg NFlag Lookup Parsed Visit NewFlagSet (*FlagSet)."},
	{"io/ioutil", "writes a file", "Read NopCloser"},
	{"os", "may change the system", "Get Lookup Environ Expand Exit Is Read Stat Lstat SameFile Hostname Executable TempDir User DirFS NewSyscallError dirFS. (*dirFS). " +
		"(*fileStat). (*unixDirent). (*dirEntry). (*SyscallError). (*LinkError). " +
		"(*File).Read (*File).Write (*File).Seek (*File).Stat (*File).Name (*File).Set"},
}

// others are refused, in packages that have no rule.
var others = map[string]string{
	"fmt.Scan": "reads the input", "fmt.Scanf": "reads the input", "fmt.Scanln": "reads the input",
	"runtime.SetBlockProfileRate": process, "runtime.SetMutexProfileFraction": process, "runtime.SetCPUProfileRate": process,
	"mime.AddExtensionType": process, "image.RegisterFormat": process,
}

// ignored are skipped with a note, and give zero values.
var ignored = []any{
	os.WriteFile, os.Remove, os.RemoveAll, os.Rename, os.Mkdir, os.MkdirAll, os.Link, os.Symlink, os.Truncate, os.Chmod, os.Chown, os.Lchown, os.Chtimes, os.CopyFS,
	(*os.File).Chmod, (*os.File).Chown, (*os.File).Truncate, os.Setenv, os.Unsetenv, os.Clearenv,
	debug.SetGCPercent, debug.SetMemoryLimit, log.SetOutput, log.SetFlags, log.SetPrefix, slog.SetDefault, slog.SetLogLoggerLevel,
}

// silenced only print, wait for a disk, or would act after the run. They are skipped without a note.
var silenced = []any{
	runtime.SetFinalizer, debug.PrintStack,
	fmt.Print, fmt.Printf, fmt.Println, log.Print, log.Printf, log.Println, log.Output, (*os.File).Sync, (*os.File).Close,
	slog.Debug, slog.Info, slog.Warn, slog.Error, slog.DebugContext, slog.InfoContext, slog.WarnContext, slog.ErrorContext, slog.Log, slog.LogAttrs,
}

// standIn returns the func to call in place of the named one, or nil.
func (s *Sandbox) standIn(name string) any {
	create := func() (*os.File, error) {
		callctx.Skip("writing a file")
		return s.nowhere()
	}
	openFile := func(name string, flag int, _ fs.FileMode) (*os.File, error) {
		if flag != os.O_RDONLY {
			return create()
		} else if info, err := os.Stat(name); err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0 {
			callctx.Refuse("it would use up what is in a pipe")
		}
		return s.open(name, flag)
	}
	switch name {
	case "os.OpenFile":
		return openFile
	case "os.Open":
		return func(name string) (*os.File, error) { return openFile(name, os.O_RDONLY, 0) }
	case "os.Create":
		return func(string) (*os.File, error) { return create() }
	case "os.CreateTemp":
		return func(_, _ string) (*os.File, error) { return create() }
	case "os.MkdirTemp":
		return func(_, pattern string) (string, error) {
			callctx.Skip("os.MkdirTemp")
			return filepath.Join(os.TempDir(), pattern), nil
		}
	case "os.NewFile":
		return func(uintptr, string) *os.File { null, _ := s.nowhere(); return null }
	case "time.Sleep":
		return func(d time.Duration) {
			if s.slept.Add(1) < mostSleeps {
				time.Sleep(min(d, time.Millisecond))
			}
			runtime.Gosched()
		}
	case "runtime.GOMAXPROCS":
		return func(int) int { return runtime.GOMAXPROCS(0) }
	case "log.Default":
		return func() *log.Logger { null, _ := s.nowhere(); return log.New(null, "", 0) }
	case "log.Writer":
		return func() io.Writer { return io.Discard }
	case "log/slog.Default":
		return func() *slog.Logger { return slog.New(slog.DiscardHandler) }
	case "log/slog.With":
		return func(...any) *slog.Logger { return slog.New(slog.DiscardHandler) }
	case "fmt.Fprint":
		return func(w io.Writer, a ...any) (int, error) { return fmt.Fprint(muted(w), a...) }
	case "fmt.Fprintln":
		return func(w io.Writer, a ...any) (int, error) { return fmt.Fprintln(muted(w), a...) }
	case "fmt.Fprintf":
		return func(w io.Writer, format string, a ...any) (int, error) { return fmt.Fprintf(muted(w), format, a...) }
	}
	for i, f := range slices.Concat(ignored, silenced) {
		if v := reflect.ValueOf(f); nameAt(v.Pointer()) == name {
			return reflect.MakeFunc(v.Type(), func([]reflect.Value) []reflect.Value {
				if i < len(ignored) {
					callctx.Skip(name)
				}
				return lists.Map(slices.Collect(v.Type().Outs()), reflect.Zero)
			}).Interface()
		}
	}
	return nil
}

// muted is for a generic function or an earlier closure, whose os.Stdout is the real one.
func muted(w io.Writer) io.Writer {
	if w == os.Stdout || w == os.Stderr {
		return io.Discard
	}
	return w
}

// mostSleeps is how many are cut short, for the sake of other goroutines, before the rest are left out.
const mostSleeps = 100

// A verdict is what becomes of a call. The zero verdict lets it be.
type verdict struct {
	instead unsafe.Pointer
	refusal string
}

func (s *Sandbox) vet(f unsafe.Pointer) unsafe.Pointer {
	if s.Run.Calls.Add(1); s.Run.Over() {
		panic(callctx.ErrInterrupted)
	}
	key, name := *(*uintptr)(f), s.overrides[f]
	if name != "" { // several may have one code
		key = uintptr(f)
	}
	known, ok := s.verdicts.Load(key)
	if !ok {
		if name == "" {
			name = nameAt(key)
		} else if receiver, method, ok := strings.Cut(strings.TrimPrefix(name, "(*"), ")."); ok {
			dot := strings.LastIndex(receiver, ".")
			name = fmt.Sprintf("%s.(*%s).%s", receiver[:dot], receiver[dot+1:], method)
		}
		known, _ = s.verdicts.LoadOrStore(key, s.judge(name))
	}
	switch v := known.(verdict); {
	case v.refusal != "":
		callctx.Refuse(v.refusal)
	case v.instead != nil:
		return v.instead
	}
	return f
}

// Allows reports whether a dry run calls a compiled function as it is.
func Allows(name string) bool { return new(Sandbox).judge(name) == verdict{} }

// judge takes a function's name as the runtime gives it.
func (s *Sandbox) judge(name string) verdict {
	if f := s.standIn(name); f != nil {
		return verdict{instead: rtype.Data(f)}
	}
	plain, _, _ := strings.Cut(name, "[")
	slash := strings.LastIndex(plain, "/") + 1
	last, member, _ := strings.Cut(plain[slash:], ".")
	path, why := plain[:slash]+last, others[name]
	if isImported, isHarmless := compiled.Judge(name); isHarmless {
		return verdict{}
	} else if isImported {
		why = "is compiled, so there is no telling what it changes; with %env GOX_IMPORTS=interpreted, import it again"
	} else if r, ok := lists.Find(rules, func(r rule) bool { return within(path, r.path) }); ok {
		if !slices.ContainsFunc(strings.Fields(r.except), func(start string) bool { return start == "*" || strings.HasPrefix(member, start) }) {
			why = r.why
		}
	} else if first, _, nested := strings.Cut(path, "/"); nested && strings.Contains(first, ".") && !within(path, module[:len(module)-1], "gonum.org/v1/gonum") {
		why = "is compiled, so there is no telling what it changes"
	}
	if why == "" {
		return verdict{}
	}
	return verdict{refusal: fmt.Sprintf("it would call %s, which %s", name[slash:], why)}
}

// nameAt returns the name of the function that starts at an address, rather than of one that is inlined there.
func nameAt(code uintptr) string {
	for frames := runtime.CallersFrames([]uintptr{code + 1}); ; {
		if frame, more := frames.Next(); !more {
			return frame.Function
		}
	}
}
