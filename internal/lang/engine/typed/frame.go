package typed

import (
	"go/token"
	"reflect"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/maplock"
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/engine/ssaunit"
)

type pointer = unsafe.Pointer

// An offset is where a value is in a frame. No value is at 0, which stands for none.
type offset = int32

const word = 8

// A frame is one call. It is the middle of an object: above it are the results, the
// parameters and the values that hold pointers, and below it the constants and the rest.
type frame struct {
	fn *function
	// caller is also the next free frame, and the next deferred call.
	caller   *frame
	deferred *frame
	panic    *raised // while it runs its deferred calls; for such a call, the one that it has recovered from

	pc    uintptr // the instruction being run, which fn keeps alive
	depth int     // the weight of the stack, with this frame
	// isOpaque is set while a wrapper is in compiled code that recover does not see through.
	isOpaque bool
	spare    int // for moves that have nothing to move
}

// framePointers is how many of a frame's first words are pointers.
const framePointers = 4

const spareWord = offset(unsafe.Offsetof(frame{}.spare))

func at[T any](f *frame, o offset) *T { return (*T)(unsafe.Add(unsafe.Pointer(f), o)) }

func address(f *frame, o offset) pointer { return unsafe.Add(unsafe.Pointer(f), o) }

func (f *frame) instruction() *instruction { return *(**instruction)(unsafe.Pointer(&f.pc)) }

type slice struct {
	data             pointer
	length, capacity int
}

// A stringWords is a string, and an interfaceWords is an interface.
type (
	stringWords struct {
		data   pointer
		length int
	}
	interfaceWords struct {
		first uintptr // a type or a table of methods, neither of which is ever collected
		data  pointer
	}
)

// A function is linked code, and the layout of its frames.
type function struct {
	id     uint
	entry  *instruction
	weight int // what a call adds to the depth
	// pointers are the words to clear when a call ends. If there are many, it is nil, and
	// the given number of bytes above the frame's header are cleared.
	pointers   []offset
	clearBytes uintptr
	captures   []capture
	capturesAt offset
	// recovered is where a function that defers goes on after a panic.
	recovered *instruction
	defers    bool

	block        pointer // the descriptor of its frames' objects
	below, above offset
	constants    []literal

	*signature
	engine *Engine
	source any // its unit's KeepAlive
	pos    token.Pos
	site   func(token.Pos) callctx.Site // its unit's
	// name is for a trace, and symbol is the compiler's.
	name, symbol                    string
	isWrapper, isDeclared, isHidden bool
	isDeferred                      bool // it is a defer statement's call
	uses                            ssaunit.Uses
	code                            uintptr      // of its func values
	made                            reflect.Type // the type of those that reflect makes
}

var lastFunctionID atomic.Uint64

// A literal is a word that a frame has from when it is made.
type literal struct {
	at      offset
	bits    uint64
	pointer pointer // in place of the bits, if it is not nil
}

// A capture is a pointer in a closure: to a variable, or to a method value's receiver.
type capture struct {
	name    string
	like    any
	isBoxed bool
}

func (fn *function) newFrame() *frame {
	size := uintptr(fn.below + fn.above)
	engine.CheckAllocation(float64(size))
	f := (*frame)(unsafe.Add(mallocgc(size, fn.block, true), fn.below))
	f.fn = fn
	for _, c := range fn.constants {
		if c.pointer != nil {
			*at[pointer](f, c.at) = c.pointer
		} else {
			*at[uint64](f, c.at) = c.bits
		}
	}
	return f
}

// A thread is the interpreted calls of one goroutine, through any compiled ones.
type thread struct {
	top  *frame
	seen uint64 // callctx.Raises when an interrupt was last ruled out
	// free has lists of frames, by their function's id. A list has one function's.
	free    []*frame
	crowded bool   // two functions have wanted one list
	linked  uint64 // lastFunctionID when free was last emptied
	// failed is the panic that is passing through compiled code.
	failed    *raised
	logged    uintptr       // the source of the record that a handler of slog's is writing
	loan      *maplock.Loan // of the compiled code that is running
	goroutine atomic.Pointer[goroutine]
	root      frame
}

// take returns a frame for fn, whose pointers are nil.
func (t *thread) take(fn *function) *frame {
	list := &t.free[fn.id&uint(len(t.free)-1)]
	f := *list
	if f == nil || f.fn != fn {
		return t.takeNew(fn)
	}
	*list = f.caller
	return f
}

func (t *thread) takeNew(fn *function) *frame {
	const mostLists = 2048
	if t.crowded && len(t.free) < mostLists {
		t.free, t.crowded = make([]*frame, 4*len(t.free)), false
	}
	return fn.newFrame()
}

// release keeps a frame for another call. One that a panic has left is never released.
func (t *thread) release(f *frame) {
	if size := f.fn.clearBytes; size != 0 {
		memclrHasPointers(address(f, offset(unsafe.Sizeof(*f))), size)
	}
	t.keep(f)
}

// keep is release for a function that has no clearBytes.
func (t *thread) keep(f *frame) {
	fn := f.fn
	for _, o := range fn.pointers {
		*(*pointer)(unsafe.Add(unsafe.Pointer(f), o)) = nil
	}
	list := &t.free[fn.id&uint(len(t.free)-1)]
	next := *list
	if next != nil && next.fn != fn {
		next, t.crowded = nil, true
	}
	f.caller, *list = next, f
}

// The thread of each goroutine that has one is in a table or, if its place there is taken, in a map.
var (
	threadTable  [1024]atomic.Pointer[thread]
	otherThreads sync.Map
	idleThreads  = sync.Pool{New: func() any { return new(thread) }}
)

func tablePlace(g *goroutine) *atomic.Pointer[thread] {
	return &threadTable[uintptr(unsafe.Pointer(g))/32%uintptr(len(threadTable))]
}

// currentThread returns the calling goroutine's thread, or nil.
func currentThread() *thread { return threadOf(currentGoroutine()) }

func threadOf(g *goroutine) *thread {
	if t := tablePlace(g).Load(); t != nil && t.goroutine.Load() == g {
		return t
	}
	other, _ := otherThreads.Load(g)
	t, _ := other.(*thread)
	return t
}

// startThread gives the calling goroutine a thread until it calls end.
func startThread() *thread {
	t, g := idleThreads.Get().(*thread), currentGoroutine()
	// A free frame keeps its function, and so the code of a cell that is over.
	if last := lastFunctionID.Load(); t.free == nil || t.linked != last {
		t.free, t.crowded, t.linked = make([]*frame, 8), false, last
	}
	t.top, t.seen = &t.root, callctx.Raises()-1
	if t.goroutine.Store(g); !tablePlace(g).CompareAndSwap(nil, t) {
		otherThreads.Store(g, t)
	}
	return t
}

func (t *thread) end() {
	g := t.goroutine.Swap(nil)
	if !tablePlace(g).CompareAndSwap(t, nil) {
		otherThreads.Delete(g)
	}
	t.top, t.failed = nil, nil
	idleThreads.Put(t)
}
