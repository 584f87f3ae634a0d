// Package params reads and writes MXNet's .params files: a count, the arrays, each
// with a header in one of four layouts, and then their names. All is little-endian.
package params

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/formats/arrayio"
	"github.com/gox-notebook/gox/internal/formats/input"
)

// Magic is how a file starts.
const Magic = "\x12\x01\x00\x00\x00\x00\x00\x00"

// An array starts with one of these, or in the oldest layout with its rank.
const (
	version1 = 0xF993FAC8 + iota
	version2 // adds a storage type
	version3 // has NumPy's shapes, where rank 0 is a single number
)

const (
	maxArrays    = 1 << 20
	maxNameBytes = 1 << 16
)

// Matches tells Magic from the length of a safetensors header, which a brace follows.
func Matches(head []byte) bool {
	return strings.HasPrefix(string(head), Magic) && !strings.HasPrefix(string(head), Magic+"{")
}

// A cursor reads zeros after its first error.
type cursor struct {
	file *input.File
	at   int64
	err  error
}

func (c *cursor) fail(format string, args ...any) {
	if c.err == nil {
		c.err = fmt.Errorf(format, args...)
	}
}

// skip returns where the bytes start.
func (c *cursor) skip(n int64) int64 {
	if left := c.file.Size() - c.at; n > left {
		c.fail("the file is truncated: at byte %d it needs %d more, and has %d", c.at, n, left)
		return c.at
	}
	c.at += n
	return c.at - n
}

func (c *cursor) bytes(n int) []byte {
	data := make([]byte, n)
	if start := c.skip(int64(n)); c.err == nil {
		_, c.err = io.ReadFull(c.file.From(start), data)
	}
	return data
}

func (c *cursor) uint32() uint32 { return binary.LittleEndian.Uint32(c.bytes(4)) }
func (c *cursor) uint64() uint64 { return binary.LittleEndian.Uint64(c.bytes(8)) }

// Describe reads the headers. The arrays of a file without names are named by
// their positions, from "0".
func Describe(f *input.File) ([]arrayio.Array, error) {
	c := &cursor{file: f}
	if string(c.bytes(len(Magic))) != Magic {
		c.fail("it does not start as an MXNet .params file does")
	}
	c.uint64() // reserved
	count := c.uint64()
	if count > maxArrays {
		c.fail("it claims %d arrays, and the limit is %d", count, maxArrays)
	}
	if c.err != nil {
		return nil, c.err
	}
	var arrays []arrayio.Array
	for i := range int(count) {
		if arrays = append(arrays, c.array(strconv.Itoa(i))); c.err != nil {
			return nil, fmt.Errorf("array %d of %d: %w", i+1, count, c.err)
		}
	}
	c.names(arrays)
	if c.at != f.Size() {
		c.fail("there are %d bytes after its end", f.Size()-c.at)
	}
	return arrays, c.err
}

func (c *cursor) array(name string) arrayio.Array {
	a := arrayio.Array{Name: name}
	layout := c.uint32()
	rank, size := int32(layout), func() int { return int(c.uint32()) }
	if layout >= version1 && layout <= version3 {
		if layout != version1 {
			c.storageType()
		}
		rank, size = int32(c.uint32()), func() int { return int(c.uint64()) }
	}
	if rank == 0 && layout != version3 || rank == -1 && layout == version3 {
		a.Unreadable = errors.New("it was saved before it had a shape or values")
		return a
	}
	if rank < 0 || rank > array.MaxRank {
		c.fail("its header is wrong: it claims %d axes", rank)
		return a
	}
	for range rank {
		a.Shape = append(a.Shape, size())
	}
	c.skip(8) // the device that it was saved from
	code := c.uint32()
	if a.DType = array.MXNet.DType(fmt.Sprint(code)); a.DType == 0 {
		c.fail("its header is wrong: %d is not a dtype", code)
		return a
	}
	if err := a.Loaded().Check(""); err != nil {
		c.fail("its header is wrong: %s", err.Message)
		return a
	}
	file, bytes, start := c.file, a.Bytes(), c.skip(a.Bytes())
	a.Open = func() (io.Reader, error) { return io.NewSectionReader(file, start, bytes), nil }
	return a
}

func (c *cursor) storageType() {
	switch kind := c.uint32(); kind {
	case 0:
	case 1, 2:
		c.fail("it is sparse (%s), and only dense arrays load; save it after tostype('default')", [...]string{1: "row_sparse", 2: "csr"}[kind])
	default:
		c.fail("its header is wrong: %d is not a storage type", kind)
	}
}

func (c *cursor) names(arrays []arrayio.Array) {
	count := c.uint64()
	if count != 0 && count != uint64(len(arrays)) {
		c.fail("it has %d names for %d arrays", count, len(arrays))
	}
	seen := map[string]bool{}
	for i := 0; c.err == nil && i < int(count); i++ {
		length := c.uint64()
		if length > maxNameBytes {
			c.fail("a name claims %d bytes, and the limit is %d", length, maxNameBytes)
			return
		}
		name := string(c.bytes(int(length)))
		if seen[name] {
			c.fail("two arrays are named %.60q", name)
		}
		arrays[i].Name, seen[name] = name, true
	}
}

// Write writes a file in the layout of MXNet 1.x. That has no array without axes
// or without elements, so those are written as MXNet does for NumPy's shapes.
func Write(w io.Writer, items []arrayio.Item) error {
	le := binary.LittleEndian
	names := le.AppendUint64(nil, uint64(len(items)))
	for _, item := range items {
		if len(item.Name) > maxNameBytes {
			return fmt.Errorf("the name %.60q has %d bytes, and the limit is %d", item.Name, len(item.Name), maxNameBytes)
		}
		names = append(le.AppendUint64(names, uint64(len(item.Name))), item.Name...)
	}
	if _, err := w.Write(le.AppendUint64(le.AppendUint64([]byte(Magic), 0), uint64(len(items)))); err != nil {
		return err
	}
	for _, item := range items {
		layout := uint32(version2)
		if item.Rank() == 0 || item.Len() == 0 {
			layout = version3
		}
		header := le.AppendUint32(le.AppendUint32(le.AppendUint32(nil, layout), 0), uint32(item.Rank()))
		for _, n := range item.Shape {
			header = le.AppendUint64(header, uint64(n))
		}
		header = le.AppendUint32(le.AppendUint32(header, 1), 0) // cpu(0)
		code, _ := strconv.Atoi(item.DType.Name(array.MXNet))
		if err := item.Write(w, le.AppendUint32(header, uint32(code))); err != nil {
			return err
		}
	}
	_, err := w.Write(names)
	return err
}
