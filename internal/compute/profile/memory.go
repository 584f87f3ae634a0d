package profile

import (
	"time"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// mostStretches is twice the width of a picture.
const mostStretches = 1280

// Memory is what became of one device's live bytes.
type Memory struct {
	Peak      pool.Peak // zero if live never rose
	Allocated map[callctx.Site]int64
	Before    int64
	Stretches []Stretch
	period    time.Duration // that one stretch may last
}

// A Stretch is some changes of live that came close together.
type Stretch struct {
	Start, End      time.Duration
	Low, High, Last int64
}

func watchMemory(start time.Time) (end func() map[*pool.Device]*Memory) {
	all := map[*pool.Device]*Memory{}
	endWatch := pool.WatchPeaks(func(device *pool.Device, site callctx.Site, change, live int64) {
		m := all[device]
		if m == nil {
			m = &Memory{Allocated: map[callctx.Site]int64{}, Before: live - change}
			all[device] = m
		}
		if change > 0 {
			m.Allocated[site] += change
		}
		now := time.Since(start)
		m.add(Stretch{now, now, live, live, live})
	})
	return func() map[*pool.Device]*Memory {
		for _, peak := range endWatch() {
			all[peak.Device].Peak = peak
		}
		return all
	}
}

func (m *Memory) add(s Stretch) {
	for len(m.Stretches) >= mostStretches {
		all := m.Stretches
		m.Stretches, m.period = all[:0], max(2*m.period, 2*s.End/mostStretches, 1)
		for _, earlier := range all {
			m.join(earlier)
		}
	}
	m.join(s)
}

func (m *Memory) join(s Stretch) {
	if n := len(m.Stretches); n > 0 && s.End-m.Stretches[n-1].Start < m.period {
		last := &m.Stretches[n-1]
		*last = Stretch{last.Start, s.End, min(last.Low, s.Low), max(last.High, s.High), s.Last}
	} else {
		m.Stretches = append(m.Stretches, s)
	}
}
