package kernel

import (
	"sync"

	"github.com/gox-notebook/gox/internal/shell/session"
	"github.com/gox-notebook/gox/kernel/internal/host"
)

// turns gives an interrupt to the cell that it is meant for: the one that runs or,
// with none, the first of those that have arrived. It never reaches a later one.
type turns struct {
	mu                   sync.Mutex
	running, interrupted bool
	missedAt             uint64 // the latest arrival when an interrupt found no cell running
}

func (t *turns) begin(r *request) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running, t.interrupted, t.missedAt = true, r.arrival <= t.missedAt, 0
}

func (t *turns) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.running = false
}

// failure returns an error if the cell has been interrupted, which the session
// does not notice between calls.
func (t *turns) failure() *session.Error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.interrupted {
		return &session.Error{Name: session.Interrupted, Message: "interrupted"}
	}
	return nil
}

func (s *server) interruptRequest(*request) (object, error) {
	s.interruptWithChildren()
	return object{"status": "ok"}, nil
}

// interrupt stops the running cell, and reports whether there was one.
func (s *server) interrupt() bool {
	t := &s.turns
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.running {
		t.missedAt = s.arrivals.count.Load()
		return false
	}
	t.interrupted = true
	// The session first, so that whatever is woken next finds the interrupt pending.
	s.session.Interrupt()
	s.input.Interrupt()
	s.output.wake()
	return true
}

// interruptWithChildren also does for the cell's child processes what an
// interrupt by signal would have done.
func (s *server) interruptWithChildren() {
	if !s.interrupt() || !host.OwnsProcessGroup() {
		return
	}
	catchSignals(s.signals)
	s.selfSignals.Add(1)
	if err := host.InterruptProcessGroup(); err != nil {
		s.selfSignals.Store(0)
		s.log.Printf("cannot interrupt child processes: %v", err)
	}
}
