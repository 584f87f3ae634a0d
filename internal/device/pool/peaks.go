package pool

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

// A Peak is the highest that live has been on a device during a watch.
type Peak struct {
	Device     *Device
	Live, Rise int64
	// Made has the part of Live that was allocated during the watch, by site.
	Made map[callctx.Site]int64
}

// A peakWatch follows every device, also one that is first used while it lasts.
type peakWatch struct {
	since   uint64 // buffers with higher IDs are its own
	devices map[*Device]*climb
	each    func(device *Device, site callctx.Site, change, live int64)
}

type climb struct {
	start, top int64
	records    uint64 // how often top has risen
	shares     map[callctx.Site]*share
}

// A share is one site's live bytes. Copying them all at each new top would be
// quadratic, so each keeps its old value when it first changes after one.
type share struct {
	now, atTop int64
	record     uint64 // the top that atTop belongs to
}

var watches struct {
	sync.Mutex // which also guards each watch
	all        []*peakWatch
	count      atomic.Int32 // so that no lock is taken while there is none
}

// WatchPeaks returns a function to call once, which gives the peak since now of each
// device on which live has risen above where it started. Unless it is nil, each is told
// of every change of live, under a lock that allocating takes.
func WatchPeaks(each func(device *Device, site callctx.Site, change, live int64)) (end func() []Peak) {
	w := &peakWatch{since: LastBufferID(), devices: map[*Device]*climb{}, each: each}
	watches.Lock()
	defer watches.Unlock()
	watches.all = append(watches.all, w)
	watches.count.Add(1)
	return func() []Peak {
		watches.Lock()
		watches.all = slices.DeleteFunc(watches.all, func(other *peakWatch) bool { return other == w })
		watches.count.Add(-1)
		watches.Unlock()
		return w.peaks()
	}
}

// tellWatches reports that live has just changed by a buffer's size. d is locked.
func (d *Device) tellWatches(b *Buffer, change int64) {
	if d.model != nil {
		d.model.note(b, change, d.ledger.Live)
	} else if watches.count.Load() > 0 {
		watches.Lock()
		defer watches.Unlock()
		for _, w := range watches.all {
			w.note(b, change, d.ledger.Live)
		}
	}
}

func (w *peakWatch) note(b *Buffer, change, live int64) {
	if w.each != nil {
		w.each(b.device, b.site, change, live)
	}
	c := w.devices[b.device]
	if c == nil {
		c = &climb{start: live - change, top: live - change, shares: map[callctx.Site]*share{}}
		w.devices[b.device] = c
	}
	if b.id > w.since {
		s := c.shares[b.site]
		if s == nil {
			s = new(share)
			c.shares[b.site] = s
		}
		s.atTop, s.record = c.atTop(s), c.records
		s.now += change
	}
	if live > c.top {
		c.top, c.records = live, c.records+1
	}
}

func (c *climb) atTop(s *share) int64 {
	if s.record == c.records {
		return s.atTop
	}
	return s.now
}

func (w *peakWatch) peaks() (peaks []Peak) {
	for _, d := range InUse() {
		c := w.devices[d]
		if c == nil || c.top == c.start {
			continue
		}
		made := map[callctx.Site]int64{}
		for site, s := range c.shares {
			if bytes := c.atTop(s); bytes > 0 {
				made[site] = bytes
			}
		}
		peaks = append(peaks, Peak{d, c.top, c.top - c.start, made})
	}
	return peaks
}
