package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A mask picks lanes. In AVX2 and NEON it is a vector whose lanes are all ones or all
// zeros, and in AVX-512 a mask register. Loads and stores take masks of 4-byte
// lanes whatever the precision; the methods of a precision make and take masks of its lanes.

// leadingMask returns a mask of a vector's first n-skip bytes, from 0 to vectorBytes.
func leadingMask(n reg.Register, skip int) op {
	const on = ^uint64(0)
	if *avx512 {
		// Each 4 bytes of the table hold the mask of as many lanes as come before them.
		words := times(9, func(i int) uint64 { return (1<<(2*i) - 1) | (1<<(2*i+1)-1)<<32 })
		k := asm.K()
		asm.KMOVW(indexed(address(table("masks", words...)), n, 1).Offset(-skip), k)
		return k
	}
	window := address(table("masks", on, on, on, on, 0, 0, 0, 0))
	asm.SUBQ(n, window)
	return load(at(window, vectorBytes+skip))
}

// loadMasked is load where mask is set and zero elsewhere. A nil mask is all set.
func loadMasked(m, mask op) op { return loadInto(vector(), m, mask) }

func loadInto(v, m, mask op) op {
	switch {
	case mask == nil:
		asm.VMOVUPS(m, v)
	case *avx512:
		asm.VMOVUPS_Z(m, mask, v)
	default:
		asm.VMASKMOVPS(m, mask, v)
	}
	return v
}

// masked is loadMasked for an operand that may stay in memory.
func masked(m, mask op) op {
	if mask == nil {
		return m
	}
	return loadMasked(m, mask)
}

func storeMasked(v, mask, m op) {
	switch {
	case mask == nil:
		asm.VMOVUPS(v, m)
	case *avx512:
		asm.VMOVUPS(v, mask, m)
	default:
		asm.VMASKMOVPS(v, mask, m)
	}
}

// Predicates of compare. Only unordered, notEqual and notLessOrEqual hold for NaN.
const (
	equal          = operand.U8(0)
	less           = operand.U8(1)
	lessOrEqual    = operand.U8(2)
	unordered      = operand.U8(3)
	notEqual       = operand.U8(4)
	notLessOrEqual = operand.U8(6)
)

func (p precision) compare(a op, predicate operand.U8, b op) op {
	if *neon {
		return arm.compare(p, a, predicate, b)
	}
	var mask op = vector()
	if *avx512 {
		mask = asm.K()
	}
	pick(p, asm.VCMPPS, asm.VCMPPD)(predicate, b, a, mask)
	return mask
}

// signs returns, for choose alone, a mask of the lanes whose sign bit is set.
func (p precision) signs(x op) op {
	switch {
	case *neon:
		return arm.emit(p, neonCMLT0, x)
	case *avx512:
		mask := asm.K()
		pick(p, asm.VPMOVD2M, asm.VPMOVQ2M)(x, mask)
		return mask
	}
	return x
}

// choose returns ifSet where mask is set, and otherwise elsewhere. On x86 the
// mask may also be any vector, of which the sign bits count.
func (p precision) choose(mask, otherwise, ifSet op) op {
	if *neon {
		return arm.into(p, neonBSL, load(mask), ifSet, otherwise)
	}
	v := vector()
	if !*avx512 {
		pick(p, asm.VBLENDVPS, asm.VBLENDVPD)(mask, ifSet, otherwise, v)
		return v
	}
	if !operand.IsK(mask) {
		mask = p.signs(mask)
	}
	pick(p, asm.VBLENDMPS, asm.VBLENDMPD)(ifSet, otherwise, mask, v)
	return v
}

// keep returns x where mask is set, and zero elsewhere.
func (p precision) keep(mask, x op) op {
	if !*avx512 {
		return and(mask, x)
	}
	v := vector()
	pick(p, asm.VMOVUPS_Z, asm.VMOVUPD_Z)(x, mask, v)
	return v
}

// drop returns zero where mask is set, and x elsewhere.
func (p precision) drop(mask, x op) op {
	if !*avx512 {
		return notAnd(mask, x)
	}
	return p.choose(mask, x, zero())
}

// spoil returns NaN where mask is set, and x elsewhere.
func (p precision) spoil(mask, x op) op {
	if !*avx512 {
		return or(x, mask)
	}
	return p.choose(mask, x, double.bits(^uint64(0)))
}
