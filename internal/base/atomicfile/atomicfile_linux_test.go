package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAReadOnlyFileIsKept(t *testing.T) {
	t.Chdir(t.TempDir())
	if os.Geteuid() == 0 { // root may write anything, so this thread acts as nobody
		runtime.LockOSThread()
		if err := errors.Join(os.Chmod(".", 0o777), unix.Setfsuid(65534)); err != nil {
			t.Fatal(err)
		}
		defer func() {
			if err := unix.Setfsuid(0); err != nil {
				t.Error(err)
			}
		}()
	}
	const path = "weights"
	if err := os.WriteFile(path, []byte("old"), 0o444); err != nil {
		t.Fatal(err)
	}
	if err := WriteBytes(path, []byte("new")); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("WriteBytes gave %v, want a refusal", err)
	}
	if got, err := os.ReadFile(path); string(got) != "old" {
		t.Errorf("the file has %q, %v", got, err)
	}
	if err := os.Chmod(path, 0o644); err != nil {
		t.Fatal(err)
	}
	if err := WriteBytes(path, []byte("new")); err != nil {
		t.Errorf("once it is writable: %v", err)
	}
}
