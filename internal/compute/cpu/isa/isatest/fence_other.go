//go:build !linux

package isatest

import (
	"testing"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
)

// Fenced returns n zeros. Only on Linux does an unreadable page follow them.
func Fenced[T isa.Float](_ Cleaner, n int) []T { return make([]T, n) }

// NeedsSparseMemory skips a test that asks Fenced for more than the machine has.
func NeedsSparseMemory(t *testing.T) { t.Skip("needs Linux's unbacked mappings") }
