package convgrad

import (
	"slices"
	"unsafe"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
)

// These wrap the assembly. Strides and offsets are in elements.

// panelVectors is how many vectors of results multiply keeps for each row.
func panelVectors() int {
	if isa.AVX512 {
		return 4
	}
	return 2
}

// offsets places, in bytes, a row in a and in c, or a term in a and in b.
type offsets struct{ a, other int }

// A table is a list of rows or of terms, in the workspace.
type table[T isa.Float] []offsets

// tableSize returns the elements that hold n entries, and a spare one.
func tableSize[T isa.Float](n int) int { return (n + 1) * 16 / isa.Size[T]() }

func newTable[T isa.Float](room []T) table[T] {
	return unsafe.Slice((*offsets)(unsafe.Pointer(unsafe.SliceData(room))), len(room)*isa.Size[T]()/16)[:0]
}

// add appends n entries, each a step on from the last.
func (t table[T]) add(n, a, aStep, other, otherStep int) table[T] {
	size := isa.Size[T]()
	next := offsets{a * size, other * size}
	t = t[:len(t)+n]
	for i := len(t) - n; i < len(t); i++ {
		t[i] = next
		next.a, next.other = next.a+aStep*size, next.other+otherStep*size
	}
	return t
}

// even repeats the last row if their number is odd.
func (t table[T]) even() table[T] {
	if n := len(t); n%2 == 1 {
		t = t[:n+1]
		t[n] = t[n-1]
	}
	return t
}

// A product is c[row] = the sum of a[row+term] * b[term], where b and c have
// vectors, and a has elements unless it is lanewise.
type product[T isa.Float] struct {
	rows, terms          table[T] // an even number of rows, and at least one term
	vectors              int
	accumulate, lanewise bool
}

// multiply computes the product. It meanwhile fetches next into the cache.
func (p *product[T]) multiply(c, a, b, next []T) {
	ahead, step := isa.Start(b), 0
	if steps := len(p.rows) / 6 * len(p.terms); len(next) > 0 && steps > 0 {
		ahead, step = isa.Start(next), min(64, ceilDiv(len(next)*isa.Size[T](), steps))
	}
	multiplyVector(isa.Start(a), isa.Start(b), isa.Start(c), isa.Addr(&p.rows[0]), isa.Addr(&p.terms[0]),
		len(p.rows), len(p.terms), p.vectors, ahead, step, p.accumulate, p.lanewise, isa.Wide[T]())
}

// A turn is a transposition between rows in memory and the lanes of vectors, done
// count times.
type turn[T isa.Float] struct {
	lanes, width, count       int
	rowStride, rowsStep       int
	vectorStride, vectorsStep int
	ahead                     int // how far on in the rows to prefetch
}

// mustFit panics unless the slices hold all that the turn touches.
func (t *turn[T]) mustFit(rows, vectors []T) {
	_ = rows[(t.count-1)*t.rowsStep+(t.lanes-1)*t.rowStride+t.width-1]
	_ = vectors[(t.count-1)*t.vectorsStep+(t.width-1)*t.vectorStride+isa.Lanes[T]()-1]
}

// toLanes also clears the lanes that have no row.
func (t *turn[T]) toLanes(vectors, rows []T) {
	t.mustFit(rows, vectors)
	size := isa.Size[T]()
	toLanesVector(isa.Start(rows), t.rowStride*size, t.rowsStep*size, isa.Start(vectors), t.vectorStride*size, t.vectorsStep*size,
		t.lanes, t.width*size, t.count, t.ahead*size, isa.Wide[T]())
}

func (t *turn[T]) fromLanes(rows, vectors []T, accumulate bool) {
	t.mustFit(rows, vectors)
	size := isa.Size[T]()
	fromLanesVector(isa.Start(rows), t.rowStride*size, t.rowsStep*size, isa.Start(vectors), t.vectorStride*size, t.vectorsStep*size,
		t.lanes, t.width*size, t.count, t.ahead*size, accumulate, isa.Wide[T]())
}

// A transform is one of Winograd's.
type transform func(dst *byte, dstRow, dstCol, dstStep int, src *byte, srcRow, srcCol, srcStep, count int, scratch *byte, wide bool) bool

// squares is a run of squares of vectors, a step apart.
type squares[T isa.Float] struct {
	data           []T
	row, col, step int
}

// A transformer is the scratch space of the transforms. Its last vector tells
// whether all results of toTile and toKernel were finite.
type transformer[T isa.Float] []T

func transformerSize[T isa.Float]() int { return (points + 1) * isa.Lanes[T]() }

func newTransformer[T isa.Float](room []T) transformer[T] {
	clear(room[points*isa.Lanes[T]():])
	return room[:transformerSize[T]()]
}

func (t transformer[T]) apply(f transform, dst, src squares[T], count int) {
	size := isa.Size[T]()
	f(isa.Start(dst.data), dst.row*size, dst.col*size, dst.step*size,
		isa.Start(src.data), src.row*size, src.col*size, src.step*size, count, isa.Start(t), isa.Wide[T]())
}

func (t transformer[T]) finite() bool {
	return !slices.ContainsFunc(t[points*isa.Lanes[T]():], func(alarm T) bool { return alarm != 0 })
}
