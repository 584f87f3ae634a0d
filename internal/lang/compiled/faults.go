package compiled

import (
	"go/token"
	"net/url"
	"path"
	"runtime"
	"strings"
	_ "unsafe" // for go:linkname

	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/modules"
	"github.com/gox-notebook/gox/tensor"
)

// hooks is what a package's guards call: see package outline.
//
//go:linkname hooks
var hooks struct {
	report func(any)
	exit   func(int)
	escape func(any)
}

// Serve has a session hear of the panics that end the packages' goroutines, and of their exits.
func Serve(session engine.Host) {
	if host.program != "" {
		hooks.exit = session.Exit
		hooks.escape = func(t any) { (*core.Tensor)(t.(*tensor.Tensor)).Escape() }
		hooks.report = func(value any) { _ = session.Report(&engine.Panic{Value: value, Frames: PanicFrames()}) }
	}
}

// PanicFrames is for a deferred call. It returns the packages' calls between the panic and interpreted code.
func PanicFrames() (frames []engine.Frame) {
	const most = 12
	process.Lock()
	defer process.Unlock()
	if len(process.names) == 0 {
		return nil
	}
	for frame := range panicking(256) {
		if strings.Contains(frame.Function, "/gox/internal/lang/engine/") || len(frames) == most {
			break
		} else if name, function := splitSymbol(frame.Function); process.taken[name] && !strings.HasPrefix(function, "_gox_") {
			function = path.Base(modules.PathOf(name)) + "." + strings.NewReplacer("(*", "", ")", "").Replace(function)
			frames = append(frames, engine.Frame{Func: function, Position: token.Position{Filename: frame.File, Line: frame.Line}})
		}
	}
	return frames
}

// panicking yields the calls beneath the latest panic or runtime.Goexit, innermost first.
func panicking(depth int) func(yield func(runtime.Frame) bool) {
	return func(yield func(runtime.Frame) bool) {
		stack := make([]uintptr, depth)
		frames, isBeneath := runtime.CallersFrames(stack[:runtime.Callers(1, stack)]), false
		for frame, more := frames.Next(); more && (!isBeneath || yield(frame)); frame, more = frames.Next() {
			isBeneath = isBeneath || frame.Function == "runtime.gopanic" || frame.Function == "runtime.Goexit"
		}
	}
}

// splitSymbol returns a function's package and the rest of its name.
func splitSymbol(symbol string) (name, function string) {
	head, _, _ := strings.Cut(symbol, "[")
	folder := strings.LastIndex(head, "/") + 1
	last, function, _ := strings.Cut(symbol[folder:], ".")
	name, _ = url.PathUnescape(symbol[:folder] + last) // the linker's escapes are a URL's
	return name, function
}
