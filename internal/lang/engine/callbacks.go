package engine

import (
	"reflect"
	"runtime"
	"slices"
	"strings"
)

// The standard library calls a cell's code on goroutines of its own, such as the
// one that writes a child's output. A panic that left such a callback would end
// the process, so the engines end it there.

// ReportCallbackPanic reports a panic that has left a callback. If the callback has no results,
// it then returns, and if its last is an error, it returns the one given here.
// Any other has no way to tell its caller, so its goroutine ends.
func ReportCallbackPanic(host Host, caught *Panic, results int, lastIsError bool) error {
	err := host.Report(caught)
	if results > 0 && !lastIsError {
		runtime.Goexit()
	}
	return err
}

// recovering are the standard library's functions that recover from a panic, or
// hand it to another goroutine, with nothing but the library beneath them.
var recovering = []string{
	"net/http.(*conn).serve", "net/http.(*http2serverConn).runHandler", "net/http.(*timeoutHandler).ServeHTTP.func1", "runtime.corostart",
}

var module = strings.TrimSuffix(reflect.TypeFor[Panic]().PkgPath(), "internal/lang/engine")

// recovers reports whether a panic is safe above a function. All of gox recovers
// from users' code, but for the engines and the goroutines that only stand and wait.
func recovers(function string) bool {
	if own, ok := strings.CutPrefix(function, module); ok {
		return !strings.HasPrefix(own, "internal/lang/engine") && !strings.HasPrefix(own, "internal/lang/waits") || strings.HasSuffix(own, ".Protect")
	}
	return slices.Contains(recovering, function)
}

// PanicIsFatal reports whether a panic from its caller would end the process. also
// names the engine's own functions that would stop it.
func PanicIsFatal(also ...string) bool {
	// The answer is nearly always a few frames away, however deep the stack.
	for size := 64; ; size *= 4 {
		callers := make([]uintptr, size)
		depth := runtime.Callers(2, callers)
		for frames, more := runtime.CallersFrames(callers[:depth]), true; more; {
			var frame runtime.Frame
			if frame, more = frames.Next(); recovers(frame.Function) || slices.Contains(also, frame.Function) {
				return false
			}
		}
		if depth < size {
			return true
		}
	}
}
