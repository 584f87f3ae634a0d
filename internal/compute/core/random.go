package core

import (
	"math/rand/v2"
	"sync"

	"github.com/gox-notebook/gox/internal/compute/op"
)

var (
	streamMu   sync.Mutex
	nextStream = op.Stream{Seed: rand.Uint64()}
)

// Seed makes the draws that follow repeatable.
func Seed(seed uint64) {
	streamMu.Lock()
	defer streamMu.Unlock()
	nextStream = op.Stream{Seed: seed}
}

// NextStream returns the random bits for one draw, to be an attribute of its op.
func NextStream() op.Stream {
	if Tracing() {
		return op.Stream{} // each run of the graph draws its own
	}
	streamMu.Lock()
	defer streamMu.Unlock()
	stream := nextStream
	nextStream.Number++
	return stream
}
