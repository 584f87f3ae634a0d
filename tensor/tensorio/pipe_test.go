//go:build unix

package tensorio_test

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/tensor/tensorio"
)

func TestPipes(t *testing.T) {
	path, spool := filepath.Join(t.TempDir(), "pipe"), t.TempDir()
	check(t, unix.Mkfifo(path, 0o600))
	t.Setenv("TMPDIR", spool)

	written := make(chan error)
	go func() { written <- os.WriteFile(path, gzipped(pair), 0) }()
	x, err := tensorio.Load(path)
	check(t, err)
	check(t, <-written)
	if got := show(x); got != "int32[2] [1 2]" {
		t.Errorf("got %s", got)
	}

	if !interrupted(func(interrupt *callctx.Interrupt) {
		go func() {
			silent, err := os.OpenFile(path, os.O_WRONLY, 0)
			interrupt.Raise()
			written <- err
			silent.Close()
		}()
		_, _ = tensorio.Load(path) // it must not return
	}) {
		t.Error("waiting for a pipe was not interrupted")
	}
	check(t, <-written)
	if left, _ := os.ReadDir(spool); len(left) > 0 {
		t.Errorf("temporary files are left: %v", left)
	}
}
