//go:build cuda

package gputest

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/gox-notebook/gox/internal/device/driver"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/dataset"
)

func keptBy(gpu *storage.Device) driver.Kept { return (*pool.Device)(gpu).Driver().Kept() }

func TestAnUploadDoesNotWait(t *testing.T) {
	gpu := fresh(t, 0)
	for _, n := range []int{1, 1000, mib/4 + 1, 5 * mib / 4} {
		values, source := slices.Repeat([]float32{3}, n), tensor.Full(5, n, 2)
		var all [3]*tensor.Tensor
		got := Count(t, func() {
			all = [...]*tensor.Tensor{tensor.On(gpu).From(values), source.To(gpu), source.T().To(gpu)}
			clear(values)
			source.MulInPlace(0)
			source.Free()
		})
		if got.Waits != 0 || got.Uploaded != 20*n {
			t.Errorf("%d elements: got %+v, want %d bytes and no wait", n, got, 20*n)
		}
		for i, want := range []float32{3, 5, 5} {
			if slices.ContainsFunc(all[i].Float32s(), func(v float32) bool { return v != want }) {
				t.Errorf("%d elements: copy %d is not all %v", n, i, want)
			}
		}
	}
}

// Targets are reused under queued work, and stages under queued copies.
func TestUploadsKeepTheirPlaceInTheQueue(t *testing.T) {
	gpu := fresh(t, 0)
	var workers sync.WaitGroup
	for seed := range uint64(3) {
		workers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 19))
			var ends []*tensor.Tensor
			for i := range 60 {
				source := tensor.Full(float64(i), 2+random.IntN(16<<random.IntN(17)))
				x := source.To(gpu)
				source.Free()
				first, last := x.At(0), x.At(-1)
				ends = append(ends, first.Add(last))
				for _, each := range []*tensor.Tensor{x, first, last} {
					each.Free()
				}
				switch random.IntN(20) {
				case 0:
					gpu.EmptyCache()
				case 1:
					tensor.WaitAll()
				}
			}
			for i, sum := range ends {
				if got := sum.Item(); got != float64(2*i) {
					t.Errorf("seed %d: the ends of upload %d add up to %v", seed, i, got)
				}
			}
		})
	}
	workers.Wait()
}

func TestStagingIsCountedAndGivenBack(t *testing.T) {
	NeedDouble(t)
	gpu := fresh(t, 0)
	x := tensor.On(gpu).Ones(2, 2)
	x.T().Float32s() // loads the kernels
	gpu.EmptyCache()
	rest := func() int64 { s := gpu.Stats(); return s.Used - s.Pool }
	before := rest()
	want := func(when string, pinned, staging int64) {
		t.Helper()
		if k := keptBy(gpu); k.Pinned != pinned || Pinned() != pinned || k.Staging != staging || rest()-before != staging {
			t.Errorf("%s: got %+v, and the driver has %d and %d; want %d and %d", when, k, Pinned(), rest()-before, pinned, staging)
		}
	}
	want("at first", 0, 0)
	for range 500 {
		tensor.On(gpu).From([]float32{1}).Free()
	}
	want("after small constants", 2*mib, 0)
	tensor.WaitAll()

	// With the GPU idle, there is nothing for the first piece to overlap with.
	source := bytesOn(storage.CPU(0), 6*mib)
	for range 3 {
		if got := Count(t, func() { source.To(gpu).Free() }); got != (Work{Copies: 2, Uploaded: 6 * mib}) {
			t.Errorf("got %+v", got)
		}
		tensor.WaitAll()
		want("after a large upload", 6*mib, 4*mib)
	}
	x.T().Float32s()
	want("after reading a view", 6*mib, 5*mib)
	gpu.EmptyCache()
	want("emptied", 0, 0)

	source.To(gpu).Free()
	_ = outOfMemory(t, func() { bytesOn(storage.CPU(0), 1<<50) })
	want("after the host ran out", 0, 0)

	// A request that needs the card's staging gets it.
	room := gpu.Stats().Limit - gpu.Stats().Pool
	Occupy(t, 0, room-512*mib)
	source.To(gpu).Free()
	buffer(t, gpu, 512*mib).Release()
	if k := keptBy(gpu); k.Staging != 0 || Pinned() != 0 {
		t.Errorf("with the card full: got %+v", k)
	}
	x.Free()
}

func TestUploadsWaitOnceEveryStageIsFull(t *testing.T) {
	gpu := fresh(t, 0)
	Occupy(t, 0, 800*mib) // so there is no room to overlap
	source, target := bytesOn(storage.CPU(0), 2*mib), bytesOn(gpu, 2*mib)
	got := Count(t, func() {
		for range 130 {
			target.Assign(source)
		}
	})
	if k := keptBy(gpu); got.Waits != 2 || k.Pinned != 256*mib || k.Staging != 0 {
		t.Errorf("got %+v and %+v, want 2 waits and 256 MiB", got, k)
	}
}

func TestAnUploadOutlivesTheDriversRefusals(t *testing.T) {
	NeedDouble(t)
	source := tensor.Arange(mib)
	for _, call := range []string{"cuMemHostAlloc", "cuEventCreate", "cuMemAlloc", "cuMemcpyHtoDAsync", "cuEventRecord", "cuStreamWaitEvent", "cuMemcpyDtoDAsync"} {
		t.Run(call, func(t *testing.T) {
			gpu := fresh(t, 0)
			for skip := range 2 {
				target := tensor.On(gpu).Of(source.DType()).Zeros(mib)
				Fail(t, call, skip, 1, OutOfMemory)
				if target.Assign(source); !slices.Equal(target.Int64s(), source.Int64s()) {
					t.Errorf("call %d: the copy differs", skip)
				}
				if gpu.EmptyCache(); Pinned() != 0 {
					t.Errorf("call %d: %d bytes are still pinned", skip, Pinned())
				}
			}
		})
	}
}

func TestALoadersBatchesDoNotWait(t *testing.T) {
	gpu := fresh(t, 0)
	data := tensor.Ones(64, 1000)
	total := tensor.On(gpu).Zeros()
	epoch := func() {
		for x := range dataset.NewLoader(dataset.Tensors(data, tensor.Arange(64)), 8, dataset.On(gpu)).All() {
			total.AddInPlace(x.Sum())
		}
	}
	epoch()
	if got := Count(t, epoch); got.Waits != 0 || got.Uploaded != 64*4004 || total.Item() != 128_000 {
		t.Errorf("got %+v and a total of %v", got, total)
	}
}
