// Package gputest gives tests a GPU, and the controls of the driver double.
//
// GOX_TEST_GPU says what to expect: "double", which scripts/cuda sets, or "real".
// Without it no test touches a GPU. With it, a missing GPU is a failure.
package gputest

import (
	"os"
	"testing"

	"github.com/gox-notebook/gox/internal/device/driver"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
)

// Enabled reports whether the tests are to run on a GPU.
func Enabled() bool { return os.Getenv("GOX_TEST_GPU") != "" }

// OnDouble reports whether that is the double's.
func OnDouble() bool { return os.Getenv("GOX_TEST_GPU") == "double" }

// GPU returns a GPU. It skips the test if none is wanted, or if a real machine has
// a first but not this one.
func GPU(t testing.TB, index int) *storage.Device {
	t.Helper()
	needCard(t, index)
	device, err := pool.GPU(index)
	if err != nil {
		t.Fatal(err)
	}
	return (*storage.Device)(device)
}

// needCard makes GPU's checks without a context, which could shut other processes out.
func needCard(t testing.TB, index int) {
	t.Helper()
	if !Enabled() {
		t.Skip("this needs a GPU: see docs/gpu.md")
	}
	if n, _ := driver.Count(); n > 0 && index >= n && !OnDouble() {
		t.Skipf("this needs %d GPUs", index+1)
	}
	card, err := driver.Describe(index)
	if err != nil {
		t.Fatal(err)
	}
	if OnDouble() != (card.Name == "Driver Double") {
		t.Fatalf("GOX_TEST_GPU is %s, but gpu:%d is a %s", os.Getenv("GOX_TEST_GPU"), index, card.Name)
	}
}

// NeedDouble skips a test that the real driver cannot be made to take part in.
func NeedDouble(t testing.TB) {
	t.Helper()
	if !OnDouble() {
		t.Skip("this needs the driver double: see docs/gpu.md")
	}
}
