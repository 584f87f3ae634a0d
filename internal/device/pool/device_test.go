package pool

import (
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

const mib = 1 << 20

// paperSource hands out addresses with no memory behind them.
type paperSource struct {
	next            uintptr
	taken, capacity int64
}

func (s *paperSource) take(size int64) (uintptr, bool) {
	if s.taken+size > s.capacity {
		return 0, false
	}
	s.taken += size
	s.next += uintptr(size)
	return s.next - uintptr(size), true
}

func (s *paperSource) give(addr uintptr, size int64) bool {
	if addr%4096 != 0 || size%4096 != 0 {
		panic("not whole pages")
	}
	s.taken -= size
	return true
}

func (s *paperSource) granule(int64) int64 { return 4096 }
func (s *paperSource) page() int64         { return 4096 }
func (s *paperSource) figures() systemFigures {
	return systemFigures{used: s.taken, total: s.capacity, room: s.capacity - s.taken}
}

func paperDevice(t *testing.T, capacity int64) *Device {
	d := newDevice(KindGPU, 0, "paper:0", &paperSource{next: 1 << 30, capacity: capacity})
	t.Cleanup(func() { audit(t, d) })
	return d
}

var lastTestCPU = 0

func freshCPU(t *testing.T) *Device {
	lastTestCPU++
	d, err := CPU(lastTestCPU)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		Collect()
		d.EmptyCache()
		audit(t, d)
	})
	return d
}

func audit(t *testing.T, d *Device) {
	t.Helper()
	if err := d.Audit(); err != nil {
		t.Error(err)
	}
}

func alloc(t *testing.T, d *Device, size int64) *Buffer {
	t.Helper()
	b, err := d.Alloc(size, callctx.Site{})
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func bytesOf(b *Buffer) []byte { return unsafe.Slice((*byte)(b.Data()), b.Size()) }

func TestLedgerFollowsSplitsAndMerges(t *testing.T) {
	d := paperDevice(t, 1<<40)
	a, b, empty := alloc(t, d, 100), alloc(t, d, 64), alloc(t, d, 0)
	want := Ledger{Live: 164, Slack: 28, Cached: 2*mib - 192, Pool: 2 * mib, Peak: 164, SystemAllocs: 1}
	if got := d.Ledger(); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	a.Release()
	if c := alloc(t, d, 128); c.addr != a.addr {
		t.Error("the block that fits best was not reused")
	} else {
		c.Release()
	}
	b.Release()
	empty.Release()
	if got := d.Stats(); got.LargestFree != 2*mib || got.Live != 0 || got.Peak != 192 {
		t.Errorf("after freeing everything: %+v", got)
	}
	if a.Retain() {
		t.Error("a buffer that has gone was retained")
	}
	if d.ResetPeak(); d.Ledger().Peak != 0 {
		t.Error("ResetPeak left the peak")
	}
}

func TestRandomTraceKeepsTheLedgerExact(t *testing.T) {
	d, random := paperDevice(t, 1<<40), rand.New(rand.NewPCG(1, 2))
	var held []*Buffer
	var live int64
	for step := range 5000 {
		switch n := random.IntN(100); {
		case n == 0:
			d.EmptyCache()
		case n < 52 || len(held) == 0:
			b := alloc(t, d, random.Int64N(1<<random.IntN(25)))
			held, live = append(held, b), live+b.size
		default:
			i := random.IntN(len(held))
			held[i].Release()
			live -= held[i].size
			held[i], held = held[len(held)-1], held[:len(held)-1]
		}
		if s := d.Stats(); d.Audit() != nil || s.Live != live || s.Pool != s.Used {
			t.Fatalf("step %d: %v; %+v, want live %d", step, d.Audit(), s, live)
		}
	}
	for _, b := range held {
		b.Release()
	}
	if d.EmptyCache(); d.Stats().Used != 0 {
		t.Errorf("the source still has %d bytes out", d.Stats().Used)
	}
}

func TestAuditNoticesAWrongLedger(t *testing.T) {
	d := paperDevice(t, 1<<30)
	alloc(t, d, 100)
	d.ledger.Slack++
	if d.Audit() == nil {
		t.Error("the audit passed")
	}
	d.ledger.Slack--
}

func TestRisingSizesDoNotPileUpInTheCache(t *testing.T) {
	d := paperDevice(t, 1<<40)
	for size := int64(100); size <= 200; size++ {
		alloc(t, d, size*mib).Release()
	}
	if got := d.Ledger().Pool; got != 200*mib {
		t.Errorf("the pool has %d MiB, want 200", got/mib)
	}
}

func TestLimit(t *testing.T) {
	d := paperDevice(t, 100*mib)
	d.SetLimit(8192)
	a, b := alloc(t, d, 4096), alloc(t, d, 4096)
	_, err := d.Alloc(1, callctx.Site{})
	const want = "out of memory on paper:0: asked for 1 B; live 8.00 KiB, cached 0 B, largest free block 0 B, limit 8.00 KiB (as set)"
	if err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	a.Release()
	b.Release()
	alloc(t, d, 8192).Release() // only after the two cached pages have gone back

	d.SetLimit(1 << 40)
	if _, err := d.Alloc(101*mib, callctx.Site{}); err == nil || err.Capped || err.Limit != 100*mib {
		t.Errorf("beyond the system's room: %+v", err)
	}
	d.SetLimit(0)
	big := alloc(t, d, 50*mib)
	d.SetLimit(10 * mib)
	big.Release()
	if _, err := d.Alloc(20*mib, callctx.Site{}); err == nil {
		t.Error("a block cached above a lowered limit was reused")
	}
}

func TestEmptyCacheLowersTheResidentSet(t *testing.T) {
	d := freshCPU(t)
	b := alloc(t, d, 64*mib)
	for i := 0; i < 64*mib; i += 4096 {
		bytesOf(b)[i] = 1
	}
	b.Release()
	pin := alloc(t, d, 2*mib) // keeps the segment partly in use
	before := d.Stats().Used
	if got := d.EmptyCache(); got != 62*mib {
		t.Errorf("handed back %d bytes, want 62 MiB", got)
	}
	if fell := before - d.Stats().Used; fell < 56*mib {
		t.Errorf("the resident set fell by %d bytes, want about 62 MiB", fell)
	}
	if bytesOf(pin)[4096] != 1 {
		t.Error("the live part of the segment changed")
	}
	pin.Release()
}

func TestMoreThanTheMachineHasIsRefused(t *testing.T) {
	d := freshCPU(t)
	if _, err := d.Alloc(d.Stats().Total, callctx.Site{}); err == nil {
		t.Fatal("all of the machine's memory was granted")
	}
	// Never touched, so only our own accounting can refuse the second.
	size := d.Stats().Limit / 4 * 3
	first := alloc(t, d, size)
	defer first.Release()
	if _, err := d.Alloc(size, callctx.Site{}); err == nil {
		t.Error("the same memory was promised twice")
	}
}

func hold(t *testing.T, d *Device, size int64) *Handle {
	h := new(Handle)
	h.Hold(alloc(t, d, size))
	return h
}

func TestCollectIsExact(t *testing.T) {
	d := freshCPU(t)
	kept := hold(t, d, 1000)
	for range 100 {
		hold(t, d, 10)
	}
	dropped := hold(t, d, 7)
	dropped.Drop()
	other := hold(t, d, 5) // takes the slot that was dropped
	dropped.Drop()
	if got, want := Collect(), (Swept{Handles: 100, Buffers: 100, Bytes: 1000}); got != want {
		t.Errorf("swept %+v, want %+v", got, want)
	}
	if infos := d.Buffers(); len(infos) != 2 || infos[0].Bytes != 1000 || infos[1].Bytes != 5 {
		t.Errorf("live buffers: %+v", infos)
	}
	kept.Drop()
	other.Drop()

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	Collect()
	if runtime.ReadMemStats(&after); after.NumForcedGC != before.NumForcedGC {
		t.Error("Collect ran the collector with no handle live")
	}
}

func TestPressureBoundsGarbage(t *testing.T) {
	d := freshCPU(t)
	alloc(t, d, 600*mib).Release() // a large cache must not delay the sweep
	d.ResetPeak()
	for range 100 {
		hold(t, d, 16*mib)
	}
	if got := d.Ledger().Peak; got != 144*mib {
		t.Errorf("the peak is %d MiB, want 144", got/mib)
	}
	for range 2 * minHandleAllowance {
		hold(t, d, 0)
	}
	// The allowance is on top of the one handle that was being made during the sweep.
	if got := len(d.Buffers()); got > minHandleAllowance+1 {
		t.Errorf("%d unreachable handles piled up", got)
	}
}

func TestEmptyingTheCacheDoesNotPutOffTheSweep(t *testing.T) {
	d := freshCPU(t)
	for range 100 {
		hold(t, d, 16*mib)
		d.EmptyCache()
	}
	if got := d.Ledger().Peak; got != 64*mib {
		t.Errorf("the peak is %d MiB, want 64", got/mib)
	}
}

func TestALoopThatRisesAndFallsDoesNotPileUpGarbage(t *testing.T) {
	d := freshCPU(t)
	for range 6 {
		var kept []*Buffer
		for range 12 {
			kept = append(kept, alloc(t, d, 16*mib))
		}
		hold(t, d, 16*mib)
		for _, b := range kept {
			b.Release()
		}
	}
	if got := d.Ledger().Peak; got != 13*16*mib {
		t.Errorf("the peak is %d MiB, want one step's 208", got/mib)
	}
}

func TestGarbageIsCollectedBeforeAFailure(t *testing.T) {
	d := freshCPU(t)
	d.SetLimit(4 * mib)
	for range 10 {
		hold(t, d, 3*mib)
	}
	if got := d.Ledger().Peak; got != 3*mib {
		t.Errorf("the peak is %d, want 3 MiB", got)
	}
}

func TestConcurrentUse(t *testing.T) {
	d := freshCPU(t)
	var group sync.WaitGroup
	for g := range 16 {
		group.Go(func() {
			for i := range 100 {
				b, err := d.Alloc(1+rand.Int64N(2*mib), callctx.Site{})
				if err != nil {
					t.Error(err)
					return
				}
				b.Retain()
				h := new(Handle)
				h.Hold(b)
				data := bytesOf(b)
				data[0], data[len(data)-1] = byte(g), byte(g)
				switch {
				case i%50 == g:
					Collect()
				case i%20 == 0:
					d.EmptyCache()
					audit(t, d)
				case i%2 == 0:
					h.Drop()
				}
				if data[0] != byte(g) || data[len(data)-1] != byte(g) {
					t.Error("two buffers share memory")
				}
				b.Release()
			}
		})
	}
	group.Wait()
	if Collect(); d.Ledger().Live != 0 {
		t.Errorf("left over: %+v", d.Ledger())
	}
}

func TestFormatBytes(t *testing.T) {
	for n, want := range map[int64]string{
		0: "0 B", 1023: "1023 B", 1024: "1.00 KiB", 10235: "10.0 KiB", 1<<20 - 1: "1.00 MiB", 1000 << 10: "1000 KiB",
		4_000_000_000: "3.73 GiB", -128 << 20: "-128 MiB", 25_232_932_864: "23.5 GiB", -1 << 63: "-8.00 EiB",
	} {
		if got := FormatBytes(n); got != want {
			t.Errorf("FormatBytes(%d) = %q, want %q", n, got, want)
		}
	}
}

func TestParse(t *testing.T) {
	for name, want := range map[string]string{
		"cpu": "cpu:0", "cpu:900": "cpu:900", "cpu:-1": "", "cpu:": "", "cpu:x": "", "gpu:0": "", "tpu": "", "": "",
	} {
		if d, err := Parse(name); (err != nil) != (want == "") || err == nil && d.String() != want {
			t.Errorf("Parse(%q) = %v, %v; want %q", name, d, err, want)
		}
	}
}
