// Package content turns tensors into the content of a file, for packages tensorio and symbol.
package content

import (
	"bufio"
	"compress/gzip"
	"errors"
	"io"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/formats"
	"github.com/gox-notebook/gox/internal/formats/npy"
	"github.com/gox-notebook/gox/internal/formats/params"
	"github.com/gox-notebook/gox/internal/formats/safetensors"
	"github.com/gox-notebook/gox/internal/formats/stored"
	"github.com/gox-notebook/gox/tensor"
)

// Item checks a tensor and its name.
func Item(name string, x *tensor.Tensor) (stored.Item, error) {
	item := stored.Item{Name: name, Tensor: (*core.Tensor)(x)}
	if !utf8.ValidString(name) {
		return item, errors.New("its name is not UTF-8")
	}
	err := tensor.Try(func() { item.Spec = item.Tensor.MustInfo("Save").Spec })
	return item, err
}

// Pack buffers what encode writes, and sends it through gzip if the name says so.
// It returns an op's panic as an error.
func Pack(name formats.Name, encode func(io.Writer) error) func(io.Writer) error {
	return func(file io.Writer) (err error) {
		buffered := bufio.NewWriterSize(file, 64<<10)
		w, finish := io.Writer(buffered), func() error { return nil }
		if name.Gzip {
			packer := gzip.NewWriter(buffered)
			w, finish = packer, packer.Close
		}
		if failure := tensor.Try(func() { err = encode(w) }); failure != nil {
			return failure
		}
		if err != nil {
			return err
		}
		return errors.Join(finish(), buffered.Flush())
	}
}

// An Archive is a file of named tensors.
type Archive struct {
	Compress bool              // for .npz
	Metadata map[string]string // for .safetensors

	format formats.Format
	items  []stored.Item
}

// NewArchive checks the file's name and the tensors.
func NewArchive(name formats.Name, all map[string]*tensor.Tensor) (*Archive, error) {
	if !name.Format.Named() {
		return nil, errors.New("the name must end in .npz, .safetensors or .params, and then optionally in .gz")
	}
	a := &Archive{format: name.Format}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		item, err := Item(key, all[key])
		if err != nil {
			return nil, stored.Named(key, err)
		}
		a.items = append(a.items, item)
	}
	return a, nil
}

// Encode is for Pack.
func (a *Archive) Encode(w io.Writer) error {
	switch a.format {
	case formats.NPZ:
		return npy.WriteArchive(w, a.items, a.Compress)
	case formats.Params:
		return params.Write(w, a.items)
	}
	return safetensors.Write(w, a.items, a.Metadata)
}
