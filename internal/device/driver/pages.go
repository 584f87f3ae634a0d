package driver

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// minPage is the least that is mapped at once. Each page costs two calls of the driver.
const minPage = 2 << 20

var errNoPages = errors.New("the driver has none for this card")

// Pages is a GPU's virtual memory. The driver unmaps only whole mappings, so each page is
// one, and any of them can go back without its neighbours.
type Pages struct {
	Size int64 // of a page

	gpu    *GPU
	mu     sync.Mutex
	arenas []arena
	users  []int   // the GPUs that can reach the pages, their own first
	strays []*page // not in use, but yet to go back
}

// An arena is a range of reserved addresses. They take no memory, and are kept unless more cannot be had.
type arena []page

type page struct {
	at                     Ptr
	memory                 uint64 // the driver's handle
	inUse, created, mapped bool
}

// Pages returns the GPU's virtual memory, or why it is not used.
func (g *GPU) Pages() (*Pages, error) { return g.pages, g.noPages }

// CheckPages returns the size of a card's pages, or else in unused why it would do without
// them. It makes a context for the purpose, and gives that up again.
func CheckPages(index int) (size int64, unused, err error) {
	g, err := Open(index)
	if err != nil {
		return 0, nil, err
	}
	defer g.close()
	if g.pages == nil {
		return 0, g.noPages, nil
	}
	return g.pages.Size, nil, nil
}

// openPages sets pages or noPages. It fails if the GPU cannot be used either way.
func (g *GPU) openPages() error {
	if g.noPages != nil {
		return nil
	}
	size, err := g.tryPages()
	switch {
	case g.Lost() != nil:
		return fmt.Errorf("%w. That was in a check of virtual memory, which GOX_GPU_VMM=off does without", g.Lost())
	case IsOutOfMemory(err) && g.isFull(): // which passes, and says nothing of the mechanism
		return fmt.Errorf("the card is full: %w", cmp.Or(errors.Unwrap(err), err))
	case err != nil:
		g.noPages = err
	default:
		g.pages = &Pages{Size: size, gpu: g, users: []int{g.index}}
	}
	return nil
}

// isFull reports whether the driver refuses an allocation as well.
func (g *GPU) isFull() bool {
	at, err := g.Alloc(4 * minPage)
	return err != nil || g.Free(at) != nil
}

// tryPages does on three pages what the pool will do, and returns their size.
func (g *GPU) tryPages() (int64, error) {
	granularity, err := g.granularity()
	switch {
	case err != nil:
		return 0, err
	case granularity == 0:
		return 0, errNoPages
	case granularity&(granularity-1) != 0:
		return 0, fmt.Errorf("the driver's pages have %d bytes, which is not a power of two", granularity)
	}
	p := &Pages{Size: max(granularity, minPage), gpu: g, users: []int{g.index}}
	trial, err := p.reserve(3)
	if err == nil {
		err = p.exercise(trial)
		err = cmp.Or(err, g.Wait(), p.drop(trial))
		if p.tidy() == nil {
			err = cmp.Or(err, g.freeAddresses(trial[0].at, 3*p.Size))
		}
	}
	if err != nil {
		return 0, fmt.Errorf("it failed a check on the card: %w", err)
	}
	return p.Size, nil
}

// exercise writes across the edges of the middle page, unmaps that, and reads its neighbours.
func (p *Pages) exercise(trial arena) error {
	if err := p.back(trial); err != nil {
		return err
	}
	g, text := p.gpu, []byte("0123456789abcdef")
	first, second := trial[1].at-8, trial[2].at-8
	across, beside := make([]byte, 18), make([]byte, 16)
	for _, step := range []func() error{
		func() error { return g.Fill(trial[0].at, '-', 3*p.Size) },
		func() error { return g.Upload(first, text) },
		func() error { return g.Copy(second, g, first, 16) },
		func() error { return g.Download(across, second-1) },
		func() error { return p.drop(trial[1:2]) },
		func() error { return g.Download(beside[:8], first) },
		func() error { return g.Download(beside[8:], second+8) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	if string(across) != "-"+string(text)+"-" || !bytes.Equal(beside, text) {
		return errors.New("what was read from mapped pages is not what was written")
	}
	return nil
}

// Map returns the address of size bytes, which are whole pages. If it fails it keeps none.
func (p *Pages) Map(size int64) (Ptr, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.tidy() // they can wait for the next call
	count := int(size / p.Size)
	run := p.vacant(count)
	if run == nil {
		fresh, err := p.reserve(max(count, int(p.gpu.Total/p.Size)))
		if err != nil { // a process's addresses can be limited
			p.freeVacantArenas()
			if fresh, err = p.reserve(count); err != nil {
				return 0, err
			}
		}
		p.arenas, run = append(p.arenas, fresh), fresh[:count]
	}
	if err := p.back(run); err != nil {
		return 0, err
	}
	return run[0].at, nil
}

// Unmap waits for queued work, which the driver may not do, and then hands back whole pages
// of what Map returned. If it fails they are all still there.
func (p *Pages) Unmap(at Ptr, size int64) error {
	if err := p.gpu.Wait(); err != nil {
		return err
	}
	p.gpu.frees.Add(1)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, a := range p.arenas {
		if first := (at - a[0].at) / Ptr(p.Size); first < Ptr(len(a)) {
			_ = p.drop(a[first:][:size/p.Size]) // some have gone, so the rest are strays
			return nil
		}
	}
	panic("driver: unmapping what was not mapped")
}

// retry offers the driver the pages that it would not take before. p may be nil.
func (p *Pages) retry() {
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		_ = p.tidy() // they can wait for the next call
	}
}

// freeVacantArenas gives up the addresses of those that have no page.
func (p *Pages) freeVacantArenas() {
	p.arenas = slices.DeleteFunc(p.arenas, func(a arena) bool {
		return !slices.ContainsFunc(a, func(each page) bool { return each.created }) && p.gpu.freeAddresses(a[0].at, int64(len(a))*p.Size) == nil
	})
}

func (p *Pages) reserve(count int) (arena, error) {
	base, err := p.gpu.reserveAddresses(int64(count)*p.Size, p.Size)
	if err != nil {
		return nil, err
	}
	a := make(arena, count)
	for i := range a {
		a[i].at = base + Ptr(i)*Ptr(p.Size)
	}
	return a, nil
}

// vacant returns the lowest run of so many pages that have no memory, or nil.
func (p *Pages) vacant(count int) []page {
	for _, a := range p.arenas {
		start := 0
		for i := range a {
			if a[i].created {
				start = i + 1
			} else if i+1-start == count {
				return a[start : i+1]
			}
		}
	}
	return nil
}

// back puts memory behind all of a run, or none of it.
func (p *Pages) back(run []page) (err error) {
	for i := 0; i < len(run) && err == nil; i++ {
		each := &run[i]
		if each.memory, err = p.gpu.createMemory(p.Size); err == nil {
			err = p.gpu.mapMemory(each.at, p.Size, each.memory)
			each.inUse, each.created, each.mapped = true, true, err == nil
		}
	}
	for i := 0; i < len(p.users) && err == nil; i++ {
		err = p.gpu.allow(run[0].at, int64(len(run))*p.Size, p.users[i])
	}
	if err != nil {
		_ = p.drop(run) // the first error is the one to report
	}
	return err
}

// drop hands back pages that no queued work uses.
func (p *Pages) drop(run []page) error {
	for i := range run {
		if run[i].inUse {
			run[i].inUse, p.strays = false, append(p.strays, &run[i])
		}
	}
	return p.tidy()
}

// tidy hands back the strays. Those that the driver will not take stay for the next time.
func (p *Pages) tidy() (last error) {
	p.strays = slices.DeleteFunc(p.strays, func(each *page) bool {
		var err error
		if each.mapped {
			err = p.gpu.unmapMemory(each.at, p.Size)
			each.mapped = err != nil
		}
		if err == nil {
			err = p.gpu.releaseMemory(each.memory)
		}
		if each.created = err != nil; each.created {
			last = err
		}
		return !each.created
	})
	return last
}
