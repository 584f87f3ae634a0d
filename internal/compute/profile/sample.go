package profile

import (
	"time"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

const (
	samplePeriod = time.Millisecond
	// answerTime is long enough for an interpreter to reach its next jump, and note its line there.
	answerTime = 5 * time.Microsecond
)

// sample finds where the first goroutine is while it is in no op. Each finding is
// weighed by the time since the last, since busy processors delay them.
func (p *Profile) sample() (end func() map[callctx.Site]time.Duration) {
	stop, found := make(chan struct{}), make(chan map[callctx.Site]time.Duration)
	go func() {
		callctx.Bind(nil)
		weights, ticker := map[callctx.Site]time.Duration{}, time.NewTicker(samplePeriod)
		defer ticker.Stop()
		for last := time.Now(); ; {
			select {
			case <-stop:
				found <- weights
				return
			case <-ticker.C:
			}
			callctx.Nudge()
			now := time.Now()
			for time.Since(now) < answerTime {
				continue
			}
			if p.inOps.Load() == 0 {
				weights[p.ctx.Site()] += now.Sub(last)
			}
			last = now
		}
	}()
	return func() map[callctx.Site]time.Duration {
		close(stop)
		return <-found
	}
}

// shareOut scales the weights to add up to a total. With none, it all goes to one site.
func shareOut(total time.Duration, weights map[callctx.Site]time.Duration, otherwise callctx.Site) map[callctx.Site]time.Duration {
	total = max(total, 0) // goroutines that compiled code starts pass for the first
	var sum float64
	for _, weight := range weights {
		sum += float64(weight)
	}
	if sum == 0 {
		return map[callctx.Site]time.Duration{otherwise: total}
	}
	for site, weight := range weights {
		weights[site] = time.Duration(float64(total) * float64(weight) / sum)
	}
	return weights
}
