package render

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

type locked struct {
	mu     *sync.Mutex
	hidden map[int]time.Duration
	Shown  map[int]time.Duration
}

func TestTextIsThatOfFmt(t *testing.T) {
	type inner struct{ D time.Duration }
	seconds := map[int]time.Duration{10: time.Second, 9: 2 * time.Second}
	for _, value := range []any{
		nil, &[]any{nil, (*int)(nil), "a", new(1)}, map[float64][2]bool{10: {}, 9.5: {true}}, &locked{new(sync.Mutex), seconds, seconds},
		struct {
			inner
			other inner
		}{inner{1}, inner{2}},
	} {
		if got, want := Text(value), fmt.Sprint(value); got != want || ContainsItself(value) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTextWhileAMapIsWrittenUnderALock(t *testing.T) {
	value := &locked{mu: new(sync.Mutex), hidden: map[int]time.Duration{-1: 7}}
	var stop atomic.Bool
	var writing sync.WaitGroup
	writing.Go(func() {
		for i := 0; !stop.Load(); i++ {
			value.mu.Lock()
			value.hidden[i%500] = time.Duration(i)
			value.mu.Unlock()
		}
	})
	defer writing.Wait()
	defer stop.Store(true)
	for range 30 {
		if got := Text(value); !strings.Contains(got, " map[-1:7") {
			t.Fatalf("got %s", got)
		}
	}
}
