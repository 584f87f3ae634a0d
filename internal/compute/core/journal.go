package core

import (
	"slices"
	"sync"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// When memory runs out, a Grad drops saved values and computes them again for the backward
// pass, after Kirisame et al., "Dynamic Tensor Rematerialization" (arXiv 2006.09616).
//
// Until then it only keeps a journal: a list of the ops that ran, with no count on any buffer.
// A shortage turns that into recipes (recipe.go), by which values are chosen and dropped
// (shed.go), and made again (remake.go). A recipe runs the same op on the same layouts, and an
// op's outputs depend on nothing else, so a value comes back the same to the bit.

// A journal is shared by a Grad and those inside it. The outermost writes it, since that sees
// every op. Its lock comes after any tape's, and is never held while a buffer is allocated.
type journal struct {
	mu    sync.Mutex
	tapes int // that have not ended
	*jottings
	ops int // how many have been noted
	now int // the op that the forward or the backward pass has come to

	*cookbook // nil while memory is enough
}

// jottings are what no shortage has looked at yet. They are reused, so that noting an op allocates nothing.
type jottings struct {
	ran      []noted
	operands []sighting // of each op, its inputs and then its outputs
	kept     []*saved
}

type noted struct {
	op      op.Op
	in, out int
}

// A state names the contents of a buffer, whose version changes with them.
type state struct {
	buffer  *pool.Buffer
	version uint64
}

// A sighting is an operand, with no count and no address.
type sighting struct {
	state
	view array.View
}

var spareJottings = sync.Pool{New: func() any { return new(jottings) }}

// journals are those of the Grads under way, which any goroutine's shortage may shed from.
var journals struct {
	sync.Mutex
	open []*journal
}

func openJournals() []*journal {
	journals.Lock()
	defer journals.Unlock()
	return slices.Clone(journals.open)
}

// joinJournal returns that of a Grad inside the outer ones, if there are any. The Grad leaves it when it ends.
func joinJournal(outer []*tape) *journal {
	if len(outer) > 0 {
		j := outer[0].journal
		j.mu.Lock()
		defer j.mu.Unlock()
		if j.tapes > 0 {
			j.tapes++
			return j
		}
	}
	j := &journal{tapes: 1, jottings: spareJottings.Get().(*jottings)}
	journals.Lock()
	defer journals.Unlock()
	journals.open = append(journals.open, j)
	return j
}

// leave is called once the tape has released all that it saved.
func (j *journal) leave() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.tapes--; j.tapes > 0 {
		return
	}
	if j.cookbook != nil {
		j.catchUp()
		j.report()
	}
	j.ran, j.operands, j.kept = lists.Emptied(j.ran), lists.Emptied(j.operands), lists.Emptied(j.kept)
	spareJottings.Put(j.jottings)
	j.jottings, j.cookbook = nil, nil
	journals.Lock()
	defer journals.Unlock()
	journals.open = slices.DeleteFunc(journals.open, func(other *journal) bool { return other == j })
}

// note adds an op that has just run to the journal, if that is t's to write. t is locked.
func (t *tape) note(o op.Op, in, out []Operand) {
	// A long computation of constants must not fill the Go heap.
	const freeOps, opsPerNode = 1 << 14, 8
	j := t.journal
	if _, opaque := o.(custom); opaque || t.outer != nil || j.ops > freeOps+opsPerNode*len(t.nodes) {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.ran, j.ops, j.now = append(j.ran, noted{o, len(in), len(out)}), j.ops+1, j.ops+1
	for _, operands := range [...][]Operand{in, out} {
		for i := range operands {
			o := &operands[i]
			j.operands = append(j.operands, sighting{state{o.buffer, o.version}, array.View{Spec: o.Spec, Strides: o.Strides, Offset: o.Offset}})
		}
	}
}

// noteWrite notes a write as an op that gives the buffer's new contents.
func (t *tape) noteWrite(target, source *Operand) {
	before := Operand{contents: target.whole(), version: target.version}
	after := before
	switch after.version += versionsPerWrite; {
	case target.buffer.Version() != after.version: // another goroutine is writing to it too
	case target.isWhole():
		t.note(op.Clone{}, []Operand{*source}, []Operand{after})
	default:
		t.note(op.Insert{At: target.window()}, []Operand{before, *source}, []Operand{after})
	}
}

// offer lets a shortage drop s.
func (j *journal) offer(s *saved) {
	j.mu.Lock()
	defer j.mu.Unlock()
	s.at, j.kept = j.ops, append(j.kept, s)
}

// borrow gives each of the saved values a tensor, which it keeps until it is released or given back.
func borrow(list []*saved) {
	for _, s := range list {
		if s == nil || s.tape == nil {
			continue
		}
		j := s.tape.journal
		j.mu.Lock()
		s.lent, j.now = true, s.at
		v := s.value
		j.mu.Unlock()
		if v != nil {
			j.restore(s, v)
		}
	}
}

// giveBack undoes borrow.
func giveBack(list []*saved) {
	for _, s := range list {
		if s != nil && s.tape != nil {
			j := s.tape.journal
			j.mu.Lock()
			if s.lent = false; s.unlisted {
				s.unlisted, j.kept = false, append(j.kept, s)
			}
			j.mu.Unlock()
		}
	}
}

// withdraw is called before s is freed. After it, no shortage touches s.
func (j *journal) withdraw(s *saved) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if s.lent = true; s.value != nil {
		j.unlink(s)
	}
}

// beginPass gives a backward pass its own allowance of work.
func (j *journal) beginPass() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.cookbook != nil {
		j.spent = 0
	}
}
