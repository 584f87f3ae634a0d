package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/reg"
)

// Magnitudes order as their bits do, so these kernels compare 32-bit words. Each takes
// the bits to keep of every 8 bytes.

func generateOutlier() {
	greater := func(a, b op) op { return emit(asm.VPMAXUD, a, b) }
	of := func(base, offset reg.Register, i int) mem { return indexed(base, offset, 1).Offset(i * vectorBytes) }

	function("raise", "(dst, src *byte, width int, keep uint64)",
		"raises each word in width bytes of dst to that of src, which may be later in the same memory.")
	dst, src, keep := param("dst"), param("src"), double.broadcast(paramSlot("keep"))
	inGroups([]int{4, 1}, func(count int, offset reg.Register, mask op) {
		for i := range count {
			storeMasked(greater(and(loadMasked(of(src, offset, i), mask), keep), loadMasked(of(dst, offset, i), mask)), mask, of(dst, offset, i))
		}
	})
	ret()

	function("raiseByPixel", "(dst, src *byte, width, pixels, stride int, keep uint64)",
		"raises a word of dst for each pixel of src to the largest in its width bytes. Pixels are stride apart.")
	dst, src, keep = param("dst"), param("src"), double.broadcast(paramSlot("keep"))
	stride := param("stride")
	countDown(param("pixels"), 1, func() {
		top := single.broadcast(at(dst, 0))
		inGroups([]int{4, 1}, func(count int, offset reg.Register, mask op) {
			few := and(loadMasked(of(src, offset, 0), mask), keep)
			for i := 1; i < count; i++ {
				few = greater(few, and(keep, of(src, offset, i)))
			}
			asm.VPMAXUD(few, top, top)
		})
		single.storeFirst(single.fold(top, greater), at(dst, 0))
		asm.ADDQ(imm(4), dst)
		asm.ADDQ(stride, src)
	})
	ret()
}
