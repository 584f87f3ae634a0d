package cuda

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/errs"
)

// A check is a kernel that looks for bad data, and notes the first that it meets in a finding.
// Most checks wait for that. A late one does not: it joins its goroutine's watch, whose
// checks share one finding, and are judged together at some later wait. From the first that
// fails, all count as failed, since the program would not have reached them. A kernel behind a
// Gate reads the finding itself, and then writes nothing.

// A finding is four words in a GPU's memory. See kernels/check.cu.
type finding [4]uint64

const (
	findingBytes = 32
	numberShift  = 52
	// mostChecks is how many can share a finding, whose words are all ones while it has nothing.
	mostChecks = 1<<(64-numberShift) - 1
	// findings is how many a GPU has. The first is for checks that wait.
	findings = 256
)

// A fault is the first bad element that a finding's checks met.
type fault struct {
	check, position int
	value           uint64
}

func (f finding) fault() (first fault, bad bool) {
	first.check, first.position = int(f[0]>>numberShift), int(f[0]&(1<<numberShift-1)>>16)
	for i, word := range f {
		first.value |= word & 0xffff << (16 * i)
	}
	return first, f[0] != math.MaxUint64
}

func (f fault) Int() int64     { return int64(f.value) }
func (f fault) Float() float64 { return math.Float64frombits(f.value) }

// A faultTable has a GPU's findings. They are outside the pool, where they would count as live for good.
type faultTable struct {
	sync.Mutex
	at      Ptr
	clear   [findings]bool
	watches []*watch
	watched atomic.Bool // there are some
}

// A watch is the late checks of one goroutine on one GPU. It lasts until they have all
// passed, or until the goroutine has had their error. The table's lock guards it.
type watch struct {
	stream *Stream
	owner  uint64
	slot   int      // its finding, or 0 once it needs none
	open   []*Check // the checks that are yet to be judged
	count  int      // with those that are
	newest uint64   // the serial of the last
	gates  int      // how many are held

	failure  *errs.Error
	heldBack bool // some update was behind a gate
	told     bool // some goroutine has had the failure
}

// A Check is a late one.
type Check struct {
	// After is the ID of the last buffer that was there before it.
	After uint64

	watch   *watch
	number  int
	serial  uint64 // LateChecks, with it
	name    string // of the op, if explain does not know it
	verdict atomic.Uint32
	explain func(fault) *errs.Error
	where   func() string
}

const (
	undecided = iota
	passed
	failed
)

// Late lets an op queue its checks without waiting for them.
type Late struct {
	Owner uint64 // the goroutine that is to have their error
	// Locate is called for each check. Its result gives the user's line, if that is needed.
	Locate func() (where func() string, after uint64)
	Last   *Check // is set to each in turn
	Skip   bool   // the data is known to be good, so there are none
}

var lateChecks atomic.Uint64

// LateChecks returns how many the process has queued.
func LateChecks() uint64 { return lateChecks.Load() }

// finding returns the address of one that has nothing.
func (s *Stream) finding(slot int) Ptr {
	t := &s.faults
	s.reserve(&t.at, findings*findingBytes)
	if !t.clear[slot] {
		s.must(func() error { return s.gpu.Fill(t.address(slot), 0xff, findingBytes) })
		t.clear[slot] = true
	}
	return t.address(slot)
}

func (t *faultTable) address(slot int) Ptr { return t.at + Ptr(slot*findingBytes) }

// download waits, and returns the first so many findings.
func (s *Stream) download(count int) []finding {
	host := make([]finding, count)
	s.Download(unsafe.Slice((*byte)(unsafe.Pointer(&host[0])), count*findingBytes), s.faults.at)
	return host
}

// checked calls launch, which queues a check, and waits for its verdict.
func (s *Stream) checked(launch func(at Ptr, number int)) (first fault, bad bool) {
	t := &s.faults
	t.Lock()
	defer t.Unlock()
	at := s.finding(0)
	t.clear[0] = false
	launch(at, 0)
	first, bad = s.download(1)[0].fault()
	t.clear[0] = !bad
	return first, bad
}

// checkLate calls launch, unless it reports false for want of a finding. It panics if an
// earlier check of the owner's is known to have failed.
func (s *Stream) checkLate(late *Late, launch func(at Ptr, number int), explain func(fault) *errs.Error) bool {
	t := &s.faults
	t.Lock()
	defer t.Unlock()
	w := t.watchOf(late.Owner)
	if w != nil && w.count == mostChecks || w == nil && t.freeSlot() == 0 {
		s.judge()
		w = t.watchOf(late.Owner)
	}
	switch {
	case w != nil && w.failure != nil:
		panic(w.tell(late.Owner))
	case w != nil && w.count == mostChecks, w == nil && t.freeSlot() == 0:
		return false
	case w == nil:
		w = &watch{stream: s, owner: late.Owner, slot: t.freeSlot()}
		s.finding(w.slot)
		t.watches, t.clear[w.slot] = append(t.watches, w), false
		t.watched.Store(true)
	}
	launch(t.address(w.slot), w.count)
	c := &Check{watch: w, number: w.count, serial: lateChecks.Add(1), explain: explain}
	c.where, c.After = late.Locate()
	w.open, w.count, w.newest, late.Last = append(w.open, c), w.count+1, c.serial, c
	return true
}

// NameChecks gives another op's name to a goroutine's checks since LateChecks gave that count.
func (s *Stream) NameChecks(owner, count uint64, name string) {
	s.faults.Lock()
	defer s.faults.Unlock()
	if w := s.faults.watchOf(owner); w != nil {
		for i := len(w.open) - 1; i >= 0 && w.open[i].serial > count; i-- {
			w.open[i].name = name
		}
	}
}

// watchOf returns nil if the goroutine has none.
func (t *faultTable) watchOf(owner uint64) *watch {
	for _, w := range t.watches {
		if w.owner == owner {
			return w
		}
	}
	return nil
}

// freeSlot returns 0 if there is none.
func (t *faultTable) freeSlot() int {
	var taken [findings]bool
	for _, w := range t.watches {
		taken[w.slot] = true
	}
	return 1 + slices.Index(taken[1:], false)
}

// judge waits, if any check is open, and gives them all their verdicts.
func (s *Stream) judge() {
	t, last := &s.faults, 0
	defer t.tidy()
	for _, w := range t.watches {
		if len(w.open) > 0 {
			last = max(last, w.slot)
		}
	}
	if last == 0 {
		return
	}
	defer func() {
		if s.device.Lost() { // and so is all that the checks guarded
			for _, w := range t.watches {
				w.judge(fault{}, false)
			}
		}
	}()
	all := s.download(last + 1)
	for _, w := range t.watches {
		if len(w.open) > 0 {
			w.judge(all[w.slot].fault())
		}
	}
}

// QueuedAt is in the message of a late error, before the user's line.
const QueuedAt = "; the op was queued at "

func (w *watch) judge(first fault, bad bool) {
	for _, c := range w.open {
		if bad && c.number == first.check {
			w.failure = c.explain(first)
			w.failure.Op, w.failure.Message = cmp.Or(c.name, w.failure.Op), w.failure.Message+QueuedAt+c.where()
		}
		if c.explain, c.where = nil, nil; bad && c.number >= first.check {
			c.verdict.Store(failed)
		} else {
			c.verdict.Store(passed)
		}
	}
	w.open = nil
}

// tidy takes back the findings that are no longer needed.
func (t *faultTable) tidy() {
	t.watches = slices.DeleteFunc(t.watches, func(w *watch) bool {
		if len(w.open) > 0 || w.gates > 0 {
			return false
		}
		if w.slot != 0 {
			t.clear[w.slot], w.slot = w.failure == nil && w.count > 0, 0
		}
		return w.failure == nil || w.owner == 0
	})
	t.watched.Store(len(t.watches) > 0)
}

// tell returns the failure, for a goroutine to panic with. The owner then starts afresh. A reader
// of 0 is one that will not pass the error on.
func (w *watch) tell(reader uint64) *errs.Error {
	if w.told = w.told || reader != 0; reader != 0 && reader == w.owner {
		w.owner = 0
		w.stream.faults.tidy()
	}
	return new(*w.failure)
}

// Passed reports whether c is nil or known to have passed.
func (c *Check) Passed() bool { return c == nil || c.verdict.Load() == passed }

// Failed reports whether c is known to have failed.
func (c *Check) Failed() bool { return c != nil && c.verdict.Load() == failed }

// Covers reports whether c cannot pass unless other does.
func (c *Check) Covers(other *Check) bool {
	return c != nil && c.watch == other.watch && c.number >= other.number
}

// Await waits for c's verdict. If it failed, that returns its error, for the goroutine
// that reader names to panic with.
func (c *Check) Await(reader func() uint64) *errs.Error {
	if c.Passed() {
		return nil
	}
	s := c.watch.stream
	s.faults.Lock()
	defer s.faults.Unlock()
	if !c.Failed() {
		s.judge()
	}
	if c.Passed() {
		return nil
	}
	return c.watch.tell(reader())
}

// Unheard reports whether c failed, and no goroutine has had the error.
func (c *Check) Unheard() bool {
	t := &c.watch.stream.faults
	t.Lock()
	defer t.Unlock()
	return c.Failed() && !c.watch.told
}

// Watched reports whether any goroutine has open checks here, or an error that it has not had.
func (s *Stream) Watched() bool { return s.faults.watched.Load() }

// WatchedStreams returns those that are Watched.
func WatchedStreams() (watched []*Stream) {
	if lateChecks.Load() > 0 {
		for _, s := range streams.Range {
			if s := s.(*Stream); s.Watched() {
				watched = append(watched, s)
			}
		}
	}
	return watched
}

// A Claim says which late errors a goroutine is to have.
type Claim struct {
	Reader uint64 // the goroutine, which has its own
	Since  uint64 // nothing is done unless it has queued a check since LateChecks gave this, or it Adopts
	// Adopts, unless it is nil, says whether the reader also has an error of another's that nobody has had.
	// heldBack is whether that kept some update from happening.
	Adopts func(owner uint64, heldBack bool) bool
}

// Settle waits for the checks that a claim concerns, and returns the first error among them, or nil.
func (s *Stream) Settle(claim Claim) *errs.Error {
	t := &s.faults
	t.Lock()
	defer t.Unlock()
	own := t.watchOf(claim.Reader)
	if claim.Adopts == nil && (own == nil || own.newest <= claim.Since) {
		return nil
	}
	s.judge()
	if own != nil && own.failure != nil {
		return own.tell(claim.Reader)
	}
	for _, w := range t.watches {
		if w.failure != nil && !w.told && claim.Adopts != nil && claim.Adopts(w.owner, w.heldBack) {
			return w.tell(claim.Reader)
		}
	}
	return nil
}

// Forget drops what is kept for goroutines that have ended, once their errors have been told.
func (s *Stream) Forget(ended func(owner uint64) bool) {
	t := &s.faults
	t.Lock()
	defer t.Unlock()
	for _, w := range t.watches {
		if w.told && ended(w.owner) {
			w.owner = 0
		}
	}
	t.tidy()
}

// A Gate keeps a kernel from writing if a check has failed. The zero Gate is open.
type Gate struct {
	// Check is the last that it depends on, or nil.
	Check *Check

	finding Ptr
	below   uint64
}

// Hold returns a gate on all of a goroutine's open checks, which the caller releases. It panics if
// one of its checks is known to have failed.
func (s *Stream) Hold(owner uint64) Gate {
	t := &s.faults
	t.Lock()
	defer t.Unlock()
	w := t.watchOf(owner)
	if w != nil && w.failure != nil {
		panic(w.tell(owner))
	} else if w == nil || len(w.open) == 0 {
		return Gate{}
	}
	w.gates, w.heldBack = w.gates+1, true
	return Gate{w.open[len(w.open)-1], t.address(w.slot), uint64(w.count) << numberShift}
}

// Release is for when the kernels behind the gate have been queued.
func (g Gate) Release() {
	if g.Check != nil {
		t := &g.Check.watch.stream.faults
		t.Lock()
		defer t.Unlock()
		g.Check.watch.gates--
		t.tidy()
	}
}
