package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gox-notebook/gox/internal/base/lists"
)

// The loops here have operands of different widths. They are for x86 only, and
// take a count of elements that is a multiple of 16.

// A stream is a pointer parameter and the size of its elements.
type stream struct {
	name string
	size int
}

// eachStreamVector runs body with the streams' addresses, for each group of so many elements.
func eachStreamVector(lanes int, streams []stream, body func(m []mem)) {
	count, index := param("count"), asm.GP64()
	places := lists.Map(streams, func(s stream) mem { return indexed(param(s.name), index, uint8(s.size)) })
	asm.XORQ(index, index)
	countDown(count, lanes, func() {
		body(places)
		asm.ADDQ(imm(lanes), index)
	})
}

func halfVector() reg.VecVirtual {
	if *avx512 {
		return asm.YMM()
	}
	return asm.XMM()
}

// storeFlags stores a byte, 0 or 1, for each lane of a mask.
func (p precision) storeFlags(mask op, m mem) {
	if *avx512 {
		pick(p, asm.VPMOVDB, asm.VPMOVQB)(p.keep(mask, p.bits(1)), m)
		return
	}
	// Each byte gets all the bits, keeps its own, and carries that to its top.
	bits, factor := asm.GP64(), asm.GP64()
	pick(p, asm.VMOVMSKPS, asm.VMOVMSKPD)(mask, bits.As32())
	for _, step := range []struct {
		instruction func(a, b op)
		word        uint64
	}{
		{func(a, b op) { asm.IMULQ(a, b) }, 0x0101010101010101}, {asm.ANDQ, 0x8040201008040201},
		{asm.ADDQ, 0x7f7f7f7f7f7f7f7f}, {asm.ANDQ, 0x8080808080808080},
	} {
		asm.MOVQ(operand.U64(step.word), factor)
		step.instruction(factor, bits)
	}
	asm.SHRQ(operand.U8(7), bits)
	if p == single {
		asm.MOVQ(bits, m)
	} else {
		asm.MOVL(bits.As32(), m)
	}
}

// loadFlags is the reverse of storeFlags.
func (p precision) loadFlags(m mem) op {
	flags := fresh(pick(p, asm.VPMOVZXBD, asm.VPMOVZXBQ), m)
	return p.signs(p.shiftLeft(flags, 8*int(p)-1))
}

func generateSelections() {
	for _, c := range []struct {
		name, test string
		predicate  operand.U8
	}{{"Equal", "a == b", equal}, {"NotEqual", "a != b", notEqual}, {"Less", "a < b", less}, {"LessOrEqual", "a <= b", lessOrEqual}} {
		w := wrapper{declared: c.name + "(dst []uint8, a, b []T)", value: "flagOf(" + c.test + ")"}
		w.pairs("[T Float]", "len(dst)&^(group-1), isa.Wide[T]()")
		function(w.assemblyName(), "(dst, a, b *byte, count int, wide bool)", loopDoc)
		eachPrecision(func(p precision) {
			eachStreamVector(p.lanes(), []stream{{"dst", 1}, {"a", int(p)}, {"b", int(p)}}, func(m []mem) {
				p.storeFlags(p.compare(load(m[1]), c.predicate, m[2]), m[0])
			})
		})
	}
	function("where", "(dst, condition, a, b *byte, count int, wide bool)", loopDoc)
	eachPrecision(func(p precision) {
		eachStreamVector(p.lanes(), []stream{{"dst", int(p)}, {"condition", 1}, {"a", int(p)}, {"b", int(p)}}, func(m []mem) {
			asm.VMOVUPS(p.choose(p.loadFlags(m[1]), load(m[3]), m[2]), m[0])
		})
	})
}

// generatePhilox keeps each 32-bit word of a block in the low half of a float64's
// lane, where the multiplication takes it. The high halves hold rubbish.
func generatePhilox() {
	function("philox", "(first, second, counters, number, keys *byte, count int)",
		"sets first and second to the halves of a Philox4x32-10 block for each 64-bit counter.\n"+
			"keys has two 64-bit words for each round.")
	p, keys, number := double, param("keys"), double.broadcast(at(param("number"), 0))
	const groups = 2 // independent chains, which hide the multiplier's latency
	eachStreamVector(groups*p.lanes(), []stream{{"first", 8}, {"second", 8}, {"counters", 8}}, func(m []mem) {
		var words [groups][4]op
		for g := range words {
			counter := load(m[2].Offset(g * vectorBytes))
			words[g] = [4]op{counter, p.shiftRight(counter, 32), number, p.shiftRight(number, 32)}
		}
		for round := range 10 {
			k0, k1 := p.broadcast(at(keys, 16*round)), p.broadcast(at(keys, 16*round+8))
			for g, w := range words {
				x, y := emit(asm.VPMULUDQ, w[0], p.bits(0xd2511f53)), emit(asm.VPMULUDQ, w[2], p.bits(0xcd9e8d57))
				words[g] = [4]op{xor(p.shiftRight(y, 32), xor(w[1], k0)), y, xor(p.shiftRight(x, 32), xor(w[3], k1)), x}
			}
		}
		for g, w := range words {
			for half := range 2 {
				asm.VMOVUPS(or(p.shiftLeft(w[2*half], 32), and(w[2*half+1], p.bits(1<<32-1))), m[half].Offset(g*vectorBytes))
			}
		}
	})
	ret()
}
