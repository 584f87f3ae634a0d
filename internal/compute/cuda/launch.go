package cuda

import (
	"compress/gzip"
	"fmt"
	"io"
	"math"
	"sync"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/device/driver"
)

// A kernel names a KERNEL in kernels/MODULE.cu, which is compiled for a GPU when it is first needed there.
type kernel struct{ module, name string }

// launchBlocks queues a kernel on so many blocks of threads. Args is its struct.
func launchBlocks[Args any](s *Stream, k *kernel, blocks, threads int, args *Args) {
	if blocks == 0 {
		return
	}
	if uint(blocks) > math.MaxInt32 {
		panic(s.device.Failure(fmt.Errorf("the tensors are too large for the kernel %s: it would need a grid of {%d 1 1}", k.name, blocks)))
	}
	f := s.function(k)
	s.must(func() error { return s.gpu.Launch(*f, blocks, threads, unsafe.Pointer(args), unsafe.Sizeof(*args)) })
}

// loadedKernels are those that are ready on one GPU.
type loadedKernels struct {
	functions sync.Map // by *kernel
	loading   sync.Mutex
	modules   map[string]driver.Module
}

func (s *Stream) function(k *kernel) *driver.Function {
	l := &s.kernels
	if f, ok := l.functions.Load(k); ok {
		return f.(*driver.Function)
	}
	l.loading.Lock()
	defer l.loading.Unlock()
	module, ok := l.modules[k.module]
	if !ok {
		ptx := readPTX(k.module)
		module = ask(s, func() (driver.Module, error) { return s.gpu.Load(k.module+".cu", ptx) })
		l.modules[k.module] = module
	}
	f := new(ask(s, func() (driver.Function, error) { return s.gpu.Function(module, k.name) }))
	l.functions.Store(k, f)
	return f
}

func readPTX(module string) string {
	file, err := ptxFiles.Open("ptx/" + module + ".ptx.gz")
	if err != nil {
		panic(fmt.Sprintf("cuda: %v; run scripts/cuda generate", err))
	}
	defer file.Close()
	return string(errs.Must(io.ReadAll(errs.Must(gzip.NewReader(file)))))
}
