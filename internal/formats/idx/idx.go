// Package idx reads the IDX files of MNIST and its relatives: two zero bytes, a
// type, a rank, then the shape and the elements, all big-endian.
package idx

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/gox-notebook/gox/internal/formats/input"
	"github.com/gox-notebook/gox/internal/formats/stored"
)

const magicBytes = 4

var types = map[byte]stored.Type{
	0x08: stored.Uint8, 0x09: stored.Int8, 0x0b: stored.Int16, 0x0c: stored.Int32, 0x0d: stored.Float32, 0x0e: stored.Float64,
}

// Matches reports whether a file starts as an IDX file does.
func Matches(head []byte) bool {
	return len(head) >= magicBytes && head[0] == 0 && head[1] == 0 && types[head[2]] != 0
}

// Describe reads the header.
func Describe(f *input.File) (stored.Array, error) {
	head, err := f.Head(magicBytes + 4*255)
	if err != nil {
		return stored.Array{}, err
	}
	if !Matches(head) {
		return stored.Array{}, errors.New("it does not start as an IDX file does")
	}
	shape := make([]int, head[3])
	start := int64(magicBytes + 4*len(shape))
	if start > f.Size() {
		return stored.Array{}, fmt.Errorf("the file is truncated: it ends within its header, after %d bytes", f.Size())
	}
	for i := range shape {
		shape[i] = int(binary.BigEndian.Uint32(head[magicBytes+4*i:]))
	}
	a := stored.Array{Type: types[head[2]], Shape: shape, BigEndian: true, Open: func() (io.Reader, error) { return f.From(start), nil }}
	return a, a.CheckSize(f.Size() - start)
}
