//go:build cuda

package gputest

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/tensorio"
)

var views = map[string]func(*tensor.Tensor) *tensor.Tensor{
	"whole":      func(x *tensor.Tensor) *tensor.Tensor { return x },
	"row":        func(x *tensor.Tensor) *tensor.Tensor { return x.At(1) },
	"element":    func(x *tensor.Tensor) *tensor.Tensor { return x.At(1, 2, 1) },
	"empty":      func(x *tensor.Tensor) *tensor.Tensor { return x.Slice(1, 1, 1) },
	"transposed": func(x *tensor.Tensor) *tensor.Tensor { return x.T() },
	"with gaps":  func(x *tensor.Tensor) *tensor.Tensor { return x.Slice(1, 1, 3) },
	"expanded":   func(x *tensor.Tensor) *tensor.Tensor { return x.Slice(1, 0, 1).Expand(x.Shape()...) },
}

func TestToBetweenAnyTwoDevices(t *testing.T) {
	devices := []*storage.Device{storage.CPU(0), fresh(t, 0), somePeer(t)}
	sources := []*tensor.Tensor{tensor.Of(tensor.Float64).Rand(2, 3, 50_001)} // larger than the staging buffers
	for dtype := tensor.Bool; dtype <= tensor.Float64; dtype++ {
		sources = append(sources, tensor.RandInt(0, 5, 3, 4, 5).As(dtype))
	}
	for _, source := range sources {
		for _, from := range devices {
			x := source.To(from)
			for name, view := range views {
				for _, to := range devices {
					v, before := view(x), to.Stats().Live
					moved := v.To(to)
					what := fmt.Sprintf("%v %s from %v to %v", x.DType(), name, from, to)
					if near(t, what, moved, view(source), 0); moved.Device() != to {
						t.Errorf("%s is on %v", what, moved.Device())
					}
					if moved.Free(); to.Stats().Live > before {
						t.Errorf("%s left %d bytes", what, to.Stats().Live-before)
					}
				}
			}
		}
	}
}

func TestAssignAcrossDevices(t *testing.T) {
	devices := []*storage.Device{storage.CPU(0), fresh(t, 0), somePeer(t)}
	for _, from := range devices {
		for _, to := range devices {
			for name, values := range map[string]*tensor.Tensor{"alike": tensor.Rand(4, 3), "a row of integers": tensor.Arange(3)} {
				got, want := tensor.On(to).Zeros(2, 4, 3), tensor.Zeros(2, 4, 3)
				got.At(1).Assign(values.To(from))
				want.At(1).Assign(values)
				got.Slice(1, 0, 1).Assign(values.To(from).Reshape(-1).Slice(0, 0, 3))
				want.Slice(1, 0, 1).Assign(values.Reshape(-1).Slice(0, 0, 3))
				near(t, fmt.Sprintf("%s from %v to %v", name, from, to), got, want, 0)
			}
		}
	}
}

// The source is freed and overwritten, and the copy read, with no wait between.
func TestCopiesBetweenGPUsAreOrdered(t *testing.T) {
	a, b := fresh(t, 0), fresh(t, 1)
	for _, pair := range [][2]*storage.Device{{a, b}, {b, a}} {
		x := tensor.On(pair[0]).Full(1, 1000)
		y := x.To(pair[1])
		x.Free()
		spoiler := tensor.On(pair[0]).Full(2, 1000)
		if spoiler.Sum().Item() != 2000 || y.Sum().Item() != 1000 {
			t.Errorf("a copy from %v did not come before later work there", pair[0])
		}
		if got := tensor.On(pair[0]).Full(3, 1000).To(pair[1]).Sum().Item(); got != 3000 {
			t.Errorf("a copy from %v did not wait for earlier work there: got %v", pair[0], got)
		}
	}
}

func TestAFullPoolCanBeReadAndPrinted(t *testing.T) {
	gpu := fresh(t, 0)
	want := tensor.Rand(1024, 512)
	x := want.To(gpu)
	gpu.SetLimit(2 * mib)
	_ = outOfMemory(t, func() { x.At(0).Clone() })
	near(t, "the transpose", x.T(), want.T(), 0)
	near(t, "its copy", x.T().To(storage.CPU(0)), want.T(), 0)
	for _, view := range []func(*tensor.Tensor) *tensor.Tensor{views["transposed"], views["row"]} {
		if got, want := view(x).String(), strings.Replace(view(want).String(), "cpu:0", "gpu:0", 1); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
	wantLive(t, gpu, 2*mib)
	x.Free()
}

func TestAViewCanBeReadOnACardThatOthersHaveFilled(t *testing.T) {
	gpu := fresh(t, 0)
	want := tensor.Rand(3, 4)
	x := want.To(gpu)
	x.T().Float32s()
	Occupy(t, 0, gpu.Stats().Total)
	gpu.EmptyCache()
	near(t, "the transpose", x.T(), want.T(), 0)
}

func TestFilesPassThroughAGPU(t *testing.T) {
	gpu := fresh(t, 0)
	useByDefault(t, gpu)
	want := tensor.On(storage.CPU(0)).Rand(700, 400)
	for _, name := range []string{"x.npy", "x.csv"} {
		path := filepath.Join(t.TempDir(), name)
		if err := tensorio.Save(path, want.To(gpu).T()); err != nil {
			t.Fatal(err)
		}
		got, err := tensorio.Load(path)
		if err != nil || got.Device() != gpu {
			t.Fatalf("got %v and %v", got, err)
		}
		near(t, name, got.As(tensor.Float32), want.T(), 0)
	}
}

func TestMixingDevicesNamesBoth(t *testing.T) {
	x := tensor.On(fresh(t, 0)).Ones(2, 2)
	for _, other := range []*storage.Device{storage.CPU(0), somePeer(t)} {
		y := tensor.On(other).Ones(2, 2)
		for _, f := range []func(){func() { x.Add(y) }, func() { y.Add(x) }, func() { y.MatMul(x) }, func() { x.AddInPlace(y) }, func() { tensor.Concat(0, x, y) }} {
			err := tensor.Try(f)
			if mentions(t, err, "gpu:0", other.String(), "To"); !errors.Is(err, tensor.ErrDevice) {
				t.Errorf("got %v, want ErrDevice", err)
			}
		}
	}
}
