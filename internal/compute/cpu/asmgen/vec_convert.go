package main

import asm "github.com/mmcloughlin/avo/build"

// generateConversions is for x86 only. They take a count of elements that is a multiple of 16.
func generateConversions() {
	each := func(name string, lanes, to, from int, body func(dst, x mem)) {
		function(name, "(dst, x *byte, count int)", loopDoc)
		eachStreamVector(lanes, []stream{{"dst", to}, {"x", from}}, func(m []mem) { body(m[0], m[1]) })
		ret()
	}
	// The value is computed in lanes of precision p, and cut to the size of dst's elements.
	convert := func(name string, p precision, to, from int, value func(x op) op) {
		each(name, p.lanes(), to, from, func(dst, x mem) { p.storeLow(value(x), to, dst) })
	}
	by := func(instruction func(...op)) func(x op) op {
		return func(x op) op { return fresh(instruction, x) }
	}
	convert("widen", double, 8, 4, by(asm.VCVTPS2PD))
	each("addWidened", double.lanes(), 8, 4, func(dst, x mem) { asm.VMOVUPS(double.add(by(asm.VCVTPS2PD)(x), dst), dst) })
	each("narrow", double.lanes(), 4, 8, func(dst, x mem) { asm.VMOVUPS(narrowed(x), dst) })

	convert("bytesToInt32s", single, 4, 1, by(asm.VPMOVZXBD))
	convert("bytesToInt64s", double, 8, 1, by(asm.VPMOVZXBQ))
	convert("bytesToFloat32s", single, 4, 1, func(x op) op { return by(asm.VCVTDQ2PS)(by(asm.VPMOVZXBD)(x)) })
	convert("bytesToFloat64s", double, 8, 1, func(x op) op { return by(asm.VCVTDQ2PD)(through(asm.VPMOVZXBD, x, halfVector())) })

	convert("int32sToBytes", single, 1, 4, load)
	convert("int32sToInt64s", double, 8, 4, by(asm.VPMOVSXDQ))
	convert("int32sToFloat32s", single, 4, 4, by(asm.VCVTDQ2PS))
	convert("int32sToFloat64s", double, 8, 4, by(asm.VCVTDQ2PD))

	convert("int64sToBytes", double, 1, 8, load)
	convert("int64sToInt32s", double, 4, 8, load)
	convert("int64sToFloat64s", double, 8, 8, func(x op) op { return int64sAsFloat64s(load(x)) })
	each("int64sToFloat32s", double.lanes(), 4, 8, func(dst, x mem) { asm.VMOVUPS(int64sAsFloat32s(load(x)), dst) })

	// From 2³¹ on, a float32 is a multiple of 256, as is the lowest int32.
	convert("float32sToBytes", single, 1, 4, func(x op) op { return single.truncated(load(x), asm.VCVTTPS2DQ, 1<<63) })
	convert("float32sToInt32s", single, 4, 4, func(x op) op { return single.truncated(load(x), asm.VCVTTPS2DQ, 1<<31) })
	convert("float32sToInt64s", double, 8, 4, func(x op) op { return float64sAsInt64s(by(asm.VCVTPS2PD)(x)) })

	convert("float64sToBytes", double, 1, 8, func(x op) op { return float64sAsInt64s(load(x)) })
	convert("float64sToInt64s", double, 8, 8, func(x op) op { return float64sAsInt64s(load(x)) })
	convert("float64sToInt32s", double, 4, 8, func(x op) op {
		p := double // which lets NaN through
		return float64sAsInt64s(p.lesser(load(p.constant(1<<31-1)), p.greater(load(p.constant(-1<<31)), x)))
	})
}

func narrowed(x op) op {
	if *avx512 {
		return through(asm.VCVTPD2PS, x, halfVector())
	}
	return through(asm.VCVTPD2PSY, x, halfVector())
}

// storeLow stores the low size bytes of each lane.
func (p precision) storeLow(v op, size int, m mem) {
	switch {
	case size == int(p):
		asm.VMOVUPS(v, m)
	case *avx512 && size == 4:
		asm.VPMOVQD(v, m)
	case *avx512:
		pick(p, asm.VPMOVDB, asm.VPMOVQB)(v, m)
	case p == single:
		asm.VMOVQ(lowHalf(shuffled("fourths", lowBytes(v), func(i int) int { return 4 * i % 8 })), m)
	default:
		if v = shuffled("evens", v, func(i int) int { return 2 * i % 8 }); size == 4 {
			asm.VMOVUPS(lowHalf(v), m)
		} else {
			asm.VMOVD(lowHalf(lowBytes(v)), m)
		}
	}
}

// lowBytes gathers every fourth byte at the start of each 16.
func lowBytes(v op) op { return emit(asm.VPSHUFB, v, single.bits(0x0c080400)) }

// truncated converts with an instruction that gives the lowest integer for all that
// it cannot. NaN gives 0 instead, and what is at least limit the highest integer.
func (p precision) truncated(x op, instruction func(...op), limit float64) op {
	whole := fresh(instruction, p.keep(p.compare(x, equal, x), x))
	return p.choose(p.compare(load(p.constant(limit)), lessOrEqual, x), whole, p.bits(1<<(8*p-1)-1))
}

// AVX2 has no conversions of int64, so these work on halves of 32 bits. Adding a
// large constant to one lines its bits up with the end of the mantissa.

func float64sAsInt64s(x op) op {
	p := double
	if *avx512 {
		return p.truncated(x, asm.VCVTTPD2QQ, 1<<63)
	}
	return p.truncated(x, func(operands ...op) {
		whole := p.round(p.greater(operands[0], p.constant(-1<<63)), towardZero)
		high := p.round(p.mul(whole, p.constant(0x1p-32)), down)
		low := p.addProduct(whole, high, p.constant(-1<<32))
		aligned := func(half op) op { return p.add(half, p.constant(3<<51)) }
		assign(operands[1], or(p.shiftLeft(aligned(high), 32), and(aligned(low), p.bits(1<<32-1))))
	}, 1<<63)
}

func int64sAsFloat64s(x op) op {
	p := double
	if *avx512 {
		return fresh(asm.VCVTQQ2PD, x)
	}
	low, high := or(and(x, p.bits(1<<32-1)), p.constant(1<<52)), xor(p.shiftRight(x, 32), p.constant(1<<84+1<<63))
	return p.add(p.sub(high, p.constant(1<<84+1<<63+1<<52)), low)
}

func int64sAsFloat32s(x op) op {
	p := double
	if *avx512 {
		return through(asm.VCVTQQ2PS, x, halfVector())
	}
	// Where a float64 would round, the bits that it cannot hold become one, so that only the float32 rounds.
	spare := load(p.bits(1<<11 - 1))
	short := notAnd(spare, or(x, p.addInt(and(x, spare), spare)))
	fits := emit(asm.VPCMPEQQ, p.shiftRight(p.addInt(x, p.bits(1<<53)), 54), zero())
	return narrowed(int64sAsFloat64s(p.choose(fits, short, x)))
}
