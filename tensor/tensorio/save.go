package tensorio

import (
	"github.com/gox-notebook/gox/internal/base/atomicfile"
	"github.com/gox-notebook/gox/internal/formats"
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
	return save(path, map[string]*tensor.Tensor{"": x}, false, options)
}

// SaveAll writes named tensors to a file whose name ends in .npz, .safetensors
// or .params, and then optionally in .gz.
func SaveAll(path string, all map[string]*tensor.Tensor, options ...Option) error {
	return save(path, all, true, options)
}

func save(path string, all map[string]*tensor.Tensor, named bool, options []Option) error {
	return attempt("save", path, func() error {
		name := formats.ParseName(path)
		if err := name.Check(named); err != nil {
			return err
		}
		s, err := settle(options, saving, name.Format)
		if err != nil {
			return err
		}
		return atomicfile.Write(path, content.Encoder(name, all, s))
	})
}
