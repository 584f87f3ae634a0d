package picture

import (
	"cmp"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"io"
	"math"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/formats/arrayio"
)

const defaultQuality = 95

// Write writes a tensor of shape [height, width] or [channels, height, width].
// Quality is for JPEG, from 1 to 100, or 0 for the default.
func (c *Codec) Write(w io.Writer, item arrayio.Item, quality int) error {
	canvas, err := c.newCanvas(item.Spec)
	if err != nil {
		return err
	}
	if err := canvas.paint(item); err != nil {
		return err
	}
	out := &interruptible{Writer: w, ctx: callctx.Current(), unwinds: c == JPEG}
	if c == JPEG {
		return jpeg.Encode(out, canvas.image(), &jpeg.Options{Quality: cmp.Or(quality, defaultQuality)})
	}
	if err = png.Encode(out, canvas.image()); out.stopped {
		out.ctx.Unwind()
	}
	return err
}

// An interruptible stops an encoder. JPEG's goes on to the end after an error, so it
// gets a panic. PNG's gets an error, as its deferred Close cannot follow a panic.
type interruptible struct {
	io.Writer
	ctx              *callctx.Context
	unwinds, stopped bool
}

func (w *interruptible) Write(p []byte) (int, error) {
	if w.stopped = w.stopped || w.ctx.Interrupted(); !w.stopped {
		return w.Writer.Write(p)
	}
	if w.unwinds {
		w.ctx.Unwind()
	}
	return 0, callctx.ErrInterrupted
}

// A canvas has pixels as package image lays them out: grey, or else RGBA.
type canvas struct {
	pix                     []byte
	channels, height, width int // of the tensor
	sampleBytes, pixelBytes int
}

func (c *Codec) newCanvas(spec array.Spec) (*canvas, error) {
	shape := spec.Shape
	if len(shape) == 2 {
		shape = []int{1, shape[0], shape[1]}
	}
	if len(shape) != 3 || shape[0] > 4 || spec.Len() == 0 {
		hint := ""
		if len(shape) == 3 && shape[0] > 4 && shape[2] <= 4 {
			hint = "; if the channels are last, use Permute(2, 0, 1)"
		}
		return nil, fmt.Errorf("got shape %v, want [height, width] or [channels, height, width] with 1 to 4 channels and some pixels%s", spec.Shape, hint)
	}
	v := &canvas{channels: shape[0], height: shape[1], width: shape[2], sampleBytes: 1}
	switch {
	case c == JPEG && v.channels%2 == 0:
		return nil, fmt.Errorf("JPEG has no alpha, so it takes 1 or 3 channels, not %d; save it as PNG", v.channels)
	case c == JPEG && max(v.height, v.width) > math.MaxUint16:
		return nil, fmt.Errorf("got %d×%d pixels, and JPEG's limit is %d a side", v.width, v.height, math.MaxUint16)
	case v.height*v.width > maxPixels:
		return nil, fmt.Errorf("got %d×%d pixels, and the limit is %d", v.width, v.height, maxPixels)
	case c == PNG && spec.DType == array.Int32:
		v.sampleBytes = 2
	}
	if v.pixelBytes = v.sampleBytes; v.channels > 1 {
		v.pixelBytes *= 4
	}
	reserveHeap("Save", int64(v.height*v.width*v.pixelBytes))
	v.pix = make([]byte, v.height*v.width*v.pixelBytes)
	for i := range v.pix {
		v.pix[i] = 0xff // opaque
	}
	return v, nil
}

func (v *canvas) paint(item arrayio.Item) error {
	top, scale := float64(int(1)<<(8*v.sampleBytes)-1), 1.0
	if item.DType.IsFloat() || item.DType == array.Bool {
		scale = top
	}
	slots := [][][]int{1: {{0}}, 2: {{0, 1, 2}, {3}}, 3: {{0}, {1}, {2}}, 4: {{0}, {1}, {2}, {3}}}[v.channels]
	channel, pixel := 0, 0
	return core.Consume("Save", item.Tensor, array.Float64, func(chunk []byte) error {
		for _, value := range array.Reinterpret[float64](chunk) {
			sample := math.Round(value * scale)
			if !(sample >= 0 && sample <= top) {
				index := []int{channel, pixel / v.width, pixel % v.width}[3-item.Rank():]
				return fmt.Errorf("element %v is %.7g, but an image of %v goes from 0 to %g; scale or clamp it first", index, value, item.DType, top/scale)
			}
			for _, slot := range slots[channel] {
				at := pixel*v.pixelBytes + slot*v.sampleBytes
				v.pix[at] = byte(uint16(sample) >> 8) // which one byte to a sample overwrites
				v.pix[at+v.sampleBytes-1] = byte(uint16(sample))
			}
			if pixel++; pixel == v.height*v.width {
				channel, pixel = channel+1, 0
			}
		}
		return nil
	})
}

func (v *canvas) image() image.Image {
	bounds, stride := image.Rect(0, 0, v.width, v.height), v.width*v.pixelBytes
	switch deep := v.sampleBytes == 2; {
	case v.channels == 1 && deep:
		return &image.Gray16{Pix: v.pix, Stride: stride, Rect: bounds}
	case v.channels == 1:
		return &image.Gray{Pix: v.pix, Stride: stride, Rect: bounds}
	case v.channels == 3 && deep:
		return &image.RGBA64{Pix: v.pix, Stride: stride, Rect: bounds}
	case v.channels == 3:
		return &image.RGBA{Pix: v.pix, Stride: stride, Rect: bounds}
	case deep:
		return withAlpha{&image.NRGBA64{Pix: v.pix, Stride: stride, Rect: bounds}}
	}
	return withAlpha{&image.NRGBA{Pix: v.pix, Stride: stride, Rect: bounds}}
}

// withAlpha stops the PNG encoder from dropping a channel that is all opaque.
type withAlpha struct{ image.Image }

func (withAlpha) Opaque() bool { return false }
