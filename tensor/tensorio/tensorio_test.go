package tensorio_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/tensorio"
)

var dtypes = []tensor.DType{tensor.Bool, tensor.Uint8, tensor.Int32, tensor.Int64, tensor.Float32, tensor.Float64}

var sizes = []int64{1, 1, 4, 8, 4, 8}

// show gives a tensor's dtype, shape and exact values.
func show(x *tensor.Tensor) string {
	switch x.DType() {
	case tensor.Float32:
		return fmt.Sprintf("%v%v %v", x.DType(), x.Shape(), x.Float32s())
	case tensor.Float64:
		return fmt.Sprintf("%v%v %v", x.DType(), x.Shape(), x.Float64s())
	}
	return fmt.Sprintf("%v%v %v", x.DType(), x.Shape(), x.Int64s())
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func file(t testing.TB, name string, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, content, 0o600))
	return path
}

var lastDevice int

// freshDevice returns a device whose ledger has only this test's doing.
func freshDevice() *storage.Device {
	if lastDevice++; lastDevice > 1000 {
		lastDevice = 1
		storage.Collect()
	}
	device := storage.CPU(lastDevice)
	device.SetLimit(0)
	(*pool.Device)(device).ResetPeak()
	return device
}

func TestNamedTensorsRoundTrip(t *testing.T) {
	all := map[string]*tensor.Tensor{
		"scalar": tensor.Full(2.5), "empty": tensor.Zeros(0, 3), "a/b.npy": tensor.Ones(1), "größe \"<>\"": tensor.Ones(2),
		"view": tensor.Arange(24).Reshape(4, 6).T().Slice(0, 1, 3),
	}
	var bytes int64 = 4 + 4 + 8 + 32
	for i, dtype := range dtypes {
		all[dtype.String()] = tensor.Arange(3).As(dtype)
		bytes += 3 * sizes[i]
	}
	for name, option := range map[string]tensorio.Option{
		"a.npz": {}, "b.npz": tensorio.Compressed(), "c.npz.gz": {}, "a.safetensors": {}, "B.SAFETENSORS.GZ": {},
	} {
		t.Run(name, func(t *testing.T) {
			path, device := filepath.Join(t.TempDir(), name), freshDevice()
			check(t, tensorio.SaveAll(path, all, option))
			got, err := tensorio.LoadAll(path, tensorio.On(device))
			check(t, err)
			if s := device.Stats(); len(got) != len(all) || s.Live != bytes || s.Peak != bytes {
				t.Errorf("got %d tensors, live %d, peak %d; want %d and %d bytes", len(got), s.Live, s.Peak, len(all), bytes)
			}
			for key, want := range all {
				if show(got[key]) != show(want) {
					t.Errorf("%s: got %s, want %s", key, show(got[key]), show(want))
				}
			}
		})
	}
}

// TestMain seeds the property tests, unless -rapid.seed does.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run() // which parses the command line
}
