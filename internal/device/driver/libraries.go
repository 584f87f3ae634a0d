package driver

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// A Library is one of NVIDIA's that has been loaded.
type Library struct {
	Path    string
	Version int // 10000 × major + 100 × minor + patch
	CUDA    int // the major release that it is for
}

func (l Library) String() string {
	return fmt.Sprintf("%d.%d.%d for CUDA %d · %s", l.Version/10000, l.Version/100%100, l.Version%100, l.CUDA, l.Path)
}

// A family is cuBLASLt or cuDNN. native.h has the same list.
type family int

const (
	blasFamily family = iota
	dnnFamily
)

func (f family) String() string { return [...]string{"cuBLASLt", "cuDNN"}[f] }

// BLASLibrary loads cuBLASLt, or returns why it is not used.
var BLASLibrary = sync.OnceValues(func() (Library, error) {
	switch chosen := os.Getenv("GOX_CUBLAS"); chosen {
	case "off":
		return Library{}, errors.New("GOX_CUBLAS is off")
	case "":
	default:
		return loadBLAS(chosen) // a libcublas brings its libcublasLt
	}
	names := []string{blasName(12)}
	if version() >= 13000 {
		names = []string{blasName(13), blasName(12)}
	}
	var reasons []string
	for _, name := range candidates(names...) {
		library, err := loadBLAS(name)
		if err == nil {
			return library, nil
		} else if !isAbsent(name, err) {
			reasons = append(reasons, err.Error())
		}
	}
	return Library{}, lacking(blasFamily, reasons, names...)
})

func blasName(release int) string { return fmt.Sprint("libcublasLt.so.", release) }

func loadBLAS(name string) (Library, error) {
	library, err := loadFamily(blasFamily, name)
	if err != nil {
		return Library{}, err
	}
	return library, library.suits(false)
}

// dnnName has all the calls that gox makes. libcudnn.so.9 only forwards them, and
// ends the process if it cannot.
const dnnName = "libcudnn_graph.so.9"

// DNNLibrary loads cuDNN, or returns why it is not used.
var DNNLibrary = sync.OnceValues(func() (Library, error) {
	switch chosen := os.Getenv("GOX_CUDNN"); chosen {
	case "off":
		return Library{}, errors.New("GOX_CUDNN is off")
	case "":
	default:
		folder, _ := filepath.Split(chosen)
		if info, err := os.Stat(chosen); err == nil && info.IsDir() {
			folder = chosen + "/"
		}
		library, err := loadFamily(dnnFamily, folder+dnnName)
		if err == nil {
			err = library.completeDNN()
		}
		return library, err
	}
	var reasons []string
	for _, name := range candidates(dnnName) {
		library, err := loadFamily(dnnFamily, name)
		if err == nil {
			// It cannot be unloaded, and the parts of another would link to it.
			if err := library.completeDNN(); err != nil {
				return Library{}, lacking(dnnFamily, []string{err.Error(), "GOX_CUDNN can name another"})
			}
			return library, nil
		} else if !isAbsent(name, err) {
			reasons = append(reasons, err.Error())
		}
	}
	return Library{}, lacking(dnnFamily, reasons, dnnName)
})

// completeDNN loads what cuDNN would open later. It would take another release's parts from
// the loader's folders first, and it ends the process when one is missing.
func (l Library) completeDNN() error {
	if err := l.suits(l.Version >= 91100); err != nil {
		return err
	}
	folder := filepath.Dir(l.Path)
	parts := []string{filepath.Join(folder, "libcudnn_heuristic.so.9"), filepath.Join(folder, "libcudnn_engines_precompiled.so.9")}
	for _, part := range append(parts, within(folder, "libcudnn_engines_*.so.9")...) {
		if err := loadPart(part); err != nil {
			return err
		}
	}
	_, _ = BLASLibrary() // so that both use the one that was chosen
	blas := blasName(l.CUDA)
	beside := append(within(folder, blas), within(filepath.Dir(filepath.Dir(folder)), "cu*/lib/"+blas)...)
	if !slices.ContainsFunc(slices.Insert(candidates(blas), 1, beside...), func(name string) bool { return loadPart(name) == nil }) {
		return fmt.Errorf("%s needs %s, which was not found", l.Path, blas)
	}
	return nil
}

// suits returns why a library would not start, or nil. It cannot be tried, since that
// takes a context and so a card's memory.
func (l Library) suits(needsTuring bool) error {
	switch {
	case l.CUDA > version()/1000:
		return fmt.Errorf("%s is for CUDA %d, and the driver for %s", l.Path, l.CUDA, Version())
	case (l.CUDA >= 13 || needsTuring) && !hasTuring():
		return fmt.Errorf("%s needs compute capability 7.5 or later", l.Path)
	}
	return nil
}

func hasTuring() bool {
	n, _ := Count()
	for index := range n {
		if card, err := Describe(index); err == nil && 10*card.Major+card.Minor >= 75 {
			return true
		}
	}
	return false
}

// isAbsent reports whether the loader lacks that library itself, and not one that it needs.
func isAbsent(name string, err error) bool {
	return strings.HasPrefix(err.Error(), name+": cannot open shared object file")
}

// lacking says why there is no library, and how to get one that suits the machine.
func lacking(f family, reasons []string, names ...string) error {
	wheels := [...]string{blasFamily: "nvidia-cublas", dnnFamily: "nvidia-cudnn-cu13"}
	if !hasTuring() {
		wheels = [...]string{"nvidia-cublas-cu12", "'nvidia-cudnn-cu12<9.11'"}
	} else if version() < 13000 {
		wheels = [...]string{"nvidia-cublas-cu12", "nvidia-cudnn-cu12"}
	}
	absent := fmt.Sprintf("neither the loader nor Python's packages have %s", strings.Join(names, " or "))
	return fmt.Errorf("%s; to get one, run: pip install %s", cmp.Or(strings.Join(reasons, "; "), absent), wheels[f])
}

// TF32 reports whether the libraries may round the factors of a float32 product to 11 bits.
// It cannot change, since workspaces and captured graphs depend on it.
var TF32 = sync.OnceValue(func() bool { return os.Getenv("GOX_GPU_TF32") == "on" })

func checkTF32() error {
	if setting := os.Getenv("GOX_GPU_TF32"); setting != "" && setting != "on" && setting != "off" {
		return fmt.Errorf("environment variable GOX_GPU_TF32: got %q, want on or off", setting)
	}
	return nil
}
