package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gox-notebook/gox/internal/base/lists"
)

// The kernels here go through runs, a stride apart, a line at a time. Each lane of
// a line has its own coefficients and sums.

const stripParams = "grad, x *byte, runs, stride, length int, hasGrad, wide bool)"

// stripLanes is the length of norm's arrays of coefficients and sums.
const stripLanes = 16

func generateNorm() {
	eachVariant := func(body func(p precision, hasGrad bool)) {
		when("hasGrad", func() { eachPrecision(func(p precision) { body(p, true) }) })
		eachPrecision(func(p precision) { body(p, false) })
	}
	function("moments", "(out, centres, "+stripParams,
		"adds to each lane's float64 sums of grad and of grad*(x-centre). Without hasGrad,\ngrad is x-centre.")
	wideCentres := asm.AllocLocal(stripLanes * 8)
	eachVariant(func(p precision, hasGrad bool) { emitMoments(p, hasGrad, wideCentres) })
	function("apply", "(dst, coefficients, "+stripParams, "sets dst to (x-centre)*scale + shift, plus grad*gain with hasGrad.")
	eachVariant(emitApply)
}

// eachVectorOfStrip emits body for each vector of a line. It gets where that is in
// each named operand, and a mask at the end of a run.
func eachVectorOfStrip(names []string, body func(v int, operands []mem, mask op)) {
	bases := lists.Map(names, param)
	start, stride := clone(imm(0)), param("stride")
	countDown(param("runs"), 1, func() {
		offset, left := clone(start), param("length")
		vector := func(v int, mask op) {
			operands := lists.Map(bases, func(base reg.Register) mem { return indexed(base, offset, 1).Offset(v * vectorBytes) })
			body(v, operands, mask)
		}
		countDown(left, lineBytes, func() {
			for v := range lineBytes / vectorBytes {
				vector(v, nil)
			}
			asm.ADDQ(imm(lineBytes), offset)
		})
		done := newLabel("run")
		for v := range lineBytes / vectorBytes {
			asm.CMPQ(left, imm(v*vectorBytes))
			asm.JLE(done)
			own := clone(imm((v + 1) * vectorBytes))
			asm.CMPQ(left, own)
			asm.CMOVQLT(left, own)
			vector(v, leadingMask(own, v*vectorBytes))
		}
		place(done)
		asm.ADDQ(stride, start)
	})
}

// doubles converts a vector, in a register or in memory, to one or two of float64.
func (p precision) doubles(v op) []op {
	if p == double {
		return []op{load(v)}
	}
	var halves [2]op
	if m, inMemory := v.(mem); inMemory {
		halves = [2]op{m, m.Offset(vectorBytes / 2)}
	} else if *avx512 {
		halves = [2]op{v.(reg.VecVirtual).AsY(), asm.YMM()}
		asm.VEXTRACTF64X4(operand.U8(1), v, halves[1])
	} else {
		halves = [2]op{lowHalf(v), asm.XMM()}
		asm.VEXTRACTF128(operand.U8(1), v, halves[1])
	}
	return lists.Map(halves[:], func(half op) op { return fresh(asm.VCVTPS2PD, half) })
}

func emitMoments(p precision, hasGrad bool, wideCentres mem) {
	centres := param("centres")
	var sums, dots []op
	for range lineBytes / int(p) / double.lanes() {
		sums, dots = append(sums, zero()), append(dots, zero())
	}
	for v := range lineBytes / vectorBytes {
		for half, centre := range p.doubles(at(centres, v*vectorBytes)) {
			asm.VMOVUPS(centre, wideCentres.Offset((v*8/int(p)+half)*vectorBytes))
		}
	}
	eachVectorOfStrip([]string{"x", "grad"}, func(v int, operands []mem, mask op) {
		var x, grad op = operands[0], operands[1]
		if mask != nil {
			x = single.choose(mask, load(at(centres, v*vectorBytes)), loadMasked(x, mask))
		}
		deviations := p.doubles(x)
		for half := range deviations {
			deviations[half] = double.sub(deviations[half], wideCentres.Offset((v*len(deviations)+half)*vectorBytes))
		}
		grads := deviations
		if hasGrad {
			grads = p.doubles(masked(grad, mask))
		}
		for half, g := range grads {
			i := v*len(grads) + half
			asm.VADDPD(g, sums[i], sums[i])
			double.addProduct(dots[i], g, deviations[half])
		}
	})
	out := param("out")
	for i := range sums {
		sum, dot := at(out, i*vectorBytes), at(out, stripLanes*8+i*vectorBytes)
		asm.VMOVUPS(double.add(sums[i], sum), sum)
		asm.VMOVUPS(double.add(dots[i], dot), dot)
	}
}

func emitApply(p precision, hasGrad bool) {
	const centre, scale, shift, gain = 0, 1, 2, 3
	table := param("coefficients")
	coefficients := times(4, func(i int) []op { return loadVectors(at(table, i*stripLanes*int(p)), lineBytes/vectorBytes) })
	eachVectorOfStrip([]string{"dst", "x", "grad"}, func(v int, operands []mem, mask op) {
		y := p.mulAdd(p.sub(loadMasked(operands[1], mask), coefficients[centre][v]), coefficients[scale][v], coefficients[shift][v])
		if hasGrad {
			p.addProduct(y, loadMasked(operands[2], mask), coefficients[gain][v])
		}
		storeMasked(y, mask, operands[0])
	})
}
