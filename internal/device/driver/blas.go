package driver

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
)

// A Gemm is the arguments of cublasSgemmStridedBatched, or of its Dgemm, with an
// alpha of 1 and a beta of 0. Matrices are column-major.
type Gemm struct {
	Double                    bool
	TransposeA, TransposeB    bool
	M, N, K, Batch            int32
	A, B, C                   Ptr
	LeadA, LeadB, LeadC       int32
	StrideA, StrideB, StrideC int64
	Work                      Ptr // aligned to 256 bytes
	WorkBytes                 int64
}

// A blasStatus is a cublasStatus_t.
type blasStatus int

const blasInvalidValue blasStatus = 7

// BLASLibrary loads cuBLAS, and returns the name that it was found by, or why it
// is not used.
var BLASLibrary = sync.OnceValues(func() (string, error) {
	names := []string{"libcublas.so.12"}
	if version() >= 13000 { // it loads with an older driver, but does not start
		names = []string{"libcublas.so.13", "libcublas.so.12"}
	}
	switch chosen := os.Getenv("GOX_CUBLAS"); chosen {
	case "off":
		return "", errors.New("GOX_CUBLAS is off")
	case "":
	default:
		names = []string{chosen}
	}
	var reasons []string
	for _, name := range names {
		release, err := loadBLAS(name)
		if err == nil {
			err = checkBLAS(name, release)
		}
		if err == nil {
			return name, nil
		}
		reasons = append(reasons, err.Error())
	}
	return "", errors.New(strings.Join(reasons, "; "))
})

// checkBLAS returns why a cuBLAS for that release of CUDA would not start, or nil.
// It cannot be tried, since that takes a context and so a card's memory.
func checkBLAS(name string, release int) error {
	if release > version()/1000 {
		return fmt.Errorf("%s is for CUDA %d, and the driver for %s", name, release, Version())
	}
	if release < 13 {
		return nil
	}
	n, _ := Count()
	for index := range n {
		if card, err := Describe(index); err == nil && 10*card.Major+card.Minor >= 75 {
			return nil
		}
	}
	return fmt.Errorf("%s is for CUDA %d, which needs compute capability 7.5 or later", name, release)
}

// blas is a GPU's cuBLAS handle. Its workspace is state, hence the lock.
type blas struct {
	sync.Mutex
	handle blasHandle
	ready  bool
	// Making the handle fails on a full card, which passes, and with a library that
	// does not suit the card, which does not. So it is tried ever less often.
	calls, nextTry int64
}

// Gemm queues a product. It reports false, with nothing written, if cuBLAS is not
// to be had or declines. reclaim is called if more free memory might help.
func (g *GPU) Gemm(p *Gemm, reclaim func()) (bool, error) {
	if _, err := BLASLibrary(); err != nil {
		return false, nil
	}
	g.blas.Lock()
	ready := g.blas.ready || g.startBLAS(reclaim)
	if g.blas.Unlock(); !ready {
		return false, nil
	}
	kind, args, s := *p, *p, blasStatus(0)
	kind.A, kind.B, kind.C, kind.Work = 0, 0, 0, 0
	err := g.callLibrary(libraryCall{kind, args, func(on stream) error {
		g.blas.Lock()
		defer g.blas.Unlock()
		if s = g.gemm(g.blas.handle, on, &args); s != 0 {
			return fmt.Errorf("cuBLAS failed with status %d", s)
		}
		return g.Lost()
	}})
	if s == 0 {
		return err == nil, err
	}
	if err := g.Wait(); err != nil { // cuBLAS does not say which error it met
		return false, err
	}
	if s == blasInvalidValue {
		return false, fmt.Errorf("cuBLAS failed with status %d on a product of %d×%d×%d; GOX_CUBLAS=off does without it", s, p.N, p.M, p.K)
	}
	return false, nil
}

func (g *GPU) startBLAS(reclaim func()) bool {
	b := &g.blas
	if b.calls++; b.calls < b.nextTry {
		return false
	}
	b.nextTry = 2 * b.calls
	if b.handle, b.ready = g.newBLASHandle(); !b.ready {
		reclaim()
		b.handle, b.ready = g.newBLASHandle()
	}
	return b.ready
}
