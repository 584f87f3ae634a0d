package walk

import (
	"bytes"
	"reflect"
	"runtime"
	"slices"
	"time"
	"unsafe"
)

// A Snapshot has what some parts of a variable held.
type Snapshot []saved

type saved struct {
	Part
	old     reflect.Value
	entries bool // it is of a map's entries, not of the place that holds the map
}

// Take walks from a Variable. It saves the parts that choose says to, and of a map
// that is also entered, the entries.
func Take(root Part, choose func(*Part) (save, enter bool)) (s Snapshot) {
	Walk(root, func(p *Part, again bool) bool {
		save, enter := choose(p)
		if save && !p.Copied {
			s = append(s, saved{*p, copyOf(p.Value), false})
		}
		if save && enter && !again && p.Value.Kind() == reflect.Map && !p.Value.IsNil() {
			s = append(s, saved{*p, p.Clone(), true})
			s[len(s)-1].Value = copyOf(p.Value) // its place may be given another
		}
		return enter
	})
	return s
}

// Change says what has changed, such as "the field Rate of a nn.Dropout", if anything.
func (s Snapshot) Change() string {
	i := slices.IndexFunc(s, saved.changed)
	if i < 0 {
		return ""
	}
	switch field, isField := s[i].Field(); {
	case s[i].entries:
		return "an entry of a " + s[i].Value.Type().String()
	case isField:
		return "the field " + field.Name + " of a " + s[i].In.String()
	case s[i].In.Kind() == reflect.Pointer:
		return "what a " + s[i].In.String() + " points to"
	}
	return "an element of a " + s[i].In.String()
}

func (s saved) changed() bool {
	if !s.entries {
		return !same(s.Value, s.old)
	}
	now := s.readableMap()
	for key, value := range now.Seq2() {
		if old := s.old.MapIndex(key); !old.IsValid() || !same(copyOf(value), copyOf(old)) {
			return true
		}
	}
	return now.Len() != s.old.Len()
}

// same compares two addressable values without following their pointers.
func same(a, b reflect.Value) bool {
	bytesOf := func(v reflect.Value) []byte { return unsafe.Slice((*byte)(v.Addr().UnsafePointer()), v.Type().Size()) }
	return bytes.Equal(bytesOf(a), bytesOf(b)) || a.Kind() == reflect.String && a.Equal(b)
}

// Restore writes only what has changed, since other goroutines may be reading the rest.
// The changes to a Shared map may be theirs, so it is left alone unless some of its
// entries are unwanted. Then those are put back, and so are those that have gone.
func (s Snapshot) Restore(unwanted func(entry Part) bool) {
	for _, each := range slices.Backward(s) {
		switch {
		case !each.changed():
		case !each.entries:
			each.Value.Set(each.old)
		default:
			each.restoreEntries(unwanted)
		}
	}
}

func (s saved) restoreEntries(unwanted func(entry Part) bool) {
	if s.Shared {
		entries := slices.DeleteFunc(slices.Collect(s.Parts(nil)), func(entry Part) bool { return !unwanted(entry) })
		if len(entries) == 0 {
			return
		}
		for _, lock := range s.lock() {
			defer lock.Unlock()
		}
		for _, entry := range entries {
			s.Value.SetMapIndex(entry.Key, reflect.Value{})
		}
	} else {
		s.Value.Clear()
	}
	for key, value := range s.old.Seq2() {
		if !s.Value.MapIndex(key).IsValid() {
			s.Value.SetMapIndex(key, value)
		}
	}
}

type locker interface {
	TryLock() bool
	Unlock()
}

// lock takes the locks on the way to a part. It gives up on one that stays taken,
// since the caller itself may have it.
func (p Part) lock() (taken []locker) {
	const patience = time.Second / 4
	for _, field := range p.locks {
		if field = reflect.Indirect(unrestricted(field)); !field.IsValid() {
			continue
		}
		lock := field.Addr().Interface().(locker)
		for start := time.Now(); !slices.Contains(taken, lock) && time.Since(start) < patience; runtime.Gosched() {
			if lock.TryLock() {
				taken = append(taken, lock)
			}
		}
	}
	return taken
}
