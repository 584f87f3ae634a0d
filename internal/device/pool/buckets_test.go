package pool

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

func paperPool(t *testing.T, poolType string, capacity int64) *Device {
	d := paperDevice(t, capacity)
	if err := d.SetPoolType(poolType); err != nil {
		t.Fatal(err)
	}
	return d
}

func TestRoundingIsMXNets(t *testing.T) {
	for _, row := range [][3]int64{ // request, naive, round
		{1, 4096, 4096},
		{4097, 8192, 8192},
		{602_112, 602_112, 1_048_576},
		{2_097_152, 2_097_152, 2_097_152},
		{2_097_153, 4_194_304, 4_194_304},
		{16_777_217, 18_874_368, 33_554_432},
		{411_041_792, 411_041_792, 419_430_400},
		{4_000_000_000, 4_001_366_016, 4_009_754_624},
	} {
		// The system gives whole pages, so even an unpooled buffer has slack.
		for poolType, want := range map[string]int64{naivePool: row[1], roundPool: row[2], unpooled: roundUp(row[0], 4096)} {
			d := paperPool(t, poolType, 1<<40)
			b := alloc(t, d, row[0])
			if l := d.Ledger(); l.Pool != want || l.Slack != want-row[0] {
				t.Errorf("%s, %d bytes: %+v, want a pool of %d", poolType, row[0], l, want)
			}
			if b.Release(); poolType == unpooled {
				want = 0
			}
			if s := d.Stats(); s.Cached != want || s.Used != want || s.LargestFree != want {
				t.Errorf("%s, %d bytes, once freed: %+v, want %d cached", poolType, row[0], s, want)
			}
		}
	}
}

func TestABucketServesOnlyItsSizeAndTheLastFreedFirst(t *testing.T) {
	d := paperPool(t, naivePool, 1<<40)
	a, b := alloc(t, d, 8192), alloc(t, d, 8000)
	a.Release()
	b.Release()
	alloc(t, d, 4096)
	if c := alloc(t, d, 4097); c.addr != b.addr || d.Ledger().SystemAllocs != 3 {
		t.Errorf("got %#x, want %#x; %+v", c.addr, b.addr, d.Ledger())
	}
}

func TestTheReserveEmptiesTheCacheButIsNoCap(t *testing.T) {
	d := paperPool(t, naivePool, 200*mib)
	alloc(t, d, 100*mib).Release()
	alloc(t, d, 90*mib).Release() // leaves exactly 5%
	if got := d.Ledger().Cached; got != 190*mib {
		t.Errorf("%d bytes are cached, want 190 MiB", got)
	}
	alloc(t, d, 4096).Release()
	if got := d.Ledger().Cached; got != 4096 {
		t.Errorf("%d bytes are cached, want 4096", got)
	}
	alloc(t, d, 200*mib)
}

func TestEnvironment(t *testing.T) {
	for _, c := range []struct {
		variables string
		poolType  string
		request   int64
		pool      int64
		failure   string
	}{
		{"MXNET_CPU_MEM_POOL_TYPE=Round", bestFitPool, 1, 2 * mib, ""}, // the device is a GPU
		{"MXNET_GPU_MEM_POOL_TYPE=Round", roundPool, 3 * mib, 4 * mib, ""},
		{"MXNET_GPU_MEM_POOL_TYPE=Round GOX_GPU_MEM_POOL_TYPE=naive", naivePool, 5 * mib, 6 * mib, ""},
		{"MXNET_GPU_MEM_POOL_TYPE=Round MXNET_USE_NAIVE_STORAGE_MANAGER=1", unpooled, 3 * mib, 3 * mib, ""},
		{"MXNET_GPU_MEM_POOL_TYPE=Naive MXNET_GPU_MEM_POOL_PAGE_SIZE=65536", naivePool, 1, 65536, ""},
		{"MXNET_GPU_MEM_POOL_TYPE=Naive MXNET_GPU_POOL_PAGE_SIZE=12288", naivePool, 1, 12288, ""},
		{"MXNET_GPU_MEM_POOL_TYPE=Naive MXNET_GPU_MEM_LARGE_ALLOC_ROUND_SIZE=1", naivePool, 5 * mib, 5 * mib, ""},
		{"MXNET_GPU_MEM_POOL_TYPE=Round GOX_GPU_MEM_POOL_ROUND_LINEAR_CUTOFF=20", roundPool, 5*mib - 1, 5 * mib, ""},
		{"GOX_GPU_MEM_LIMIT=1MiB", bestFitPool, 2 * mib, 0, "limit 1.00 MiB (as set)"},
		{"GOX_GPU_MEM_POOL_TYPE=fast", "", 0, 0, `GOX_GPU_MEM_POOL_TYPE: "fast" is not a pool type; want bestfit, naive, round or unpooled`},
		{"GOX_GPU_MEM_LIMIT=lots", "", 0, 0, `GOX_GPU_MEM_LIMIT: "lots" is not a size`},
		{"MXNET_GPU_MEM_POOL_RESERVE=101", "", 0, 0, "want a whole number from 0 to 100"},
		{"MXNET_GPU_MEM_POOL_ROUND_LINEAR_CUTOFF=19", "", 0, 0, "from 20 to 34"},
		{"MXNET_GPU_MEM_POOL_TYPE=Round MXNET_GPU_MEM_POOL_PAGE_SIZE=5000", "", 0, 0, "a power of two"},
	} {
		t.Run(c.variables, func(t *testing.T) {
			for setting := range strings.FieldsSeq(c.variables) {
				name, value, _ := strings.Cut(setting, "=")
				t.Setenv(name, value)
			}
			d := paperDevice(t, 1<<40)
			err := d.Configure()
			if err == nil {
				if _, shortage := d.Alloc(c.request, callctx.Site{}); shortage != nil {
					err = shortage
				}
				if d.PoolType() != c.poolType || d.Ledger().Pool != c.pool {
					t.Errorf("got %s and %+v, want %s and a pool of %d", d.PoolType(), d.Ledger(), c.poolType, c.pool)
				}
			}
			if (err != nil) != (c.failure != "") || err != nil && !strings.Contains(err.Error(), c.failure) {
				t.Errorf("got error %v, want %q", err, c.failure)
			}
		})
	}
}

func TestSwitchingPoolsUnderLiveBuffers(t *testing.T) {
	d, random := paperDevice(t, 1<<40), rand.New(rand.NewPCG(3, 4))
	var held []*Buffer
	for step := range 3000 {
		switch n := random.IntN(100); {
		case n < 3:
			if err := d.SetPoolType(Types()[random.IntN(4)]); err != nil {
				t.Fatal(err)
			}
		case n < 53 || len(held) == 0:
			held = append(held, alloc(t, d, random.Int64N(1<<random.IntN(25))))
		default:
			i := random.IntN(len(held))
			held[i].Release()
			held[i], held = held[len(held)-1], held[:len(held)-1]
		}
		var laidOut int64
		segments, _ := d.Layout()
		for _, s := range segments {
			last := s.Blocks[len(s.Blocks)-1]
			laidOut += int64(last.Address-s.Blocks[0].Address) + last.Size
		}
		if s := d.Stats(); d.Audit() != nil || s.Pool != s.Used || s.Pool != laidOut {
			t.Fatalf("step %d: %v; %+v; the layout has %d", step, d.Audit(), s, laidOut)
		}
	}
	if err := d.SetPoolType(unpooled); err != nil {
		t.Fatal(err)
	}
	for _, b := range held {
		b.Release()
	}
	if got := d.Stats().Used; got != 0 {
		t.Errorf("the earlier pools kept %d bytes", got)
	}
}

func TestUnpooledSmallBuffersLeaveTheResidentSet(t *testing.T) {
	d := freshCPU(t)
	if err := d.SetPoolType(unpooled); err != nil {
		t.Fatal(err)
	}
	var held []*Buffer
	for range 512 {
		held = append(held, alloc(t, d, 128<<10))
		clear(bytesOf(held[len(held)-1]))
	}
	before := d.Stats().Used
	for _, b := range held {
		b.Release()
	}
	if s := d.Stats(); s.Pool != 0 || before-s.Used < 56*mib {
		t.Errorf("the resident set fell by %d bytes, want about 64 MiB; %+v", before-s.Used, s)
	}
}

func TestARepeatingLoopSettlesEvenIfItPacksBadly(t *testing.T) {
	d := paperDevice(t, 1<<40)
	step := func() {
		// The small buffer lands in the large one's block, and outlives its turn.
		alloc(t, d, 100*mib).Release()
		a, b := alloc(t, d, 60*mib), alloc(t, d, 10*mib)
		a.Release()
		alloc(t, d, 90*mib).Release()
		b.Release()
	}
	for range 20 {
		step()
	}
	settled := d.Ledger()
	for range 20 {
		step()
	}
	if got := d.Ledger(); got != settled || got.Pool > 2*got.Peak {
		t.Errorf("got %+v, after settling at %+v", got, settled)
	}
}

// As in training a small network, the pool is too small for a whole medium segment more.
func TestLoopsOfSmallAndMediumBuffersSettle(t *testing.T) {
	for seed := range uint64(30) {
		d := paperDevice(t, 1<<40)
		step := func() {
			r, held := rand.New(rand.NewPCG(seed, 0)), make([]*Buffer, 4)
			for i := range 28 {
				if held[i%4] != nil {
					held[i%4].Release()
				}
				if i < 24 {
					held[i%4] = alloc(t, d, []int64{mib / 4, mib / 2, mib, 2 * mib, 5 * mib}[r.IntN(5)])
				}
			}
		}
		for range 40 {
			step()
		}
		settled := d.Ledger()
		if step(); d.Ledger() != settled {
			t.Errorf("seed %d: got %+v, after settling at %+v", seed, d.Ledger(), settled)
		}
	}
}

func TestParseLimit(t *testing.T) {
	for text, want := range map[string]int64{
		"4096": 4096, "12B": 12, "128MiB": 128 * mib, "1.5 gib": 1536 * mib, "4GB": 4e9, "2g": 2 << 30, "0.1KB": 100, "off": 0,
		"": -1, "0": -1, "-1MiB": -1, "1.5": -1, "MiB": -1, "1e9": -1, "1iB": -1, "3 apples": -1, "99999999TiB": -1,
	} {
		if got, err := ParseLimit(text); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("ParseLimit(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
}
