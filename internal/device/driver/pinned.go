package driver

import (
	"cmp"
	"slices"
	"sync"
)

const (
	stageBytes = 2 << 20
	mostStages = 128
	// leastOverlapped is the smallest copy that takes longer than it does to join two streams.
	leastOverlapped = 256 << 10
	stageAlignment  = 256
)

// A stage is pinned host memory, which the GPU reads by itself when a copy's turn comes.
// Uploads fill it from the start, and it is used again once the last of them is done.
type stage struct {
	host []byte
	used int
	// twin is as much of the card's memory, or 0. The target of a copy may be in use by
	// queued work, but this is not, so the bytes can cross the bus while that work runs.
	twin         Ptr
	landed, done event // after the last copy into the twin; after the last into a target
}

// stages is a GPU's pool of them. One that a goroutine is filling is not in idle.
type stages struct {
	mu           sync.Mutex
	idle         []*stage // the last used last
	count, twins int
	side         stream // for copies into twins; zero until needed
}

// Pinning returns why Stage should not be used, or nil.
func (g *GPU) Pinning() error { return g.noPinning }

// Stage queues a copy from the host, and is done with src when it returns. It waits only if
// earlier uploads have filled every stage, or if there is no pinned memory to be had.
// hostHas reports whether the host can spare so many bytes.
func (g *GPU) Stage(dst Ptr, src []byte, hostHas func(bytes int64) bool) error {
	for part := range slices.Chunk(src, stageBytes) {
		s, err := g.takeStage(len(part), hostHas)
		if s != nil {
			err = g.send(s, dst, part)
		} else if err == nil {
			err = g.Upload(dst, part)
		}
		if err != nil {
			return err
		}
		dst += Ptr(len(part))
	}
	return g.Lost()
}

// takeStage returns one with room for so many bytes, or nil if none can be had.
func (g *GPU) takeStage(bytes int, hostHas func(int64) bool) (*stage, error) {
	p := &g.stages
	p.mu.Lock()
	take := func(i int) *stage {
		defer p.mu.Unlock()
		s := p.idle[i]
		p.idle = slices.Delete(p.idle, i, i+1)
		return s
	}
	if last := len(p.idle) - 1; last >= 0 && p.idle[last].used+bytes <= stageBytes {
		return take(last), nil
	}
	if len(p.idle) > 0 && g.hasHappened(p.idle[0].done) {
		p.idle[0].used = 0
		return take(0), nil
	}
	if p.count < mostStages && hostHas(stageBytes) {
		if s := new(stage); g.makeStage(s) == nil {
			p.count++
			p.mu.Unlock()
			return s, nil
		}
	}
	if len(p.idle) == 0 {
		p.mu.Unlock()
		return nil, nil
	}
	s := take(0)
	if err := g.await(s.done); err != nil {
		g.putStage(s)
		return nil, err
	}
	s.used = 0
	return s, nil
}

func (g *GPU) putStage(s *stage) {
	g.stages.mu.Lock()
	defer g.stages.mu.Unlock()
	g.stages.idle = append(g.stages.idle, s)
}

// send copies by way of a stage, which it then puts back.
func (g *GPU) send(s *stage, dst Ptr, src []byte) error {
	defer g.putStage(s)
	offset := s.used
	s.used += (copy(s.host[offset:], src) + stageAlignment - 1) / stageAlignment * stageAlignment
	err := g.queueUpload(s, dst, offset, len(src), len(src) >= leastOverlapped && g.isBusy() && g.giveTwin(s))
	if err != nil {
		_ = g.drain() // its event may not cover all that was queued
	}
	return err
}

// giveTwin reports whether s has one. It takes none of the last quarter of the card.
func (g *GPU) giveTwin(s *stage) bool {
	if s.twin != 0 {
		return true
	}
	if free, total, err := g.Memory(); err != nil || free < total/4 {
		return false
	}
	p := &g.stages
	p.mu.Lock()
	defer p.mu.Unlock()
	if g.makeStream(&p.side) != nil {
		return false
	}
	twin, err := g.Alloc(stageBytes)
	if err == nil {
		s.twin = twin
		p.twins++
	}
	return err == nil
}

// drain waits for every upload.
func (g *GPU) drain() error {
	g.stages.mu.Lock()
	side := g.stages.side
	g.stages.mu.Unlock()
	return cmp.Or(g.Wait(), g.finish(side))
}

// FreeStages waits for the uploads, and hands back the stages that no goroutine is filling.
func (g *GPU) FreeStages() {
	p := &g.stages
	p.mu.Lock()
	idle := p.idle
	p.idle = nil
	p.mu.Unlock()
	if len(idle) == 0 {
		return
	}
	drained := g.drain() == nil
	p.mu.Lock()
	defer p.mu.Unlock()
	if !drained && g.Lost() == nil {
		p.idle = append(idle, p.idle...)
		return
	}
	for _, s := range idle {
		if p.count--; s.twin != 0 {
			p.twins--
		}
		g.destroyStage(s)
	}
}
