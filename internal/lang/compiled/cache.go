package compiled

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gox-notebook/gox/internal/base/usercache"
)

// Processes share the cache without a lock: a file arrives by a rename, and is touched before each use.
const (
	cacheLimit = 1 << 30
	// inUse is how long a file is safe after it was touched. Once it is mapped, removing it does no harm.
	inUse = time.Minute
	// abandoned is the age of a build's folder whose process must have died.
	abandoned     = 24 * time.Hour
	scratchPrefix = "building-"
)

var cacheEntry = regexp.MustCompile(`^(kernel-)?[0-9a-f]{24}\b`)

func cacheFile(name string) (string, error) {
	dir, err := usercache.Dir()
	return filepath.Join(dir, "compiled", name), err
}

// cached returns where a file belongs in the cache, and whether it is there.
func cached(name string) (file string, found bool, err error) {
	if file, err = cacheFile(name); err != nil {
		return "", false, err
	} else if touch(file) {
		return file, true, nil
	} else if err := os.MkdirAll(filepath.Dir(file), 0o777); err != nil {
		return "", false, fmt.Errorf("cannot write gox's cache; GOX_CACHE chooses another folder: %w", err)
	}
	return file, false, nil
}

// touch reports whether a file exists.
func touch(file string) bool {
	_ = os.Chtimes(file, time.Time{}, time.Now()) // a read-only cache serves as well
	_, err := os.Stat(file)
	return err == nil
}

// publish moves a file into the cache. A part of one, as after a loss of power, would kill the process that maps it.
func publish(draft, file string) error {
	f, err := os.OpenFile(draft, os.O_WRONLY, 0)
	if err != nil {
		return err
	} else if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return err
	}
	if os.Rename(draft, file) != nil {
		// Windows lets a running program be moved, but not replaced.
		_ = os.Rename(file, fmt.Sprint(file, ".", time.Now().UnixNano()))
		if err := os.Rename(draft, file); err != nil {
			return err
		}
	}
	trim(filepath.Dir(file), cacheLimit)
	return nil
}

// trim removes the files that were used longest ago, until the rest fit in a limit.
func trim(dir string, limit int64) {
	entries, _ := os.ReadDir(dir) // what cannot be removed now is tried again with the next file
	var files []fs.FileInfo
	for _, entry := range entries {
		switch info, err := entry.Info(); {
		case err != nil:
		case cacheEntry.MatchString(entry.Name()):
			files = append(files, info)
		case strings.HasPrefix(entry.Name(), scratchPrefix) && time.Since(info.ModTime()) > abandoned:
			_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, info := range files {
		// A kernel is small beside what it would cost to lose, so plugins do not crowd out one in use.
		safe := inUse
		if strings.HasPrefix(info.Name(), "kernel-") {
			safe = 30 * 24 * time.Hour
		}
		if limit -= info.Size(); limit < 0 && time.Since(info.ModTime()) > safe {
			_ = os.Remove(filepath.Join(dir, info.Name()))
		}
	}
}
