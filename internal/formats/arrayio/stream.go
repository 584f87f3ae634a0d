package arrayio

import (
	"bytes"
	"errors"
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
)

// Stream returns a function that fills consecutive chunks with the array's elements, in
// the file's order, converted to a dtype.
func (a *Array) Stream(to array.DType) (fill func(chunk []byte) error, err error) {
	r, err := a.Open()
	d := &decoder{from: a, to: to, r: r, left: a.Len()}
	return d.fill, err
}

// Check returns what would stop Stream, short of the disk failing. Where only the
// elements can tell that, it reads them and keeps none.
func (a *Array) Check(to array.DType) error {
	if a.Unreadable != nil || callctx.Dry() != nil || a.Verify == nil && to.Spans(a.DType) {
		return a.Unreadable
	}
	if a.Summed && to.Spans(a.DType) {
		return a.Verify()
	}
	fill, err := a.Stream(to)
	block := array.Reinterpret[byte](make([]uint64, min(a.Len(), blockLen)))
	for left := a.Len(); left > 0 && err == nil; left -= blockLen {
		err = fill(block[:min(left, blockLen)*to.Size()])
	}
	return err
}

// Equals reports whether loading the array into t would leave each of its bits as it is.
func (a *Array) Equals(name string, t *core.Tensor) (bool, error) {
	if callctx.Dry() != nil {
		return true, nil
	}
	dtype, differs := t.MustInfo(name).DType, errors.New("differs")
	fill, err := a.Stream(dtype)
	if err != nil {
		return false, err
	}
	block := array.Reinterpret[byte](make([]uint64, min(a.Len(), blockLen)))
	err = core.Consume(name, t, dtype, func(chunk []byte) error {
		for held := range slices.Chunk(chunk, blockLen*dtype.Size()) {
			if err := fill(block[:len(held)]); err != nil {
				return err
			}
			if !bytes.Equal(held, block[:len(held)]) {
				return differs
			}
		}
		return nil
	})
	if errors.Is(err, differs) {
		return false, nil
	}
	return err == nil, err
}
