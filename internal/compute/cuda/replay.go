package cuda

import (
	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/profile"
	"github.com/gox-notebook/gox/internal/device/driver"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// A Routine is work that is likely to be asked for again. It owns the graphs that Replay makes.
type Routine = driver.Routine

// Replay calls queue, and from a routine's second run on has what that launches go to the GPU as a
// graph. The results are the same either way, whatever queue does. s is nil for the CPU.
func (s *Stream) Replay(r *Routine, queue func()) {
	if s == nil || profile.Of(callctx.Current()) != nil || !s.uses(graphsFamily) { // a profile times each op
		queue()
		return
	}
	if err := s.gpu.Batch(r, queue); err != nil {
		s.must(func() error { return err }) // it cannot be tried again, but is reported like any other
	}
}

// Forget destroys a routine's graphs. Its next run makes them again.
func Forget(r *Routine) {
	for _, device := range pool.InUse() {
		if gpu := device.Driver(); gpu != nil {
			gpu.Forget(r)
		}
	}
}
