package display_test

import (
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/show/output"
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

func TestWhatStillChangesOutlivesClear(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, bar, curve := newNotebook(t), display.NewProgress("work", 9), display.NewCurve("loss")
		for step := range 3 {
			display.Clear(true)
			display.Update("step", step)
			bar.Add(1)
			curve.Add("train", step, 1)
			n.wantVisible(t, strconv.Itoa(step), "work", "loss") // at once, though no frame is due
		}
		output.Flush()
		display.Clear(false)
		time.Sleep(time.Second)
		synctest.Wait()
		if len(n.visible) == 2 && strings.Contains(text(n.visible[0]), "loss") {
			slices.Reverse(n.visible) // their timers fire together
		}
		n.wantVisible(t, "3/9", "loss")

		curve.Done()
		bar.Add(1)
		display.Clear(false)
		output.Flush()
		n.wantVisible(t, "4/9")

		display.Clear(false) // the bar has been idle since the last
		output.Flush()
		n.wantVisible(t)
		bar.Done()
		n.wantVisible(t, "4/9")
	})
}

func TestTheRateIsOfThisCellsSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNotebook(t)
		newCell := func() *callctx.Context {
			time.Sleep(time.Second)
			output.Use(n)
			return callctx.New(callctx.Site{}, new(callctx.Interrupt))
		}
		steps := func(in *callctx.Context, bar *display.Progress, count int, each time.Duration) {
			defer callctx.Bind(in).Restore()
			for range count {
				time.Sleep(each)
				bar.Add(1)
			}
		}
		bar := display.NewProgress("", 1000)
		steps(newCell(), bar, 500, 10*time.Millisecond)
		contains(t, bar.String(), "500/1000 · 0:05, 0:05 left · 100/s")

		time.Sleep(time.Hour)
		second := newCell()
		steps(second, bar, 10, 500*time.Millisecond)
		contains(t, bar.String(), "510/1000 · 0:10, 4:05 left · 2.0/s")

		newCell() // while the second's goroutine goes on
		steps(second, bar, 1, 9500*time.Millisecond)
		contains(t, bar.String(), "511/1000 · 0:21, 12:14 left · 1.5 s each")

		bar = display.NewProgress("", 1000)
		bar.Add(900) // from a checkpoint
		steps(nil, bar, 4, time.Second/2)
		contains(t, bar.String(), "904/1000 · 0:02, 0:48 left · 2.0/s")
		output.Flush()
	})
}
