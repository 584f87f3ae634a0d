package winograd

import (
	"image"
	"math"
	"math/bits"
	"slices"

	"github.com/gox-notebook/gox/internal/compute/cpu/isa"
	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

// How many times larger than the rest a value may be, as powers of two.
const (
	gapDoublings     = 9  // than the largest that some result of its tile reads, with nothing between
	weightDoublings  = 10 // than a large weight
	productDoublings = 14 // than a small sum of such products
)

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

// Largest returns the greatest magnitude in x, to six digits, or NaN.
func Largest[T isa.Float](x []T) float64 {
	var top [1]size
	raiseByPixel(top[:], x, len(x), 0)
	return valueOf[T](top[0])
}

// ceiling returns a magnitude under which the windows of one image have no outliers or
// blanks. It spares most data the finding of sizes, by reading just one pixel of each 3×3.
// Pixels and rows are the given strides apart, and those outside of known are padding.
func ceiling[T isa.Float](src []T, channels, pixelStride, rowStride int, known image.Rectangle, rows, cols int) float64 {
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

// Blanks marks the results of a tile that read only zeros.
type Blanks uint16

// ClearBlanks rids one row of pixels, through a row of tiles, of the rounding errors
// where they read only zeros.
func ClearBlanks[T isa.Float](pixels []T, width int, tiles []Blanks, row int) {
	for tile, blanks := range tiles {
		for marked := blanks >> (row * Tile) % (1 << Tile); marked != 0; marked &= marked - 1 {
			pixel := pixels[(tile*Tile+bits.TrailingZeros16(uint16(marked)))*width:][:width]
			vec.Sub(pixel, pixel, pixel) // which keeps a NaN
		}
	}
}

// examine uses up the sizes, and reports whether the tiles are free of outliers.
//
// Beside a result that reads only zeros, any value is an outlier. Those are too common
// to give up on, so it marks them in each tile's blanks, for the caller to clear.
func (w *Watch[T]) examine(sizes []size, all *Sample[T], blanks []Blanks) bool {
	rows, cols, width := w.ResultRows, w.ResultCols, w.Row/w.Col
	for _, step := range [...]int{1, 1, width, width} { // which leaves the largest of each 3×3
		raiseVector(isa.Start(sizes), isa.Start(sizes[step:]), 4*(len(sizes)-step), math.MaxUint64)
	}
	_, doubling := sizeBits[T]()
	for rest := sizes; len(rest) > 0; rest = rest[w.Image/w.Col:] {
		for top := 0; top < rows; top += Tile {
			for left := 0; left < cols; left += Tile {
				tile := rest[top*width+left:]
				a, b, c, d := (*[4]size)(tile), (*[4]size)(tile[width:]), (*[4]size)(tile[2*width:]), (*[4]size)(tile[3*width:])
				most, least := max(a[0], a[3], d[0], d[3]), min(leastOf(a), leastOf(b), leastOf(c), leastOf(d))
				if blanks[0] = 0; most > 0 && (least == 0 || most-least > gapDoublings*doubling) {
					least, blanks[0] = leastWanted(tile, width, min(Tile, rows-top), min(Tile, cols-left))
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
func leastWanted(tile []size, width, rows, cols int) (least size, blanks Blanks) {
	least = math.MaxUint32
	for row := range rows {
		for col, read := range tile[row*width:][:cols] {
			if read == 0 {
				blanks |= 1 << (row*Tile + col)
			} else {
				least = min(least, read)
			}
		}
	}
	return least, blanks
}
