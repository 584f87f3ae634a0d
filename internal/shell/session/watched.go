package session

import (
	"sync"
	"time"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// A Watched is a Frontend that someone may be looking at while a cell runs.
type Watched interface {
	// MemorySoFar shows the memory line of a running cell, in place of the last.
	// The front end takes it away when the cell ends.
	MemorySoFar(data display.Data)
}

// watchPeriod is how long a cell runs before it has a memory line, and how often that is drawn.
var watchPeriod = time.Second

// followMemory keeps the memory line up to date. It only reads the pools' ledgers, and so
// costs the cell nothing. A cell that allocates nothing, such as !vim, gets no line.
func (s *Session) followMemory(f Watched) (stop func()) {
	var mu sync.Mutex
	var timer *time.Timer
	before := pool.LastBufferID()
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(watchPeriod, func() {
		mu.Lock()
		defer mu.Unlock()
		if timer == nil {
			return
		}
		if pool.LastBufferID() != before && s.memoryLine.Load() {
			f.MemorySoFar(s.meter.SoFar())
		}
		timer.Reset(watchPeriod)
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}
