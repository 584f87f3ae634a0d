package library

import (
	"reflect"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/gox-notebook/gox/internal/lang/engine"
)

// mustHold turns what is fatal in Go, unlocking what is not locked, into a panic.
func mustHold(lock sync.Locker) {
	switch m := lock.(type) {
	case *sync.Mutex:
		if m.TryLock() {
			m.Unlock()
			panic(engine.PlainError("sync: unlock of unlocked mutex"))
		}
	case *sync.RWMutex:
		if n, known := readerCount(m); known && n >= 0 {
			panic(engine.PlainError("sync: Unlock of unlocked RWMutex"))
		}
	case *readLocker:
		const writer = -1 << 30 // what a writer adds to the count
		if n, known := readerCount((*sync.RWMutex)(m)); known && (n == 0 || n == writer) {
			panic(engine.PlainError("sync: RUnlock of unlocked RWMutex"))
		}
	}
}

var readerCountField, _ = reflect.TypeFor[sync.RWMutex]().FieldByName("readerCount")

// readerCount reads a private field, if this release of Go has it.
func readerCount(m *sync.RWMutex) (n int32, known bool) {
	if readerCountField.Type != reflect.TypeFor[atomic.Int32]() || m == nil {
		return 0, false
	}
	return (*atomic.Int32)(unsafe.Add(unsafe.Pointer(m), readerCountField.Offset)).Load(), true
}

// A readLocker is the readers' side of a lock, with a checked Unlock.
type readLocker sync.RWMutex

// Lock ignores interrupts, since Cond.Wait must hold the lock again before it unwinds.
func (r *readLocker) Lock() { (*sync.RWMutex)(r).RLock() }

func (r *readLocker) Unlock() {
	mustHold(r)
	(*sync.RWMutex)(r).RUnlock()
}
