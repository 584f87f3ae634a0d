package tensor_test

import (
	"errors"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
)

const mib = 1 << 20

var lastDevice = 10

// freshDevice returns a device that no other test uses, and checks that the test
// leaves nothing on it.
func freshDevice(t *testing.T) (*storage.Device, tensor.Maker) {
	lastDevice++
	device := storage.CPU(lastDevice)
	t.Cleanup(func() {
		storage.Collect()
		device.EmptyCache()
		if err := (*pool.Device)(device).Audit(); err != nil || device.Stats().Pool != 0 {
			t.Errorf("afterwards: %v, %+v", err, device.Stats())
		}
	})
	return device, tensor.On(device)
}

func wantLive(t *testing.T, device *storage.Device, want int64) {
	t.Helper()
	if got := device.Stats().Live; got != want {
		t.Errorf("live is %d, want %d", got, want)
	}
}

func TestAViewHoldsItsBufferButNotItsParent(t *testing.T) {
	device, on := freshDevice(t)
	x := on.Ones(10, 100)
	row := x.At(3)
	x.Free()
	x.Free()
	wantLive(t, device, 4000)
	sum := row.Sum()
	storage.Collect()
	wantLive(t, device, 4)
	wantValues(t, sum, 100)
}

func TestAResultDoesNotHoldItsInputs(t *testing.T) {
	device, on := freshDevice(t)
	y := on.Ones(100).Add(on.Of(tensor.Int32).Ones(100)).Tanh()
	storage.Collect()
	wantLive(t, device, 400)
	runtime.KeepAlive(y)
}

func TestOutOfMemoryKeepsNothing(t *testing.T) {
	device, on := freshDevice(t)
	device.SetLimit(8 * mib)
	x := on.Ones(mib / 2)
	err := tensor.Try(func() {
		var kept tensors
		for {
			kept = append(kept, x.Add(len(kept)))
		}
	})
	var memory *storage.OutOfMemoryError
	const want = "asked for 2.00 MiB for shape [524288]; live 8.00 MiB, cached 0 B, largest free block 0 B, limit 8.00 MiB (as set)"
	if !errors.As(err, &memory) || err.Error() != "out of memory on "+device.String()+": Add "+want {
		t.Errorf("got %v, want %s", err, want)
	}
	wantLive(t, device, 2*mib)
	wantValues(t, x.Add(1).Mean(), 2)
}

func TestMoreThanTheMachineHasIsAnError(t *testing.T) {
	for name, f := range map[string]func(){
		"Zeros":    func() { tensor.Zeros(1<<20, 1<<25) },
		"Float32s": func() { tensor.Ones().Expand(1<<20, 1<<25).Float32s() },
	} {
		var memory *storage.OutOfMemoryError
		if err := tensor.Try(f); !errors.As(err, &memory) || memory.Op != name || memory.Requested != 1<<47 || memory.Capped {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestPressureBoundsALoopWithNoFree(t *testing.T) {
	device, on := freshDevice(t)
	x := on.Zeros(mib)
	var settled storage.Stats
	for step := range 100 {
		if x = x.Mul(1).Add(1); step == 40 {
			settled = device.Stats()
		}
	}
	wantValues(t, x.Mean(), 100)
	if s := device.Stats(); s.Peak > 136*mib || s.Pool > settled.Pool+2*mib {
		t.Errorf("got %+v, after settling at %+v", s, settled)
	}
}

func TestFreeRacingWithUse(t *testing.T) {
	device, on := freshDevice(t)
	for range 50 {
		x := on.Ones(70_000)
		var group sync.WaitGroup
		for range 3 {
			group.Go(func() {
				err := tensor.Try(func() { wantValues(t, x.Add(x).Sum(), 140_000) })
				if err != nil && !errors.Is(err, tensor.ErrFreed) {
					t.Error(err)
				}
			})
		}
		for range 2 {
			group.Go(func() {
				x.Free()
				on.Zeros(70_000).Free() // would overwrite x, were it released too soon
				device.EmptyCache()
			})
		}
		group.Wait()
	}
}

func TestASmallOpMakesFewGoObjects(t *testing.T) {
	x := tensor.Ones(16)
	// The handle and the buffer's record. The least of several runs is taken,
	// since the race detector makes sync.Pool forget at random.
	var counts []float64
	for range 50 {
		counts = append(counts, testing.AllocsPerRun(1, func() { x.Mul(x).Free() }))
	}
	if got := slices.Min(counts); got != 2 {
		t.Errorf("Mul makes %v objects, want 2", got)
	}
}
