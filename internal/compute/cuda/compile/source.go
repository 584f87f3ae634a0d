//go:build cuda

package main

import (
	"crypto/sha256"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

const kernelFolder = "internal/compute/cuda/kernels"

// A module is one .cu file.
type module struct {
	name string
	// source is the name and a digest of the text, with all that it includes. It
	// heads the PTX, and names the double's library.
	source string
}

func (m module) path() string { return filepath.Join(kernelFolder, m.name+".cu") }

// needsTensorCores reports whether a module is for Ampere or later, and not for Pascal or later.
func (m module) needsTensorCores() bool { return strings.HasSuffix(m.name, "_sm80") }

// options give PTX that any driver for CUDA 12 can compile.
func (m module) options() []string {
	target := "compute_60"
	if m.needsTensorCores() {
		target = "compute_80"
	}
	return []string{"--gpu-architecture=" + target, "--std=c++17", "--include-path=" + kernelFolder}
}

func readModules() (modules []module) {
	for _, path := range must(filepath.Glob(kernelFolder + "/*.cu")) {
		name := strings.TrimSuffix(filepath.Base(path), ".cu")
		modules = append(modules, module{name, name + "-" + digest(module{name: name}.options(), path)})
	}
	if len(modules) == 0 {
		log.Fatalf("there are no kernels in %s", kernelFolder)
	}
	return modules
}

var include = regexp.MustCompile(`(?m)^#include "(.+)"`)

// digest sums options, files, and the files that they include in quotes.
func digest(options []string, paths ...string) string {
	sum, seen := sha256.New(), map[string]bool{}
	fmt.Fprintln(sum, options)
	for i := 0; i < len(paths); i++ {
		if seen[paths[i]] {
			continue
		}
		seen[paths[i]] = true
		text := must(os.ReadFile(paths[i]))
		sum.Write(text)
		for _, match := range include.FindAllSubmatch(text, -1) {
			paths = append(paths, filepath.Join(filepath.Dir(paths[i]), string(match[1])))
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:8])
}
