package main

import (
	"fmt"
	"math"
	"slices"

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
// written. It is in memory for AVX2.
func (p precision) bits(b uint64) op {
	word := pick(p, b<<32|b, b)
	if *neon {
		return arm.constant(word)
	}
	if *avx512 {
		return constant512(word)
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
	if *neon {
		return arm.emit(single, neonORR, m, m)
	}
	return fresh(asm.VMOVUPS, m)
}

// loadVectors loads n that follow one another in memory.
func loadVectors(first mem, n int) []op {
	return times(n, func(i int) op { return load(first.Offset(i * vectorBytes)) })
}

// assign copies v to a register that exists.
func assign(to, v op) op {
	if *neon {
		return arm.into(single, neonORR, to, v, v)
	}
	asm.VMOVUPS(v, to)
	return to
}

// zeros returns so many new registers that hold zero.
func zeros(n int) []op { return times(n, func(int) op { return zero() }) }

func zero() op {
	if *neon {
		return load(arm.constant(0))
	}
	v := vector()
	asm.VXORPS(v, v, v)
	return v
}

// lowHalf is the low 16 bytes of v.
func lowHalf(v op) reg.Register { return v.(reg.VecVirtual).AsX() }

func through(instruction func(...op), from op, to reg.VecVirtual) op {
	instruction(from, to)
	return to
}

// fresh emits an instruction whose destination is a new register. Its operands are in the assembler's order.
func fresh(instruction func(...op), operands ...op) op {
	v := vector()
	instruction(append(operands, v)...)
	return v
}

func emit(instruction func(...op), a, b op) op { return fresh(instruction, b, a) }

// The bitwise operations take two vectors or two masks.
func and(a, b op) op { return bitwise(asm.VANDPS, asm.KANDW, neonAND, a, b) }
func or(a, b op) op  { return bitwise(asm.VORPS, asm.KORW, neonORR, a, b) }
func xor(a, b op) op { return bitwise(asm.VXORPS, asm.KXORW, neonEOR, a, b) }

func notAnd(a, b op) op {
	if *neon {
		a, b = b, a
	}
	return bitwise(asm.VANDNPS, asm.KANDNW, neonBIC, a, b)
}

func bitwise(onVectors func(...op), onMasks func(b, a, result op), onARM neonOp, a, b op) op {
	if !operand.IsK(a) {
		return single.apply(onVectors, nil, onARM, a, b)
	}
	k := asm.K()
	onMasks(b, a, k)
	return k
}

// apply emits one instruction, in the form for the precision and the instruction set.
func (p precision) apply(forSingle, forDouble func(...op), onARM neonOp, operands ...op) op {
	if *neon { // whose encoding holds any immediate
		return arm.emit(p, onARM, slices.DeleteFunc(operands, operand.IsIMM8)...)
	}
	slices.Reverse(operands)
	return fresh(pick(p, forSingle, forDouble), operands...)
}

func (p precision) add(a, b op) op    { return p.apply(asm.VADDPS, asm.VADDPD, neonFADD, a, b) }
func (p precision) sub(a, b op) op    { return p.apply(asm.VSUBPS, asm.VSUBPD, neonFSUB, a, b) }
func (p precision) mul(a, b op) op    { return p.apply(asm.VMULPS, asm.VMULPD, neonFMUL, a, b) }
func (p precision) div(a, b op) op    { return p.apply(asm.VDIVPS, asm.VDIVPD, neonFDIV, a, b) }
func (p precision) addInt(a, b op) op { return p.apply(asm.VPADDD, asm.VPADDQ, neonADD, a, b) }
func (p precision) sqrt(x op) op      { return p.apply(asm.VSQRTPS, asm.VSQRTPD, neonFSQRT, x) }

// lesser and greater return b if either is NaN or both are zero.
func (p precision) lesser(a, b op) op {
	if *neon {
		return p.choose(p.compare(a, less, b), b, a)
	}
	return emit(pick(p, asm.VMINPS, asm.VMINPD), a, b)
}

func (p precision) greater(a, b op) op {
	if *neon {
		return p.choose(p.compare(b, less, a), b, a)
	}
	return emit(pick(p, asm.VMAXPS, asm.VMAXPD), a, b)
}

// min and max are Go's: NaN wins, and -0 is less than +0.
func (p precision) min(a, b op) op {
	if *neon {
		return arm.emit(p, neonFMIN, a, b)
	}
	return or(p.lesser(a, b), p.lesser(b, a))
}

func (p precision) max(a, b op) op {
	if *neon {
		return arm.emit(p, neonFMAX, a, b)
	}
	return p.spoil(p.compare(a, unordered, b), and(p.greater(a, b), p.greater(b, a)))
}

func (p precision) neg(x op) op { return xor(x, p.signBit()) }
func (p precision) abs(x op) op { return and(x, p.bits(1<<(8*p-1)-1)) }

// A rounding is a direction, as x86 numbers them.
type rounding uint8

const (
	toEven rounding = iota
	down
	up
	towardZero
)

// round returns whole numbers.
func (p precision) round(x op, direction rounding) op {
	if *neon {
		return arm.emit(p, neonFRINT[direction], x)
	}
	v, mode := vector(), operand.U8(8|direction) // 8 keeps it quiet
	if *avx512 {
		pick(p, asm.VRNDSCALEPS, asm.VRNDSCALEPD)(mode, x, v)
	} else {
		pick(p, asm.VROUNDPS, asm.VROUNDPD)(mode, x, v)
	}
	return v
}

func (p precision) shiftLeft(x op, n int) op {
	return p.apply(asm.VPSLLD, asm.VPSLLQ, neonSHL(p, n), x, operand.U8(n))
}

func (p precision) shiftRight(x op, n int) op {
	return p.apply(asm.VPSRLD, asm.VPSRLQ, neonUSHR(p, n), x, operand.U8(n))
}

func (p precision) broadcast(m mem) op { return fresh(pick(p, asm.VBROADCASTSS, asm.VBROADCASTSD), m) }

// addTo adds v to sum, in place. It is for x86 only.
func (p precision) addTo(sum, v op) { pick(p, asm.VADDPS, asm.VADDPD)(v, sum, sum) }

// addProduct adds a*b to sum, in place, and returns it.
func (p precision) addProduct(sum, a, b op) op {
	if *neon {
		return arm.into(p, neonFMLA, sum, a, b)
	}
	pick(p, asm.VFMADD231PS, asm.VFMADD231PD)(b, a, sum)
	return sum
}

// mulAdd sets x to x*a + b, in place, and returns it.
func (p precision) mulAdd(x, a, b op) op {
	if *neon {
		*x.(*neonValue) = *p.addProduct(load(b), x, a).(*neonValue)
		return x
	}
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

// shuffleQuarters is the instruction that picks each 16 bytes from either of two vectors.
// Each instruction set reads order in its own way.
func shuffleQuarters(order uint8) func(...op) {
	if *avx512 {
		return func(ops ...op) { asm.VSHUFF64X2(operand.U8(order), ops[0], ops[1], ops[2]) }
	}
	return func(ops ...op) { asm.VPERM2F128(operand.U8(order), ops[0], ops[1], ops[2]) }
}

// foldQuarters combines each 16 bytes of x with all the others.
func foldQuarters(x op, combine func(a, b op) op) op {
	for _, order := range map[int][]uint8{32: {1}, 64: {0x4e, 0xb1}}[vectorBytes] {
		x = combine(x, emit(shuffleQuarters(order), x, x))
	}
	return x
}

// fold combines the lanes of x and returns a vector with the result in each.
func (p precision) fold(x op, combine func(a, b op) op) op {
	x = foldQuarters(x, combine)
	for _, order := range pick(p, []uint8{0x4e, 0xb1}, []uint8{0x4e}) {
		x = combine(x, emit(asm.VPERMILPS, x, operand.U8(order)))
	}
	return x
}

func (p precision) storeFirst(v op, m mem) { pick(p, asm.VMOVSS, asm.VMOVSD)(lowHalf(v), m) }
