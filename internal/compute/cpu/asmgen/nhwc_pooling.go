package main

import (
	"math"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func generatePoolWindows() {
	function("windows", "(dst, src *byte, width, pixels, pixelStep, rows, rowStep, cols, colStep int, divisor float64, maximum bool)",
		"sets pixels of width bytes, one after another, to the maximum of rows×cols pixels of src,\n"+
			"which is NaN if any is, or to their sum over divisor. Pixels, rows and cols are counts.")
	// pool emits a reduction: start returns how to take in a vector, and how to get the result.
	pool := func(start func() (take func(v op), result func() op)) {
		dst, src := param("dst"), param("src")
		repeat("pixels", func() {
			acrossChannels(func(offset reg.Register, mask op) {
				take, result := start()
				row, rows := address(indexed(src, offset, 1)), param("rows")
				countDown(rows, 1, func() {
					from, cols := clone(row), param("cols")
					countDown(cols, 1, func() {
						take(loadMasked(at(from, 0), mask))
						asm.ADDQ(paramSlot("colStep"), from)
					})
					asm.ADDQ(paramSlot("rowStep"), row)
				})
				storeMasked(result(), mask, indexed(dst, offset, 1))
			})
			asm.ADDQ(paramSlot("width"), dst)
			asm.ADDQ(paramSlot("pixelStep"), src)
		})
		ret()
	}
	when("maximum", func() {
		pool(func() (func(op), func() op) {
			best, nans := load(single.constant(math.Inf(-1))), zero()
			return func(v op) {
				asm.VMAXPS(best, v, best)
				asm.VORPS(single.compare(v, unordered, v), nans, nans)
			}, func() op { return or(best, nans) }
		})
	})
	divisor := double.broadcast(paramSlot("divisor"))
	pool(func() (func(op), func() op) {
		sums := [2]op{zero(), zero()} // in float64
		return func(v op) {
				upper := asm.XMM()
				asm.VEXTRACTF128(operand.U8(1), v, upper)
				for i, half := range []op{lowHalf(v), upper} {
					wide := vector()
					asm.VCVTPS2PD(half, wide)
					asm.VADDPD(wide, sums[i], sums[i])
				}
			}, func() op {
				means, upper := vector(), asm.XMM()
				asm.VCVTPD2PSY(double.div(sums[0], divisor), lowHalf(means))
				asm.VCVTPD2PSY(double.div(sums[1], divisor), upper)
				asm.VINSERTF128(operand.U8(1), upper, means, means)
				return means
			}
	})
}
