// Package devicetest gives a test a device of its own, so that it can count bytes exactly.
package devicetest

import (
	"sync/atomic"
	"testing"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
)

var used atomic.Int32

// New returns a device that no other test uses, and checks that the test leaves
// nothing on it.
func New(t *testing.T) (*storage.Device, tensor.Maker) {
	device := storage.CPU(10 + int(used.Add(1)))
	t.Cleanup(func() {
		storage.Collect()
		WantLive(t, device, 0)
		device.EmptyCache()
	})
	return device, tensor.On(device)
}

// WantLive checks a device's live bytes, without a sweep.
func WantLive(t *testing.T, device *storage.Device, want int64) {
	t.Helper()
	if got := device.Stats().Live; got != want {
		t.Errorf("live on %v is %d, want %d", device, got, want)
	}
}
