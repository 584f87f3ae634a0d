//go:build cuda

package driver

import (
	"bytes"
	"errors"
	"testing"

	"gorgonia.org/cu"
)

// A library may do, while its call is captured, what the documentation says invalidates that.
func TestACallThatCannotBeCapturedStillRuns(t *testing.T) {
	needDouble(t)
	g, err := Open(0)
	if err != nil {
		t.Fatal(err)
	}
	at, err := g.Alloc(leastNodes)
	if err != nil {
		t.Fatal(err)
	}
	allocate := func(stream) error {
		p, err := cu.MemAlloc(8)
		if err != nil {
			return err
		}
		return cu.MemFree(p)
	}
	for name, c := range map[string]struct {
		also   func(on stream) error
		graphs int
	}{
		"nothing":       {func(stream) error { return nil }, 1},
		"a wait":        {func(on stream) error { return on.Synchronize() }, 0},
		"an allocation": {allocate, 0},
		"an event": {func(on stream) error {
			e, err := cu.MakeEvent(cu.DisableTiming)
			return errors.Join(err, e.Record(on), cu.DestroyEvent(&e))
		}, 0},
		"another thread's allocation and wait": {func(on stream) error {
			result := make(chan status)
			go func() { result <- g.run(func() error { return errors.Join(allocate(on), g.stream.Synchronize()) }) }()
			return failure(<-result, "working on another thread")
		}, 1},
	} {
		r := &Routine{Name: name}
		for run := range byte(3) {
			err := g.Batch(r, func() {
				for i := range Ptr(leastNodes) {
					err := g.callLibrary(libraryCall{name, run, func(on stream) error {
						return g.check(g.run(func() error {
							if err := c.also(on); err != nil {
								return err
							}
							return cu.MemsetD8Async(cu.DevicePtr(at+i), run, 1, on)
						}), "filling")
					}})
					if err != nil {
						t.Errorf("with %s: %v", name, err)
					}
				}
			})
			got := make([]byte, leastNodes)
			if err = errors.Join(err, g.Download(got, at)); err != nil || bytes.Count(got, []byte{run}) != len(got) {
				t.Errorf("with %s, run %d: got %v and %v", name, run, got, err)
			}
		}
		if got := g.Kept().Graphs; len(got) != c.graphs {
			t.Errorf("with %s: got %+v, want %d graphs", name, got, c.graphs)
		}
		g.Forget(r)
	}
	if err := g.Free(at); err != nil {
		t.Error(err)
	}
}
