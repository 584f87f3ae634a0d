package tensorio_test

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/color"
	"image/png"
	"slices"
	"testing"

	"github.com/gox-notebook/gox/tensor"
	"github.com/gox-notebook/gox/tensor/tensorio"
)

func loadImage(t *testing.T, content []byte, options ...tensorio.Option) *tensor.Tensor {
	t.Helper()
	x, err := tensorio.Load(file(t, "image", content), options...)
	check(t, err)
	return x
}

func TestPNGRoundTrip(t *testing.T) {
	for _, channels := range []int{1, 3, 4} {
		ramp := tensor.Of(tensor.Int32).Arange(channels*6).Reshape(channels, 2, 3)
		for _, x := range []*tensor.Tensor{
			ramp.As(tensor.Uint8), ramp.Mul(2800), ramp.T().As(tensor.Uint8), tensor.Of(tensor.Uint8).Full(255, channels, 1, 1),
		} {
			if got := loadImage(t, saved(t, "x.png", x)); show(got) != show(x) {
				t.Errorf("got %s, want %s", show(got), show(x))
			}
		}
	}
}

func TestImageValues(t *testing.T) {
	var palette bytes.Buffer
	paletted := image.NewPaletted(image.Rect(0, 0, 2, 1), color.Palette{color.NRGBA{200, 100, 50, 1}, color.NRGBA{0, 0, 255, 255}})
	paletted.Pix[1] = 1
	check(t, png.Encode(&palette, paletted))
	grey := saved(t, "x.png", tensor.From([][]float32{{0, 0.5, 1}}))
	for want, x := range map[string]*tensor.Tensor{
		"uint8[1 1 3] [0 128 255]":                     loadImage(t, grey),
		"float32[1 1 3] [0 128 255]":                   loadImage(t, grey, tensorio.Of(tensor.Float32)),
		"uint8[3 1 3] [0 128 255 0 128 255 0 128 255]": loadImage(t, grey, tensorio.Channels(3)),
		"uint8[4 1 2] [200 0 100 0 50 255 1 255]":      loadImage(t, palette.Bytes()),
		"uint8[2 1 2] [124 29 1 255]":                  loadImage(t, palette.Bytes(), tensorio.Channels(2)),
		"uint8[1 1 2] [255 0]":                         loadImage(t, saved(t, "x.png", tensor.From([][]bool{{true, false}}))),
		"uint8[4 1 1] [7 7 7 9]":                       loadImage(t, saved(t, "x.png", tensor.From([]int64{7, 9}).Reshape(2, 1, 1))),
	} {
		if got := show(x); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func chunk(kind string, data []byte) []byte {
	body := append([]byte(kind), data...)
	return slices.Concat(encode(binary.BigEndian, uint32(len(data))), body, encode(binary.BigEndian, crc32.ChecksumIEEE(body)))
}

func exif(orientation byte) []byte {
	return append([]byte("MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00"), orientation, 0, 0, 0, 0, 0, 0)
}

func withExif(jpeg []byte, orientation byte) []byte {
	segment := append([]byte("Exif\x00\x00"), exif(orientation)...)
	return slices.Concat(jpeg[:2], []byte{0xff, 0xe1, 0, byte(2 + len(segment))}, segment, jpeg[2:])
}

const pngHeadBytes = 33 // the signature and IHDR

func TestOrientation(t *testing.T) {
	plain := saved(t, "x.png", tensor.From([][]uint8{{1, 2, 3}, {4, 5, 6}}))
	for i, want := range []string{
		"[1 2 3] [1 2 3 4 5 6]", "[1 2 3] [3 2 1 6 5 4]", "[1 2 3] [6 5 4 3 2 1]", "[1 2 3] [4 5 6 1 2 3]",
		"[1 3 2] [1 4 2 5 3 6]", "[1 3 2] [4 1 5 2 6 3]", "[1 3 2] [6 3 5 2 4 1]", "[1 3 2] [3 6 2 5 1 4]",
	} {
		content := slices.Concat(plain[:pngHeadBytes], chunk("eXIf", exif(byte(i+1))), plain[pngHeadBytes:])
		if got := show(loadImage(t, content)); got != "uint8"+want {
			t.Errorf("orientation %d: got %s, want uint8%s", i+1, got, want)
		}
	}
	photo := saved(t, "x.jpg", tensor.Rand(3, 8, 16))
	if got, want := show(loadImage(t, withExif(photo, 5))), show(loadImage(t, photo).T()); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestImagesThatClaimTooMuch(t *testing.T) {
	small := saved(t, "x.png", tensor.Ones(1, 1))
	header := append(encode(binary.BigEndian, []uint32{30000, 30000}), 8, 0, 0, 0, 0)
	photo := saved(t, "x.jpg", tensor.Ones(1, 1))
	copy(photo[bytes.Index(photo, []byte{0xff, 0xc0})+5:], encode(binary.BigEndian, []uint16{30000, 30000}))
	for _, content := range [][]byte{slices.Concat(small[:8], chunk("IHDR", header), small[pngHeadBytes:]), photo} {
		_, err := tensorio.Load(file(t, "x", content))
		wantError(t, err, "cannot hold 30000×30000 pixels")
	}
}
