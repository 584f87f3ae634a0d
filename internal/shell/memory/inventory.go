package memory

import (
	"cmp"
	"go/token"
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/walk"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
)

// An Inspector makes the reports that need a session's variables.
type Inspector struct {
	Variables func() []cell.Variable
	Captured  func(f func()) (names []string, values []any)
	Position  func(f func()) token.Position
	Declared  func(name string) []cell.Statement
	// Cells returns the highest count, Source the cell with a count, and SourceAt the
	// one that holds a position.
	Cells    func() int
	Source   func(count int) (cell.Source, bool)
	SourceAt func(token.Position) (cell.Source, bool)
}

// An inventory is a device's live buffers, each with the ways in which variables reach it.
type inventory struct {
	*pool.Device
	pool.Stats
	buffers []*buffer // oldest first; their bytes add up to Live
}

type buffer struct {
	pool.BufferInfo
	uses []use // the first is the one that it is counted under
}

// A use is one way to a tensor on a buffer.
type use struct {
	variable string
	path     *walk.Path
	handle   uintptr
	core.Info
}

func (u use) String() string { return u.variable + u.path.String() }

// within reports whether the use is by the named variable or part of one.
func (u use) within(name string) bool {
	if u.variable == name || !strings.HasPrefix(name, u.variable) {
		return u.variable == name
	}
	rest, ok := strings.CutPrefix(u.String(), name)
	return ok && (rest == "" || strings.ContainsAny(rest[:1], ".[ "))
}

// A variable gets so many steps of search, until all together have had allSteps.
const (
	mostSteps  = 4_000_000
	leastSteps = 100_000
	allSteps   = 16_000_000
)

// poolTypes lead to the records of every buffer, which are no variable's.
var poolTypes = []reflect.Type{reflect.TypeFor[storage.Device](), reflect.TypeFor[pool.Device](), reflect.TypeFor[pool.Buffer]()}

// searcher returns a function that runs a finder over a variable. Its calls share allSteps.
func searcher(finder walk.Finder) func(variable reflect.Value) walk.Result {
	finder.Target, finder.Opaque = reflect.TypeFor[tensor.Tensor](), poolTypes
	left := allSteps
	return func(variable reflect.Value) walk.Result {
		if !variable.IsValid() {
			return walk.Result{Complete: true}
		}
		result := finder.Search(variable, min(max(left, leastSteps), mostSteps))
		left -= result.Steps
		return result
	}
}

// inventories also names the variables that were too large to search to the end.
func (in *Inspector) inventories(devices ...*pool.Device) (all []inventory, unfinished []string) {
	variables := in.Variables()
	byID := map[uint64]*buffer{}
	pool.WithHandles(func(handles []*pool.Handle) {
		for _, device := range devices {
			stats, infos := device.Census()
			d := inventory{Device: device, Stats: stats}
			for _, info := range infos {
				if info.Bytes > 0 {
					byID[info.ID] = &buffer{BufferInfo: info}
					d.buffers = append(d.buffers, byID[info.ID])
				}
			}
			all = append(all, d)
		}
		if len(byID) == 0 {
			return
		}
		// An address that was found counts only if a handle really is there.
		real := make(map[uintptr]*pool.Handle, len(handles))
		for _, h := range handles {
			real[uintptr(unsafe.Pointer(h))] = h
		}
		var variable string
		search := searcher(walk.Finder{Captured: in.Captured, Found: func(address uintptr, path *walk.Path) {
			if info, ok := tensorOf(real[address]).Info(); ok && byID[info.BufferID] != nil {
				b := byID[info.BufferID]
				b.uses = append(b.uses, use{variable, path, address, info})
			}
		}})
		for _, v := range variables {
			if variable = v.Name; !search(v.Value).Complete {
				unfinished = append(unfinished, variable)
			}
		}
	})
	for _, b := range byID {
		// The buffer is counted under whoever sees most of it, and then the nearest.
		slices.SortStableFunc(b.uses, func(x, y use) int {
			return cmp.Or(cmp.Compare(b.seenBy(y), b.seenBy(x)), cmp.Compare(x.path.Depth(), y.path.Depth()))
		})
	}
	return all, unfinished
}

func (b *buffer) reachedBy(variable string) bool {
	return slices.ContainsFunc(b.uses, func(u use) bool { return u.variable == variable })
}

// seenBy is how many of the buffer's bytes a use can see, at most.
func (b *buffer) seenBy(u use) int64 { return min(u.Bytes(), b.Bytes) }

// onlySmallViews reports whether copies of the tensors on the buffer would let
// most of it go, and gives their bytes.
func (b *buffer) onlySmallViews() (bytes int64, ok bool) {
	const worthSaying = 64 << 10
	if b.Bytes < worthSaying {
		return 0, false
	}
	handles := map[uintptr]bool{}
	for _, u := range b.uses {
		if !handles[u.handle] {
			handles[u.handle] = true
			bytes += b.seenBy(u)
		}
	}
	return bytes, int64(len(handles)) >= b.Counts && len(handles) > 0 && bytes <= b.Bytes/4
}
