package main

import (
	"math"
	"strings"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/reg"
)

func generateVec() {
	generateArithmetic()
	generateMath()
	generateUpdates()
	generateReductions()
}

// An element gives a loop body one vector's worth of its operands, by name.
type element struct {
	precision
	pointers map[string]reg.Register
	scalars  map[string]op
	offset   reg.Register
	extra    int
	mask     op
}

func (e element) address(name string) mem {
	return indexed(e.pointers[name], e.offset, 1).Offset(e.extra)
}

func (e element) get(name string) op {
	if scalar, ok := e.scalars[name]; ok {
		return scalar
	}
	return loadMasked(e.address(name), e.mask)
}

func (e element) set(name string, v op) { storeMasked(v, e.mask, e.address(name)) }

// A loop is an element-wise function. The tail runs the same body under a mask,
// so that an element's result does not depend on its position.
type loop struct {
	name, doc              string
	slices, scalars, flags string // parameter names, separated by spaces
	unroll                 int
	singleOnly             bool
}

func (l loop) generate(body func(e element)) {
	signature := "(" + strings.Join(strings.Fields(l.slices+" "+l.scalars), ", ") + " *byte, length int"
	if !l.singleOnly {
		signature += ", " + strings.Join(strings.Fields(l.flags+" wide"), ", ") + " bool"
	}
	function(l.name, signature+")", l.doc)
	emitLoop := func(p precision) {
		e := element{precision: p, pointers: map[string]reg.Register{}, scalars: map[string]op{}, offset: asm.GP64()}
		for name := range strings.FieldsSeq(l.slices) {
			e.pointers[name] = param(name)
		}
		for name := range strings.FieldsSeq(l.scalars) {
			e.scalars[name] = p.broadcast(at(param(name), 0))
		}
		length := param("length")
		asm.XORQ(e.offset, e.offset)
		vectors := func(n int) {
			countDown(length, n*vectorBytes, func() {
				for i := range n {
					e.extra = i * vectorBytes
					body(e)
				}
				asm.ADDQ(imm(n*vectorBytes), e.offset)
			})
		}
		if l.unroll > 1 {
			vectors(l.unroll)
		}
		vectors(1)
		asm.TESTQ(length, length)
		unless(asm.JE, func() {
			e.extra, e.mask = 0, leadingMask(length, 0)
			body(e)
		})
	}
	if l.singleOnly {
		emitLoop(single)
		ret()
	} else {
		eachPrecision(emitLoop)
	}
}

// simple generates a short loop that sets dst.
func simple(name, slices, scalars string, value func(e element) op) {
	loop{name: name, doc: "is the vector loop of that name.", slices: "dst " + slices, scalars: scalars, unroll: 2}.
		generate(func(e element) { e.set("dst", value(e)) })
}

func generateArithmetic() {
	for _, binary := range []struct {
		name, reversed string
		apply          func(p precision, a, b op) op
	}{
		{"add", "", precision.add}, {"sub", "scalarSub", precision.sub},
		{"mul", "", precision.mul}, {"div", "scalarDiv", precision.div},
		{"min", "", precision.min}, {"max", "", precision.max},
	} {
		value := func(e element) op { return binary.apply(e.precision, e.get("a"), e.get("b")) }
		simple(binary.name, "a b", "", value)
		simple(binary.name+"Scalar", "a", "b", value)
		if binary.reversed != "" {
			simple(binary.reversed, "b", "a", value)
		}
	}
	simple("fill", "", "v", func(e element) op { return e.get("v") })
	simple("neg", "x", "", func(e element) op { return e.neg(e.get("x")) })
	simple("abs", "x", "", func(e element) op { return e.abs(e.get("x")) })
	simple("sqrt", "x", "", func(e element) op { return e.sqrt(e.get("x")) })
	simple("relu", "x", "", func(e element) op { return e.greater(zero(), e.get("x")) })
	simple("reluGrad", "grad x", "", func(e element) op {
		return e.keep(e.compare(e.get("x"), notLessOrEqual, zero()), e.get("grad"))
	})
	simple("axpy", "x", "alpha", func(e element) op { return e.addProduct(e.get("dst"), e.get("alpha"), e.get("x")) })
	simple("addProduct", "a b", "", func(e element) op { return e.addProduct(e.get("dst"), e.get("a"), e.get("b")) })
	simple("affine", "x", "scale shift", func(e element) op { return e.mulAdd(e.get("x"), e.get("scale"), e.get("shift")) })
	centred := func(e element) op {
		return e.mulAdd(e.sub(e.get("x"), e.get("mean")), e.get("scale"), e.get("shift"))
	}
	simple("normalize", "x", "mean scale shift", centred)
	simple("normalizeGrad", "grad x", "gain mean scale shift", func(e element) op {
		return e.addProduct(centred(e), e.get("grad"), e.get("gain"))
	})
}

func generateUpdates() {
	gradient := func(e element, param op) op {
		g := e.get("grad")
		when("decays", func() { e.addProduct(g, param, e.get("decay")) })
		return g
	}
	loop{
		name: "sgd", doc: "is the loop of SGD.Step.",
		slices: "param grad velocity", scalars: "step decay momentum gain", flags: "decays moves underway nesterov",
	}.generate(func(e element) {
		param := e.get("param")
		g := gradient(e, param)
		when("moves", func() {
			v := load(g)
			when("underway", func() {
				asm.VMOVUPS(e.addProduct(e.mul(e.get("velocity"), e.get("momentum")), g, e.get("gain")), v)
			})
			e.set("velocity", v)
			when("nesterov", func() { e.mulAdd(v, e.get("momentum"), g) })
			asm.VMOVUPS(v, g)
		})
		e.set("param", e.addProduct(param, g, e.get("step")))
	})
	loop{
		name: "adam", doc: "is the loop of Adam.Step.",
		slices: "param grad mean square", scalars: "step decay shrink gain1 beta2 gain2 unbias epsilon", flags: "decays",
	}.generate(func(e element) {
		param := e.mul(e.get("param"), e.get("shrink"))
		g := gradient(e, param)
		mean := e.get("mean")
		e.set("mean", e.addProduct(mean, e.sub(g, mean), e.get("gain1")))
		square := e.addProduct(e.mul(e.get("square"), e.get("beta2")), e.mul(g, e.get("gain2")), g)
		e.set("square", square)
		denominator := e.mulAdd(e.sqrt(square), e.get("unbias"), e.get("epsilon"))
		e.set("param", e.addProduct(param, e.div(mean, denominator), e.get("step")))
	})
}

// accumulate emits a reduction over four independent accumulators. Each step
// consumes stepBytes from every pointer, and the length is a multiple of that.
func accumulate(pointers []reg.Register, stepBytes int, start func() op, step func(acc op, offset int), combine func(a, b op) op) op {
	accs := []op{start(), start(), start(), start()}
	length := param("length")
	for _, n := range []int{len(accs), 1} {
		countDown(length, n*stepBytes, func() {
			for i := range n {
				step(accs[i], i*stepBytes)
			}
			for _, pointer := range pointers {
				asm.ADDQ(imm(n*stepBytes), pointer)
			}
		})
	}
	return combine(combine(accs[0], accs[1]), combine(accs[2], accs[3]))
}

// sum generates a float64 sum of terms, each added by addTerm from its operands.
func sum(name, slices string, addTerm func(acc, mean op, v []op)) {
	function(name, "("+strings.ReplaceAll(slices, " ", ", ")+" *byte, length int, mean float64, wide bool) float64",
		"is the vector loop of that name, over a multiple of 4 elements.")
	eachPrecision(func(p precision) {
		var pointers []reg.Register
		for name := range strings.FieldsSeq(slices) {
			pointers = append(pointers, param(name))
		}
		mean := double.broadcast(paramSlot("mean"))
		total := accumulate(pointers, double.lanes()*int(p), zero, func(acc op, offset int) {
			var operands []op
			for _, pointer := range pointers {
				v := vector()
				pick(p, asm.VCVTPS2PD, asm.VMOVUPD)(at(pointer, offset), v)
				operands = append(operands, v)
			}
			addTerm(acc, mean, operands)
		}, double.add)
		result, err := asm.ReturnIndex(0).Resolve()
		if err != nil {
			panic(err)
		}
		double.storeFirst(double.fold(total, double.add), result.Addr)
	})
}

func generateReductions() {
	// A multiply-add by one leaves the adders free for the conversions.
	sum("sum", "x", func(acc, _ op, v []op) { double.addProduct(acc, v[0], double.constant(1)) })
	sum("dotDeviations", "a x", func(acc, mean op, v []op) { double.addProduct(acc, v[0], double.sub(v[1], mean)) })
	sum("sumSquaredDeviations", "x", func(acc, mean op, v []op) {
		d := double.sub(v[0], mean)
		double.addProduct(acc, d, d)
	})

	function("least", "(out, x, flip *byte, length int, wide bool)",
		"finds the least of x, with the bits of flip inverted in each, over whole vectors.")
	eachPrecision(func(p precision) {
		x, flip := param("x"), p.broadcast(at(param("flip"), 0))
		start := func() op { return load(p.constant(math.Inf(1))) }
		least := accumulate([]reg.Register{x}, vectorBytes, start, func(acc op, offset int) {
			asm.VMOVUPS(p.min(acc, xor(flip, at(x, offset))), acc)
		}, p.min)
		p.storeFirst(p.fold(least, p.min), at(param("out"), 0))
	})
}
