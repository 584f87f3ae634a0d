package editor

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func load(t *testing.T, path string) *History {
	t.Helper()
	h, err := LoadHistory(path)
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func add(t *testing.T, h *History, entries ...string) {
	t.Helper()
	for _, entry := range entries {
		if err := h.Add(entry); err != nil {
			t.Fatal(err)
		}
	}
}

func writeHistory(t *testing.T, content string) (path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "history")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestHistoryIsSharedAndPrivate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "history")
	first, second := load(t, path), load(t, path)
	add(t, first, "a", "a")
	add(t, second, "if x {\n\t\"é\\n\"\n}")
	add(t, first, "b")
	if got, want := load(t, path).entries, []string{"a", "if x {\n\t\"é\\n\"\n}", "b"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("got %v, %v", info.Mode(), err)
	}
}

func TestDamagedHistoryLosesOnlyBadLines(t *testing.T) {
	path := writeHistory(t, "\"a\"\r\njunk\n\"b\"\n\"cut sho")
	add(t, load(t, path), "c")
	if got, want := load(t, path).entries, []string{"a", "b", "c"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestLongHistoryIsTrimmed(t *testing.T) {
	var content strings.Builder
	for i := range 2*maxHistory + 1 {
		fmt.Fprintf(&content, "\"%d\"\n", i)
	}
	path := writeHistory(t, content.String())
	entries := load(t, path).entries
	saved, err := os.ReadFile(path)
	if err != nil || len(entries) != maxHistory || entries[0] != "10001" || !strings.HasPrefix(string(saved), "\"10001\"\n") || !strings.HasSuffix(content.String(), string(saved)) {
		t.Errorf("kept %d entries from %q, and %d bytes; %v", len(entries), entries[0], len(saved), err)
	}
}

func TestUnwritableHistoryFailsOnce(t *testing.T) {
	h := &History{path: filepath.Join(writeHistory(t, ""), "below-a-file")}
	if first, second := h.Add("a"), h.Add("b"); first == nil || second != nil || !slices.Equal(h.entries, []string{"a", "b"}) {
		t.Errorf("got %v, then %v, with %q", first, second, h.entries)
	}
}
