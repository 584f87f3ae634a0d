package ixgo

import (
	"go/types"

	"github.com/gox-notebook/gox/internal/lang/engine"
)

// runOutermost runs the rest of f, which compiled code has called on a goroutine
// outside Protect. It leaves the frame finished, so ixgo only collects its results.
func (s *stack) runOutermost(f *frame, host engine.Host) {
	value := s.try(f)
	if value == nil {
		return
	}
	if !engine.PanicIsFatal() {
		panic(value)
	}
	var caught engine.Panic
	caught.Value, caught.Frames = s.caught(value)
	s.truncate(0)
	s.forgetTrace()
	results := f.pfn.Fn.Signature.Results()
	n := results.Len()
	lastIsError := n > 0 && types.Identical(results.At(n-1).Type(), types.Universe.Lookup("error").Type())
	err := engine.ReportCallbackPanic(host, &caught, n, lastIsError)
	if clear(f.stack[:n]); lastIsError {
		f.stack[n-1] = err
	}
	f.ipc, f.callee = finished, nil
}

// try enters and runs f, and returns what it panicked with.
func (s *stack) try(f *frame) (value any) {
	s.protected = true
	defer func() { s.protected, value = false, recover() }()
	s.enter(f)
	runFrame(f)
	return nil
}
