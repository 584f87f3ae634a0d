// Package testenv finds what tests need from outside the repository.
package testenv

import (
	"os"
	"path/filepath"
	"testing"
)

// Root is the repository: the nearest folder with a go.mod, at or above the one
// in which the test started.
var Root = func() string {
	dir, _ := os.Getwd()
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
	}
	return dir
}()

// Shared returns a path in the folder of public test files, "shared", which
// lies beside the repository. Without it the test is skipped, or in CI fails.
func Shared(t testing.TB, elements ...string) string {
	t.Helper()
	path := filepath.Join(Root, "..", "shared", filepath.Join(elements...))
	if _, err := os.Stat(path); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skipf("the public test files are absent: %v", err)
	}
	return path
}
