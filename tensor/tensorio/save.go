package tensorio

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"unicode/utf8"

	"github.com/gox-notebook/gox/internal/atomicfile"
	"github.com/gox-notebook/gox/internal/core"
	"github.com/gox-notebook/gox/internal/formats"
	"github.com/gox-notebook/gox/internal/formats/npy"
	"github.com/gox-notebook/gox/internal/formats/params"
	"github.com/gox-notebook/gox/internal/formats/picture"
	"github.com/gox-notebook/gox/internal/formats/safetensors"
	"github.com/gox-notebook/gox/internal/formats/stored"
	"github.com/gox-notebook/gox/internal/formats/table"
	"github.com/gox-notebook/gox/tensor"
)

// Save writes x's elements to a file whose name ends in .npy, .csv, .tsv, .png,
// .jpg or .jpeg, and then optionally in .gz.
//
// A table has at most two axes. An image is [height, width] or [channels,
// height, width], with floats from 0 to 1 or integers from 0 to 255; Int32 makes
// a 16-bit PNG.
func Save(path string, x *tensor.Tensor, options ...Option) error {
	return attempt("save", path, func() error {
		name := formats.ParseName(path)
		switch {
		case name.Format == "":
			return errors.New("the name must end in .npy, .csv, .tsv, .png or .jpg, and then optionally in .gz")
		case name.Format.Named():
			return fmt.Errorf("a %s file holds named arrays; use SaveAll, or a .npy file", name.Format)
		}
		item, err := newItem("", x)
		if err != nil {
			return err
		}
		return write(path, name, options, func(w io.Writer, s *settings) error {
			switch name.Format {
			case formats.Table:
				if s.table.Delimiter == 0 && name.Extension == ".tsv" {
					s.table.Delimiter = '\t'
				}
				return table.Write(w, item, s.table)
			case formats.PNG:
				return picture.PNG.Write(w, item, 0)
			case formats.JPEG:
				return picture.JPEG.Write(w, item, s.quality)
			}
			return npy.Write(w, item)
		})
	})
}

// SaveAll writes named tensors to a file whose name ends in .npz, .safetensors
// or .params, and then optionally in .gz.
func SaveAll(path string, all map[string]*tensor.Tensor, options ...Option) error {
	return attempt("save", path, func() error {
		name := formats.ParseName(path)
		if !name.Format.Named() {
			return errors.New("the name must end in .npz, .safetensors or .params, and then optionally in .gz")
		}
		var items []stored.Item
		for _, key := range slices.Sorted(maps.Keys(all)) {
			item, err := newItem(key, all[key])
			if err != nil {
				return stored.Named(key, err)
			}
			items = append(items, item)
		}
		return write(path, name, options, func(w io.Writer, s *settings) error {
			switch name.Format {
			case formats.NPZ:
				return npy.WriteArchive(w, items, s.compress)
			case formats.Params:
				return params.Write(w, items)
			}
			return safetensors.Write(w, items, s.metadata)
		})
	})
}

func newItem(name string, x *tensor.Tensor) (stored.Item, error) {
	item := stored.Item{Name: name, Tensor: (*core.Tensor)(x)}
	if !utf8.ValidString(name) {
		return item, errors.New("its name is not UTF-8")
	}
	err := tensor.Try(func() { item.Spec = item.Tensor.MustInfo("Save").Spec })
	return item, err
}

// write replaces the file with what encode writes, through gzip if its name says so.
func write(path string, name formats.Name, options []Option, encode func(io.Writer, *settings) error) error {
	s, err := settle(options, saving, name.Format)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, func(file *os.File) error {
		buffered := bufio.NewWriterSize(file, 64<<10)
		w, finish := io.Writer(buffered), func() error { return nil }
		if name.Gzip {
			packer := gzip.NewWriter(buffered)
			w, finish = packer, packer.Close
		}
		if err := encode(w, s); err != nil {
			return err
		}
		return errors.Join(finish(), buffered.Flush())
	})
}
