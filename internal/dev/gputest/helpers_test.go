//go:build cuda

package gputest

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
)

const mib = 1 << 20

// fresh returns a GPU with an empty pool, and checks that the test leaves it sound.
func fresh(t *testing.T, index int) *storage.Device {
	t.Helper()
	gpu := GPU(t, index)
	empty := func() {
		storage.Collect()
		gpu.SetLimit(0)
		gpu.EmptyCache()
		if err := (*pool.Device)(gpu).Audit(); err != nil {
			t.Error(err)
		}
		if s := gpu.Stats(); s.Pool != 0 {
			t.Errorf("%v is not empty: %+v", gpu, s)
		}
	}
	empty()
	t.Cleanup(empty)
	return gpu
}

// somePeer returns gpu:1, or else stands cpu:1 in for it.
func somePeer(t *testing.T) *storage.Device {
	if _, err := pool.GPU(1); err != nil && !OnDouble() {
		return storage.CPU(1)
	}
	return fresh(t, 1)
}

func wantLive(t *testing.T, d *storage.Device, want int64) {
	t.Helper()
	if got := d.Stats().Live; got != want {
		t.Errorf("live on %v is %d, want %d", d, got, want)
	}
}

func mentions(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want an error that mentions %q", err, word)
		}
	}
}

func outOfMemory(t *testing.T, f func()) *storage.OutOfMemoryError {
	t.Helper()
	err := tensor.Try(f)
	oom, ok := errors.AsType[*storage.OutOfMemoryError](err)
	if !ok {
		t.Fatalf("got %v, want out of memory", err)
	}
	return oom
}

// near allows an error of tolerance times want's largest magnitude.
func near(t *testing.T, what string, got, want *tensor.Tensor, tolerance float64) {
	t.Helper()
	if got.DType() != want.DType() || !slices.Equal(got.Shape(), want.Shape()) {
		t.Errorf("%s is %v %v, want %v %v", what, got.DType(), got.Shape(), want.DType(), want.Shape())
		return
	}
	gots, wants, scale := got.Float64s(), want.Float64s(), 0.0
	for _, w := range wants {
		scale = max(scale, math.Abs(w))
	}
	for i, w := range wants {
		if !(math.Abs(gots[i]-w) <= tolerance*scale) {
			t.Errorf("%s: element %d is %v, want %v", what, i, gots[i], w)
			return
		}
	}
}

func useByDefault(t *testing.T, d *storage.Device) {
	pool.SetDefault((*pool.Device)(d))
	t.Cleanup(func() { pool.SetDefault(nil) })
}
