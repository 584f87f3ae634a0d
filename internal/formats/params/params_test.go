package params

import (
	"bytes"
	"encoding/binary"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/formats/arrayio"
	"github.com/gox-notebook/gox/internal/formats/input"
)

func encode(fields ...any) (data []byte) {
	for _, field := range fields {
		data, _ = binary.Append(data, binary.LittleEndian, field)
	}
	return data
}

// file has one array, named "w".
func file(record ...any) []byte {
	return encode([]byte(Magic), uint64(0), uint64(1), encode(record...), uint64(1), uint64(1), []byte("w"))
}

func load(t testing.TB, data []byte) ([]*core.Tensor, error) {
	path := filepath.Join(t.TempDir(), "x.params")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := input.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	arrays, err := Describe(f)
	if err != nil {
		return nil, err
	}
	byName, err := arrayio.LoadAll(arrays, arrayio.Target{})
	return slices.Collect(maps.Values(byName)), err
}

var (
	gpu  = []int32{2, 3}
	good = []struct {
		data   []byte
		spec   array.Spec
		values []float64
	}{
		{file(uint32(2), []uint32{1, 2}, gpu, int32(0), []float32{1, 2}), array.Spec{DType: array.Float32, Shape: []int{1, 2}}, []float64{1, 2}},
		{file(uint32(version1), int32(1), int64(2), gpu, int32(5), []int8{-1, 2}), array.Spec{DType: array.Int32, Shape: []int{2}}, []float64{-1, 2}},
		{file(uint32(version2), int32(0), int32(1), int64(1), gpu, int32(2), uint16(0xc000)), array.Spec{DType: array.Float32, Shape: []int{1}}, []float64{-2}},
		{file(uint32(version2), int32(0), int32(1), int64(1), gpu, int32(12), uint16(0x3fc0)), array.Spec{DType: array.Float32, Shape: []int{1}}, []float64{1.5}},
		{file(uint32(version3), int32(0), int32(0), gpu, int32(1), 0.1), array.Spec{DType: array.Float64}, []float64{0.1}},
		{file(uint32(version3), int32(0), int32(1), int64(0), gpu, int32(6)), array.Spec{DType: array.Int64, Shape: []int{0}}, nil},
	}
)

func TestEveryLayoutLoadsAndRoundTrips(t *testing.T) {
	for i, c := range good {
		data := c.data
		for range 2 {
			tensors, err := load(t, data)
			if err != nil {
				t.Fatalf("file %d: %v", i, err)
			}
			spec, values := tensors[0].Spec(), core.ToSlice[float64]("", tensors[0], array.Float64)
			if spec.DType != c.spec.DType || !slices.Equal(spec.Shape, c.spec.Shape) || !slices.Equal(values, c.values) {
				t.Errorf("file %d: got %v %v, want %v %v", i, spec, values, c.spec, c.values)
			}
			var written bytes.Buffer
			if err := Write(&written, []arrayio.Item{{Name: "w", Tensor: tensors[0], Spec: spec}}); err != nil {
				t.Fatal(err)
			}
			data = written.Bytes()
		}
		if want := file(uint32(version2), int32(0), int32(2), []int64{1, 2}, []int32{1, 0, 0}, []float32{1, 2}); i == 0 && !bytes.Equal(data, want) {
			t.Errorf("wrote %x, want %x", data, want)
		}
		for n := range c.data {
			if _, err := load(t, c.data[:n]); err == nil || !strings.Contains(err.Error(), "truncated") {
				t.Errorf("the first %d bytes of file %d: got %v", n, i, err)
			}
		}
	}
}

func TestBadFiles(t *testing.T) {
	for want, data := range map[string][]byte{
		"sparse (row_sparse)":   file(uint32(version2), int32(1)),
		"sparse (csr)":          file(uint32(version2), int32(2)),
		"99 axes":               file(uint32(99)),
		"13 is not a dtype":     file(uint32(1), uint32(1), gpu, int32(13)),
		"negative size":         file(uint32(version1), int32(1), int64(-4), gpu, int32(0)),
		"too large":             file(uint32(version1), int32(2), []int64{1 << 40, 1 << 40}, gpu, int32(0)),
		"needs 4398046511104":   file(uint32(version1), int32(1), int64(1<<40), gpu, int32(0)),
		"before it had a shape": file(uint32(version2), int32(0), int32(0)),
		"1 bytes after its end": append(slices.Clone(good[0].data), 0),
		"the limit is":          encode([]byte(Magic), uint64(0), uint64(1<<60)),
		"2 names for 0 arrays":  encode([]byte(Magic), uint64(0), uint64(0), uint64(2)),
	} {
		if _, err := load(t, data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func FuzzLoad(f *testing.F) {
	for _, c := range good {
		f.Add(c.data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		tensors, _ := load(t, data)
		defer core.FreeAll(tensors)
		for _, x := range tensors {
			if bytes.HasPrefix(data, []byte(Magic)) && x.Spec().Len() > len(data) {
				t.Errorf("got %v from %d bytes", x.Spec(), len(data))
			}
		}
	})
}
