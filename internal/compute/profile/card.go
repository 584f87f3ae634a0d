package profile

import (
	"time"

	"github.com/gox-notebook/gox/internal/device/driver"
)

// mostUnread is how many ops are queued before their times are read, which takes a wait.
const mostUnread = 4096

// A card has the ops that one GPU has yet to give the times of.
type card struct {
	profile *Profile
	watch   *driver.Stopwatch
	unread  []Op
	// latest is when the last lap that was read ended, and at first when the first op was queued.
	latest time.Duration
}

// timeOnCard holds the lock meanwhile, or another goroutine's op could fall between this one's events.
func (p *Profile) timeOnCard(o Op, launch func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.over.Load() {
		launch()
		return
	}
	c := p.cards[o.Device]
	if c == nil {
		c = &card{profile: p, watch: o.Device.Driver().NewStopwatch(), latest: time.Since(p.start)}
		p.cards[o.Device] = c
	}
	err := c.watch.Lap(launch)
	if err == nil {
		if c.unread = append(c.unread, o); len(c.unread) == mostUnread {
			err = c.read()
		}
	}
	if err != nil {
		panic(o.Device.Failure(err))
	}
}

func (c *card) read() error {
	ops := c.unread
	c.unread = c.unread[:0]
	laps, err := c.watch.Read()
	for i, lap := range laps {
		c.profile.add(Span{Op: ops[i], Start: c.latest + lap.Gap, Length: lap.Length})
		c.latest += lap.Gap + lap.Length
	}
	return err
}

func (c *card) close() {
	_ = c.read() // the GPU's next use reports it; the profile has the ops before it
	c.watch.Close()
}
