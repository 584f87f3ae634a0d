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
		asm.TESTQ(width, width)
		unless(asm.JE, func() { move(0, leadingMask(width, 0)) })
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
			// Each round makes a pair of vectors from every two that are so far apart.
			round := func(apart int, low, high func(a, b op) op) {
				for i := range v {
					if i&apart == 0 {
						v[i], v[i+apart] = low(v[i], v[i+apart]), high(v[i], v[i+apart])
					}
				}
			}
			by := func(instruction func(...op)) func(a, b op) op {
				return func(a, b op) op { return emit(instruction, a, b) }
			}
			quarters := func(order uint8) func(a, b op) op {
				return by(func(ops ...op) { asm.VSHUFF64X2(append([]op{operand.U8(order)}, ops...)...) })
			}
			group := p.lanes() / 4
			if p == single {
				round(1, by(asm.VUNPCKLPS), by(asm.VUNPCKHPS))
			}
			round(group/2, by(asm.VUNPCKLPD), by(asm.VUNPCKHPD))
			round(group, quarters(0x88), quarters(0xdd))
			round(2*group, quarters(0x88), quarters(0xdd))
			for i := range v {
				if p == single {
					i = i&^3 | i&1<<1 | i&2>>1 // the first two rounds leave the middle of each four swapped
				}
				asm.VMOVUPS(v[i], at(dst, 0))
				asm.ADDQ(dstRow, dst)
			}
			asm.ADDQ(imm(lineBytes), src)
		})
	})
}
