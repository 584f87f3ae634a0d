package chart

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"image"
	"image/color"
	"image/png"
	"maps"
	"slices"
)

// Encode returns the PNG file of an image that is not empty.
func Encode(img image.Image) []byte {
	var file bytes.Buffer
	_ = png.Encode(&file, img) // a bytes.Buffer cannot fail
	return file.Bytes()
}

// Paletted returns a drawing in at most 256 colours, which makes its file a third
// of the size. The colours of areas stay exact; those of smoothed edges may not.
func Paletted(img *image.RGBA) *image.Paletted {
	const area, near = 500, 20 // pixels, and steps in any channel
	runs := func(use func(colour uint32, from, to int)) {
		for from, to := 0, 0; from < len(img.Pix); from = to {
			colour := binary.LittleEndian.Uint32(img.Pix[from:])
			for to < len(img.Pix) && binary.LittleEndian.Uint32(img.Pix[to:]) == colour {
				to += 4
			}
			use(colour, from/4, to/4)
		}
	}
	counts := map[uint32]int{}
	runs(func(colour uint32, from, to int) { counts[colour] += to - from })

	out, index := image.NewPaletted(img.Rect, nil), make(map[uint32]uint8, len(counts))
	for _, key := range slices.SortedFunc(maps.Keys(counts), func(a, b uint32) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) }) {
		colour := color.RGBA{uint8(key), uint8(key >> 8), uint8(key >> 16), uint8(key >> 24)}
		nearest, least := 0, 256
		for i, other := range out.Palette {
			if d := distance(colour, other.(color.RGBA)); d < least {
				nearest, least = i, d
			}
		}
		if len(out.Palette) < 256 && (least > near || counts[key] > area && colour.A == 255) {
			nearest, out.Palette = len(out.Palette), append(out.Palette, colour)
		}
		index[key] = uint8(nearest)
	}
	runs(func(colour uint32, from, to int) {
		for i, shade := from, index[colour]; i < to; i++ {
			out.Pix[i] = shade
		}
	})
	return out
}

func distance(a, b color.RGBA) int {
	apart := func(x, y uint8) int { return int(max(x, y) - min(x, y)) }
	return max(apart(a.R, b.R), apart(a.G, b.G), apart(a.B, b.B), apart(a.A, b.A))
}
