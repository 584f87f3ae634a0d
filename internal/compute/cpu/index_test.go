package cpu

import (
	"testing"
	"unsafe"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/cpu/isa/isatest"
)

func TestImagesAreRearranged(t *testing.T) {
	const height, width, channels = 131, 203, 3
	image, got := make([]uint8, height*width*channels), make([]uint8, height*width*channels)
	for i := range image {
		image[i] = uint8(i * i % 251)
	}
	view := func(x []uint8, shape, strides []int) array.View {
		v := array.View{Strides: strides}
		v.DType, v.Shape, v.Base = array.Uint8, shape, unsafe.Pointer(&x[0])
		return v
	}
	check := func(t *testing.T, name string, source func(i int) int) {
		for i, v := range got {
			if want := image[source(i)]; v != want {
				t.Fatalf("%s: element %d is %d, want %d", name, i, v, want)
			}
		}
	}
	shape, strides := []int{height, width, channels}, []int{width * channels, channels, 1}
	isatest.Each(t, func(t *testing.T) {
		for axes := range array.AxisSet(8) {
			Flip(nil, view(got, shape, strides), view(image, shape, strides), axes)
			check(t, "Flip", func(i int) (at int) {
				for axis, size := range shape {
					k := i / strides[axis] % size
					if axes.Has(axis) {
						k = size - 1 - k
					}
					at += k * strides[axis]
				}
				return at
			})
		}
		planes := []int{channels, height * width}
		Copy(nil, view(got, planes, []int{height * width, 1}), view(image, planes, []int{1, channels}))
		check(t, "Copy", func(i int) int { return i%(height*width)*channels + i/(height*width) })
	})
}
