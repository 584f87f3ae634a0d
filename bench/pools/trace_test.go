package main

import (
	"testing"

	"github.com/gox-notebook/gox/internal/device/pool"
)

func TestBestFitStaysNearPeakLive(t *testing.T) {
	index := 0
	for _, trace := range traces {
		for seed := range uint64(8) {
			index++
			device, err := pool.CPU(index)
			if err != nil {
				t.Fatal(err)
			}
			peakPool, end := trace.run(device, seed, 1000, false)
			if 4*peakPool > 5*end.Peak {
				t.Errorf("%s, seed %d: the pool reached %d, %.3f times peak live", trace.name, seed, peakPool, float64(peakPool)/float64(end.Peak))
			}
			if err := device.Audit(); err != nil || device.Ledger().Pool != 0 {
				t.Errorf("%s, seed %d: afterwards %v, %+v", trace.name, seed, err, device.Ledger())
			}
		}
	}
}
