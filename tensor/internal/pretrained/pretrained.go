// Package pretrained reads and writes a model's folder as transformers lays it out.
//
// Invariants:
//   - Nothing is allocated until the settings, and every weight's name and shape, have been checked.
//   - A weight is read once, in its stored dtype, and is never initialised first.
package pretrained

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/atomicfile"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/compute/quant"
	"github.com/gox-notebook/gox/internal/formats"
	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/hub"
	"github.com/gox-notebook/gox/tensor/internal/content"
	"github.com/gox-notebook/gox/tensor/nn"
)

// The files that every model has.
const (
	ConfigFile  = "config.json"
	WeightsFile = "model.safetensors"
)

// Find returns name if it is a folder, and otherwise fetches the model of that name.
func Find(name string, options ...hub.Option) (dir string, err error) {
	info, err := os.Stat(name)
	isPath := filepath.IsAbs(name) || strings.HasPrefix(name, ".") || strings.Count(name, "/") > 1
	switch {
	case errors.Is(err, fs.ErrNotExist) && !isPath:
		return hub.Fetch(name, options...)
	case err == nil && !info.IsDir():
		return "", errors.New("that is a file; name the folder that has " + ConfigFile)
	}
	return name, err
}

var activations = map[string]nn.Module{
	"gelu": nn.GELU{}, "gelu_python": nn.GELU{}, "gelu_new": nn.GELUTanh{}, "gelu_fast": nn.GELUTanh{}, "gelu_pytorch_tanh": nn.GELUTanh{},
	"relu": nn.ReLU{}, "silu": nn.SiLU{}, "swish": nn.SiLU{}, "tanh": nn.Tanh{},
}

// Activation returns the layer that a setting such as hidden_act names.
func (c *Config) Activation(key, usual string) nn.Module {
	others := slices.DeleteFunc(slices.Sorted(maps.Keys(activations)), func(name string) bool { return name == usual })
	return activations[c.OneOf(key, append([]string{usual}, others...)...)]
}

// ReadFiles returns those of the named files that a folder has, for Save to write again.
func ReadFiles(dir string, names ...string) (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, name := range names {
		if text, err := os.ReadFile(filepath.Join(dir, name)); err == nil {
			files[name] = text
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return files, nil
}

// Save writes a folder for transformers: the config with some settings changed, the weights,
// and other files by their paths within it. It replaces all of those files or none.
func Save(dir string, c *Config, changes map[string]any, weights map[string]*tensor.Tensor, others map[string][]byte) error {
	settings := map[string]any{}
	for key, value := range c.values {
		settings[key] = value
	}
	maps.Copy(settings, changes)
	delete(settings, "quantization_config")
	for _, t := range weights {
		if _, ok := quant.Of((*core.Tensor)(t).MustInfo("Save").Spec); ok {
			settings["quantization_config"] = Quantized
		}
	}
	text, err := json.MarshalIndent(settings, "", "  ")
	if err != nil {
		return err
	}
	files := []atomicfile.File{{Path: filepath.Join(dir, ConfigFile), Write: atomicfile.Bytes(append(text, '\n'))}}
	for _, name := range slices.Sorted(maps.Keys(others)) {
		files = append(files, atomicfile.File{Path: filepath.Join(dir, name), Write: atomicfile.Bytes(others[name])})
	}
	encode := content.Encoder(formats.ParseName(WeightsFile), weights, formats.Options{Metadata: map[string]string{"format": "pt"}})
	files = append(files, atomicfile.File{Path: filepath.Join(dir, WeightsFile), Write: encode})
	for _, f := range files {
		if target, err := os.Readlink(f.Path); err == nil && filepath.Base(filepath.Dir(target)) == "blobs" {
			return fmt.Errorf("%s is in the hub's cache, which other programs share; choose another folder", f.Path)
		}
		if err := atomicfile.MakeFolder(filepath.Dir(f.Path)); err != nil {
			return err
		}
	}
	if failed, err := atomicfile.WriteAll(files...); err != nil {
		return fmt.Errorf("%s: %w", filepath.Base(failed), err)
	}
	return nil
}
