// Package content turns tensors into the content of a file, for packages tensorio and symbol.
package content

import (
	"errors"
	"io"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/formats"
	"github.com/gox-notebook/gox/internal/formats/arrayio"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/internal/scratch"
)

// Encoder returns what writes the file, whose name has passed Check. A single tensor
// has the name "". An op's panic is returned as an error.
func Encoder(name formats.Name, all map[string]*tensor.Tensor, o formats.Options) func(io.Writer) error {
	return func(file io.Writer) error {
		var items []arrayio.Item
		for _, key := range slices.Sorted(maps.Keys(all)) {
			item := arrayio.Item{Name: key, Tensor: (*core.Tensor)(all[key])}
			if !utf8.ValidString(key) {
				return arrayio.Named(key, errors.New("its name is not UTF-8"))
			}
			if err := tensor.Try(func() { item.Spec = item.Tensor.MustInfo("Save").Spec }); err != nil {
				return arrayio.Named(key, err)
			}
			items = append(items, item)
		}
		return scratch.Try(func() error {
			core.SettleUpdates()
			return name.Write(file, items, o)
		})
	}
}
