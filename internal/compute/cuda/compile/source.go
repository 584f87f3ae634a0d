//go:build cuda

package main

import (
	"crypto/sha256"
	"fmt"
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

func readModules() ([]module, error) {
	paths, _ := filepath.Glob(kernelFolder + "/*.cu") // the pattern is well formed
	if len(paths) == 0 {
		return nil, fmt.Errorf("there are no kernels in %s", kernelFolder)
	}
	var modules []module
	for _, path := range paths {
		sum, err := digest(nvrtcOptions, path)
		if err != nil {
			return nil, err
		}
		name := strings.TrimSuffix(filepath.Base(path), ".cu")
		modules = append(modules, module{name, name + "-" + sum})
	}
	return modules, nil
}

var include = regexp.MustCompile(`(?m)^#include "(.+)"`)

// digest sums options, files, and the files that they include in quotes.
func digest(options []string, paths ...string) (string, error) {
	sum, seen := sha256.New(), map[string]bool{}
	fmt.Fprintln(sum, options)
	for i := 0; i < len(paths); i++ {
		if seen[paths[i]] {
			continue
		}
		seen[paths[i]] = true
		text, err := os.ReadFile(paths[i])
		if err != nil {
			return "", err
		}
		sum.Write(text)
		for _, match := range include.FindAllSubmatch(text, -1) {
			paths = append(paths, filepath.Join(filepath.Dir(paths[i]), string(match[1])))
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil)[:8]), nil
}
