package atomicfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"time"
)

// A draft is a file's new content, in the same folder. It is locked while it is open.
type draft struct {
	file   *os.File
	name   string // empty while it has none
	target string // empty if the file is written in place
}

// draftPrefix tells this host's drafts from others, whose locks may not show here.
var draftPrefix = sync.OnceValue(func() string {
	host, _ := os.Hostname()
	return fmt.Sprintf(".gox-%08x-", crc32.ChecksumIEEE([]byte(host)))
})

var draftName = regexp.MustCompile(`^\.gox-([0-9a-f]{8}-)?[A-Z2-7]{26,}$`)

func freshName(folder string) string { return filepath.Join(folder, draftPrefix()+rand.Text()) }

func newDraft(target string, mode fs.FileMode) (*draft, error) {
	folder := filepath.Dir(target)
	sweep(folder)
	if file := createUnnamed(target, mode); file != nil {
		lock(file)
		return &draft{file: file, target: target}, nil
	}
	return newNamedDraft(target, mode)
}

func newNamedDraft(target string, mode fs.FileMode) (*draft, error) {
	for {
		name := freshName(filepath.Dir(target))
		file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
		if err != nil {
			return nil, err
		}
		lock(file)
		if _, err := os.Lstat(name); !errors.Is(err, fs.ErrNotExist) {
			return &draft{file, name, target}, nil
		}
		file.Close() // a sweep came before the lock
	}
}

func (d *draft) replacesTheSameAs(other *draft) bool {
	if d.target == "" || filepath.Base(d.target) != filepath.Base(other.target) {
		return false
	}
	a, _ := os.Stat(filepath.Dir(d.target))
	b, _ := os.Stat(filepath.Dir(other.target))
	return os.SameFile(a, b)
}

func (d *draft) fill(write func(io.Writer) error) error {
	if err := write(d.file); err != nil || d.target == "" {
		return err
	}
	return d.file.Sync()
}

// publish puts the draft in its target's place.
func (d *draft) publish() error {
	if d.target == "" {
		return nil
	}
	if d.name == "" { // a link cannot replace a file
		d.name = freshName(filepath.Dir(d.target))
		if err := link(d.file, d.name); err != nil {
			return &fs.PathError{Op: "replace", Path: d.target, Err: err}
		}
	}
	if runtime.GOOS == "windows" { // which cannot rename an open file
		d.file.Close()
	}
	if err := os.Rename(d.name, d.target); err != nil {
		return &fs.PathError{Op: "replace", Path: d.target, Err: errors.Unwrap(err)}
	}
	d.name = ""
	return nil
}

func (d *draft) discard() {
	d.file.Close()
	if d.name != "" {
		os.Remove(d.name)
	}
}

const (
	// A folder with more names is swept only once, or filling it would take quadratic time.
	crowd = 256
	// A draft whose lock cannot be trusted is abandoned once it has been idle so long.
	idle = time.Hour
)

var crowded sync.Map // by absolute path

// sweep removes the drafts of processes that were killed.
func sweep(folder string) {
	key, _ := filepath.Abs(folder)
	if _, swept := crowded.Load(key); swept {
		return
	}
	dir, err := os.Open(folder)
	if err != nil {
		return
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	if len(names) > crowd {
		crowded.Store(key, true)
	}
	for _, name := range names {
		if !draftName.MatchString(name) {
			continue
		}
		path := filepath.Join(folder, name)
		if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
			removeAbandoned(path, strings.HasPrefix(name, draftPrefix()), time.Since(info.ModTime()) > idle)
		}
	}
}
