package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

func generatePack() {
	function("pack", packSignature, packDoc)
	dst, dstPanel, src, srcRow, rows := param("dst"), param("dstPanel"), param("src"), param("srcRow"), param("rows")
	countDown(rows, 1, func() {
		to, from, width := clone(dst), clone(src), param("width")
		move := func(offset int, mask op) { asm.VMOVUPS(loadMasked(at(from, offset), mask), at(to, offset)) }
		countDown(width, lineBytes, func() {
			asm.PREFETCHT0(indexed(from, srcRow, 4))
			for offset := 0; offset < lineBytes; offset += vectorBytes {
				move(offset, nil)
			}
			asm.ADDQ(imm(lineBytes), from)
			asm.ADDQ(dstPanel, to)
		})
		if vectorBytes < lineBytes {
			countDown(width, vectorBytes, func() {
				move(0, nil)
				asm.ADDQ(imm(vectorBytes), from)
				asm.ADDQ(imm(vectorBytes), to)
			})
		}
		unlessZero(width, func() { move(0, leadingMask(width, 0)) })
		asm.ADDQ(imm(lineBytes), dst)
		asm.ADDQ(srcRow, src)
	})
	ret()
}

func generateTranspose() {
	if *avx512 {
		generateLineTranspose()
		return
	}
	function("transpose", transposeSignature, "transposes as many rows as a vector has lanes. Their width is a multiple of 16.")
	eachPrecision(func(p precision) {
		half := p.lanes() / 2
		dst, dstRow, width := param("dst"), param("dstRow"), param("width")
		top, rows := param("src"), newRowAddresser(param("srcRow"))
		bottom := address(indexed(top, rows.stride, uint8(half)))
		ahead := address(indexed(top, rows.stride, uint8(p.lanes())))
		aheadBottom := address(indexed(ahead, rows.stride, uint8(half)))
		step := func() {
			v := make([]op, half)
			for i := range v {
				v[i] = asm.YMM()
				asm.VBROADCASTF128(rows.row(top, i), v[i])
				asm.VINSERTF128(operand.U8(1), rows.row(bottom, i), v[i], v[i])
			}
			if p == single {
				low01, low23 := emit(asm.VUNPCKLPS, v[0], v[1]), emit(asm.VUNPCKLPS, v[2], v[3])
				v = []op{low01, low23, emit(asm.VUNPCKHPS, v[0], v[1]), emit(asm.VUNPCKHPS, v[2], v[3])}
			}
			for i := 0; i < half; i += 2 {
				for _, unpack := range []func(...op){asm.VUNPCKLPD, asm.VUNPCKHPD} {
					asm.VMOVUPS(emit(unpack, v[i], v[i+1]), at(dst, 0))
					asm.ADDQ(dstRow, dst)
				}
			}
			asm.ADDQ(imm(16), top)
			asm.ADDQ(imm(16), bottom)
		}
		countDown(width, lineBytes, func() {
			for _, base := range []reg.Register{ahead, aheadBottom} {
				for i := range half {
					asm.PREFETCHT1(rows.row(base, i))
				}
				asm.ADDQ(imm(lineBytes), base)
			}
			for range lineBytes / 16 {
				step()
			}
		})
		countDown(width, 16, step)
	})
}

// generateLineTranspose reads and writes whole cache lines, so that rows which
// share a cache set cost no more than others.
func generateLineTranspose() {
	function("transpose", transposeSignature, "transposes as many rows as a vector has lanes. Their width is a multiple of 64.")
	eachPrecision(func(p precision) {
		dst, dstRow, src, srcRow, width := param("dst"), param("dstRow"), param("src"), param("srcRow"), param("width")
		below := clone(srcRow)
		asm.SHLQ(operand.U8(pick(p, 4, 3)), below)
		countDown(width, lineBytes, func() {
			v, from := make([]op, p.lanes()), clone(src)
			for i := range v {
				v[i] = load(at(from, 0))
				asm.PREFETCHT1(indexed(from, below, 1))
				asm.ADDQ(srcRow, from)
			}
			for _, column := range p.transposeSquare(v) {
				asm.VMOVUPS(column, at(dst, 0))
				asm.ADDQ(dstRow, dst)
			}
			asm.ADDQ(imm(lineBytes), src)
		})
	})
}
