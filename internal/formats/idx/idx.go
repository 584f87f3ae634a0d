// Package idx reads the IDX files of MNIST and its relatives: two zero bytes, a
// type, a rank, then the shape and the elements, all big-endian.
package idx

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/formats/arrayio"
	"github.com/gox-notebook/gox/internal/formats/input"
)

const magicBytes = 4

// Matches reports whether a file starts as an IDX file does.
func Matches(head []byte) bool {
	return len(head) >= magicBytes && head[0] == 0 && head[1] == 0 && array.IDX.DType(string(head[2:3])) != 0
}

// Describe reads the header of a file that Matches.
func Describe(f *input.File) ([]arrayio.Array, error) {
	head, err := f.Head(magicBytes + 4*255)
	if err != nil {
		return nil, err
	}
	shape := make([]int, head[3])
	start := int64(magicBytes + 4*len(shape))
	if start > f.Size() {
		return nil, fmt.Errorf("the file is truncated: it ends within its header, after %d bytes", f.Size())
	}
	for i := range shape {
		shape[i] = int(binary.BigEndian.Uint32(head[magicBytes+4*i:]))
	}
	a := arrayio.Array{BigEndian: true, Open: func() (io.Reader, error) { return f.From(start), nil }}
	a.DType, a.Shape = array.IDX.DType(string(head[2:3])), shape
	return []arrayio.Array{a}, a.CheckSize(f.Size() - start)
}
