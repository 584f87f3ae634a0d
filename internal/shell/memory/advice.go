package memory

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// An adviser words the next step after a shortage. It names no variable whose value
// the cell may read, and none at all unless those that it names make room.
type adviser struct {
	*Shortage
	*needs
	assignments []assignment // that the failing line and its callers were making
}

func (a *adviser) advise() string {
	err := a.Err
	var named, ahead int64
	for _, b := range a.buffers {
		if len(b.uses) > 0 {
			named += b.Bytes
		} else if b.Prefetched {
			ahead += b.Bytes
		}
	}
	running, excess, spare := err.Live-named, a.forecast.Pool(nil)-err.Limit, a.spare()
	var free, orFree string
	if spare != nil {
		free = fmt.Sprintf("free %s with %s", size(a.freedBy(spare).bytes), a.step(spare, named))
		orFree = "; or " + free
	}
	replacing := slices.IndexFunc(spare, a.isAssigned)

	var advice string
	switch outside := a.outside(excess); {
	case replacing >= 0:
		return fmt.Sprintf("%s still holds its old value (%s) while the new one is made; let go of it first, with %s",
			spare[replacing], size(a.heldBy(spare[replacing]).bytes), a.step(spare, named))
	case outside != "":
		advice = outside + orFree
	case excess <= 0 && err.OnGPU():
		return "the driver counts enough memory as free, but would not give it; free some tensors, or try again"
	case excess <= 0:
		return "there is room by now; try again"
	case err.Requested > err.Limit:
		advice = "this is more than the limit by itself, so freeing cannot help; use a smaller shape or dtype"
	case excess <= a.forecast.Rounding:
		advice = "the request would fit, but not as this type of pool rounds it; try %mem pool " + a.device() + pool.Types()[0]
	case ahead >= excess:
		advice = fmt.Sprintf("loaders hold %s of it; lower dataset.Prefetch, or use a smaller batch", size(ahead)) + orFree
	case running > named:
		advice = fmt.Sprintf("no variable holds %s of it, but running code does; use a smaller batch or shape", size(running)) + orFree
	default:
		if advice = cmp.Or(a.cloning(), free); advice == "" {
			advice = "deleting what this cell does not use would not make room; " + a.shrinking()
		}
	}
	if err.Capped {
		advice += ", or raise the limit with %mem limit " + a.device() + "SIZE"
	}
	return advice
}

// outside says who else holds the card, if they have as much as the request lacks.
func (a *adviser) outside(excess int64) string {
	err, others := a.Err, a.rest.Processes
	if !err.OnGPU() || err.Capped {
		return ""
	}
	rest := err.Used - err.Pool - a.rest.Context
	listed := lists.Sum(others, func(p pool.Process) int64 { return p.Bytes })
	switch {
	case a.rest.Unsplit == "" && excess > 0 && listed >= excess:
		text := fmt.Sprintf("%v holds %s of the card", others[0], size(others[0].Bytes))
		if others[0].Bytes < excess {
			return fmt.Sprintf("%s, and others %s; have them give back %s", text, size(listed-others[0].Bytes), size(excess))
		}
		return fmt.Sprintf("%s; have it give back %s", text, size(excess))
	case rest > min(1<<30, err.Total/4) && rest >= excess: // more than a context takes, or the driver
		return fmt.Sprintf("%s of the card is held outside this pool; nvidia-smi lists the processes that use it, if run outside any container", size(rest))
	}
	return ""
}

// device is the argument that a magic needs, with its space.
func (a *adviser) device() string {
	if a.Err.Device == pool.Default().String() {
		return ""
	}
	return a.Err.Device + " "
}

func (a *adviser) isAssigned(name string) bool {
	return a.mentioned[name] && slices.Contains(a.assignments, assignment{name, false})
}

// isFresh reports whether the cell made a buffer, and so would make it again.
func (a *adviser) isFresh(b *buffer) bool { return b.ID > a.attempt.Since }

func (a *adviser) heldBy(name string) (h holding) {
	for _, b := range a.buffers {
		if b.reachedBy(name) {
			h.add(b)
		}
	}
	return h
}

// freedBy returns the buffers that the request is rid of if these variables let go.
func (a *adviser) freedBy(names []string) (h holding) {
	chosen := lists.Set(names)
	for b, owners := range a.owners {
		if len(owners) > 0 && !slices.ContainsFunc(owners, func(name string) bool { return !chosen[name] }) &&
			(!a.isFresh(b) || slices.ContainsFunc(owners, a.isAssigned)) {
			h.add(b)
		}
	}
	return h
}

// fitsWithout reports whether there is room once a holding has gone, and extra bytes have come.
func (a *adviser) fitsWithout(h holding, extra int64) bool {
	gone := lists.Set(lists.Map(h.buffers, func(b *buffer) uint64 { return b.ID }))
	return a.forecast.Pool(gone)+extra <= a.Err.Limit
}

// spare returns variables that are enough to make room, none of them in vain, or nil.
func (a *adviser) spare() []string {
	bytes := map[string]int64{}
	for b, owners := range a.owners {
		for _, name := range owners {
			if _, exists := a.variables[name]; exists && !a.read[name] && !slices.Contains(a.assignments, assignment{name, true}) {
				bytes[name] += b.Bytes
			}
		}
	}
	// What the cell is about to replace is the least loss, and then the fewest names.
	rank := func(name string) int64 {
		if a.isAssigned(name) || a.replaced[name] {
			return bytes[name] + a.Err.Live
		}
		return bytes[name]
	}
	names := slices.SortedFunc(maps.Keys(bytes), func(x, y string) int { return cmp.Or(cmp.Compare(rank(y), rank(x)), cmp.Compare(x, y)) })
	if !a.fitsWithout(a.freedBy(names), 0) {
		return nil
	}
	for i := len(names) - 1; i >= 0; i-- {
		if fewer := slices.Concat(names[:i], names[i+1:]); a.fitsWithout(a.freedBy(fewer), 0) {
			names = fewer
		}
	}
	return names
}

// step says how to have variables let go, and when.
func (a *adviser) step(names []string, named int64) string {
	step, freed := a.lettingGo(names), a.freedBy(names)
	if len(names) > 1 && slices.ContainsFunc(freed.buffers, func(b *buffer) bool { return len(a.owners[b]) == len(names) }) {
		step += " (they share it)"
	}
	if slices.ContainsFunc(freed.buffers, a.isFresh) {
		return step + " just before the assignment"
	}
	fresh := slices.DeleteFunc(slices.Clone(a.buffers), func(b *buffer) bool { return !a.isFresh(b) || len(b.uses) == 0 })
	if remade := holdings(fresh); len(remade) > 0 && named-freed.bytes+remade[0].bytes > a.Err.Limit {
		step += ", then go on from the statement that failed, as there is no room to repeat those before it"
	}
	return step
}

// cloning advises on a variable whose small views keep enough to make room.
func (a *adviser) cloning() string {
	for _, h := range holdings(a.buffers) {
		pinned, bytes := h.views()
		if pinned.bytes == 0 || len(pinned.sharers()) > 1 || !a.fitsWithout(pinned, bytes) || a.Err.Pool+bytes > a.Err.Limit {
			continue
		}
		if a.read[h.name] {
			return fmt.Sprintf("views of %s keep %s, as noted above: keep their Clone() instead", size(bytes), size(pinned.bytes))
		}
		return fmt.Sprintf("in %s, %s", h.name, h.viewNote())
	}
	return ""
}

func (a *adviser) shrinking() string {
	if slices.ContainsFunc(a.assignments, func(each assignment) bool { return each.usesOld && a.fitsWithout(a.heldBy(each.name), 0) }) {
		return "an in-place op, such as AddInPlace, makes no second copy of what it changes"
	}
	return "use a smaller batch, shape or dtype"
}
