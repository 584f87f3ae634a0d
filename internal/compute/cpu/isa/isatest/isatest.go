// Package isatest has what the kernels' tests share: running on each instruction
// set and thread count, and seeded inputs.
package isatest

import (
	"flag"
	"math/rand/v2"
	"testing"

	"pgregory.net/rapid"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/parallel"
)

// Each runs test once for each instruction set that this machine may use.
func Each(t *testing.T, test func(t *testing.T)) {
	for _, enabled := range []*bool{&isa.AVX512, &isa.AVX2, &isa.NEON} {
		if *enabled {
			t.Run(isa.Name(), test)
			*enabled = false
			defer func() { *enabled = true }()
		}
	}
	t.Run(isa.Name(), test)
}

// Seed fixes the seed of properties, unless -rapid.seed gives one.
func Seed(t *testing.T) {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		if err := flag.Set("rapid.seed", "1"); err != nil {
			t.Fatal(err)
		}
	}
}

// Check tests a seeded property, given for float32 and float64, on each instruction set.
func Check(t *testing.T, single, double func(t *rapid.T)) {
	Seed(t)
	Each(t, func(t *testing.T) {
		t.Run("float32", rapid.MakeCheck(single))
		t.Run("float64", rapid.MakeCheck(double))
	})
}

// OnThreads runs f with the thread count set to n.
func OnThreads(n int, f func()) {
	parallel.SetThreads(n)
	defer parallel.SetThreads(0)
	f()
}

// Source returns a generator seeded from t, for inputs too large to draw one by one.
func Source(t *rapid.T) *rand.Rand {
	return rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
}

// Uniform returns n values between -1 and 1.
func Uniform[T isa.Float](r *rand.Rand, n int) []T {
	x := make([]T, n)
	for i := range x {
		x[i] = T(2*r.Float64() - 1)
	}
	return x
}

// PanicOf returns what f panics with, or nil.
func PanicOf(f func()) (value any) {
	defer func() { value = recover() }()
	f()
	return nil
}
