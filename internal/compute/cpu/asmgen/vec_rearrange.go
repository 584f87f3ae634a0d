package main

import (
	"fmt"

	asm "github.com/mmcloughlin/avo/build"
)

// The loops here only move elements, and are for x86 only.

// shuffled returns a vector whose i-th 4 bytes are the from(i)-th of x.
func shuffled(name string, x op, from func(i int) int) op {
	words := times(double.lanes(), func(i int) uint64 { return uint64(from(2*i)) | uint64(from(2*i+1))<<32 })
	return emit(asm.VPERMD, load(table(name, words...)), x)
}

func generateReverse() {
	function("reverse", "(dst, last *byte, count, size int)", "copies to dst the elements from last backward.")
	eachInteger(func(t integer) {
		from := address(at(param("last"), int(t)-vectorBytes))
		eachStreamVector(t.lanes(), []stream{{"dst", int(t)}}, func(m []mem) {
			v := shuffled(fmt.Sprint("backward", max(t, 4)), at(from, 0), func(i int) int { return (single.lanes() - 1 - i) ^ int(t)/8 })
			if t == 1 {
				const low, high = 0x0405060700010203, 0x0c0d0e0f08090a0b
				v = emit(asm.VPSHUFB, v, table("backwardBytes", low, high, low, high, low, high, low, high))
			}
			asm.VMOVUPS(v, m[0])
			asm.SUBQ(imm(vectorBytes), from)
		})
	})
}

// generateShuffle works on 16 bytes at a time, whatever the instruction set.
func generateShuffle() {
	function("shuffle", "(dst, x, order *byte, count, dstStep, xStep int)",
		"stores 16 bytes of x at dst, in the given order, and moves both on, count times.")
	dst, x, dstStep, xStep, order := param("dst"), param("x"), param("dstStep"), param("xStep"), asm.XMM()
	asm.VMOVDQU(at(param("order"), 0), order)
	countDown(param("count"), 1, func() {
		v := through(asm.VMOVUPS, at(x, 0), asm.XMM())
		asm.VPSHUFB(order, v, v)
		asm.VMOVDQU(v, at(dst, 0))
		asm.ADDQ(dstStep, dst)
		asm.ADDQ(xStep, x)
	})
	ret()
}
