package tensorio

import (
	"errors"
	"fmt"
	"io"

	"github.com/gox-notebook/gox/internal/base/atomicfile"
	"github.com/gox-notebook/gox/internal/formats"
	"github.com/gox-notebook/gox/internal/formats/npy"
	"github.com/gox-notebook/gox/internal/formats/picture"
	"github.com/gox-notebook/gox/internal/formats/table"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/content"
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
		item, err := content.Item("", x)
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
		archive, err := content.NewArchive(name, all)
		if err != nil {
			return err
		}
		return write(path, name, options, func(w io.Writer, s *settings) error {
			archive.Compress, archive.Metadata = s.compress, s.metadata
			return archive.Encode(w)
		})
	})
}

// write replaces the file with what encode writes.
func write(path string, name formats.Name, options []Option, encode func(io.Writer, *settings) error) error {
	s, err := settle(options, saving, name.Format)
	if err != nil {
		return err
	}
	return atomicfile.Write(path, content.Pack(name, func(w io.Writer) error { return encode(w, s) }))
}
