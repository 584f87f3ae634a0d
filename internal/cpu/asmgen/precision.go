package main

import (
	"fmt"
	"math"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A precision is an element's size in bytes. Its methods emit vector arithmetic
// as expressions: each returns a new register and leaves its operands alone.
// Operands are in reading order, and only the last may be memory.
type precision int

const (
	single precision = 4
	double precision = 8
)

func pick[T any](p precision, forSingle, forDouble T) T {
	if p == single {
		return forSingle
	}
	return forDouble
}

func (p precision) lanes() int        { return vectorBytes / int(p) }
func (p precision) mantissaBits() int { return pick(p, 23, 52) }
func (p precision) exponentBias() int { return pick(p, 127, 1023) }

func (p precision) bitsOf(v float64) uint64 {
	return pick(p, uint64(math.Float32bits(float32(v))), math.Float64bits(v))
}

// bits returns a vector with the given bits in every lane, which must not be
// written. It is in memory for AVX2. The linker does not align 64 bytes, so
// AVX-512 broadcasts it to a register.
func (p precision) bits(b uint64) op {
	word := pick(p, b<<32|b, b)
	if *avx512 {
		return double.broadcast(table(fmt.Sprintf("lane%016x", word), word))
	}
	return table(fmt.Sprintf("lanes%016x", word), word, word, word, word)
}

func (p precision) constant(v float64) op { return p.bits(p.bitsOf(v)) }
func (p precision) signBit() op           { return p.bits(1 << (8*p - 1)) }

// vector returns a new register of the full width.
func vector() reg.VecVirtual {
	if *avx512 {
		return asm.ZMM()
	}
	return asm.YMM()
}

func load(m op) op {
	v := vector()
	asm.VMOVUPS(m, v)
	return v
}

func zero() op {
	v := vector()
	asm.VXORPS(v, v, v)
	return v
}

// lowHalf is the low 16 bytes of v.
func lowHalf(v op) reg.Register { return v.(reg.VecVirtual).AsX() }

func emit(instruction func(...op), a, b op) op {
	v := vector()
	instruction(b, a, v)
	return v
}

// The bitwise operations take two vectors or two masks.
func and(a, b op) op    { return bitwise(asm.VANDPS, asm.KANDW, a, b) }
func or(a, b op) op     { return bitwise(asm.VORPS, asm.KORW, a, b) }
func xor(a, b op) op    { return bitwise(asm.VXORPS, asm.KXORW, a, b) }
func notAnd(a, b op) op { return bitwise(asm.VANDNPS, asm.KANDNW, a, b) }

func bitwise(onVectors func(...op), onMasks func(b, a, result op), a, b op) op {
	if !operand.IsK(a) {
		return emit(onVectors, a, b)
	}
	k := asm.K()
	onMasks(b, a, k)
	return k
}

func (p precision) add(a, b op) op    { return emit(pick(p, asm.VADDPS, asm.VADDPD), a, b) }
func (p precision) sub(a, b op) op    { return emit(pick(p, asm.VSUBPS, asm.VSUBPD), a, b) }
func (p precision) mul(a, b op) op    { return emit(pick(p, asm.VMULPS, asm.VMULPD), a, b) }
func (p precision) div(a, b op) op    { return emit(pick(p, asm.VDIVPS, asm.VDIVPD), a, b) }
func (p precision) addInt(a, b op) op { return emit(pick(p, asm.VPADDD, asm.VPADDQ), a, b) }

// lesser and greater return b if either is NaN or both are zero.
func (p precision) lesser(a, b op) op  { return emit(pick(p, asm.VMINPS, asm.VMINPD), a, b) }
func (p precision) greater(a, b op) op { return emit(pick(p, asm.VMAXPS, asm.VMAXPD), a, b) }

// min and max are Go's: NaN wins, and -0 is less than +0.
func (p precision) min(a, b op) op { return or(p.lesser(a, b), p.lesser(b, a)) }
func (p precision) max(a, b op) op {
	return p.spoil(p.compare(a, unordered, b), and(p.greater(a, b), p.greater(b, a)))
}

func (p precision) neg(x op) op { return xor(x, p.signBit()) }
func (p precision) abs(x op) op { return and(x, p.bits(1<<(8*p-1)-1)) }

func (p precision) sqrt(x op) op {
	v := vector()
	pick(p, asm.VSQRTPS, asm.VSQRTPD)(x, v)
	return v
}

func (p precision) broadcast(m mem) op {
	v := vector()
	pick(p, asm.VBROADCASTSS, asm.VBROADCASTSD)(m, v)
	return v
}

// addProduct adds a*b to sum, in place, and returns it.
func (p precision) addProduct(sum, a, b op) op {
	pick(p, asm.VFMADD231PS, asm.VFMADD231PD)(b, a, sum)
	return sum
}

// mulAdd sets x to x*a + b, in place, and returns it.
func (p precision) mulAdd(x, a, b op) op {
	pick(p, asm.VFMADD213PS, asm.VFMADD213PD)(b, a, x)
	return x
}

// polynomial evaluates the coefficients, lowest power first, at x.
func (p precision) polynomial(x op, coefficients []float64) op {
	last := len(coefficients) - 1
	v := load(p.constant(coefficients[last]))
	for i := last - 1; i >= 0; i-- {
		p.mulAdd(v, x, p.constant(coefficients[i]))
	}
	return v
}

// fold combines the lanes of x and returns a vector with the result in each.
func (p precision) fold(x op, combine func(a, b op) op) op {
	for _, order := range []uint8{0x4e, 0xb1}[:vectorBytes/32] {
		swapped := vector()
		if *avx512 {
			asm.VSHUFF64X2(operand.U8(order), x, x, swapped)
		} else {
			asm.VPERM2F128(operand.U8(1), x, x, swapped)
		}
		x = combine(x, swapped)
	}
	for _, order := range pick(p, []uint8{0x4e, 0xb1}, []uint8{0x4e}) {
		swapped := vector()
		asm.VPERMILPS(operand.U8(order), x, swapped)
		x = combine(x, swapped)
	}
	return x
}

func (p precision) storeFirst(v op, m mem) { pick(p, asm.VMOVSS, asm.VMOVSD)(lowHalf(v), m) }
