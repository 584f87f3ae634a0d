// Package formats tells which format a file has, and lists its arrays without
// loading them. Each format is a package below this one.
//
// To check a file's names, shapes and dtypes, and then load some of it:
//
//	f, err := formats.Open(path) // reads headers only
//	defer f.Close()
//	for _, a := range f.Arrays { a.Name; a.Spec(); a.Unreadable }
//	tensors, err := stored.LoadAll(f.Arrays[i:j], stored.Target{Op: "Load", Device: device})
//
// A binary format is added by a Format, its signature in detect.go, and a case
// in describe that returns a stored.Array for each array.
package formats

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/formats/idx"
	"github.com/gox-notebook/gox/internal/formats/input"
	"github.com/gox-notebook/gox/internal/formats/npy"
	"github.com/gox-notebook/gox/internal/formats/params"
	"github.com/gox-notebook/gox/internal/formats/safetensors"
	"github.com/gox-notebook/gox/internal/formats/stored"
)

// A Format is a kind of file, by the name that messages give it.
type Format string

// The formats.
const (
	NPY         Format = ".npy"
	NPZ         Format = ".npz"
	Safetensors Format = ".safetensors"
	Params      Format = ".params"
	IDX         Format = "IDX"
	Table       Format = "CSV"
	PNG         Format = "PNG"
	JPEG        Format = "JPEG"
)

// Named reports whether the format holds any number of arrays, each with a name.
func (f Format) Named() bool { return f == NPZ || f == Safetensors || f == Params }

var extensions = map[string]Format{
	".npy": NPY, ".npz": NPZ, ".safetensors": Safetensors, ".params": Params,
	".csv": Table, ".tsv": Table, ".png": PNG, ".jpg": JPEG, ".jpeg": JPEG,
}

// A Name is what a file's name says about its content.
type Name struct {
	Extension string // in lower case, and before any .gz
	Format    Format // or "" if the extension is unknown
	Gzip      bool
}

// ParseName reads the end of a path.
func ParseName(path string) Name {
	path, gzip := strings.CutSuffix(strings.ToLower(path), ".gz")
	return Name{Extension: filepath.Ext(path), Format: extensions[filepath.Ext(path)], Gzip: gzip}
}

// A File is an open file of a known format.
type File struct {
	*input.File
	Format   Format
	Arrays   []stored.Array // in the file's order; none for a table or an image
	Metadata map[string]string
}

// Open opens a file and reads its headers. It allocates no pooled memory.
func Open(path string) (f *File, err error) {
	content, err := input.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() {
		if f == nil {
			content.Close()
		}
	}()
	return Read(content, ParseName(path))
}

// Read is Open for content that is already open.
func Read(content *input.File, name Name) (*File, error) {
	format, err := detect(content, name)
	if err != nil {
		return nil, err
	}
	f := &File{File: content, Format: format}
	if err := f.describe(); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) describe() (err error) {
	switch f.Format {
	case NPY:
		f.Arrays = make([]stored.Array, 1)
		f.Arrays[0], err = npy.Describe(f.File)
	case IDX:
		f.Arrays = make([]stored.Array, 1)
		f.Arrays[0], err = idx.Describe(f.File)
	case NPZ:
		f.Arrays, err = npy.DescribeArchive(f.File)
	case Params:
		f.Arrays, err = params.Describe(f.File)
	case Safetensors:
		f.Arrays, f.Metadata, err = safetensors.Describe(f.File)
	}
	return err
}

// Select returns the arrays with the given names, in the file's order.
func (f *File) Select(names []string) ([]stored.Array, error) {
	wanted := map[string]bool{}
	for _, name := range names {
		wanted[name] = true
	}
	var chosen []stored.Array
	for _, a := range f.Arrays {
		if wanted[a.Name] {
			chosen = append(chosen, a)
			delete(wanted, a.Name)
		}
	}
	if i := slices.IndexFunc(names, func(name string) bool { return wanted[name] }); i >= 0 {
		return nil, stored.NoSuch("array", names[i], Names(f.Arrays))
	}
	return chosen, nil
}

// Names returns the name of each array.
func Names(arrays []stored.Array) []string {
	names := make([]string, len(arrays))
	for i, a := range arrays {
		names[i] = a.Name
	}
	return names
}
