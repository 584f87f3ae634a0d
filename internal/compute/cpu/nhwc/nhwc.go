// Package nhwc is convolution on float32 images with their channels last,
// where each vector lane is a channel and no image size wastes any. Compiled
// graphs keep images so from layer to layer. For an eager call, each task
// transposes its share of the planes on the way in and on the way out.
//
// Invariants:
//   - It needs AVX2: callers ask Available, and otherwise use package conv.
//   - The order in which a result's terms are added depends only on the shapes,
//     never on the thread count.
//   - Workspace is counted in elements. Its contents do not matter, and it stays
//     big enough if the thread count changes after it was sized.
//   - A short slice panics before any assembly runs.
package nhwc

import (
	"fmt"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
)

//go:generate go run ../asmgen
//go:generate go run ../asmgen -avx512

// Available reports whether this processor can run the package.
func Available() bool { return isa.AVX2 }

const (
	word         = 4       // bytes in an element
	line         = 16      // elements in a cache line, and in the widest vector
	taskElements = 1 << 15 // in a task that only moves or compares
)

// PanelWidth returns how many filters the kernel computes at once. Packed weights
// suit only the instruction set whose width they have.
func PanelWidth() int {
	if isa.AVX512 {
		return 64
	}
	return 16
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }

// from is s[i:], but keeps an absent operand absent.
func from(s []float32, i int) []float32 {
	if s == nil {
		return nil
	}
	return s[i:]
}

// mustHave panics unless an operand that is given has the right length.
func mustHave(what string, s []float32, optional bool, want int) {
	if len(s) != want && (s != nil || !optional) {
		panic(fmt.Sprintf("nhwc: %s has %d elements, want %d", what, len(s), want))
	}
}
