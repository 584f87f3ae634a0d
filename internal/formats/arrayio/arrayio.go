// Package arrayio moves elements between a file's encoding and a tensor. A format
// only has to describe its arrays.
//
// Invariants:
//   - Elements go to pooled memory through a buffer of fixed size, or directly.
//   - No value changes, except by rounding to a float dtype that was asked for.
//   - A load that fails or is interrupted keeps nothing.
package arrayio

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/op"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// An Array describes a run of elements in a file.
type Array struct {
	Name       string
	array.Spec // its dtype is the file's, and need not be one that a tensor may have
	BigEndian  bool
	Fortran    bool // the first axis varies fastest

	// Within is the start of Name that names its dictionary, in a file that nests them.
	Within string
	// Incidental marks plain numbers, such as an epoch, that were saved beside the tensors.
	Incidental bool

	// Unreadable says why the array cannot be loaded. It is not the whole file's
	// error, so that the arrays beside it still load. Only Name is then valid.
	Unreadable error
	// Open returns a reader of exactly the elements' bytes.
	Open func() (io.Reader, error)
	// Verify, if set, proves that Open will deliver them all. It is for
	// compressed data, whose size only decompressing can tell.
	Verify func() error
	// Summed says that Verify compares any checksum too.
	Summed bool
}

// Loaded returns the spec of the tensor that the array loads as by default.
func (a *Array) Loaded() array.Spec { return array.Spec{DType: a.DType.LoadsAs(), Shape: a.Shape} }

// CheckSize returns an error unless the elements take exactly the bytes that the
// file holds for them.
func (a *Array) CheckSize(held int64) error {
	if err := a.Loaded().Check(""); err != nil {
		return errors.New("the header is wrong: " + err.Message)
	}
	switch need := a.Bytes(); {
	case need > held:
		return fmt.Errorf("the data is truncated, or the header is wrong: %v of shape %v takes %d bytes, but there are only %d", a.DType, a.Shape, need, held)
	case need < held:
		return fmt.Errorf("the header does not match the data: %v of shape %v takes %d bytes, but there are %d", a.DType, a.Shape, need, held)
	}
	return nil
}

// A Target says what to load as. Its zero value is the default device, and the
// dtype that the file's own loads as.
type Target struct {
	Op     string // for errors
	Device *pool.Device
	DType  array.DType
	// AsStored keeps halves, where there is no DType.
	AsStored bool
}

// LoadAll checks every array and only then loads them, in order. Their names must
// differ. Like an op, it panics for a lack of memory or an interrupt.
func LoadAll(arrays []Array, to Target) (map[string]*core.Tensor, error) {
	for _, a := range arrays {
		err := a.Unreadable
		if err == nil && a.Verify != nil && callctx.Dry() == nil {
			err = a.Verify()
		}
		if err != nil {
			return nil, Named(a.Name, err)
		}
	}
	loaded := make(map[string]*core.Tensor, len(arrays))
	defer func() {
		if len(loaded) < len(arrays) {
			core.FreeAll(slices.Collect(maps.Values(loaded)))
		}
	}()
	for _, a := range arrays {
		t, err := a.Load(to)
		if err != nil {
			return nil, Named(a.Name, err)
		}
		loaded[a.Name] = t
	}
	return loaded, nil
}

// Load is LoadAll for one array that is known to be readable.
func (a *Array) Load(to Target) (*core.Tensor, error) {
	r, err := a.Open()
	if err != nil {
		return nil, err
	}
	spec := array.Spec{DType: cmp.Or(to.DType, a.DType.LoadsAs()), Shape: slices.Clone(a.Shape)}
	if to.AsStored && a.DType.Valid() {
		spec.DType = cmp.Or(to.DType, a.DType)
	}
	if a.Fortran {
		slices.Reverse(spec.Shape)
	}
	d := decoder{from: a, to: spec.DType, r: r, left: spec.Len()}
	t, err := core.Produce(to.Op, to.Device, spec, d.fill)
	if err != nil || !a.Fortran || spec.Rank() < 2 {
		return t, err
	}
	// A view, as in NumPy: reordering would take a second copy.
	defer t.Free()
	axes := lists.Range(0, spec.Rank())
	slices.Reverse(axes)
	return core.Apply(op.Permute{Axes: axes}, t), nil
}

// index returns the position of the nth element in the file.
func (a *Array) index(n int) []int {
	index := make([]int, len(a.Shape))
	for i := range index {
		axis := len(index) - 1 - i
		if a.Fortran {
			axis = i
		}
		index[axis], n = n%a.Shape[axis], n/a.Shape[axis]
	}
	return index
}

// An Item is a tensor to save under a name.
type Item struct {
	Name   string
	Tensor *core.Tensor
	array.Spec
	// Fetch stands in for a nil Tensor that is too large to have beside the others. Its result is freed once written.
	Fetch func() *core.Tensor
}

// Write writes a header, and then the item's elements in row-major order, little-endian.
func (item Item) Write(w io.Writer, header []byte) error {
	if _, err := w.Write(header); err != nil {
		return err
	}
	if item.Fetch != nil {
		item.Tensor = item.Fetch()
		defer item.Tensor.Free()
	}
	var swapped []byte
	return core.Consume("Save", item.Tensor, item.DType, func(chunk []byte) error {
		if hostBigEndian {
			swapped = append(swapped[:0], chunk...)
			swap(swapped, item.DType.Size())
			chunk = swapped
		}
		_, err := w.Write(chunk)
		return err
	})
}
