package symbol_test

import (
	"errors"
	"math"
	"runtime/debug"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gox-notebook/gox/internal/base/testenv"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/symbol"
)

type tensors = []*tensor.Tensor

var devices atomic.Int64

// newDevice returns an empty pool, so that a test can assert exact bytes.
func newDevice(t *testing.T) *storage.Device {
	d := storage.CPU(int(devices.Add(1)))
	t.Cleanup(func() {
		storage.Collect()
		d.EmptyCache()
	})
	return d
}

func resetPeak(d *storage.Device) { (*pool.Device)(d).ResetPeak() }

func skipIfSlow(t *testing.T) {
	build, _ := debug.ReadBuildInfo()
	if testing.Short() || slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("it runs full-sized networks")
	}
}

func loadSymbol(t *testing.T, name string) *symbol.Symbol {
	t.Helper()
	s, err := symbol.Load(testenv.Shared(t, "data", "symbols", name+"-symbol.json"))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func loadModel(t *testing.T, name string) *symbol.Model {
	t.Helper()
	epoch := "0000"
	if strings.HasPrefix(name, "det") {
		epoch = "0001"
	}
	m, err := symbol.LoadCheckpoint(testenv.Shared(t, "data", "checkpoints", name+"-symbol.json"), testenv.Shared(t, "data", "checkpoints", name+"-"+epoch+".params"))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// near wants no error above a share of the largest value, and returns the largest share.
func near(t *testing.T, what string, got, want *tensor.Tensor, tolerance float64) float64 {
	t.Helper()
	if !slices.Equal(got.Shape(), want.Shape()) {
		t.Fatalf("%s: got shape %v, want %v", what, got.Shape(), want.Shape())
	}
	worst, largest, values := 0.0, math.SmallestNonzeroFloat64, got.Float64s()
	for i, w := range want.Float64s() {
		worst, largest = max(worst, math.Abs(values[i]-w)), max(largest, math.Abs(w))
	}
	if !(worst/largest <= tolerance) {
		t.Errorf("%s: the relative error is %g, want at most %g", what, worst/largest, tolerance)
	}
	return worst / largest
}

func mentions(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got the error %v, want one that mentions %q", err, word)
		}
	}
}

func refuses(t *testing.T, kind error, f func(), words ...string) {
	t.Helper()
	err := tensor.Try(f)
	if !errors.Is(err, kind) {
		t.Errorf("got the error %v, want %v", err, kind)
	}
	mentions(t, err, words...)
}

func wantLive(t *testing.T, d *storage.Device, when string, want int64) {
	t.Helper()
	if got := d.Stats().Live; got != want {
		t.Errorf("%s: live is %d, want %d", when, got, want)
	}
}

func free(list tensors) {
	for _, x := range list {
		x.Free()
	}
}

// apply is symbol.Apply with attributes as "key=value;key=value".
func apply(operator, name, attrs string, in ...*symbol.Symbol) *symbol.Symbol {
	parsed := symbol.Attrs{}
	for pair := range strings.FieldsFuncSeq(attrs, func(r rune) bool { return r == ';' }) {
		key, value, _ := strings.Cut(pair, "=")
		parsed[key] = value
	}
	return symbol.Apply(operator, name, parsed, in...)
}
