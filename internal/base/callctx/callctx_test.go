package callctx

import (
	"context"
	"errors"
	"runtime/pprof"
	"strings"
	"testing"
)

type namedRecorder string

func (r namedRecorder) RecorderName() string { return string(r) }

func onGoroutine[T any](f func() T) T {
	result := make(chan T)
	go func() { result <- f() }()
	return <-result
}

func unwinds(c *Context) (unwound bool) {
	defer func() {
		err, _ := recover().(error)
		unwound = errors.Is(err, ErrInterrupted)
	}()
	c.Check()
	return false
}

func TestGoroutinesInheritTheContext(t *testing.T) {
	c := New(Site{Cell: 3, Line: 7}, nil).WithRecorder(namedRecorder("Grad"))
	binding := Bind(c)
	if got := onGoroutine(Current); got != c {
		t.Errorf("a new goroutine has %p, want %p", got, c)
	}
	binding.Restore()
	if got := Current(); got != nil {
		t.Errorf("after Restore the context is %p, want nil", got)
	}
}

func TestDerivedContextsShareTheSiteAndForksDoNot(t *testing.T) {
	c := New(Site{Cell: 1, Line: 1}, nil)
	recording := c.WithRecorder(namedRecorder("Grad"))
	fork := recording.Fork(nil)
	recording.SetSite(Site{Cell: 1, Line: 9})
	if c.Site().Line != 9 || fork.Site().Line != 1 {
		t.Errorf("lines are %d and %d, want 9 and 1", c.Site().Line, fork.Site().Line)
	}
	if c.Recorder() != nil || fork.Recorder() != namedRecorder("Grad") {
		t.Errorf("recorders are %v and %v, want none and Grad", c.Recorder(), fork.Recorder())
	}
}

func TestProfilerLabelsAreNotMistakenForAContext(t *testing.T) {
	pprof.Do(context.Background(), pprof.Labels("user", "label"), func(context.Context) {
		if c := Current(); c != nil {
			t.Errorf("got context %p, want nil", c)
		}
	})
}

func TestProfilerReadsAContextAsLabels(t *testing.T) {
	defer Bind(New(Site{}, nil)).Restore()
	var profile strings.Builder
	if err := pprof.Lookup("goroutine").WriteTo(&profile, 1); err != nil {
		t.Fatal(err)
	}
	if !strings.Contains(profile.String(), `{"gox":"call"}`) {
		t.Errorf("the goroutine profile lacks our label:\n%s", profile.String())
	}
}

func TestInterruptIsPendingUntilItsOwnerUnwinds(t *testing.T) {
	interrupt := new(Interrupt)
	interrupt.Own()
	c := New(Site{}, interrupt)
	done := c.Done()
	if unwinds(c) {
		t.Fatal("unwound before Raise")
	}
	interrupt.Raise()
	<-done
	if unwinds(c.Uninterruptible()) {
		t.Error("an uninterruptible context unwound")
	}
	if !onGoroutine(func() bool { return unwinds(c) }) || !c.Interrupted() {
		t.Error("another goroutine must unwind and leave the interrupt pending")
	}
	if !unwinds(c) || unwinds(c) {
		t.Error("the owner must unwind exactly once")
	}
	select {
	case <-c.Done():
		t.Error("Done is still closed after the owner unwound")
	default:
	}
}

func TestAResultIsSpoiledOnceAHelperHasUnwound(t *testing.T) {
	interrupt := new(Interrupt)
	interrupt.Own()
	c := New(Site{}, interrupt)
	if interrupt.Raise(); c.Spoiled() {
		t.Error("work that was finished in spite of an interrupt is whole")
	}
	if onGoroutine(func() bool { return unwinds(c) }); !c.Spoiled() {
		t.Error("work of which a goroutine has dropped its share is not whole")
	}
	unwinds(c)
	if interrupt.Raise(); c.Spoiled() {
		t.Error("the next interrupt must start afresh")
	}
}
