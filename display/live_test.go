package display_test

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/internal/output"
)

func TestProgressIsThrottledAndEndsExact(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, bar := newNotebook(t), display.NewProgress(hostile, 4000)
		for range 1000 {
			time.Sleep(time.Millisecond)
			bar.Add(1)
		}
		bar.SetStatus("loss 0.5")
		time.Sleep(150 * time.Millisecond) // the last change arrives by itself
		synctest.Wait()
		contains(t, text(n.last()), "█████··············· 25% 1000/4000 · 0:01, 0:03 left · 1000/s · loss 0.5")
		contains(t, readMarkup(t, html(n.last())), `"><script>&x</script>`)
		if len(n.shown) < 11 || len(n.shown) > 12 || n.updates != len(n.shown)-1 || strings.Contains(text(n.last()), "\x1b") {
			t.Errorf("got %d frames, %d of them updates, ending in %q", len(n.shown), n.updates, text(n.last()))
		}

		var workers sync.WaitGroup
		for range 3 {
			workers.Go(func() {
				for range 1000 {
					bar.Add(1)
				}
			})
		}
		workers.Wait()
		frames := len(n.shown)
		bar.Done()
		if contains(t, text(n.last()), "100% 4000/4000"); n.last().Transient[output.Final] != true || len(n.shown) != frames {
			t.Errorf("the last frame has %v, and Done added %d", n.last().Transient, len(n.shown)-frames)
		}
	})
}

func TestProgressEndsOnceWithItsLastStatus(t *testing.T) {
	for _, statusFirst := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			n, bar := newNotebook(t), display.NewProgress("work", 3)
			for _, status := range []string{"one", "two", "three"} {
				if statusFirst {
					bar.SetStatus(status)
				}
				if bar.Add(1); !statusFirst {
					bar.SetStatus(status)
				}
			}
			output.Flush()
			if contains(t, text(n.last()), "3/3", "three"); len(n.shown) != 2 || n.last().Transient[output.Final] != true {
				t.Errorf("status first %t: got %d frames, the last with %v", statusFirst, len(n.shown), n.last().Transient)
			}
		})
	}
}

func TestUpdateWithAnEmptyID(t *testing.T) {
	n := newNotebook(t)
	display.Update("", 1)
	display.Update("", 2)
	if id := n.last().Transient[output.ID]; id == "" || id != n.shown[0].Transient[output.ID] || n.updates != 1 {
		t.Errorf("got %d updates, of %q", n.updates, id)
	}
}

func TestCurve(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, curve := newNotebook(t), display.NewCurve("loss")
		for step := range 100_000 {
			curve.Add("train", step, float64(step%7))
		}
		curve.Add("test", 200_000, 50)
		output.Flush() // as a cell's end does
		if len(n.shown) != 2 || n.updates != 1 || n.last().Data[display.MIMETypePNG] == nil {
			t.Errorf("got %d frames, %d of them updates", len(n.shown), n.updates)
		}
		contains(t, text(n.last()), "loss\n", "200000  step", "• train  + test")
	})
}
