package walk

import (
	"reflect"
	"strconv"
	"sync/atomic"
	"testing"
)

func TestCopyMapKeepsEveryLayout(t *testing.T) {
	many := map[string]any{}
	for i := range 3000 {
		many[strconv.Itoa(i)] = []int{i}
	}
	for _, m := range []any{many, map[int8]struct{}{1: {}, 2: {}}, map[[40]int][40]string{{1}: {"a"}}, map[any][3]byte{2.5: {1, 2, 3}}, map[int]int{}} {
		if got := copyMap(reflect.ValueOf(m)); !reflect.DeepEqual(got.Interface(), m) || got.UnsafePointer() == reflect.ValueOf(m).UnsafePointer() {
			t.Errorf("a %T was not copied", m)
		}
	}
}

func TestCopyMapHasWhatStaysWhileTheMapGrows(t *testing.T) {
	for range 10 {
		m := map[int]any{-1: "a", -2: 2.5}
		var stop atomic.Bool
		done := make(chan struct{})
		go func() {
			defer close(done)
			for i := 0; !stop.Load(); i++ {
				m[i%3000] = [...]any{i, "s", &i}[i%7%3]
				delete(m, i*7%3000)
			}
		}()
		for range 3 {
			if got := copyMap(reflect.ValueOf(m)).Interface().(map[int]any); got[-1] != "a" || got[-2] != 2.5 {
				t.Errorf("got %v and %v", got[-1], got[-2])
			}
		}
		stop.Store(true)
		<-done
	}
}
