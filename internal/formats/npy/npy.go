// Package npy reads and writes NumPy's .npy files, and .npz archives of them.
//
// Invariant: an array that is described as readable has a header that matches
// the size of its data. Pickled data is never interpreted.
package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/formats/arrayio"
	"github.com/gox-notebook/gox/internal/formats/input"
)

// Magic starts every .npy file.
const Magic = "\x93NUMPY"

const (
	maxHeaderBytes = 1 << 20
	alignment      = 64
)

// refused says what each other kind of dtype is, and what to do about it.
var refused = map[byte]string{
	'c': "complex numbers; save the real and imaginary parts as arrays of their own",
	'f': "floats wider than float64; convert them with astype(float)",
	'O': "pickled Python objects; convert them with astype(float)",
	'S': "text", 'a': "text", 'U': "text",
	'M': "dates; convert them with astype('int64')",
	'm': "durations; convert them with astype('int64')",
	'V': "raw bytes",
}

// An unsupportedError is about a sound file whose elements no tensor can have.
type unsupportedError string

func (e unsupportedError) Error() string { return string(e) }

// Describe reads the header of a .npy file.
func Describe(f *input.File) ([]arrayio.Array, error) {
	a, start, err := readHeader(f.From(0), f.Size())
	a.Open = func() (io.Reader, error) { return f.From(start), nil }
	return []arrayio.Array{a}, err
}

// readHeader reads up to the elements, and returns their offset.
func readHeader(r io.Reader, size int64) (a arrayio.Array, start int64, err error) {
	next := func(n int64) []byte {
		if start += n; err == nil && start > size {
			err = fmt.Errorf("the file is truncated: it ends within its header, after %d bytes", size)
		}
		if err != nil {
			return nil
		}
		field := make([]byte, n)
		_, err = io.ReadFull(r, field)
		return field
	}
	lead := next(int64(len(Magic)) + 2)
	if err != nil {
		return a, 0, err
	}
	if string(lead[:len(Magic)]) != Magic {
		return a, 0, errors.New("it does not start as a .npy file does")
	}
	major, minor := lead[len(Magic)], lead[len(Magic)+1]
	if major < 1 || major > 3 || minor != 0 {
		return a, 0, fmt.Errorf("got .npy version %d.%d, want 1.0, 2.0 or 3.0", major, minor)
	}
	var field [4]byte
	copy(field[:], next(2*int64(min(major, 2))))
	length := int64(binary.LittleEndian.Uint32(field[:]))
	if length > maxHeaderBytes {
		return a, 0, fmt.Errorf("the header claims to be %d bytes long, and the limit is %d", length, maxHeaderBytes)
	}
	text := next(length)
	if err != nil {
		return a, 0, err
	}
	if a, err = parseHeader(string(text)); err != nil {
		return a, 0, err
	}
	return a, start, a.CheckSize(size - start)
}

// parseDescr reads a dtype such as "<f4".
func parseDescr(descr string) (dtype array.DType, bigEndian bool, err error) {
	code := descr
	if code != "" && strings.Contains("<>|=", code[:1]) {
		code = code[1:]
	}
	if dtype = array.NPY.DType(code); dtype != 0 {
		return dtype, descr[0] == '>', nil
	}
	if code != "" && refused[code[0]] != "" {
		return 0, false, unsupportedError(fmt.Sprintf("a tensor cannot have dtype %.40q, which is %s", descr, refused[code[0]]))
	}
	return 0, false, unsupportedError(fmt.Sprintf("dtype %.40q is unknown", descr))
}

// Write writes a .npy file of version 1.0, which fits any tensor's header.
func Write(w io.Writer, item arrayio.Item) error {
	order := "<"
	if item.DType.Size() == 1 {
		order = "|"
	}
	shape := strings.ReplaceAll(strings.Trim(fmt.Sprint(item.Shape), "[]"), " ", ", ")
	if item.Rank() == 1 {
		shape += ","
	}
	text := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s), }", order, item.DType.Name(array.NPY), shape)
	const lead = len(Magic) + 4
	text += strings.Repeat(" ", -(lead+len(text)+1)&(alignment-1)) + "\n"
	header := binary.LittleEndian.AppendUint16([]byte(Magic+"\x01\x00"), uint16(len(text)))
	return item.Write(w, append(header, text...))
}
