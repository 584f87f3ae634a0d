package chart

import (
	"fmt"
	"image"
	"image/color"
	"math"
	"slices"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/show/render/numbers"
)

const (
	maxImages = 64
	// maxGridSide is how many pixels all the images keep, side by side in a square.
	maxGridSide = 1024
)

type imageGrid struct {
	tiles    []*image.NRGBA
	captions []string // or nil
	total    int
}

// The axes of some images. One that they lack is -1.
type imageAxes struct{ batch, channel, row, column int }

func axesOf(shape []int) imageAxes {
	isChannels := func(n int) bool { return n == 1 || n == 3 || n == 4 }
	switch rank := len(shape); {
	case rank == 2:
		return imageAxes{-1, -1, 0, 1}
	case rank == 3 && shape[0] == 3:
		return imageAxes{-1, 0, 1, 2}
	case rank == 3 && shape[1] > 4 && (shape[2] == 3 || isChannels(shape[2]) && shape[0] > 4):
		return imageAxes{-1, 2, 0, 1}
	case rank == 3:
		return imageAxes{0, -1, 1, 2}
	case rank == 4 && isChannels(shape[1]):
		return imageAxes{0, 1, 2, 3}
	case rank == 4 && isChannels(shape[3]):
		return imageAxes{0, 3, 1, 2}
	}
	panic(errs.Errorf("ImageGrid", errs.ErrShape, "got shape %v, want [n, height, width], or [n, channels, height, width] with 1, 3 or 4 channels", shape))
}

// ImageGrid returns the chart of display.ImageGrid.
func ImageGrid(images any) (c Chart) {
	all := numbers.Of("ImageGrid", images)
	axes, grid := axesOf(all.Shape), &imageGrid{total: 1}
	if all.Len() == 0 {
		return c
	}
	if axes.batch >= 0 {
		grid.total, all = all.Shape[0], all.Slice(0, 0, maxImages, 1)
	}
	count := min(grid.total, maxImages)
	step := (max(all.Shape[axes.row], all.Shape[axes.column])-1)/int(maxGridSide/math.Sqrt(float64(count))) + 1
	all = all.Slice(axes.row, 0, math.MaxInt, step).Slice(axes.column, 0, math.MaxInt, step)
	values, span := all.Floats(), numbers.NoRange()
	switch span.Add(values...); {
	case all.Bytes:
		span = numbers.Range{Lo: 0, Hi: 255}
	case span.Lo >= 0 && span.Hi <= 1:
		span = numbers.Range{Lo: 0, Hi: 1}
	default:
		lo, hi := span.Ends()
		c.notes = append(c.notes, "black is "+lo+" and white "+hi)
	}
	if slices.ContainsFunc(values, func(v float64) bool { return !numbers.Finite(v) }) {
		c.notes = append(c.notes, "NaN or infinite marked")
	}
	if count < grid.total {
		c.notes = append(c.notes, fmt.Sprintf("the first %d of %s", count, textfmt.Count(grid.total)))
	}
	if step > 1 {
		c.notes = append(c.notes, fmt.Sprintf("1 pixel in %d each way", step))
	}
	for pixels := range slices.Chunk(values, len(values)/count) {
		grid.tiles = append(grid.tiles, tile(pixels, all.Shape, axes, span))
	}
	c.images = grid
	return c
}

func tile(values []float64, shape []int, axes imageAxes, span numbers.Range) *image.NRGBA {
	strides := array.DenseStrides(shape)
	channels, between := 1, 0
	if axes.channel >= 0 && shape[axes.channel] > 1 {
		channels, between = shape[axes.channel], strides[axes.channel]
	}
	pixel := func(at int) color.NRGBA {
		levels := [4]uint8{3: 255}
		for k := range max(channels, 3) {
			v := values[at+k*between]
			if !numbers.Finite(v) {
				return notFinite
			}
			levels[k] = uint8(math.Round(255 * span.Fraction(v)))
		}
		return color.NRGBA{levels[0], levels[1], levels[2], levels[3]}
	}
	img := image.NewNRGBA(image.Rect(0, 0, shape[axes.column], shape[axes.row]))
	for y := range shape[axes.row] {
		for x := range shape[axes.column] {
			img.SetNRGBA(x, y, pixel(y*strides[axes.row]+x*strides[axes.column]))
		}
	}
	return img
}

// stretched returns an image at another size, with its pixels kept sharp.
func stretched(from *image.NRGBA, width, height int) *image.NRGBA {
	to := image.NewNRGBA(image.Rect(0, 0, width, height))
	for y := range height {
		for x := range width {
			to.SetNRGBA(x, y, from.NRGBAAt(x*from.Rect.Dx()/width, y*from.Rect.Dy()/height))
		}
	}
	return to
}

// columns is how many images stand side by side.
func (g *imageGrid) columns() int {
	rows := (len(g.tiles) + 7) / 8
	if len(g.tiles) <= 10 {
		rows = 1
	}
	return (len(g.tiles) + rows - 1) / rows
}

func (g *imageGrid) rows() int { return (len(g.tiles) + g.columns() - 1) / g.columns() }
