package tensorio

import (
	"errors"
	"fmt"

	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/formats"
	"github.com/gox-notebook/gox/internal/formats/picture"
	"github.com/gox-notebook/gox/internal/formats/stored"
	"github.com/gox-notebook/gox/internal/formats/table"
	"github.com/gox-notebook/gox/tensor"
)

// Load reads one tensor.
//
//   - .npy and IDX keep their shape, and their dtype or the next wider one.
//   - CSV gives Float32 of shape [rows, columns], with NaN for an empty cell.
//   - PNG and JPEG give [channels, height, width]: Uint8 from 0 to 255, or for a
//     16-bit PNG, Int32 from 0 to 65535.
//   - .npz, .safetensors and .params must hold one array, unless [Only] picks one.
func Load(path string, options ...Option) (*tensor.Tensor, error) {
	var t *core.Tensor
	err := read("Load", path, options, func(f *formats.File, s *settings) (err error) {
		t, err = loadOne(f, s)
		return err
	})
	return (*tensor.Tensor)(t), err
}

// LoadAll reads the named tensors of a .npz, .safetensors or MXNet .params file.
// Names are as the file has them, "arg:" and "aux:" included; a .params file
// without names gives "0", "1" and so on.
func LoadAll(path string, options ...Option) (map[string]*tensor.Tensor, error) {
	var all map[string]*tensor.Tensor
	err := read("LoadAll", path, options, func(f *formats.File, s *settings) error {
		if !f.Format.Named() {
			return fmt.Errorf("got a file in %s format, want .npz, .safetensors or .params; Load reads a single tensor", f.Format)
		}
		tensors, err := stored.LoadAll(f.Arrays, s.target)
		if err != nil {
			return err
		}
		all = make(map[string]*tensor.Tensor, len(tensors))
		for i, t := range tensors {
			all[f.Arrays[i].Name] = (*tensor.Tensor)(t)
		}
		return nil
	})
	return all, err
}

// LoadMetadata reads the text that a .safetensors file has beside its tensors.
// The map is empty if there is none. [Metadata] saves it.
func LoadMetadata(path string) (map[string]string, error) {
	var metadata map[string]string
	err := read("LoadMetadata", path, nil, func(f *formats.File, _ *settings) error {
		if f.Format != formats.Safetensors {
			return fmt.Errorf("got a file in %s format, want .safetensors", f.Format)
		}
		if metadata = f.Metadata; metadata == nil {
			metadata = map[string]string{}
		}
		return nil
	})
	return metadata, err
}

// read calls use with the open file, whose arrays are those that the options choose.
func read(name, path string, options []Option, use func(*formats.File, *settings) error) error {
	return attempt("load", path, func() error {
		f, err := formats.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		s, err := settle(options, loading, f.Format)
		if err != nil {
			return err
		}
		s.target.Op = name
		if s.only != nil {
			if f.Arrays, err = f.Select(s.only); err != nil {
				return err
			}
		}
		return use(f, s)
	})
}

func loadOne(f *formats.File, s *settings) (*core.Tensor, error) {
	switch {
	case f.Format == formats.Table:
		return table.Load(f.File, s.table, s.target)
	case f.Format == formats.PNG:
		return picture.PNG.Load(f.File, s.channels, s.target)
	case f.Format == formats.JPEG:
		return picture.JPEG.Load(f.File, s.channels, s.target)
	case len(f.Arrays) == 0:
		return nil, errors.New("it holds no array")
	case len(f.Arrays) > 1:
		return nil, fmt.Errorf("it holds %d arrays (%s); use LoadAll, or pick one with tensorio.Only", len(f.Arrays), stored.List(formats.Names(f.Arrays)))
	}
	tensors, err := stored.LoadAll(f.Arrays, s.target)
	if err != nil {
		return nil, err
	}
	return tensors[0], nil
}
