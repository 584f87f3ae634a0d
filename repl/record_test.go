package repl

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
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
