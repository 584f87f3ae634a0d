package main

import (
	"math"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gox-notebook/gox/internal/base/errs"
)

func generateMaxima() {
	function("maxima", "(best, where, plane *byte, outRows, count, first, outRowStep, rows, rowStep, col, cols, colStep, width, stride int) (unsure bool)",
		"finds the float32 maximum, and its int32 index in the plane, of count windows in each of\n"+
			"outRows. Their rows lie in the plane, the first from index first on, and their columns start at col.\n"+
			"It reads whole vectors, whatever the width, and writes up to 7 results too many. It is unsure of a\n"+
			"window that has a NaN or nothing above -Inf. Units are elements.")
	eachCase("stride", []int{2, 1, 0}, emitMaxima)
	ret()
}

// emitMaxima is for one stride, or with 0 for any.
func emitMaxima(stride int) {
	p := single
	// With a stride of 2 the middle pairs of lanes change places, until the results are stored.
	swap := func(v op) op {
		if stride == 2 {
			return emit(asm.VPERMPD, v, operand.U8(0xd8))
		}
		return v
	}
	spread := swap(emit(asm.VPMULLD, splat(param("stride")), p.ramp()))
	// Columns have their top bit flipped, so that one signed comparison checks both ends.
	flipped := func(v op) op { return xor(v, p.signBit()) }
	width, colStep, lowest, unsure := flipped(splat(param("width"))), splat(param("colStep")), load(p.constant(math.Inf(-1))), zero()
	bestOut, whereOut, first := param("best"), param("where"), param("first")
	countDown(param("outRows"), 1, func() {
		left, col, next := param("count"), param("col"), newLabel("vector")
		place(next)
		best, where, nan := load(lowest), load(p.bits(1<<32-1)), zero()
		start, row := flipped(p.addInt(splat(col), spread)), clone(first)
		countDown(param("rows"), 1, func() {
			from := address(indexed(param("plane"), address(indexed(row, col, 1)), 4))
			columns, rowIndex := load(start), flipped(splat(row))
			countDown(param("cols"), 1, func() {
				inside := emit(asm.VPCMPGTD, width, columns)
				var v op
				switch stride {
				case 0:
					v = scatteredLanes(inside, spread)(at(from, 0))
				case 1:
					v = load(at(from, 0))
				case 2:
					v = vector()
					asm.VSHUFPS(operand.U8(0x88), at(from, vectorBytes), load(at(from, 0)), v)
				}
				v = p.choose(inside, lowest, v)
				asm.VORPS(p.compare(v, unordered, v), nan, nan)
				asm.VBLENDVPS(p.compare(best, less, v), p.addInt(columns, rowIndex), where, where)
				asm.VMAXPS(best, v, best)
				asm.VPADDD(colStep, columns, columns)
				asm.LEAQ(indexed(from, param("colStep"), 4), from)
			})
			asm.ADDQ(paramSlot("rowStep"), row)
		})
		where = swap(or(where, nan))
		asm.VMOVUPS(swap(best), at(bestOut, 0))
		asm.VMOVUPS(where, at(whereOut, 0))
		asm.VORPS(and(where, emit(asm.VPCMPGTD, splat(left), p.ramp())), unsure, unsure)
		asm.ADDQ(imm(vectorBytes), bestOut)
		asm.ADDQ(imm(vectorBytes), whereOut)
		asm.LEAQ(indexed(col, param("stride"), 8), col)
		asm.SUBQ(imm(p.lanes()), left)
		asm.JG(next)
		asm.LEAQ(indexed(bestOut, left, 4), bestOut)
		asm.LEAQ(indexed(whereOut, left, 4), whereOut)
		asm.ADDQ(paramSlot("outRowStep"), first)
	})
	asm.VTESTPS(unsure, unsure)
	asm.SETNE(errs.Must(asm.Return("unsure").Resolve()).Addr)
}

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
				for i, half := range single.doubles(v) {
					double.addTo(sums[i], half)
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
