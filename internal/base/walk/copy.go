package walk

import (
	"cmp"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"unsafe"
)

// A Copier copies all that some values reach, so that code can change the copy and leave them as
// they are. What shared memory before still does, down to a pointer into a struct or a part of a slice.
//
// Other goroutines may go on working meanwhile. It takes none of their locks, and each lock in
// the copy is free. What is not on Go's heap is not copied, nor what only an unsafe.Pointer leads to.
type Copier struct {
	// Pointer may give what to point to instead of a copy. within is the innermost
	// struct of this project's on the way there, or nil.
	Pointer func(to reflect.Type, p unsafe.Pointer, within reflect.Type) (instead unsafe.Pointer, ok bool)
	// Func may give what a func value holds, and a function that makes it again from a copy of that.
	// For any other, CanOpen must hold.
	Func func(t reflect.Type, f func()) (held []any, remake func(held []any) unsafe.Pointer)
	// Reserve is told the size of each allocation beforehand.
	Reserve func(bytes float64)
	// Racing says that another goroutine may write to any map.
	Racing bool
	// Channels is set by Copy if it has met any. Each copy has what was in the buffer, and no other goroutine.
	Channels bool

	regions  []*region
	byEnd    map[regionKey]*region
	waiting  []func()
	links    []link
	replaced map[unsafe.Pointer]unsafe.Pointer // maps and channels
	funcs    map[unsafe.Pointer]*remade
	remakes  []*remade
	fills    []func()
	flat     map[reflect.Type]bool
}

// A region is some elements in memory. One that has pointers to follow is copied when it
// is found, so that those which are followed are those that it keeps.
type region struct {
	start unsafe.Pointer
	elem  reflect.Type
	n     int
	copy  unsafe.Pointer
}

type regionKey struct {
	end  uintptr
	elem reflect.Type
}

func (r *region) end() uintptr { return uintptr(r.start) + uintptr(r.n)*r.elem.Size() }

// A link is a pointer in the copy that still leads into an original region.
type link struct {
	at *unsafe.Pointer
	to *region
}

type remade struct {
	make   func() unsafe.Pointer
	places []*unsafe.Pointer
}

// A way is what is known of how a value was reached.
type way struct {
	within reflect.Type
	locked bool // through a struct that has a lock
}

// Copy replaces each of the values by its copy.
func (c *Copier) Copy(values []any) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	c.byEnd, c.flat = map[regionKey]*region{}, map[reflect.Type]bool{}
	c.replaced, c.funcs = map[unsafe.Pointer]unsafe.Pointer{}, map[unsafe.Pointer]*remade{}
	c.scanAll(reflect.TypeFor[any](), unsafe.Pointer(unsafe.SliceData(values)), nil, len(values), way{})
	for i := 0; i < len(c.waiting); i++ {
		c.waiting[i]()
	}
	c.merge()
	for _, l := range c.links {
		*l.at = unsafe.Add(l.to.copy, uintptr(*l.at)-uintptr(l.to.start))
	}
	for _, f := range slices.Backward(c.remakes) { // one may hold another that was found later
		value := f.make()
		for _, place := range f.places {
			*place = value
		}
	}
	for _, fill := range slices.Backward(c.fills) {
		fill()
	}
}

// merge gives each region its place in the largest that holds it, and copies those that wait.
func (c *Copier) merge() {
	slices.SortFunc(c.regions, func(a, b *region) int {
		return cmp.Or(cmp.Compare(uintptr(a.start), uintptr(b.start)), cmp.Compare(b.end(), a.end()),
			cmp.Compare(uintptr(b.copy), uintptr(a.copy)), cmp.Compare(b.elem.Size(), a.elem.Size()))
	})
	for rest := c.regions; len(rest) > 0; {
		whole, n := *rest[0], 1
		for ; n < len(rest) && uintptr(rest[n].start) < whole.end(); n++ {
			if next := rest[n]; next.end() > whole.end() {
				if whole.copy != nil || next.elem != whole.elem {
					break
				}
				whole.n = int((next.end() - uintptr(whole.start)) / whole.elem.Size())
			}
		}
		if whole.copy == nil {
			whole.copy = c.duplicate(whole.elem, whole.start, whole.n)
		}
		for _, r := range rest[:n] {
			r.copy = unsafe.Add(whole.copy, uintptr(r.start)-uintptr(whole.start))
		}
		rest = rest[n:]
	}
}

// The runtime promises to keep these linkable (go.dev/issue/67401). The race detector does not watch them.

//go:linkname typedmemmove runtime.typedmemmove
func typedmemmove(t, to, from unsafe.Pointer)

//go:linkname memmove runtime.memmove
func memmove(to, from unsafe.Pointer, bytes uintptr)

//go:linkname findObject runtime.findObject
func findObject(p, _, _ uintptr) (base uintptr, span unsafe.Pointer, index uintptr)

func objectAt(address uintptr) uintptr {
	base, _, _ := findObject(address, 0, 0)
	return base
}

func typeWord(t reflect.Type) unsafe.Pointer { return (*[2]unsafe.Pointer)(unsafe.Pointer(&t))[1] }

func (c *Copier) duplicate(elem reflect.Type, from unsafe.Pointer, n int) (to unsafe.Pointer) {
	size, descriptor := elem.Size(), typeWord(elem)
	if c.Reserve(float64(size) * float64(n)); n == 1 {
		to = reflect.New(elem).UnsafePointer()
	} else {
		to = reflect.MakeSlice(reflect.SliceOf(elem), n, n).UnsafePointer()
	}
	if (*typeHeader)(descriptor).pointerBytes == 0 {
		memmove(to, from, size*uintptr(n))
		return to
	}
	for i := range uintptr(n) {
		typedmemmove(descriptor, unsafe.Add(to, i*size), unsafe.Add(from, i*size))
	}
	return to
}

// follow has a pointer lead to a copy of the n elements that it does now.
func (c *Copier) follow(at *unsafe.Pointer, elem reflect.Type, n int, w way) {
	if *at == nil || n == 0 || elem.Size() == 0 {
		return
	}
	r := &region{start: *at, elem: elem, n: n}
	key := regionKey{r.end(), elem}
	if known := c.byEnd[key]; known != nil && known.n >= n {
		r = known
	} else if c.byEnd[key], c.regions = r, append(c.regions, r); !c.isFlat(elem) {
		c.waiting = append(c.waiting, func() {
			r.copy = c.duplicate(elem, r.start, n)
			c.scanAll(elem, r.copy, r.start, n, w)
		})
	}
	c.links = append(c.links, link{at, r})
}

// isFlat reports whether a copy of a value's bytes is all that it needs.
func (c *Copier) isFlat(t reflect.Type) bool {
	if t.PkgPath() == "unique" { // whose values are equal by their addresses, and never change
		return true
	}
	switch kind := t.Kind(); kind {
	case reflect.Array:
		return t.Len() == 0 || c.isFlat(t.Elem())
	case reflect.Struct:
	default:
		return kind < reflect.Array || kind == reflect.String || kind == reflect.UnsafePointer
	}
	flat, known := c.flat[t]
	if !known {
		flat = !isReset(t) && atomicTarget(t) == nil
		for i := 0; flat && i < t.NumField(); i++ {
			flat = c.isFlat(t.Field(i).Type)
		}
		c.flat[t] = flat
	}
	return flat
}

// isReset reports whether a type's copy is its zero value, since its state is that of other goroutines or of the original.
func isReset(t reflect.Type) bool {
	return t.PkgPath() == "weak" || t == reflect.TypeFor[sync.Mutex]() || t == reflect.TypeFor[sync.RWMutex]() || t == reflect.TypeFor[sync.WaitGroup]()
}

func (c *Copier) scanAll(elem reflect.Type, at, original unsafe.Pointer, n int, w way) {
	for i := uintptr(0); i < uintptr(n) && !c.isFlat(elem); i++ {
		c.scan(elem, unsafe.Add(at, i*elem.Size()), offset(original, i*elem.Size()), w)
	}
}

func offset(p unsafe.Pointer, bytes uintptr) unsafe.Pointer {
	if p == nil {
		return nil
	}
	return unsafe.Add(p, bytes)
}

// scan turns a shallow copy into a deep one. original is where it was copied from, or nil if that cannot change.
func (c *Copier) scan(t reflect.Type, at, original unsafe.Pointer, w way) {
	var first *unsafe.Pointer
	if uintptr(t.Align()) >= word && t.Size() > 0 { // or else it has no pointer, and may lie where none could
		first = (*unsafe.Pointer)(at)
	}
	switch t.Kind() {
	case reflect.Array:
		c.scanAll(t.Elem(), at, original, t.Len(), w)
	case reflect.Struct:
		c.scanStruct(t, at, original, w)
	case reflect.Pointer:
		c.scanPointer(t.Elem(), first, w)
	case reflect.Slice:
		settle(t, at, original)
		c.follow(first, t.Elem(), (*sliceOf)(at).capacity, w)
	case reflect.Interface:
		if settle(t, at, original); *first != nil {
			c.scanHeld(reflect.NewAt(t, at).Elem().Elem().Type(), (*unsafe.Pointer)(unsafe.Add(at, word)), w)
		}
	case reflect.Func:
		c.scanFunc(t, first, w)
	case reflect.Map, reflect.Chan:
		if old := *first; old != nil && c.replaced[old] != nil {
			*first = c.replaced[old]
		} else if old != nil && t.Kind() == reflect.Map {
			c.scanMap(t, first, w)
		} else if old != nil {
			c.scanChannel(t, first, w)
		}
	}
}

type sliceOf struct {
	data             unsafe.Pointer
	length, capacity int
}

// settle reads a slice or an interface again until it stays the same, since another goroutine stores
// one a word at a time.
func settle(t reflect.Type, at, original unsafe.Pointer) {
	same := func() bool {
		for o := uintptr(0); o < t.Size(); o += word {
			if load[uintptr](uintptr(original)+o) != *(*uintptr)(unsafe.Add(at, o)) {
				return false
			}
		}
		return true
	}
	for original != nil && !same() {
		typedmemmove(typeWord(t), at, original)
	}
}

func (c *Copier) scanPointer(to reflect.Type, at *unsafe.Pointer, w way) {
	if *at == nil {
		return
	} else if instead, ok := c.Pointer(to, *at, w.within); ok {
		*at = instead
	} else if objectAt(uintptr(*at)) != 0 {
		c.follow(at, to, 1, w)
	}
}

// scanHeld takes the second word of an interface.
func (c *Copier) scanHeld(t reflect.Type, at *unsafe.Pointer, w way) {
	if isDirect(uintptr(typeWord(t))) {
		c.scan(t, unsafe.Pointer(at), nil, w)
	} else if !c.isFlat(t) { // or else nothing can change it
		c.follow(at, t, 1, w)
	}
}

// A reflected is a reflect.Value.
type reflected struct {
	_, pointer unsafe.Pointer
	flags      uintptr
}

func (c *Copier) scanStruct(t reflect.Type, at, original unsafe.Pointer, w way) {
	switch {
	case c.isFlat(t):
	case isReset(t):
		reflect.NewAt(t, at).Elem().SetZero()
	case atomicTarget(t) != nil:
		c.scanPointer(atomicTarget(t), (*unsafe.Pointer)(at), w)
	case t == reflect.TypeFor[sync.Map]():
		c.scanSyncMap((*sync.Map)(at), w)
	case t == reflect.TypeFor[sync.Pool]():
		p := (*sync.Pool)(at)
		*p = sync.Pool{New: p.New}
		c.scanFunc(reflect.TypeOf(p.New), (*unsafe.Pointer)(unsafe.Pointer(&p.New)), w)
	case t == reflect.TypeFor[sync.Cond]():
		cond := (*sync.Cond)(at)
		*cond = sync.Cond{L: cond.L}
		c.scan(reflect.TypeFor[sync.Locker](), unsafe.Pointer(&cond.L), nil, w)
	case t == reflect.TypeFor[reflect.Value]():
		const indirect, method = 1 << 7, 1 << 9
		if v, parts := *(*reflect.Value)(at), (*reflected)(at); !v.IsValid() || parts.flags&method != 0 {
			*(*reflect.Value)(at) = reflect.Value{}
		} else if parts.flags&indirect != 0 {
			c.follow(&parts.pointer, v.Type(), 1, w)
		} else {
			c.scan(v.Type(), unsafe.Pointer(&parts.pointer), nil, w)
		}
	default:
		if strings.HasPrefix(t.PkgPath(), module) {
			w.within = t
		}
		for field := range t.Fields() {
			w.locked = w.locked || slices.Contains(lockTypes, field.Type)
		}
		for field := range t.Fields() {
			c.scan(field.Type, unsafe.Add(at, field.Offset), offset(original, field.Offset), w)
		}
	}
}

func (c *Copier) scanMap(t reflect.Type, at *unsafe.Pointer, w way) {
	old := *at
	entries := entriesOf(Part{Value: reflect.NewAt(t, unsafe.Pointer(&old)).Elem(), Shared: c.Racing || w.locked}.readableMap())
	m := reflect.MakeMapWithSize(t, len(entries))
	c.replaced[old], *at = m.UnsafePointer(), m.UnsafePointer()
	c.waiting = append(c.waiting, func() {
		for i := range entries {
			for k, v := range entries[i] {
				if !c.isFlat(v.Type()) {
					entries[i][k] = copyOf(v)
					c.scan(v.Type(), entries[i][k].Addr().UnsafePointer(), nil, w)
				}
			}
		}
	})
	c.fills = append(c.fills, func() {
		for _, entry := range entries {
			m.SetMapIndex(entry[0], entry[1])
		}
	})
}

func (c *Copier) scanSyncMap(m *sync.Map, w way) {
	var entries []any
	for key, value := range m.Range {
		entries = append(entries, key, value)
	}
	*m = sync.Map{}
	c.scanAll(reflect.TypeFor[any](), unsafe.Pointer(unsafe.SliceData(entries)), nil, len(entries), w)
	c.fills = append(c.fills, func() {
		for entry := range slices.Chunk(entries, 2) {
			m.Store(entry[0], entry[1])
		}
	})
}

// A channel is how the runtime's begins.
type channel struct {
	length, capacity, _ uintptr
	_                   uint16
	closed              uint32
	_, _, _, next       uintptr
}

func (c *Copier) scanChannel(t reflect.Type, at *unsafe.Pointer, w way) {
	old, elem := load[channel](uintptr(*at)), t.Elem()
	made := reflect.MakeChan(reflect.ChanOf(reflect.BothDir, elem), int(old.capacity))
	ring := *at
	c.Channels = true
	c.replaced[*at], *at = made.UnsafePointer(), made.UnsafePointer()
	if old.length > 0 {
		ring = c.duplicate(elem, (*[3]unsafe.Pointer)(ring)[2], int(old.capacity))
		c.waiting = append(c.waiting, func() { c.scanAll(elem, ring, nil, int(old.capacity), w) })
	}
	c.fills = append(c.fills, func() {
		for i := range old.length {
			made.Send(reflect.NewAt(elem, unsafe.Add(ring, (old.next+i)%old.capacity*elem.Size())).Elem())
		}
		if old.closed != 0 {
			made.Close()
		}
	})
}

// CanOpen reports whether a Copier can copy a compiled func value by itself.
func CanOpen(f func()) bool { return closureType(**(**uintptr)(unsafe.Pointer(&f))) != nil }

func (c *Copier) scanFunc(t reflect.Type, at *unsafe.Pointer, w way) {
	value := *at
	if value == nil || objectAt(uintptr(value)) == 0 { // it has captured nothing
		return
	}
	f, known := c.funcs[value]
	if !known {
		if held, remake := c.Func(t, *(*func())(unsafe.Pointer(at))); remake != nil {
			f = &remade{make: func() unsafe.Pointer { return remake(held) }}
			c.remakes = append(c.remakes, f)
			c.waiting = append(c.waiting, func() {
				c.scanAll(reflect.TypeFor[any](), unsafe.Pointer(unsafe.SliceData(held)), nil, len(held), w)
			})
		}
		c.funcs[value] = f
	}
	if f == nil {
		c.follow(at, closureType(*(*uintptr)(value)), 1, w)
	} else {
		*at, f.places = nil, append(f.places, at)
	}
}
