// Package gemm multiplies matrices.
package gemm

import (
	"github.com/gox-notebook/gox/internal/callctx"
	"github.com/gox-notebook/gox/internal/cpu/parallel"
	"github.com/gox-notebook/gox/internal/cpu/vec"
)

// A Matrix has element (i, j) at Data[Offset+i*RowStride+j*ColStride]. Strides
// may be zero or negative.
type Matrix[T vec.Float] struct {
	Data                         []T
	Offset, RowStride, ColStride int
}

// A Product is C = A·B, or C += A·B with Accumulate. A is M×K and B is K×N.
// C is M×N, with element (i, j) at C[i*CStride+j], and overlaps neither.
type Product[T vec.Float] struct {
	M, N, K    int
	A, B       Matrix[T]
	C          []T
	CStride    int
	Accumulate bool
}

// Workspace returns how many elements of scratch space Mul wants for a product
// of this size, whatever its strides. It may be zero.
func Workspace[T vec.Float](m, n, k int) int { return 0 }

// SerialWorkspace is Workspace for MulSerial.
func SerialWorkspace[T vec.Float](m, n, k int) int { return 0 }

// Mul computes p on as many threads as pay. The contents of work do not matter,
// and it stays big enough if the thread count changes after Workspace.
func Mul[T vec.Float](ctx *callctx.Context, p Product[T], work []T) {
	parallel.For(ctx, p.M, func(_, i int) { p.row(i) })
}

// MulSerial computes p on the calling goroutine, with the same result as Mul.
// It may be called from a parallel task.
func MulSerial[T vec.Float](ctx *callctx.Context, p Product[T], work []T) {
	for i := range p.M {
		ctx.Check()
		p.row(i)
	}
}

func (p *Product[T]) row(i int) {
	if p.N == 0 {
		return
	}
	c := p.C[i*p.CStride:][:p.N]
	if !p.Accumulate {
		clear(c)
	}
	for k := range p.K {
		a := p.A.Data[p.A.Offset+i*p.A.RowStride+k*p.A.ColStride]
		for j := range c {
			c[j] += a * p.B.Data[p.B.Offset+k*p.B.RowStride+j*p.B.ColStride]
		}
	}
}
