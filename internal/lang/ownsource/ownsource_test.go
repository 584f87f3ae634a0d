package ownsource

import (
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/fstest"
	"time"
)

func version(text string) *source {
	return newSource([]fs.FS{
		fstest.MapFS{"go.mod": {Data: []byte("module m")}},
		fstest.MapFS{"internal/lang/ownsource/a.go": {Data: []byte(text)}},
	})
}

func unpack(t *testing.T, parent, text string) string {
	dir, err := version(text).unpack(parent)
	got, _ := os.ReadFile(filepath.Join(dir, "internal/lang/ownsource/a.go"))
	if err != nil || string(got) != text {
		t.Errorf("got %q and the error %v, want %q", got, err, text)
	}
	return dir
}

func TestEachVersionIsWhole(t *testing.T) {
	parent := t.TempDir()
	var all sync.WaitGroup
	for _, text := range []string{"one", "one", "one", "two", "two"} {
		all.Go(func() { unpack(t, parent, text) })
	}
	all.Wait()
	if err := os.RemoveAll(filepath.Join(unpack(t, parent, "one"), "internal")); err != nil {
		t.Fatal(err)
	}
	unpack(t, parent, "one")
}

func TestOnlyUnusedVersionsAreRemoved(t *testing.T) {
	parent, long := t.TempDir(), time.Now().Add(-2*keepFor)
	unused, used, other := unpack(t, parent, "unused"), unpack(t, parent, "used"), filepath.Join(parent, "someone's own, of 24 too")
	if err := os.Mkdir(other, 0o777); err != nil {
		t.Fatal(err)
	}
	for _, dir := range []string{unused, used, other} {
		if err := os.Chtimes(dir, long, long); err != nil {
			t.Fatal(err)
		}
	}
	unpack(t, parent, "used")
	unpack(t, parent, "new")
	for dir, want := range map[string]bool{unused: false, used: true, other: true} {
		if _, err := os.Stat(dir); (err == nil) != want {
			t.Errorf("%s: got the error %v, want it kept: %v", dir, err, want)
		}
	}
}
