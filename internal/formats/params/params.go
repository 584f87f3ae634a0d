// Package params reads and writes MXNet's .params files: a count, the arrays, each
// with a header in one of four layouts, and then their names. All is little-endian.
package params

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/formats/input"
	"github.com/gox-notebook/gox/internal/formats/stored"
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

// types is indexed by MXNet's code.
var types = []stored.Type{
	stored.Float32, stored.Float64, stored.Float16, stored.Uint8, stored.Int32, stored.Int8, stored.Int64,
	stored.Bool, stored.Int16, stored.Uint16, stored.Uint32, stored.Uint64, stored.BFloat16,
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
func Describe(f *input.File) ([]stored.Array, error) {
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
	var arrays []stored.Array
	for i := range int(count) {
		if arrays = append(arrays, c.array(strconv.Itoa(i))); c.err != nil {
			return nil, fmt.Errorf("array %d of %d: %w", i+1, count, c.err)
		}
	}
	c.names(arrays)
	if c.at != f.Size() {
		c.fail("there are %d bytes after its end", f.Size()-c.at)
	}
	if c.err != nil {
		return nil, c.err
	}
	return arrays, nil
}

func (c *cursor) array(name string) stored.Array {
	a := stored.Array{Name: name}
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
	if code >= uint32(len(types)) {
		c.fail("its header is wrong: %d is not a dtype", code)
		return a
	}
	a.Type = types[code]
	if err := a.Spec().Check(""); err != nil {
		c.fail("its header is wrong: %s", err.Message)
		return a
	}
	bytes := int64(array.Product(a.Shape)) * int64(a.Type.Size())
	file, start := c.file, c.skip(bytes)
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

func (c *cursor) names(arrays []stored.Array) {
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
func Write(w io.Writer, items []stored.Item) error {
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
		header = le.AppendUint32(header, uint32(slices.Index(types, stored.TypeOf(item.DType))))
		if _, err := w.Write(header); err != nil {
			return err
		}
		if err := item.Write(w); err != nil {
			return err
		}
	}
	_, err := w.Write(names)
	return err
}
