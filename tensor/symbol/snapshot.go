package symbol

import (
	"bytes"
	"reflect"
)

// A snapshot has what a module's fields held. A Forward that stores a tensor
// stores one without elements when it is traced, so that has to be undone.
type snapshot struct {
	undo []func()
	// funcs keeps closures alive, so that no other takes an address that a state has.
	funcs []reflect.Value
}

// add notes one value, but not what that points to.
func (s *snapshot) add(v reflect.Value) {
	kind := v.Kind()
	if kind == reflect.Func {
		s.funcs = append(s.funcs, copyOf(v))
	}
	if kind == reflect.Map && !v.IsNil() {
		s.addEntries(copyOf(v))
	}
	if v.CanSet() && kind != reflect.Struct && kind != reflect.Array {
		old := copyOf(v)
		s.undo = append(s.undo, func() {
			if !bytes.Equal(memoryOf(v, 1), memoryOf(old, 1)) {
				v.Set(old)
			}
		})
	}
}

func (s *snapshot) addEntries(m reflect.Value) {
	var entries [][2]reflect.Value
	for key, value := range m.Seq2() {
		entries = append(entries, [2]reflect.Value{key, value})
	}
	before := stateOf(m.Interface())
	s.undo = append(s.undo, func() {
		if stateOf(m.Interface()) != before {
			m.Clear()
			for _, entry := range entries {
				m.SetMapIndex(entry[0], entry[1])
			}
		}
	})
}

// restore writes only what has changed, since other goroutines may be reading the rest.
func (s *snapshot) restore() {
	for _, undo := range s.undo {
		undo()
	}
}
