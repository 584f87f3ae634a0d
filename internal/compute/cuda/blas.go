package cuda

import (
	"cmp"
	"math"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/device/driver"
)

// A Matrix is a batch of matrices. Its strides count elements.
type Matrix struct {
	Ptr             Ptr
	Row, Col, Batch int
}

// A Gemm is Batch products of an M×K matrix A and a K×N matrix B, stored in C.
type Gemm struct {
	DType          array.DType
	M, N, K, Batch int
	A, B, C        Matrix

	mixture [4]array.DType // of A, B, the bias and C, if DType is a half
}

var elements = [...]driver.Element{
	array.Float32: driver.Float32, array.Float64: driver.Float64, array.Float16: driver.Float16, array.BFloat16: driver.BFloat16,
}

// libraryAlignment is what cuBLASLt and cuDNN want of a workspace.
const libraryAlignment = 256

// libraryRoom returns the workspace that leaves a library so many bytes.
func libraryRoom(bytes float64) int64 {
	return int64(min(bytes, math.MaxInt64>>4))/libraryAlignment*libraryAlignment + libraryAlignment
}

// first returns so much of a workspace, which may have more for another way.
func (w Workspace) first(bytes int64) Workspace { return Workspace{w.take(int(bytes), 1), bytes} }

// call gives a library the workspace. Its size must not vary with the address, or
// the library might sum in another order.
func (w Workspace) call(operands [4]Ptr, adds bool) driver.Call {
	return driver.Call{Operands: operands, Work: w.Base + -w.Base%libraryAlignment, WorkBytes: w.Bytes - libraryAlignment, Adds: adds}
}

// BLASWorkspace returns the bytes of workspace to give BLAS. It does not depend on
// whether cuBLASLt is there, so that a plan's size is known without a GPU.
func BLASWorkspace(dtype array.DType, m, n, k int) int64 {
	if !dtype.IsFloat() {
		return 0
	}
	// cuBLASLt keeps partial sums there when it splits a long k. Its manual asks for
	// at least 16 KiB, and recommends 32 MiB on the largest cards.
	parts := min(16, max(1, float64(k)/128))
	return libraryRoom(min(max(float64(m)*float64(n)*float64(dtype.Computed().Size())*parts, 16<<10), 32<<20))
}

// BLAS has cuBLASLt compute g, whose C is row-major. It reports false if there is no
// cuBLASLt, or it cannot take the dtypes or the layout. C is then undefined.
func (s *Stream) BLAS(g *Gemm, work Workspace) bool { return s.blas(g, 0, nil, work) }

// blas is BLAS with a bias for each row, of C's dtype. Or else start, unless it is nil,
// fills C with what the sums start from.
func (s *Stream) blas(g *Gemm, bias Ptr, start func(), work Workspace) bool {
	in, out := g.DType, g.DType
	if in.IsHalf() && g.mixture[0] != 0 {
		if out = g.mixture[3]; g.mixture[0] != in || g.mixture[1] != in || out != in && out != array.Float32 || cmp.Or(g.mixture[2], out) != out {
			return false
		}
	}
	if !in.IsFloat() || min(g.M, g.N, g.K, g.Batch) <= 0 || max(g.M, g.N, g.K, g.Batch) > math.MaxInt32 || !s.uses(blasFamily) {
		return false
	}
	// C in row-major order is its transpose in column-major order: Bᵀ·Aᵀ.
	leadA, transposeA, okA := g.B.transposed().asOperand(g.N, g.K)
	leadB, transposeB, okB := g.A.transposed().asOperand(g.K, g.M)
	leadC, ok := g.C.transposed().lead(g.N, g.M)
	if !ok || !okA || !okB || g.Batch > 1 && g.C.Batch == 0 {
		return false
	}
	shape := driver.Gemm{
		In: elements[in], Out: elements[out], M: int32(g.N), N: int32(g.M), K: int32(g.K), Batch: int32(g.Batch),
		LeadA: leadA, LeadB: leadB, LeadC: leadC, TransposeA: transposeA, TransposeB: transposeB,
	}
	if g.Batch > 1 {
		shape.StrideA, shape.StrideB, shape.StrideC = int64(g.B.Batch), int64(g.A.Batch), int64(g.C.Batch)
	}
	call := work.call([4]Ptr{g.B.Ptr, g.A.Ptr, g.C.Ptr, bias}, start != nil)
	return s.took(ask(s, func() (bool, error) {
		if start != nil {
			start()
		}
		return s.gpu.Multiply(&shape, &call)
	}))
}

// leastCall is the multiplications that pay for a call of their own.
const leastCall = 1 << 24

// blasProducts is BLAS for a batch of any axes, and with a bias unless that is the zero View.
func (s *Stream) blasProducts(g Gemm, matrices extents, out, bias *array.View, work Workspace) bool {
	work = work.first(BLASWorkspace(g.DType, g.M, g.N, g.K))
	if len(matrices) <= 1 {
		// Fewer algorithms have an epilogue than can add to C, which rounds no more.
		return s.blas(&g, Addr(bias), nil, work) || bias.DType != 0 && s.blas(&g, 0, func() { Copy(s, *out, *bias) }, work)
	}
	// cuBLASLt's batch has one axis, so each position along the others is a call.
	g.Batch = matrices[0].size
	if bias.DType != 0 || float64(g.Batch)*float64(g.M)*float64(g.N)*float64(g.K) < leastCall {
		return false
	}
	others, size := matrices[1:], g.DType.Size()
	for i := range others.count() {
		part, rest := g, i
		for _, axis := range others {
			part.A.Ptr += Ptr(rest % axis.size * axis.strides[0] * size)
			part.B.Ptr += Ptr(rest % axis.size * axis.strides[1] * size)
			rest /= axis.size
		}
		if part.C.Ptr += Ptr(i * g.Batch * g.C.Batch * out.DType.Size()); !s.BLAS(&part, work) {
			return false
		}
	}
	return true
}

func (x Matrix) transposed() Matrix {
	x.Row, x.Col = x.Col, x.Row
	return x
}

// lead returns the leading dimension of x, if x is column-major.
func (x Matrix) lead(rows, columns int) (int64, bool) {
	lead := x.Col
	if columns == 1 {
		lead = rows
	}
	return int64(lead), (x.Row == 1 || rows == 1) && lead >= rows && lead <= math.MaxInt32
}

func (x Matrix) asOperand(rows, columns int) (lead int64, transpose, ok bool) {
	if lead, ok = x.lead(rows, columns); ok {
		return lead, false, true
	}
	lead, ok = x.transposed().lead(columns, rows)
	return lead, true, ok
}
