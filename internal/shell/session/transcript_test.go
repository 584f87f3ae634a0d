package session

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// TestTranscripts runs the files in testdata. In one, "# title" starts a new
// session, ">>> " starts a cell, "... " goes on with it, and what follows is the
// output that it must give. A title that ends in "[NAME]" is for that engine alone.
func TestTranscripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no transcripts: %v", err)
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		runApart(t, strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			for _, transcript := range strings.Split("\n"+string(content), "\n# ")[1:] {
				title, body, _ := strings.Cut(transcript, "\n")
				if strings.HasSuffix(title, "]") && !strings.HasSuffix(title, "["+currentEngine()+"]") {
					continue
				}
				t.Run(title, func(t *testing.T) { replay(t, body) })
			}
		})
	}
}

func replay(t *testing.T, transcript string) {
	t.Chdir(t.TempDir())
	t.Cleanup(setArgs([]string{"gox"})) // or magics would reset the test's own flags
	n := newNotebook(t, Options{NoMemoryLine: true})
	for _, exchange := range strings.Split("\n"+transcript, "\n>>> ")[1:] {
		lines := strings.Split(strings.TrimRight(exchange, "\n"), "\n")
		code := lines[0]
		for lines = lines[1:]; len(lines) > 0 && strings.HasPrefix(lines[0]+" ", "... "); lines = lines[1:] {
			code += "\n" + strings.TrimPrefix(lines[0][3:], " ")
		}
		n.expect(code, strings.Join(lines, "\n"))
	}
}
