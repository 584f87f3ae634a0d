// Package testenv finds what tests need from outside the repository.
package testenv

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// Shared returns a path in the folder of public test files, "shared", which
// lies beside the repository. Without it the test is skipped, or in CI fails.
func Shared(t testing.TB, elements ...string) string {
	t.Helper()
	_, file, _, _ := runtime.Caller(0)
	path := filepath.Join(filepath.Dir(file), "..", "..", "..", "shared", filepath.Join(elements...))
	if _, err := os.Stat(path); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skipf("the public test files are absent: %v", err)
	}
	return path
}
