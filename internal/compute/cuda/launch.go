package cuda

import (
	"compress/gzip"
	"fmt"
	"io"
	"math"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/gox-notebook/gox/internal/device/driver"
)

// A Kernel names a KERNEL in kernels/MODULE.cu.
type Kernel struct {
	module, name string
	id           int
}

var lastKernel atomic.Int64

// NewKernel loads nothing: a module is compiled for a GPU when it is first needed there.
func NewKernel(module, name string) *Kernel {
	return &Kernel{module, name, int(lastKernel.Add(1))}
}

// A Dim is the size of a grid or of a block. A Y or Z of 0 stands for 1.
type Dim = driver.Dim

// Launch queues a kernel. Args mirrors its struct, and holds no Go pointer.
func Launch[Args any](s *Stream, k *Kernel, grid, block Dim, args *Args) {
	s.launch(k, grid, block, unsafe.Pointer(args), unsafe.Sizeof(*args))
}

func (s *Stream) launch(k *Kernel, grid, block Dim, args unsafe.Pointer, size uintptr) {
	if grid.X == 0 {
		return
	}
	grid.Y, grid.Z, block.Y, block.Z = max(grid.Y, 1), max(grid.Z, 1), max(block.Y, 1), max(block.Z, 1)
	if uint(grid.X) > math.MaxInt32 || max(grid.Y, grid.Z) > math.MaxUint16 {
		panic(s.device.Failure(fmt.Errorf("the tensors are too large for the kernel %s: it would need a grid of %v", k.name, grid)))
	}
	f := s.kernels.find(k)
	if f == nil {
		f = s.load(k)
	}
	s.must(func() error { return s.gpu.Launch(*f, grid, block, args, size) })
}

// loadedKernels are those that are ready on one GPU.
type loadedKernels struct {
	byID    atomic.Pointer[[]*driver.Function] // replaced, never changed
	loading sync.Mutex
	modules map[string]driver.Module
}

func (l *loadedKernels) find(k *Kernel) *driver.Function {
	if list := l.byID.Load(); list != nil && k.id < len(*list) {
		return (*list)[k.id]
	}
	return nil
}

func (s *Stream) load(k *Kernel) *driver.Function {
	l := &s.kernels
	l.loading.Lock()
	defer l.loading.Unlock()
	module, ok := l.modules[k.module]
	if !ok {
		ptx := readPTX(k.module)
		s.must(func() (err error) {
			module, err = s.gpu.Load(k.module+".cu", ptx)
			return err
		})
		if l.modules == nil {
			l.modules = map[string]driver.Module{}
		}
		l.modules[k.module] = module
	}
	f := new(driver.Function)
	s.must(func() (err error) {
		*f, err = s.gpu.Function(module, k.name)
		return err
	})
	list := make([]*driver.Function, lastKernel.Load()+1)
	if old := l.byID.Load(); old != nil {
		copy(list, *old)
	}
	list[k.id] = f
	l.byID.Store(&list)
	return f
}

func readPTX(module string) string {
	var text []byte
	file, err := ptxFiles.Open("ptx/" + module + ".ptx.gz")
	if err == nil {
		defer file.Close()
		var unpacked io.Reader
		if unpacked, err = gzip.NewReader(file); err == nil {
			text, err = io.ReadAll(unpacked)
		}
	}
	if err != nil {
		panic(fmt.Sprintf("cuda: %v; run scripts/cuda generate", err))
	}
	return string(text)
}
