package main

import (
	"math"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

func generateMath() {
	for _, f := range []struct {
		name  string
		apply func(p precision, x op) op
	}{
		{"exp", precision.exp}, {"log", precision.log}, {"tanh", precision.tanh},
		{"sigmoid", precision.sigmoid}, {"erf", precision.erf},
	} {
		loop{name: f.name, doc: "is the vector loop of that name.", slices: "dst x", singleOnly: f.name == "erf"}.
			generate(func(e element) { e.set("dst", f.apply(e.precision, e.get("x"))) })
	}
}

// ln2 returns the logarithm of 2 in two parts. The first is short enough that
// its product with any exponent is exact.
func (p precision) ln2() (high, low float64) {
	const singleHigh, doubleHigh = 0x1.62e4p-1, 0x1.62e42feep-1
	return pick(p, singleHigh, doubleHigh), pick(p, math.Ln2-singleHigh, math.Ln2-doubleHigh)
}

// rounder, added to a small number, rounds it to an integer n and leaves the
// biased exponent of 2^n in the sum's low bits.
func (p precision) rounder() op {
	return p.constant(math.Ldexp(1.5, p.mantissaBits()) + float64(p.exponentBias()))
}

// power returns 2^n from n + rounder.
func (p precision) power(rounded op) op {
	return emit(pick(p, asm.VPSLLD, asm.VPSLLQ), rounded, operand.U8(p.mantissaBits()))
}

// splitExp writes e^x as 2^n * (1 + fraction), and returns n + rounder, n and
// fraction. What is left of x is within ln(2)/2 of zero, where a Taylor series serves.
func (p precision) splitExp(x op) (rounded, n, fraction op) {
	rounded = p.addProduct(load(p.rounder()), x, p.constant(math.Log2E))
	n = p.sub(rounded, p.rounder())
	high, low := p.ln2()
	r := p.addProduct(p.addProduct(load(x), n, p.constant(-high)), n, p.constant(-low))
	var series []float64
	for k, factorial := 2, 1.0; k <= pick(p, 7, 13); k++ {
		factorial *= float64(k)
		series = append(series, 1/factorial)
	}
	return rounded, n, p.mulAdd(p.polynomial(r, series), p.mul(r, r), r)
}

// atMost keeps NaN.
func (p precision) atMost(x op, limit float64) op { return p.lesser(load(p.constant(limit)), x) }

func (p precision) exp(x op) op {
	// Lanes that underflow to zero are computed as e^0 and cleared, which spares
	// masked attention scores the slow path that some processors have for it.
	vanishes := p.compare(x, less, p.constant(pick(p, -104.0, -746.0)))
	rounded, n, fraction := p.splitExp(p.atMost(p.drop(vanishes, x), pick(p, 89.0, 710.0)))
	// Two factors reach the denormals and infinity, where one 2^n would wrap.
	firstHalf := p.addProduct(load(p.rounder()), n, p.constant(0.5))
	secondHalf := p.sub(rounded, p.sub(firstHalf, p.rounder()))
	scale := p.power(firstHalf)
	return p.drop(vanishes, p.mul(p.mulAdd(fraction, scale, scale), p.power(secondHalf)))
}

// expm1 is e^x - 1 for x that is NaN or far from overflow and underflow.
func (p precision) expm1(x op) op {
	rounded, _, fraction := p.splitExp(x)
	scale := p.power(rounded)
	return p.mulAdd(fraction, scale, p.sub(scale, p.constant(1)))
}

func (p precision) tanh(x op) op {
	a := p.atMost(p.abs(x), pick(p, 10.0, 20.0)) // beyond which it rounds to 1
	t := p.expm1(p.add(a, a))
	return or(p.div(t, p.add(t, p.constant(2))), and(x, p.signBit()))
}

func (p precision) sigmoid(x op) op {
	e := p.exp(or(x, p.signBit())) // never overflows
	one := load(p.constant(1))
	return p.div(p.choose(x, one, e), p.add(e, one))
}

// log writes x as 2^n * (1+f), with 1+f within a factor √2 of 1, and sums the
// series of ln(1+f) = 2 atanh(s), where s = f/(2+f).
func (p precision) log(x op) op {
	bits, bias := p.mantissaBits(), p.exponentBias()
	denormal := p.compare(x, less, p.constant(math.Ldexp(1, 1-bias)))
	normal := p.choose(denormal, x, p.mul(x, p.constant(math.Ldexp(1, bits))))

	lowest := p.bitsOf(math.Sqrt2 / 2)
	shifted := p.addInt(normal, p.bits(p.bitsOf(1)-lowest))
	f := p.sub(p.addInt(and(shifted, p.bits(1<<bits-1)), p.bits(lowest)), p.constant(1))
	exponent := emit(pick(p, asm.VPSRLD, asm.VPSRLQ), shifted, operand.U8(bits))
	integers := math.Ldexp(1, bits) // from here on, the low bits count in ones
	n := p.sub(or(exponent, p.constant(integers)), p.constant(integers+float64(bias)))
	n = p.sub(n, p.keep(denormal, p.constant(float64(bits))))

	s := p.div(f, p.add(f, p.constant(2)))
	z := p.mul(s, s)
	var series []float64
	for k := 1; k <= pick(p, 4, 10); k++ {
		series = append(series, 2/float64(2*k+1))
	}
	// 2s = f - s*f, so the exact f leads and the rounding in s is scaled down.
	rest := p.mulAdd(p.polynomial(z, series), z, p.neg(f))
	high, low := p.ln2()
	result := p.add(p.mulAdd(rest, s, p.mul(n, p.constant(low))), f)
	p.addProduct(result, n, p.constant(high))

	result = p.choose(p.compare(x, less, p.constant(math.Inf(1))), x, result)
	result = p.choose(p.compare(x, equal, zero()), result, p.constant(math.Inf(-1)))
	return p.spoil(p.compare(x, less, zero()), result)
}

// Minimax fits for float32, lowest power first, each good to 4e-9 in erf(x).
var (
	// erf(x)/x - 1 on [0, 1], in powers of x².
	erfNear = []float64{0.128379166, -0.37612626, 0.112835854, -0.026853811, 0.00518832542, -0.000801017333, 7.85378725e-05}
	// ln(1 - erf(x)) on [1, 4], in powers of x - 1.
	erfFar = []float64{-1.84960556, -2.63896561, -0.84313494, -0.0414262526, 0.00975201186, -0.00171527057, 0.000154536217}
)

func (p precision) erf(x op) op {
	a := p.atMost(p.abs(x), 4) // beyond which it rounds to 1
	near := p.mulAdd(p.polynomial(p.mul(a, a), erfNear), a, a)
	far := p.abs(p.expm1(p.polynomial(p.sub(a, p.constant(1)), erfFar)))
	return or(p.choose(p.compare(a, less, p.constant(1)), far, near), and(x, p.signBit()))
}
