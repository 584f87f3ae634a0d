package cuda

import (
	"math"
	"sync"
)

// Int returns the value given to report.
func (f fault) Int() int64 { return int64(f.value) }

// Float returns the value given to report_float.
func (f fault) Float() float64 { return math.Float64frombits(f.value) }

// A faultRecord is the one fault in a GPU's memory. It is outside the pool, where
// it would count as live for good.
type faultRecord struct {
	sync.Mutex
	at    Ptr
	clear bool   // all its bytes are 0xff, which is a position beyond any
	copy  *fault // on its own, since memory given to the driver must hold no Go pointer
}

// checked calls launch, which queues kernels that may report to record, and waits
// for them. It returns the fault with the lowest position, if there is one. To
// learn that one's value it calls launch again, so the kernels must not change
// what they check.
func (s *Stream) checked(launch func(record Ptr)) (first fault, bad bool) {
	r := &s.faults
	r.Lock()
	defer r.Unlock()
	host := bytesOf(r.copy)
	s.reserve(&r.at, int64(len(host)))
	if !r.clear {
		s.must(func() error { return s.gpu.Fill(r.at, 0xff, int64(len(host))) })
	}
	r.clear = false
	launch(r.at)
	s.Download(host, r.at)
	if r.clear = r.copy.position == math.MaxUint64; r.clear {
		return fault{}, false
	}
	launch(r.at)
	s.Download(host, r.at)
	return *r.copy, true
}
