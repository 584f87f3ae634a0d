//go:build cuda

// Compile builds the kernels in internal/compute/cuda/kernels. scripts/cuda runs it, from
// the top of the repository, with the folder that it has put NVIDIA's tools in.
//
//	compile TOOLS ptx          remakes the PTX whose sources have changed
//	compile TOOLS check        fails if any PTX is stale, or does not assemble
//	compile TOOLS double DIR   builds the driver double and its kernels in DIR
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
)

func main() {
	log.SetFlags(0)
	switch args, modules := os.Args[1:], readModules(); {
	case len(args) == 2 && args[1] == "ptx":
		generate(tools(args[0]), modules)
	case len(args) == 2 && args[1] == "check":
		must(0, check(tools(args[0]), modules))
	case len(args) == 3 && args[1] == "double":
		buildDouble(tools(args[0]), modules, args[2])
	default:
		log.Fatal("usage: compile TOOLS ptx | check | double DIR")
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// tools is the folder that holds conda-forge's CUDA 12 and 13 packages.
type tools string

func (t tools) headers() string { return string(t) + "/cuda13/targets/x86_64-linux/include" }
func (t tools) nvrtc() string   { return string(t) + "/cuda12/targets/x86_64-linux/lib/libnvrtc.so.12" }
func (t tools) ptxas() string   { return string(t) + "/cuda13/bin/ptxas" }

// each calls f on every item, on all cores.
func each[T any](items []T, f func(T) error) error {
	errs, turns := make([]error, len(items)), make(chan struct{}, runtime.NumCPU())
	var group sync.WaitGroup
	for i, item := range items {
		turns <- struct{}{}
		group.Go(func() {
			errs[i] = f(item)
			<-turns
		})
	}
	group.Wait()
	return errors.Join(errs...)
}

func command(name string, args ...string) error {
	if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", name, strings.Join(args, " "), err, output)
	}
	return nil
}
