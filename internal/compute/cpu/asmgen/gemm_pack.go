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
			for _, column := range p.transposeQuarters(v) {
				asm.VMOVUPS(column, at(dst, 0))
				asm.ADDQ(dstRow, dst)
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

// exchange makes a pair of vectors from every two that are so far apart.
func exchange(v []op, apart int, low, high func(...op)) {
	for i := range v {
		if i&apart == 0 {
			v[i], v[i+apart] = emit(low, v[i], v[i+apart]), emit(high, v[i], v[i+apart])
		}
	}
}

// transposeQuarters transposes each square that is 16 bytes wide.
func (p precision) transposeQuarters(v []op) []op {
	if p == single {
		exchange(v, 1, asm.VUNPCKLPS, asm.VUNPCKHPS)
	}
	exchange(v, 8/int(p), asm.VUNPCKLPD, asm.VUNPCKHPD)
	for i := 0; p == single && i < len(v); i += 4 {
		v[i+1], v[i+2] = v[i+2], v[i+1]
	}
	return v
}

// transposeSquare returns the transpose of as many vectors as they have lanes.
func (p precision) transposeSquare(v []op) []op {
	group := 16 / int(p)
	if v = p.transposeQuarters(v); *avx512 {
		exchange(v, group, shuffleQuarters(0x88), shuffleQuarters(0xdd))
		exchange(v, 2*group, shuffleQuarters(0x88), shuffleQuarters(0xdd))
	} else {
		exchange(v, group, shuffleQuarters(0x20), shuffleQuarters(0x31))
	}
	return v
}
