package gemm

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

func benchmarkMul[T vec.Float](b *testing.B, m, n, k int, transposes string) {
	b.Run(fmt.Sprintf("%T-%dx%dx%d-%s", T(0), m, n, k, transposes), func(b *testing.B) {
		r := rand.New(rand.NewPCG(1, 1))
		layout := map[byte]int{'N': 0, 'T': 1}
		p := Product[T]{
			M: m, N: n, K: k, C: isatest.Fenced[T](b, m*n), CStride: n,
			A: randomMatrix[T](b, r, m, k, layout[transposes[0]]), B: randomMatrix[T](b, r, k, n, layout[transposes[1]]),
		}
		work := isatest.Fenced[T](b, Workspace[T](m, n, k))
		isatest.Best(b, 2*m*n*k, func() { Mul(nil, p, work) })
	})
}

func BenchmarkMul(b *testing.B) {
	for _, s := range [][3]int{
		{8, 8, 8}, {64, 64, 64}, {256, 256, 256}, {1000, 1000, 1000}, {2048, 2048, 2048},
		{128, 256, 784}, {1, 4096, 4096}, {4096, 1, 4096}, {4, 4096, 4096}, {12, 4096, 4096}, {16, 4096, 4096},
		{4096, 10, 512}, {32, 32, 65536},
	} {
		for _, transposes := range []string{"NN", "NT", "TN"} {
			benchmarkMul[float32](b, s[0], s[1], s[2], transposes)
		}
	}
	benchmarkMul[float64](b, 1024, 1024, 1024, "NN")
}
