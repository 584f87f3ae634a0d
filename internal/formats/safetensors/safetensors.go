// Package safetensors reads and writes .safetensors files: the length of a JSON
// header, the header, then the elements.
//
// Invariant: the arrays of a file that is accepted cover its data exactly, with
// neither gap nor overlap.
package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/formats/arrayio"
	"github.com/gox-notebook/gox/internal/formats/input"
)

const (
	lengthBytes    = 8
	maxHeaderBytes = 100_000_000 // as in the reference reader
	metadataKey    = "__metadata__"
)

// An entry is one array in the header.
type entry struct {
	name    string
	DType   string  `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"`
}

// Matches reports whether a file starts as a safetensors file does.
func Matches(head []byte) bool {
	return len(head) > lengthBytes && head[lengthBytes] == '{' && binary.LittleEndian.Uint64(head) < 1<<32
}

// Describe reads the header. The arrays are in the order of their data.
func Describe(f *input.File) (arrays []arrayio.Array, err error) {
	header, err := readHeader(f)
	if err != nil {
		return nil, err
	}
	entries, _, err := parseHeader(header)
	if err != nil {
		return nil, fmt.Errorf("the safetensors header is damaged: %w", err)
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return slices.Compare(a.Offsets, b.Offsets) })
	start := int64(lengthBytes + len(header))
	var end int64
	for _, e := range entries {
		if e.Offsets[0] != end {
			return nil, arrayio.Named(e.name, fmt.Errorf("its data starts at byte %d, want %d: arrays may not overlap or leave gaps", e.Offsets[0], end))
		}
		end = e.Offsets[1]
		size := end - e.Offsets[0]
		a := arrayio.Array{Name: e.name, Spec: array.Spec{DType: array.Safetensors.DType(e.DType), Shape: e.Shape}, Open: func() (io.Reader, error) {
			return io.NewSectionReader(f, start+e.Offsets[0], size), nil
		}}
		if a.DType == 0 {
			a.Unreadable = fmt.Errorf("a tensor cannot have dtype %.40q", e.DType)
		} else if err := a.CheckSize(size); err != nil {
			return nil, arrayio.Named(e.name, err)
		}
		arrays = append(arrays, a)
	}
	if held := f.Size() - start; end > held {
		return nil, fmt.Errorf("the file is truncated: its header describes %d bytes of data, but there are only %d", end, held)
	} else if end < held {
		return nil, fmt.Errorf("the header does not match the data: it describes %d bytes, but there are %d", end, held)
	}
	return arrays, nil
}

// Metadata returns the text in the header of a file that Describe accepts.
func Metadata(f *input.File) (metadata map[string]string, err error) {
	header, err := readHeader(f)
	if err == nil {
		_, metadata, err = parseHeader(header)
	}
	return metadata, err
}

func readHeader(f *input.File) ([]byte, error) {
	if f.Size() < lengthBytes {
		return nil, fmt.Errorf("the file is truncated: it ends within its header, after %d bytes", f.Size())
	}
	head, err := f.Head(lengthBytes)
	if err != nil {
		return nil, err
	}
	length := binary.LittleEndian.Uint64(head)
	if length > uint64(f.Size()-lengthBytes) {
		return nil, fmt.Errorf("the file is truncated, or is not safetensors: its header claims to be %d bytes long, in a file of %d", length, f.Size())
	}
	if length > maxHeaderBytes {
		return nil, fmt.Errorf("the header is %d bytes long, and the limit is %d", length, maxHeaderBytes)
	}
	header := make([]byte, length)
	_, err = io.ReadFull(f.From(lengthBytes), header)
	return header, err
}

// parseHeader goes key by key, since decoding into a map would hide a repeated name.
func parseHeader(header []byte) (entries []entry, metadata map[string]string, err error) {
	if !utf8.Valid(header) || !json.Valid(header) {
		return nil, nil, errors.New("it is not valid JSON")
	}
	d := json.NewDecoder(bytes.NewReader(header))
	if open, _ := d.Token(); open != json.Delim('{') {
		return nil, nil, errors.New("it is not a JSON object")
	}
	seen := map[string]bool{}
	for d.More() {
		key, err := d.Token()
		if err != nil {
			return nil, nil, err
		}
		name, _ := key.(string)
		if seen[name] {
			return nil, nil, fmt.Errorf("it has the name %q twice", name)
		}
		seen[name] = true
		if name == metadataKey {
			if d.Decode(&metadata) != nil {
				return nil, nil, errors.New("its metadata must map strings to strings")
			}
			continue
		}
		e := entry{name: name}
		if d.Decode(&e) != nil || e.DType == "" || e.Shape == nil || len(e.Offsets) != 2 || e.Offsets[0] > e.Offsets[1] {
			return nil, nil, fmt.Errorf("%q needs a dtype, a shape, and two data_offsets in order", name)
		}
		entries = append(entries, e)
	}
	return entries, metadata, nil
}

// Write writes a file. Wider dtypes go first, so that every array is aligned.
func Write(w io.Writer, items []arrayio.Item, metadata map[string]string) error {
	items = slices.SortedStableFunc(slices.Values(items), func(a, b arrayio.Item) int {
		return cmp.Compare(b.DType.Size(), a.DType.Size())
	})
	fields := map[string]any{}
	for key, value := range metadata {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return fmt.Errorf("metadata %q is not UTF-8", key)
		}
		fields[metadataKey] = metadata
	}
	var end int64
	for _, item := range items {
		if item.Name == metadataKey {
			return fmt.Errorf("safetensors reserves the name %q", item.Name)
		}
		fields[item.Name] = entry{
			DType: item.DType.Name(array.Safetensors), Shape: append([]int{}, item.Shape...), Offsets: []int64{end, end + item.Bytes()},
		}
		end += item.Bytes()
	}
	header, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	header = append(header, bytes.Repeat([]byte{' '}, -len(header)&7)...)
	if len(header) > maxHeaderBytes {
		return fmt.Errorf("the header would be %d bytes long, and the limit is %d", len(header), maxHeaderBytes)
	}
	if _, err := w.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)); err != nil {
		return err
	}
	for _, item := range items {
		if err := item.Write(w, nil); err != nil {
			return err
		}
	}
	return nil
}
