package repl

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestOutputBeyondTheLimitFailsTheRun(t *testing.T) {
	defer func(limit int) { maxRecorded = limit }(maxRecorded)
	maxRecorded = 1 << 20
	path := filepath.Join(t.TempDir(), "a.ipynb")
	args := os.Args
	defer func() { os.Args = args }()
	const line = `fmt.Println(strings.Repeat("x", 1023))`
	if status := RunCode("for range 4096 { display.Clear(false); "+line+" }", Options{Output: path}); status != 0 {
		t.Errorf("output that was cleared counted against the limit: status %d", status)
	}
	if status := RunCode("for range 4096 { "+line+" }", Options{Output: path}); status != statusFailed {
		t.Errorf("got status %d", status)
	}
	content, err := os.ReadFile(path)
	if lines := strings.Count(string(content), strings.Repeat("x", 1023)); err != nil || lines == 0 || lines > 1024 {
		t.Errorf("got %d lines, %v", lines, err)
	}
}

func TestALongRunSavesDraftsButNotOverAnEdit(t *testing.T) {
	defer func(pause time.Duration, args []string) { draftPause, os.Args = pause, args }(draftPause, os.Args)
	draftPause = time.Millisecond
	dir := t.TempDir()
	path := filepath.Join(dir, "a.ipynb")
	status := RunCode(fmt.Sprintf(`path := %q
fmt.Println("epoch", 1)
for start := time.Now(); time.Since(start) < time.Minute; time.Sleep(time.Millisecond) {
	if draft, _ := os.ReadFile(path); bytes.Contains(draft, []byte("epoch"+" 1")) {
		os.WriteFile(path, []byte("edited"), 0o600)
		break
	}
}
fmt.Println("epoch", 2)`, path), Options{Output: path})
	if content, _ := os.ReadFile(path); status != statusFailed || string(content) != "edited" {
		t.Errorf("got status %d, and the file has %s", status, content)
	}
	beside, _ := filepath.Glob(filepath.Join(dir, "a-*.ipynb"))
	if len(beside) != 1 {
		t.Fatalf("beside it are %q", beside)
	}
	if content, _ := os.ReadFile(beside[0]); !strings.Contains(string(content), "epoch 2") {
		t.Errorf("the run was saved as %s", content)
	}
}
