// Package outlier finds the operands that Winograd's F(4×4, 3×3) must not be given.
//
// Its transforms mix all of a tile's 6×6 inputs, and all of a kernel's taps, so the
// rounding of a large one reaches results that never read it. The rules here depend
// only on ratios, and not on how the work is cut into tasks.
//
// It needs AVX2, as its callers do.
package outlier

import (
	"image"
	"math"
	"slices"
	"unsafe"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
)

//go:generate go run ../asmgen
//go:generate go run ../asmgen -avx512

// How many times larger than the rest a value may be, as powers of two.
const (
	gapDoublings     = 9  // than the largest that some result of its tile reads, with nothing between
	weightDoublings  = 10 // than a large weight
	productDoublings = 14 // than a small sum of such products
)

const tileSide = 4

// A size is the leading 32 bits of a magnitude, which order as magnitudes do.
type size = uint32

// sizeBits returns which bits of 8 bytes make up sizes, and what doubling adds to one.
func sizeBits[T isa.Float]() (keep uint64, doubling size) {
	if isa.Wide[T]() {
		return 0x7fffffff_00000000, 1 << 20
	}
	return 0x7fffffff_7fffffff, 1 << 23
}

func sizeOf[T isa.Float](v T) size {
	if isa.Wide[T]() {
		return size(math.Float64bits(float64(v))>>32) & math.MaxInt32
	}
	return math.Float32bits(float32(v)) & math.MaxInt32
}

func valueOf[T isa.Float](s size) float64 {
	if isa.Wide[T]() {
		return math.Float64frombits(uint64(s) << 32)
	}
	return float64(math.Float32frombits(s))
}

func raiseByPixel[T isa.Float](dst []size, src []T, channels, stride int) {
	_ = src[(len(dst)-1)*stride+channels-1]
	keep, _ := sizeBits[T]()
	raiseByPixelVector(isa.Start(dst), isa.Start(src), channels*isa.Size[T](), len(dst), stride*isa.Size[T](), keep)
}

// Raise raises each element of dst, which starts as zeros, to about the magnitude of src's.
func Raise[T isa.Float](dst, src []T) {
	keep, _ := sizeBits[T]()
	raiseVector(isa.Start(dst), isa.Start(src[:len(dst)]), len(dst)*isa.Size[T](), keep)
}

// Largest returns the greatest magnitude in x, to six digits, or NaN.
func Largest[T isa.Float](x []T) float64 {
	var top [1]size
	raiseByPixel(top[:], x, len(x), 0)
	return valueOf[T](top[0])
}

// Ceiling returns a magnitude under which the windows of one image have no outliers or
// blanks. It spares most data the finding of Sizes, by reading just one pixel of each 3×3.
// Pixels and rows are the given strides apart, and those outside of known are padding.
func Ceiling[T isa.Float](src []T, channels, pixelStride, rowStride int, known image.Rectangle, rows, cols int) float64 {
	if known.Empty() || max(known.Min.X, known.Min.Y) > 2 || known.Max.X < cols || known.Max.Y < rows {
		return 0 // some result reads only padding
	}
	least := size(math.MaxUint32)
	take := func(row, col, count int) {
		var found [16]size
		raiseByPixel(found[:count], src[row*rowStride+col*pixelStride:], channels, 3*pixelStride)
		least = min(least, slices.Min(found[:count]))
	}
	for top := 0; top < rows; top += 3 {
		row := min(top+2, known.Max.Y-1)
		for col := 2; col < known.Max.X; col += 3 * 16 {
			take(row, col, min(16, (known.Max.X-col+2)/3))
		}
		if known.Max.X/3*3 < cols {
			take(row, known.Max.X-1, 1)
		}
	}
	return valueOf[T](least) * (1 << (gapDoublings - 1)) // sizes are rounded
}

// Sizes holds, for each pixel of the windows of some tiles, its largest magnitude in any
// channel. One channel alone says little, since a ReLU leaves it zeros and slivers.
type Sizes[T isa.Float] struct {
	pixels     []size
	rows, cols int // of each image
}

// NewSizes returns zeros. It uses an element of room for each pixel.
func NewSizes[T isa.Float](room []T, images, rows, cols int) Sizes[T] {
	n := images * rows * cols
	pixels := unsafe.Slice((*size)(unsafe.Pointer(isa.Start(room[:n]))), n)
	clear(pixels)
	return Sizes[T]{pixels, rows, cols}
}

// Add takes in some channels of every pixel. Pixels are stride apart.
func (s Sizes[T]) Add(src []T, channels, stride int) { raiseByPixel(s.pixels, src, channels, stride) }

// Blanks marks the results of a tile that read only zeros.
type Blanks uint16

// Has reports whether a result is marked. Its row and column may count on through tiles.
func (b Blanks) Has(row, col int) bool { return b>>(row%tileSide*tileSide+col%tileSide)&1 != 0 }

// Examine uses up the sizes, and reports whether the tiles are free of outliers. Only
// the first rows×cols results of each image are wanted.
//
// Beside a result that reads only zeros, any value is an outlier. Those are too common
// to give up on, so it marks them in each tile's blanks, for the caller to clear.
func (s Sizes[T]) Examine(rows, cols int, all *Sample[T], blanks []Blanks) bool {
	for _, step := range [...]int{1, 1, s.cols, s.cols} { // which leaves the largest of each 3×3
		raiseVector(isa.Start(s.pixels), isa.Start(s.pixels[step:]), 4*(len(s.pixels)-step), math.MaxUint64)
	}
	_, doubling := sizeBits[T]()
	for rest := s.pixels; len(rest) > 0; rest = rest[s.rows*s.cols:] {
		for top := 0; top < rows; top += tileSide {
			for left := 0; left < cols; left += tileSide {
				tile := rest[top*s.cols+left:]
				a, b, c, d := (*[4]size)(tile), (*[4]size)(tile[s.cols:]), (*[4]size)(tile[2*s.cols:]), (*[4]size)(tile[3*s.cols:])
				most, least := max(a[0], a[3], d[0], d[3]), min(leastOf(a), leastOf(b), leastOf(c), leastOf(d))
				if blanks[0] = 0; most > 0 && (least == 0 || most-least > gapDoublings*doubling) {
					least, blanks[0] = s.leastWanted(tile, min(tileSide, rows-top), min(tileSide, cols-left))
					if all.apart(least, most) {
						return false
					}
				}
				blanks = blanks[1:]
			}
		}
	}
	return true
}

func leastOf(row *[4]size) size { return min(min(row[0], row[1]), min(row[2], row[3])) }

// leastWanted passes over zeros, and marks them.
func (s Sizes[T]) leastWanted(tile []size, rows, cols int) (least size, blanks Blanks) {
	least = math.MaxUint32
	for row := range rows {
		for col, read := range tile[row*s.cols:][:cols] {
			if read == 0 {
				blanks |= 1 << (row*tileSide + col)
			} else {
				least = min(least, read)
			}
		}
	}
	return least, blanks
}
