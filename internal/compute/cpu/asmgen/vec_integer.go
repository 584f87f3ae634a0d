package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// The loops here are for x86 only, and take a count of elements that fills a
// multiple of 64 bytes. Their last parameter is the size of an integer.

// An integer is a size in bytes: 1 for uint8, 4 for int32 or 8 for int64.
type integer int

func (t integer) lanes() int { return vectorBytes / int(t) }

func (t integer) binary(forBytes, for32, for64 func(...op), a, b op) op {
	return emit(map[integer]func(...op){1: forBytes, 4: for32, 8: for64}[t], a, b)
}

func (t integer) add(a, b op) op { return t.binary(asm.VPADDB, asm.VPADDD, asm.VPADDQ, a, b) }
func (t integer) sub(a, b op) op { return t.binary(asm.VPSUBB, asm.VPSUBD, asm.VPSUBQ, a, b) }

func (t integer) mul(a, b op) op {
	switch {
	case t == 1: // in 16-bit lanes: the even bytes, then the odd
		evens := load(single.bits(0x00ff00ff))
		odds := emit(asm.VPMULLW, emit(asm.VPSRLW, a, operand.U8(8)), notAnd(evens, b))
		return or(and(emit(asm.VPMULLW, a, b), evens), odds)
	case t == 8 && !*avx512:
		cross := t.add(emit(asm.VPMULUDQ, double.shiftRight(a, 32), b), emit(asm.VPMULUDQ, a, double.shiftRight(b, 32)))
		return t.add(emit(asm.VPMULUDQ, a, b), double.shiftLeft(cross, 32))
	}
	return t.binary(nil, asm.VPMULLD, asm.VPMULLQ, a, b)
}

func (t integer) min(a, b op) op {
	if t == 8 && !*avx512 {
		return double.choose(emit(asm.VPCMPGTQ, a, b), a, b)
	}
	return t.binary(asm.VPMINUB, asm.VPMINSD, asm.VPMINSQ, a, b)
}

func (t integer) max(a, b op) op {
	if t == 8 && !*avx512 {
		return double.choose(emit(asm.VPCMPGTQ, a, b), b, a)
	}
	return t.binary(asm.VPMAXUB, asm.VPMAXSD, asm.VPMAXSQ, a, b)
}

// eachInteger emits the whole body of a function for each size.
func eachInteger(body func(t integer)) {
	eachCase("size", []int{1, 4, 8}, func(size int) { body(integer(size)) })
	ret()
}

func (t integer) eachPair(value func(a, b op) op) {
	eachStreamVector(t.lanes(), []stream{{"dst", int(t)}, {"a", int(t)}, {"b", int(t)}}, func(m []mem) {
		asm.VMOVUPS(value(load(m[1]), load(m[2])), m[0])
	})
}

func generateIntegers() {
	type operation struct {
		name, portable string
		apply          func(t integer, a, b op) op
	}
	for _, o := range []operation{
		{"Add", "a + b", integer.add}, {"Sub", "a - b", integer.sub}, {"Mul", "a * b", integer.mul}, {"Min", "min(a, b)", integer.min}, {"Max", "max(a, b)", integer.max},
	} {
		w := wrapper{declared: o.name + "Integers(dst, a, b []T)", value: o.portable}
		w.pairs("[T Integer]", "wholeLines(dst)")
		function(w.assemblyName(), "(dst, a, b *byte, count, size int)", loopDoc)
		eachInteger(func(t integer) { t.eachPair(func(a, b op) op { return o.apply(t, a, b) }) })
	}
	for _, o := range []operation{{name: "least", apply: integer.min}, {name: "greatest", apply: integer.max}} {
		function(o.name+"Integer", "(out, x *byte, count, size int)", "stores it at the start of out, which has 8 bytes.")
		eachInteger(func(t integer) {
			combine, best := func(a, b op) op { return o.apply(t, a, b) }, load(at(param("x"), 0))
			eachStreamVector(t.lanes(), []stream{{"x", int(t)}}, func(m []mem) { assign(best, combine(best, load(m[0]))) })
			best = precision(max(t, 4)).fold(best, combine)
			for bits := 16; bits >= 8*int(t); bits /= 2 {
				best = combine(best, single.shiftRight(best, bits))
			}
			double.storeFirst(best, at(param("out"), 0))
		})
	}
}

func generateByteComparisons() {
	const t = integer(1)
	compare := func(name, test string, value func(a, b, ones op) op) {
		w := wrapper{declared: name + "Bytes(dst, a, b []uint8)", value: "flagOf(" + test + ")"}
		w.pairs("", "wholeLines(dst)")
		function(w.assemblyName(), "(dst, a, b *byte, count, size int)", loopDoc)
		ones := load(single.bits(0x01010101))
		t.eachPair(func(a, b op) op { return value(a, b, ones) })
		ret()
	}
	excess := func(a, b op) op { return emit(asm.VPSUBUSB, a, b) } // a - b, or 0 if that is negative
	compare("Equal", "a == b", func(a, b, ones op) op { return excess(ones, xor(a, b)) })
	compare("Less", "a < b", func(a, b, ones op) op { return t.min(excess(b, a), ones) })
	compare("LessOrEqual", "a <= b", func(a, b, ones op) op { return excess(ones, excess(a, b)) })
}
