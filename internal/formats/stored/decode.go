package stored

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"unsafe"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
)

var hostBigEndian = binary.NativeEndian.Uint16([]byte{0, 1}) == 1

// blockLen is how many elements are converted at a time.
const blockLen = 16 << 10

// A decoder fills a tensor's chunks from a file.
type decoder struct {
	from       *Array
	to         array.DType
	r          io.Reader
	done, left int // elements

	raw      []uint64 // of this type for its alignment
	integers []int64
	floats   []float64
}

func (d *decoder) fill(chunk []byte) error {
	if d.from.Type == TypeOf(d.to) {
		return d.read(chunk)
	}
	if d.raw == nil {
		d.raw = make([]uint64, min(d.left, blockLen))
		if d.from.Type.DType().IsFloat() {
			d.floats = make([]float64, len(d.raw))
		} else {
			d.integers = make([]int64, len(d.raw))
		}
	}
	for size := d.to.Size(); len(chunk) > 0; {
		n, first := min(len(chunk)/size, blockLen), d.done
		raw := view[byte](d.raw)[:n*d.from.Type.Size()]
		if err := d.read(raw); err != nil {
			return err
		}
		if bad, value := d.convert(chunk[:n*size], raw, n); bad >= 0 {
			return fmt.Errorf("element %v is %s, which %v cannot hold", d.from.index(first+bad), value, d.to)
		}
		chunk = chunk[n*size:]
	}
	return nil
}

// read reads whole elements, and puts them in the host's byte order.
func (d *decoder) read(raw []byte) error {
	size := d.from.Type.Size()
	_, err := io.ReadFull(d.r, raw)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the data ended early: the file was cut short while it was being read")
	}
	d.done, d.left = d.done+len(raw)/size, d.left-len(raw)/size
	if err == nil && d.left == 0 {
		_, err = io.Copy(io.Discard, d.r) // an archive reports a bad checksum at the end
	}
	if d.from.BigEndian != hostBigEndian {
		swap(raw, size)
	}
	return err
}

// convert returns the place and text of the first value that does not fit, or -1.
func (d *decoder) convert(out, raw []byte, n int) (bad int, value string) {
	if d.floats != nil {
		floats := d.floats[:n]
		widenFloats(floats, raw, d.from.Type)
		if d.to != array.Float64 && (d.to != array.Float32 || d.from.Type == Float64) {
			for i, v := range floats {
				if !Holds(d.to, v) {
					return i, fmt.Sprint(v)
				}
			}
		}
		Store(out, d.to, floats)
		return -1, ""
	}
	if d.from.Type == Uint64 {
		if d.to.IsFloat() {
			Store(out, d.to, view[uint64](raw))
			return -1, ""
		}
		for i, v := range view[uint64](raw) {
			if v > math.MaxInt64 {
				return i, fmt.Sprint(v)
			}
		}
	}
	integers := d.integers[:n]
	widenIntegers(integers, raw, d.from.Type)
	if d.to < d.from.Type.DType() {
		for i, v := range integers {
			if !d.to.HoldsIntegers(v, v) {
				return i, fmt.Sprint(v)
			}
		}
	}
	Store(out, d.to, integers)
	return -1, ""
}

func widenIntegers(out []int64, raw []byte, from Type) {
	switch from {
	case Bool:
		for i, b := range raw {
			out[i] = int64(min(b, 1))
		}
	case Uint8:
		cast(out, raw)
	case Uint16:
		cast(out, view[uint16](raw))
	case Uint32:
		cast(out, view[uint32](raw))
	case Int8:
		cast(out, view[int8](raw))
	case Int16:
		cast(out, view[int16](raw))
	case Int32:
		cast(out, view[int32](raw))
	case Int64, Uint64:
		copy(out, view[int64](raw))
	}
}

func widenFloats(out []float64, raw []byte, from Type) {
	switch from {
	case Float8E4M3:
		table := eighths()
		for i, b := range raw {
			out[i] = float64(table[b])
		}
	case Float8E5M2: // the upper byte of a float16
		table := halves()
		for i, b := range raw {
			out[i] = float64(table[int(b)<<8])
		}
	case Float16:
		table := halves()
		for i, b := range view[uint16](raw) {
			out[i] = float64(table[b])
		}
	case BFloat16: // the upper half of a float32
		for i, b := range view[uint16](raw) {
			out[i] = float64(math.Float32frombits(uint32(b) << 16))
		}
	case Float32:
		cast(out, view[float32](raw))
	case Float64:
		copy(out, view[float64](raw))
	}
}

type number interface {
	array.Number | int8 | int16 | uint16 | uint32 | uint64
}

// Store writes values, which must fit dtype, to the start of a tensor's chunk.
func Store[T number](chunk []byte, dtype array.DType, values []T) {
	switch dtype {
	case array.Bool, array.Uint8:
		cast(chunk, values)
	case array.Int32:
		cast(core.Elements[int32](chunk), values)
	case array.Int64:
		cast(core.Elements[int64](chunk), values)
	case array.Float32:
		cast(core.Elements[float32](chunk), values)
	case array.Float64:
		cast(core.Elements[float64](chunk), values)
	}
}

func cast[To, From number](out []To, in []From) {
	out = out[:len(in)]
	for i, v := range in {
		out[i] = To(v)
	}
}

// view returns suitably aligned memory as elements of another type.
func view[To, From number](in []From) []To {
	n := len(in) * int(unsafe.Sizeof(From(0))) / int(unsafe.Sizeof(To(0)))
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(in))), n)
}

// swap reverses the bytes of each element.
func swap(raw []byte, size int) {
	switch size {
	case 2:
		words := view[uint16](raw)
		for i, w := range words {
			words[i] = bits.ReverseBytes16(w)
		}
	case 4:
		words := view[uint32](raw)
		for i, w := range words {
			words[i] = bits.ReverseBytes32(w)
		}
	case 8:
		words := view[uint64](raw)
		for i, w := range words {
			words[i] = bits.ReverseBytes64(w)
		}
	}
}
