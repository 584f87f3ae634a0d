//go:build cuda

package gputest

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/cuda"
	"github.com/gox-notebook/gox/internal/device/driver"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/storage"
	"github.com/gox-notebook/gox/tensor"
)

// pageOf is 0 if the pool is not on virtual memory.
func pageOf(gpu *storage.Device) int64 {
	if pages, err := (*pool.Device)(gpu).Driver().Pages(); err == nil {
		return pages.Size
	}
	return 0
}

// growingCall names the driver's call that gives the pool memory.
func growingCall(gpu *storage.Device) string {
	if pageOf(gpu) > 0 {
		return "cuMemCreate"
	}
	return "cuMemAlloc"
}

func needPages(t *testing.T, gpu *storage.Device) {
	if pageOf(gpu) == 0 {
		t.Skip("this needs virtual memory")
	}
}

// buffer is memory that no kernel has filled.
func buffer(t *testing.T, gpu *storage.Device, size int64) *pool.Buffer {
	t.Helper()
	b, err := (*pool.Device)(gpu).Alloc(size, callctx.Site{})
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// pinned returns the bytes that a pool cannot give back: the pages that its buffers touch
// or, without virtual memory, the segments.
func pinned(gpu *storage.Device) (bytes int64) {
	segments, _ := (*pool.Device)(gpu).Layout()
	page, pages := pageOf(gpu), map[int64]bool{}
	for _, s := range segments {
		used := slices.ContainsFunc(s.Blocks, func(b pool.Block) bool { return b.Buffer.ID != 0 })
		for _, b := range s.Blocks {
			if start := int64(b.Address); page > 0 && b.Buffer.ID != 0 {
				for i := start / page; i <= (start+b.Buffer.Bytes-1)/page; i++ {
					pages[i] = true
				}
			} else if page == 0 && used {
				bytes += b.Size
			}
		}
	}
	return bytes + int64(len(pages))*page
}

func TestThePoolAfterRandomTraces(t *testing.T) {
	gpu := fresh(t, 0)
	// This leaves graphs, stages and scratch memory, and loads the kernels that it needs.
	routine, source := new(cuda.Routine), bytesOn(storage.CPU(0), mib)
	work := func() {
		replayPowers(t, gpu, routine, 1, func() {})
		x := tensor.On(gpu).Ones(2, 2)
		source.To(gpu).Free()
		view := x.T()
		view.Float32s()
		view.Free()
		x.Free()
	}
	work()
	gpu.EmptyCache()
	card, rest := (*pool.Device)(gpu).Driver(), gpu.Stats().Used
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	// A buffer's ends have its mark, which is still queued when the cache is emptied.
	ends := func(b *pool.Buffer) []driver.Ptr {
		at := driver.Ptr(uintptr(b.Data()))
		return []driver.Ptr{at, at + driver.Ptr(b.Size()) - 1}
	}
	for seed := range uint64(6) {
		random := rand.New(rand.NewPCG(seed, 19))
		var live []*pool.Buffer
		for step := range 150 {
			switch choice := random.IntN(12); {
			case choice == 0:
				want := pinned(gpu)
				gpu.EmptyCache()
				if s := gpu.Stats(); s.Pool != want || OnDouble() && (s.Used != rest+want || Pinned() != 0) {
					t.Fatalf("seed %d, step %d: got %+v, want a pool of %d and a rest of %d", seed, step, s, want, rest)
				}
				for _, b := range live {
					for _, at := range ends(b) {
						var mark [1]byte
						if check(card.Download(mark[:], at)); mark[0] != byte(b.ID()) {
							t.Fatalf("seed %d, step %d: a buffer of %d bytes has changed", seed, step, b.Size())
						}
					}
				}
			case choice == 1 && step%2 == 0:
				work()
			case choice < 6 && len(live) > 0:
				at := random.IntN(len(live))
				live[at].Release()
				live = slices.Delete(live, at, at+1)
			default:
				b := buffer(t, gpu, 1+random.Int64N(256<<10<<random.IntN(7)))
				for _, at := range ends(b) {
					if random.IntN(2) == 0 {
						check(card.Fill(at, byte(b.ID()), 1))
					} else {
						streamOf(gpu).Upload(at, []byte{byte(b.ID())})
					}
				}
				live = append(live, b)
			}
		}
		for _, b := range live {
			b.Release()
		}
	}
}

func TestARequestGetsThePagesBetweenLiveBuffers(t *testing.T) {
	gpu := fresh(t, 0)
	needPages(t, gpu)
	bytesOn(gpu, 1).Free() // loads the kernel
	gpu.EmptyCache()
	Occupy(t, 0, gpu.Stats().Limit-64*mib)
	bytesOn(gpu, 64*mib).Free()
	var all []*tensor.Tensor
	for range 16 {
		all = append(all, bytesOn(gpu, 4*mib))
	}
	for i := 0; i < len(all); i += 2 {
		all[i].Free()
	}
	_ = outOfMemory(t, func() { bytesOn(gpu, 32*mib+1) })
	all = append(all, bytesOn(gpu, 32*mib))
	if s := gpu.Stats(); s.Live != 64*mib || s.Pool != 64*mib {
		t.Errorf("got %+v", s)
	}
	for _, x := range all {
		x.Free()
	}
}

func TestAFailedMappingKeepsNothing(t *testing.T) {
	NeedDouble(t)
	gpu := fresh(t, 0)
	needPages(t, gpu)
	pages, _ := (*pool.Device)(gpu).Driver().Pages()
	rest := gpu.Stats().Used
	for call, count := range map[string]int{"cuMemCreate": 3, "cuMemMap": 3, "cuMemSetAccess": 1} {
		for skip := range count {
			Fail(t, call, skip, 1, OutOfMemory)
			if _, err := pages.Map(6 * mib); !driver.IsOutOfMemory(err) || gpu.Stats().Used != rest {
				t.Errorf("call %d of %s: got %v, and %d bytes kept", skip, call, err, gpu.Stats().Used-rest)
			}
		}
	}
	// A page that the driver will not take back is never handed out, and goes with the next call.
	const invalidValue = 1
	for _, call := range []string{"cuMemUnmap", "cuMemRelease"} {
		bytesOn(gpu, 10*mib).Free()
		Fail(t, call, 1, 1, invalidValue)
		if gpu.EmptyCache(); gpu.Stats().Pool != 0 {
			t.Errorf("after %s failed: %+v", call, gpu.Stats())
		}
		stray := gpu.Stats().Used
		bytesOn(gpu, 10*mib).Free()
		if gpu.EmptyCache(); gpu.Stats().Used != stray-2*mib {
			t.Errorf("after %s failed: %d bytes went later, want a page", call, stray-gpu.Stats().Used)
		}
		bytesOn(gpu, 10*mib).Free()
		Fail(t, call, 1, 1, invalidValue)
		gpu.EmptyCache()
		if gpu.EmptyCache(); gpu.Stats().Used != stray-2*mib {
			t.Errorf("after %s failed: emptying an empty cache left the page", call)
		}
	}
}

func TestAddressesAreGivenUpWhenTheyRunShort(t *testing.T) {
	NeedDouble(t)
	gpu := fresh(t, 0)
	needPages(t, gpu)
	pages, _ := (*pool.Device)(gpu).Driver().Pages()
	buffer(t, gpu, 2*mib).Release()
	gpu.EmptyCache()
	before := Calls("cuMemAddressFree")
	Fail(t, "cuMemAddressReserve", 0, 1, OutOfMemory)
	if _, err := pages.Map(2 * gpu.Stats().Total); !driver.IsOutOfMemory(err) || Calls("cuMemAddressFree") == before {
		t.Errorf("got %v, and no vacant arena was given up", err)
	}
	buffer(t, gpu, 2*mib).Release()
}

func TestALoopStopsMapping(t *testing.T) {
	NeedDouble(t)
	gpu := fresh(t, 0)
	take := func(size int64) *pool.Buffer { return buffer(t, gpu, size) }
	step := func() {
		a, b := take(9*mib), take(3*mib)
		a.Release()
		c, d := take(13*mib), take(100)
		b.Release()
		c.Release()
		take(17 * mib).Release()
		d.Release()
	}
	calls := func() int { return Calls(growingCall(gpu)) + Calls("cuMemUnmap") + Calls("cuStreamSynchronize") }
	for range 30 {
		step()
	}
	before := calls()
	for range 5 {
		step()
	}
	if got := calls() - before; got != 0 {
		t.Errorf("a settled loop made %d calls to map, unmap or wait", got)
	}
}

func TestTheCardsOtherProcesses(t *testing.T) {
	gpu := fresh(t, 0)
	device := (*pool.Device)(gpu)
	before := device.Rest()
	if !OnDouble() {
		if before.Unsplit != "" {
			t.Skip(before.Unsplit)
		}
		// NVML must count the pool's pages as this process's, or the context would seem to shrink.
		defer buffer(t, gpu, 256*mib).Release()
		if after := device.Rest(); before.Context <= 0 || after.Unsplit != "" || max(after.Context-before.Context, before.Context-after.Context) > 32*mib {
			t.Errorf("got %+v, and then with 256 MiB in the pool %+v", before, after)
		}
		return
	}
	if before.Context != gpu.Stats().Used || before.Processes != nil || before.Unsplit != "" {
		t.Errorf("alone on the card: got %+v", before)
	}
	Occupy(t, 0, 800*mib)
	tooMuch := func() error { return outOfMemory(t, func() { bytesOn(gpu, 400*mib) }) }
	mentions(t, tooMuch(), "pool 0 B + context and libraries ", fmt.Sprintf(" + process %d (", os.Getppid()), ") 800 MiB = used ")
	if other := (*pool.Device)(fresh(t, 1)).Rest(); other.Processes != nil {
		t.Errorf("the other card has %+v", other)
	}

	t.Setenv("GOX_DOUBLE_OTHERS", "100")
	if rest := device.Rest(); len(rest.Processes) != 100 || rest.Context != before.Context {
		t.Errorf("got %+v, want 100 processes", rest)
	}
	mentions(t, tooMuch(), " + 97 others 776 MiB = used ")
	t.Setenv("GOX_DOUBLE_OTHERS", "1")

	for mode, want := range map[string]string{
		"1": fmt.Sprintf("as in some containers; it lists process %d 800 MiB, process %d ", 5000000+os.Getppid(), 5000000+os.Getpid()),
		"2": "(context and other processes) = used " + pool.FormatBytes(gpu.Stats().Used) + " of 1.00 GiB; NVML gives no sizes",
		"3": " + driver and unlisted processes 800 MiB = used ",
	} {
		t.Setenv("GOX_DOUBLE_NVML", mode)
		mentions(t, tooMuch(), want)
	}
	const noPermission = 4
	Fail(t, "nvmlDeviceGetComputeRunningProcesses", 0, 9, noPermission)
	mentions(t, tooMuch(), "; NVML lists no processes: Insufficient Permissions")
}
