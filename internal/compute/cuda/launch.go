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

// modules are those that have been compiled for one GPU.
type modules struct {
	sync.Mutex
	loaded map[string]driver.Module
}

func (s *Stream) function(k *kernel) *driver.Function {
	if f, ok := s.kernels.Load(k); ok {
		return f.(*driver.Function)
	}
	s.admit(k)
	f, _ := s.kernels.LoadOrStore(k, new(ask(s, func() (driver.Function, error) { return s.modules.find(s.gpu, k) })))
	return f.(*driver.Function)
}

func (m *modules) find(gpu *driver.GPU, k *kernel) (f driver.Function, err error) {
	m.Lock()
	defer m.Unlock()
	module, ok := m.loaded[k.module]
	if !ok {
		if module, err = gpu.Load(k.module+".cu", readPTX(k.module)); err != nil {
			return f, err
		}
		m.loaded[k.module] = module
	}
	return gpu.Function(module, k.name)
}

func readPTX(module string) string {
	file, err := ptxFiles.Open("ptx/" + module + ".ptx.gz")
	if err != nil {
		panic(fmt.Sprintf("cuda: %v; run scripts/cuda generate", err))
	}
	defer file.Close()
	return string(errs.Must(io.ReadAll(errs.Must(gzip.NewReader(file)))))
}
