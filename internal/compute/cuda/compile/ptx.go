//go:build cuda

package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	ptxFolder  = "internal/compute/cuda/ptx"
	ptxVersion = "8.0" // the newest that a driver for CUDA 12.0 loads
)

func (m module) ptxPath() string { return filepath.Join(ptxFolder, m.name+".ptx.gz") }
func (m module) heading() string { return "// source " + m.source + "\n" }

// stored returns the PTX in the repository, or "" if there is none to read.
func (m module) stored() string {
	packed, _ := os.ReadFile(m.ptxPath()) // a missing file has no header
	if reader, err := gzip.NewReader(bytes.NewReader(packed)); err == nil {
		if text, err := io.ReadAll(reader); err == nil {
			return string(text)
		}
	}
	return ""
}

// current goes by the digest of the source. Compiling again would prove nothing:
// NVRTC's output for one source can depend on what else the process has compiled.
func (m module) current() (string, error) {
	ptx := m.stored()
	if !strings.HasPrefix(ptx, m.heading()) || !strings.Contains(ptx, "\n.version "+ptxVersion+"\n") {
		return "", fmt.Errorf("%s is stale; run scripts/cuda generate", m.ptxPath())
	}
	return ptx, nil
}

// orphans returns the PTX files that have no source.
func orphans(modules []module) []string {
	return slices.DeleteFunc(must(filepath.Glob(ptxFolder+"/*")), func(path string) bool {
		return slices.ContainsFunc(modules, func(m module) bool { return m.ptxPath() == path })
	})
}

func generate(t tools, modules []module) {
	must(0, os.MkdirAll(ptxFolder, 0o777))
	must(0, each(orphans(modules), os.Remove))
	must(0, each(modules, func(m module) error {
		if _, err := m.current(); err == nil {
			return nil
		}
		ptx, err := compile(t, m)
		if err != nil {
			return err
		}
		var packed bytes.Buffer
		writer := gzip.NewWriter(&packed)
		_, err = io.WriteString(writer, ptx)
		return errors.Join(err, writer.Close(), os.WriteFile(m.ptxPath(), packed.Bytes(), 0o666))
	}))
}

// tuned are the modules that must not spill registers, besides those for tensor cores.
var tuned = []string{"attention_split", "thin"}

func check(t tools, modules []module) error {
	if extra := orphans(modules); len(extra) > 0 {
		return fmt.Errorf("%v have no source; run scripts/cuda generate", extra)
	}
	scratch := must(os.MkdirTemp("", "ptx"))
	defer os.RemoveAll(scratch)
	return each(modules, func(m module) error {
		ptx, err := m.current()
		if err != nil {
			return err
		}
		path := filepath.Join(scratch, m.name+".ptx")
		must(0, os.WriteFile(path, []byte(ptx), 0o666))
		assemble := func(options ...string) error {
			return command(t.ptxas(), append(options, "--output-file="+path+".cubin", path)...)
		}
		if !m.needsTensorCores() && !slices.Contains(tuned, m.name) {
			return assemble("--gpu-name=sm_90")
		}
		return errors.Join(assemble("--gpu-name=sm_80", "--warn-on-spills", "--warning-as-error"), assemble("--gpu-name=sm_90", "--warn-on-spills", "--warning-as-error"))
	})
}
