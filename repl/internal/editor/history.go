package editor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/base/atomicfile"
)

// maxHistory is how many entries are kept. The file may grow to twice that
// before it is rewritten, so that rewriting is rare.
const maxHistory = 10_000

// A History is past input, oldest first. The zero value is empty and is not saved.
//
// The file has one entry a line, quoted as a Go string. Each is appended in one
// write as it is added, so a crash loses none and several editors can share it.
type History struct {
	path    string
	entries []string
	torn    bool // the file's last line is unfinished
}

// LoadHistory reads the history at path, which need not exist yet. Even with an
// error the result is usable, though it is then not saved.
func LoadHistory(path string) (*History, error) {
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return &History{}, err
	}
	h := &History{path: path}
	var lines []string
	for line := range strings.Lines(string(content)) {
		h.torn = !strings.HasSuffix(line, "\n")
		if entry, err := strconv.Unquote(strings.TrimSpace(line)); err == nil {
			h.entries, lines = append(h.entries, strings.ToValidUTF8(entry, "\ufffd")), append(lines, line)
		}
	}
	surplus := max(0, len(lines)-maxHistory)
	h.entries = h.entries[surplus:]
	if surplus > maxHistory {
		if err := atomicfile.WriteBytes(path, []byte(strings.Join(lines[surplus:], ""))); err != nil {
			h.path = ""
			return h, err
		}
	}
	return h, nil
}

// Add records an entry, unless it repeats the last. After one error, entries
// are kept only in memory.
func (h *History) Add(entry string) error {
	if n := len(h.entries); n > 0 && h.entries[n-1] == entry {
		return nil
	}
	h.entries = append(h.entries[max(0, len(h.entries)+1-maxHistory):], entry)
	if h.path == "" {
		return nil
	}
	line := strconv.Quote(entry) + "\n"
	if h.torn {
		line, h.torn = "\n"+line, false
	}
	err := appendFile(h.path, line)
	if err != nil {
		h.path = ""
	}
	return err
}

// appendFile keeps the file private, since code may hold secrets.
func appendFile(path, text string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

// A direction is a step through the history.
type direction int

const (
	older direction = -1
	newer direction = 1
)

// find returns the nearest entry beyond index from that matches.
func (h *History) find(from int, step direction, matches func(entry string) bool) (index int, found bool) {
	for i := from + int(step); i >= 0 && i < len(h.entries); i += int(step) {
		if matches(h.entries[i]) {
			return i, true
		}
	}
	return 0, false
}
