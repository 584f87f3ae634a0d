package atomicfile

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"
)

// TestMain plays a process that is in the middle of a write until its input ends.
func TestMain(m *testing.M) {
	wait := func(w io.Writer) error {
		fmt.Fprint(w, "half")
		fmt.Println("writing")
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	}
	switch os.Getenv("ATOMICFILE_WRITER") {
	case "unnamed":
		fmt.Println(Write("a", wait))
	case "named":
		d, err := newNamedDraft("a", 0o666)
		fmt.Println(err, d.fill(wait))
	default:
		m.Run()
	}
}

func startWriter(t *testing.T, kind string) (kill func()) {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), "ATOMICFILE_WRITER="+kind)
	in, err := cmd.StdinPipe()
	must(t, err)
	t.Cleanup(func() { in.Close() })
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	if line, err := bufio.NewReader(out).ReadString('\n'); line != "writing\n" {
		t.Fatalf("the writer said %q, %v", line, err)
	}
	return func() {
		must(t, cmd.Process.Kill())
		_ = cmd.Wait() // it was killed
	}
}

func TestAKilledWriteLeavesNothing(t *testing.T) {
	t.Chdir(t.TempDir())
	probe := createUnnamed("a", 0o666)
	if probe == nil {
		t.Skip("this file system has no O_TMPFILE")
	}
	probe.Close()
	must(t, WriteBytes("a", []byte("old")))
	startWriter(t, "unnamed")()
	wantFiles(t, "a=old")
}

func TestANamedDraftGoesOnceItsWriterHas(t *testing.T) {
	t.Chdir(t.TempDir())
	kill := startWriter(t, "named")
	must(t, WriteBytes("b", []byte("1")))
	if entries, _ := os.ReadDir("."); len(entries) != 2 {
		t.Errorf("while the writer lives, the folder has %v", entries)
	}
	kill()
	must(t, WriteBytes("b", []byte("2")))
	wantFiles(t, "b=2")
}

func TestADraftFromAnotherHostGoesByAge(t *testing.T) {
	t.Chdir(t.TempDir())
	const random = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	for name, age := range map[string]time.Duration{".gox-00000000-" + random: 0, ".gox-00000001-" + random: 2 * idle, ".gox-" + random: 2 * idle, ".gox-notes": 2 * idle} {
		must(t, os.WriteFile(name, nil, 0o666))
		must(t, os.Chtimes(name, time.Time{}, time.Now().Add(-age)))
	}
	must(t, WriteBytes("b", nil))
	wantFiles(t, ".gox-00000000-"+random+"= .gox-notes= b=")
}

func TestLinksAreFollowed(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.Symlink("b", "a"))
	for _, content := range []string{"new", "newer"} {
		must(t, WriteBytes("a", []byte(content)))
		wantFiles(t, "a="+content+" b="+content)
	}
	must(t, os.Symlink("loop", "loop"))
	if WriteBytes("loop", nil) == nil {
		t.Error("a loop of links was written to")
	}
}
