package driver

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
)

// A Ptr is an address in a GPU's memory.
type Ptr uint64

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
var Count = sync.OnceValues(func() (int, error) {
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

// Release tells one installed driver from another, by the name and size of its file, such as libcuda.so.550.54.15.
// Count must have succeeded.
var Release = sync.OnceValue(func() string {
	maps, _ := os.ReadFile("/proc/self/maps")
	for line := range strings.Lines(string(maps)) {
		if strings.Contains(line, "/libcuda.so") {
			path := strings.TrimSpace(line[strings.Index(line, "/"):])
			if info, err := os.Stat(path); err == nil {
				return fmt.Sprintf("%s, of %d bytes", info.Name(), info.Size())
			}
			return filepath.Base(path)
		}
	}
	return "unknown"
})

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
	context
	index   int
	lost    atomic.Pointer[Error]
	blas    planner[Gemm]
	dnn     planner[Conv]
	pages   *Pages
	noPages error // why that is nil

	batching  batching
	noGraphs  error
	stages    stages
	noPinning error
	noChecks  error
	scratch   atomic.Uint64 // a Ptr; 0 if there is none, or it is taken
	frees     atomic.Uint64 // how often memory, or a library's plan, has been given back
}

// Open makes a GPU's context, and checks its virtual memory. It is for calling once for each index, unless it fails.
func Open(index int) (*GPU, error) {
	card, err := Describe(index)
	if err == nil {
		err = cmp.Or(card.Usable(), checkTF32())
	}
	if err != nil {
		return nil, err
	}
	g := &GPU{Card: card, index: index}
	g.batching.turn = make(chan struct{}, 1)
	var bad [4]error
	g.noPages, bad[0] = switchedOff("GOX_GPU_VMM")
	g.noGraphs, bad[1] = switchedOff("GOX_GPU_GRAPHS")
	g.noPinning, bad[2] = switchedOff("GOX_GPU_PINNED")
	g.noChecks, bad[3] = switchedOff("GOX_GPU_CHECK")
	if err := errors.Join(bad[:]...); err != nil {
		return nil, err
	}
	g.blas.family, g.blas.makePlan = blasFamily, (*context).planGemm
	g.dnn.family, g.dnn.makePlan = dnnFamily, (*context).planConv
	if err := g.open(index); err != nil {
		return nil, err
	}
	if err := g.openPages(); err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

// ChecksKernels reports whether kernels are to be compared with the CPU before their first use.
func (g *GPU) ChecksKernels() bool { return g.noChecks == nil }

// switchedOff reads an environment variable that is on by default.
func switchedOff(variable string) (off, err error) {
	switch setting := os.Getenv(variable); setting {
	case "off":
		return errors.New(variable + " is off"), nil
	case "", "on":
		return nil, nil
	default:
		return nil, fmt.Errorf("environment variable %s: got %q, want on or off", variable, setting)
	}
}

// Lost returns the sticky error that the GPU has had, or nil.
func (g *GPU) Lost() error {
	if e := g.lost.Load(); e != nil {
		return e
	}
	return nil
}
