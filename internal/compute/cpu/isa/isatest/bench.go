package isatest

import (
	"testing"
	"time"
)

// Best benchmarks call and also reports its fastest run, which other load on the
// machine disturbs least, and the rate of the given operations in that run.
func Best(b *testing.B, operations int, call func()) {
	best := time.Duration(1<<63 - 1)
	for b.Loop() {
		start := time.Now()
		call()
		best = min(best, time.Since(start))
	}
	b.ReportMetric(float64(best.Nanoseconds())/1e3, "best-µs")
	b.ReportMetric(float64(operations)/float64(best.Nanoseconds()), "best-Gop/s")
}
