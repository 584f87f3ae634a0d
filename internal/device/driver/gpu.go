package driver

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"
)

// A Ptr is an address in a GPU's memory.
type Ptr uint64

// A Dim is the size of a grid or of a block.
type Dim struct{ X, Y, Z int }

// A Card describes a GPU.
type Card struct {
	Name            string
	Major, Minor    int // its compute capability
	Multiprocessors int
	Total           int64
}

// The oldest that can run the embedded PTX.
const (
	minVersion = 12000
	minMajor   = 6
)

// Count loads the driver and returns how many GPUs it has, or why there are none.
func Count() (int, error) { return count() }

var count = sync.OnceValues(func() (int, error) {
	if err := load(); err != nil {
		return 0, err
	}
	n, s := initialise()
	switch visible, hidden := os.LookupEnv("CUDA_VISIBLE_DEVICES"); {
	case s == stubLibrary:
		return 0, errors.New("libcuda.so.1 is the CUDA toolkit's stub, not a driver; take its folder out of LD_LIBRARY_PATH")
	case s != success && s != noDevice:
		return 0, failure(s, "starting")
	case n == 0 && hidden:
		return 0, fmt.Errorf("the NVIDIA driver finds no GPU with CUDA_VISIBLE_DEVICES=%q", visible)
	case n == 0:
		return 0, errors.New("the NVIDIA driver finds no GPU")
	case version() < minVersion:
		return 0, fmt.Errorf("the driver is for CUDA %s; %s", Version(), driverNeeded)
	}
	return n, nil
})

// Version returns the newest CUDA that the driver supports, such as "12.4". Count
// must have succeeded.
func Version() string {
	v := version()
	return fmt.Sprintf("%d.%d", v/1000, v%1000/10)
}

// Describe asks about a GPU without taking any of its memory.
func Describe(index int) (Card, error) {
	switch n, err := Count(); {
	case err != nil:
		return Card{}, err
	case (index < 0 || index >= n) && n == 1:
		return Card{}, errors.New("the only GPU is gpu:0")
	case index < 0 || index >= n:
		return Card{}, fmt.Errorf("the GPUs are gpu:0 to gpu:%d", n-1)
	}
	card, s := describe(index)
	return card, failure(s, "describing the GPU")
}

// Usable returns why a card cannot run the kernels, or nil.
func (c Card) Usable() error {
	if c.Major < minMajor {
		return fmt.Errorf("the %s has compute capability %d.%d; want %d.0 or later", c.Name, c.Major, c.Minor, minMajor)
	}
	return nil
}

// A GPU is a card's primary context, and the stream that all work on it goes to.
// It lasts as long as the process.
type GPU struct {
	Card
	context context
	lost    atomic.Pointer[Error]
	peers   sync.Map // the GPUs whose memory this one has asked to reach directly
	blas    blas
}

// Open makes a GPU's context. It is for calling once for each index, unless it fails.
func Open(index int) (*GPU, error) {
	card, err := Describe(index)
	if err == nil {
		err = card.Usable()
	}
	if err != nil {
		return nil, err
	}
	g := &GPU{Card: card}
	if err := failure(g.context.open(index), "making its context"); err != nil {
		return nil, err
	}
	return g, nil
}

// Lost returns the sticky error that the GPU has had, or nil.
func (g *GPU) Lost() error {
	if e := g.lost.Load(); e != nil {
		return e
	}
	return nil
}

// check turns a status into an error, and keeps the first sticky one.
func (g *GPU) check(s status, doing string) error {
	if s == success {
		return g.Lost()
	}
	e := &Error{doing, s}
	if e.Sticky() {
		g.lost.CompareAndSwap(nil, e)
	}
	if err := g.Lost(); err != nil {
		return err
	}
	return e
}

// Memory returns the free and total bytes of the whole card.
func (g *GPU) Memory() (free, total int64, err error) {
	free, total, s := g.context.memory()
	return free, total, g.check(s, "asking for free memory")
}

// Alloc takes memory from the driver.
func (g *GPU) Alloc(bytes int64) (Ptr, error) {
	p, s := g.context.alloc(bytes)
	return p, g.check(s, "allocating")
}

// Free waits for queued work, which may use the memory, and then hands it back.
func (g *GPU) Free(p Ptr) error {
	if err := g.Wait(); err != nil {
		return err
	}
	return g.check(g.context.free(p), "freeing memory")
}

// Wait returns when all the work queued so far is done.
func (g *GPU) Wait() error { return g.check(g.context.wait(), "waiting for queued work") }

// Upload copies from the host, after the queued work, and waits.
func (g *GPU) Upload(dst Ptr, src []byte) error {
	if len(src) == 0 {
		return g.Lost()
	}
	return g.check(g.context.upload(dst, src), "copying to the GPU")
}

// Download copies to the host, after the queued work, and waits.
func (g *GPU) Download(dst []byte, src Ptr) error {
	if len(dst) == 0 {
		return g.Lost()
	}
	return g.check(g.context.download(dst, src), "copying from the GPU")
}

// Fill queues the setting of each byte to value.
func (g *GPU) Fill(dst Ptr, value byte, bytes int64) error {
	if bytes == 0 {
		return g.Lost()
	}
	return g.check(g.context.fill(dst, value, bytes), "filling memory")
}

// Copy queues a copy from memory of this GPU or another. It comes after the work
// queued on both, and before what is queued on either later.
func (g *GPU) Copy(dst Ptr, from *GPU, src Ptr, bytes int64) error {
	if bytes == 0 {
		return g.Lost()
	}
	if from == g {
		return g.check(g.context.copy(dst, src, bytes), "copying memory")
	}
	if _, asked := g.peers.LoadOrStore(from, true); !asked {
		g.context.reach(&from.context) // without it, the driver copies through the host
	}
	const doing = "copying between GPUs"
	if err := g.follow(from, doing); err != nil {
		return err
	}
	if err := g.check(g.context.copyPeer(dst, &from.context, src, bytes), doing); err != nil {
		return err
	}
	if err := from.follow(g, doing); err != nil {
		_ = g.Wait() // the source must not be reused under the copy
		return err
	}
	return nil
}

// follow makes g's later work wait for what is now queued on leader.
func (g *GPU) follow(leader *GPU, doing string) error {
	mark, s := leader.context.mark()
	if s != success {
		return leader.check(s, doing)
	}
	defer leader.context.drop(mark)
	return g.check(g.context.await(mark), doing)
}

// Load compiles PTX for the GPU.
func (g *GPU) Load(name, ptx string) (Module, error) {
	m, s := g.context.load(ptx)
	return m, g.check(s, "loading the kernels of "+name)
}

// Function finds a kernel.
func (g *GPU) Function(m Module, name string) (Function, error) {
	f, s := g.context.function(m, name)
	return f, g.check(s, "loading the kernel "+name)
}

// Launch queues a kernel whose one parameter is the size bytes at args. It makes
// one call into C and allocates nothing.
func (g *GPU) Launch(f Function, grid, block Dim, args unsafe.Pointer, size uintptr) error {
	return g.check(g.context.launch(f, grid, block, args, size), "launching a kernel")
}
