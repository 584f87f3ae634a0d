//go:build cuda

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

const doubleFolder = "internal/device/driver/double"

var hostOptions = []string{"-std=c++17", "-fPIC", "-fvisibility=hidden", "-mfma", "-ffp-contract=fast", "-fno-strict-aliasing", "-fno-math-errno", "-fwrapv"}

// A target is one run of the host's compiler.
type target struct {
	path    string
	options []string
	inputs  []string
	headers []string // that no input includes
}

// build does nothing if the target was last built from the same text.
func (t target) build() error {
	options := slices.Concat(hostOptions, t.options)
	sum := digest(options, slices.Concat(t.inputs, t.headers)...)
	if last, err := os.ReadFile(t.path + ".sum"); err == nil && string(last) == sum {
		return nil
	}
	// A test that is running keeps the file that it has open.
	fresh := fmt.Sprint(t.path, ".", os.Getpid())
	if err := command("g++", slices.Concat(options, t.inputs, []string{"-o", fresh})...); err != nil {
		return err
	}
	return errors.Join(os.Rename(fresh, t.path), os.WriteFile(t.path+".sum", []byte(sum), 0o666))
}

// translated writes a module's PTX as C++, and returns how to compile that.
func (m module) translated(folder string) target {
	// At -O1, only -fexpensive-optimizations has a product and a sum fused.
	options, headers := []string{"-shared", "-O1", "-fexpensive-optimizations"}, []string{doubleFolder + "/ptx.h"}
	ptx := must(m.current())
	if halves.MatchString(ptx) {
		headers = append(headers, doubleFolder+"/ptx_halves.h")
	}
	for _, header := range headers {
		options = append(options, "-include", header)
	}
	source := filepath.Join(folder, m.name+".cc")
	must(0, os.WriteFile(source, []byte(translate(ptx)), 0o666))
	return target{filepath.Join(folder, m.source+".so"), options, []string{source}, headers}
}

func buildDouble(t tools, modules []module, folder string) {
	must(0, os.MkdirAll(folder, 0o777))
	sources := must(filepath.Glob(doubleFolder + "/*.cc"))
	headers := slices.Concat(must(filepath.Glob(doubleFolder+"/*.h")), must(filepath.Glob(doubleFolder+"/../*_calls.h")))
	// All of it is one translation unit, which halves the time that the headers take.
	options := []string{"-shared", "-O2", "-ftree-vectorize", "-fvect-cost-model=cheap", "-Wall", "-Werror", "-Wl,-soname,libcuda.so.1", "-Wl,-Bsymbolic-functions", "-isystem", t.headers(), "-x", "c++"}
	for _, source := range sources {
		options = append(options, "-include", source)
	}
	targets := []target{{filepath.Join(folder, "libcuda.so.1"), options, []string{os.DevNull}, slices.Concat(sources, headers)}}
	for _, m := range modules {
		targets = append(targets, m.translated(folder))
	}
	must(0, each(targets, target.build))
	for _, path := range must(filepath.Glob(filepath.Join(folder, "*.so"))) {
		if !slices.ContainsFunc(targets, func(t target) bool { return t.path == path }) {
			os.Remove(path + ".sum")
			os.Remove(path)
		}
	}
	for _, name := range []string{
		"libcublas.so.12", "libcublas.so.13", "libcublasLt.so.12", "libcublasLt.so.13", "libnvidia-ml.so.1",
		"libcudnn_graph.so.9", "libcudnn_heuristic.so.9", "libcudnn_engines_precompiled.so.9",
	} {
		if err := os.Symlink("libcuda.so.1", filepath.Join(folder, name)); !errors.Is(err, os.ErrExist) {
			must(0, err)
		}
	}
}
