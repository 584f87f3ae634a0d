package main

import "math"

func generateVec() {
	generateArithmetic()
	generatePiecewise()
	generateMath()
	generateTrigonometry()
	generateActivations()
	generateUpdates()
	generateReductions()
	if !*neon {
		generateConversions()
		generateIntegerConversions()
		generateIntegers()
		generateReverse()
		generateShuffle()
		generateSelections()
		generatePhilox()
	}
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
	simple("and", "a b", "", func(e element) op { return and(e.get("a"), e.get("b")) })
	simple("or", "a b", "", func(e element) op { return or(e.get("a"), e.get("b")) })
	simple("xor", "a b", "", func(e element) op { return xor(e.get("a"), e.get("b")) })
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

func generatePiecewise() {
	for direction, name := range []string{toEven: "round", down: "floor", up: "ceil", towardZero: "trunc"} {
		formula(name, "x", "", func(e element) op { return e.round(e.get("x"), rounding(direction)) })
	}
	formula("sign", "x", "", func(e element) op {
		x, one := e.get("x"), load(e.constant(1))
		return e.sub(e.keep(e.compare(zero(), less, x), one), e.keep(e.compare(x, less, zero()), one))
	})
	formula("clamp", "x low high", "", func(e element) op { return e.min(e.max(e.get("x"), e.get("low")), e.get("high")) })
	formula("clampGrad", "grad x low high", "", func(e element) op {
		x := e.get("x")
		return e.keep(and(e.compare(e.get("low"), lessOrEqual, x), e.compare(x, lessOrEqual, e.get("high"))), e.get("grad"))
	})
	formula("greaterGrad", "grad a b", "", func(e element) op {
		g, a, b := e.get("grad"), e.get("a"), e.get("b")
		return e.choose(e.compare(a, equal, b), e.drop(e.compare(a, less, b), g), e.mul(g, e.constant(0.5)))
	})
	formula("leakyReLUGrad", "grad x slope", "", func(e element) op {
		g := e.get("grad")
		return e.choose(e.compare(zero(), less, e.get("x")), e.mul(g, e.get("slope")), g)
	})
	formula("tryMod", "a b", "", func(e element) op {
		a, b := e.get("a"), e.get("b")
		dividend, divisor := e.abs(a), e.abs(b)
		quotient := e.round(e.div(dividend, divisor), towardZero)
		left := func(quotient op) op { return e.addProduct(load(dividend), e.neg(quotient), divisor) }
		r := left(quotient) // negative if the division rounded up to a whole number
		r = e.choose(e.compare(r, less, zero()), r, left(e.sub(quotient, e.constant(1))))
		wraps := e.compare(zero(), less, r)
		opposite := e.compare(or(and(xor(a, b), e.signBit()), e.constant(1)), less, zero())
		r = or(r, and(a, e.signBit()))
		r = e.choose(and(wraps, opposite), r, e.add(r, b))
		moderate := e.compare(quotient, less, e.constant(float64(int64(1)<<e.mantissaBits())))
		return e.choose(moderate, load(e.constant(math.NaN())), r)
	})
	formula("noteMatches", "x wanted", "note", func(e element) op {
		x := e.get("x")
		return e.choose(or(e.compare(x, equal, e.get("wanted")), e.compare(x, unordered, x)), e.get("dst"), e.get("note"))
	})
}

func generateReductions() {
	sum := func(name, slices string, term func(p precision, acc, mean op, v []op) op) {
		reduction{name: name, doc: loopDoc, slices: slices, scalar: "mean", sums: true, term: term}.generate()
	}
	// A multiply-add by one leaves the adders free for the conversions.
	sum("sum", "x", func(p precision, acc, _ op, v []op) op { return p.addProduct(acc, v[0], p.constant(1)) })
	sum("dotDeviations", "a x", func(p precision, acc, mean op, v []op) op { return p.addProduct(acc, v[0], p.sub(v[1], mean)) })
	sum("sumSquaredDeviations", "x", func(p precision, acc, mean op, v []op) op {
		d := p.sub(v[0], mean)
		return p.addProduct(acc, d, d)
	})
	reduction{
		name: "least", doc: "finds the least of x, with the bits of flip inverted in each.", slices: "x", scalar: "flip",
		term: func(p precision, acc, flip op, v []op) op {
			if acc == nil {
				return xor(flip, v[0])
			}
			return assign(acc, p.min(acc, xor(flip, v[0])))
		},
	}.generate()
}
