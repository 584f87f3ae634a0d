package formats

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/gox-notebook/gox/internal/formats/idx"
	"github.com/gox-notebook/gox/internal/formats/input"
	"github.com/gox-notebook/gox/internal/formats/npy"
	"github.com/gox-notebook/gox/internal/formats/params"
	"github.com/gox-notebook/gox/internal/formats/safetensors"
)

var signatures = []struct {
	prefix string
	format Format
}{
	{npy.Magic, NPY},
	{"PK\x03\x04", NPZ},
	{"PK\x05\x06", NPZ},
	{"\x89PNG\r\n\x1a\n", PNG},
	{"\xff\xd8\xff", JPEG},
}

// foreign has files that are often mistaken for ours.
var foreign = []struct{ prefix, what string }{
	{"version https://git-lfs", "a Git LFS pointer, not the data; run git lfs pull"},
	{"<!DOCTYPE html", "a web page, as a failed download leaves"},
	{"<!doctype html", "a web page, as a failed download leaves"},
	{"<html", "a web page, as a failed download leaves"},
	{"\x80\x02", "a Python pickle; save the arrays as .npz or .safetensors"},
	{"\x80\x03", "a Python pickle; save the arrays as .npz or .safetensors"},
	{"\x80\x04", "a Python pickle; save the arrays as .npz or .safetensors"},
	{"\x80\x05", "a Python pickle; save the arrays as .npz or .safetensors"},
	{"\x89HDF", "an HDF5 file; save the arrays as .npz or .safetensors"},
	{"\xd0\xcf\x11\xe0", "an Excel workbook or another Office file; save the sheet as CSV"},
	{"PAR1\x15", "a Parquet file; save it as CSV"},
	{"GIF87a", "a GIF image; convert it to PNG"},
	{"GIF89a", "a GIF image; convert it to PNG"},
	{"II*\x00", "a TIFF image; convert it to PNG"},
	{"MM\x00*", "a TIFF image; convert it to PNG"},
	{"\xfd7zXZ\x00", "compressed with xz; unpack it first"},
	{"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it first"},
	{"\x1f\x8b\x08", "compressed with gzip twice; unpack it once"},
}

// detect goes by content. The name only decides which parser explains what is
// wrong with a file that has no signature.
func detect(content *input.File, name Name) (Format, error) {
	head, err := content.Head(512)
	switch {
	case err != nil:
		return "", err
	case len(head) == 0:
		return "", errors.New("the file is empty")
	case bytes.HasPrefix(head, []byte(params.Magic)) && !bytes.HasPrefix(head[len(params.Magic):], []byte("{")):
		return Params, nil // unless it is the length of a safetensors header
	case safetensors.Matches(head):
		return Safetensors, nil
	case idx.Matches(head):
		return IDX, nil
	}
	for _, s := range signatures {
		if bytes.HasPrefix(head, []byte(s.prefix)) {
			return s.format, nil
		}
	}
	for _, s := range foreign {
		if bytes.HasPrefix(head, []byte(s.prefix)) {
			return "", fmt.Errorf("it is %s", s.what)
		}
	}
	if name.Format != "" && name.Format != Table {
		return name.Format, nil
	}
	return Table, checkText(head)
}

// checkText allows for a stray control code.
func checkText(head []byte) error {
	text, _ := io.ReadAll(input.Text(bytes.NewReader(head), nil)) // it never fails
	controls := 0
	for _, b := range text {
		if b < ' ' && strings.IndexByte("\x00\t\n\r\x1b", b) < 0 {
			controls++
		}
	}
	const unknown = "it is not .npy, .npz, .safetensors, .params, IDX, CSV, PNG or JPEG"
	switch {
	case controls > 1+len(text)/50:
		return errors.New(unknown)
	case bytes.Count(text, []byte{0}) > len(text)/4:
		return errors.New(unknown + "; if it is a table in UTF-32, or in UTF-16 with no byte-order mark, save it as UTF-8")
	}
	return nil
}
