package cpu

import (
	"math"

	"github.com/gox-notebook/gox/internal/compute/cpu/vec"
)

// Logarithms and powers of one float64, where package math's lose digits: its Log
// misreads denormals on amd64, its Log2 cancels near 1, and its Pow is off by about
// as many ulps as the exponent is large.

// Logarithms to other bases.
var (
	Log2  = Floats(scaledLog(math.Log2E), each[float64](log2))
	Log10 = Floats(scaledLog(math.Log10E), each[float64](log10))
)

// scaledLog works in float64, so that the powers of its base come out whole.
func scaledLog(scale float64) Loop {
	return inSteps(func(dst, x, _, _ []float32, stage *Stage) {
		logs := Staged[float64](stage, 0, len(x))
		vec.Convert(logs, x)
		vec.Log(logs, logs)
		vec.MulScalar(logs, logs, scale)
		vec.Convert(dst, logs)
	})
}

// nearOne writes x as m·2^e, where m is from √½ to √2 unless x is 0 or not finite.
func nearOne(x float64) (m, e float64) {
	m, exponent := math.Frexp(x)
	if m < math.Sqrt2/2 {
		return 2 * m, float64(exponent - 1)
	}
	return m, float64(exponent)
}

func logE(x float64) float64 {
	m, e := nearOne(x)
	return math.FMA(e, math.Ln2, math.Log(m))
}

func log2(x float64) float64 {
	m, e := nearOne(x)
	return math.FMA(math.Log(m), math.Log2E, e)
}

// log10 takes log₁₀2 in two parts, so that the powers of ten come out whole.
func log10(x float64) float64 {
	const high, low = 0x1.3441p-2, math.Ln2/math.Ln10 - 0x1.3441p-2
	m, e := nearOne(x)
	return e*high + math.FMA(math.Log(m), math.Log10E, e*low)
}

// An extended number is (high + low)·2^exponent, and has twice a float64's digits.
type extended struct {
	high, low float64
	exponent  int
}

// times keeps high from ½ to 2, if the factors' are.
func (a extended) times(b extended) extended {
	product := float64(a.high * b.high) // the conversion keeps it from being fused
	lost := math.FMA(a.high, b.high, -product) + (a.high*b.low + a.low*b.high)
	high := product + lost
	low, exponent := lost-(high-product), a.exponent+b.exponent
	switch {
	case high > 2:
		return extended{high / 2, low / 2, exponent + 1}
	case high < 0.5:
		return extended{high * 2, low * 2, exponent - 1}
	}
	return extended{high, low, exponent}
}

func (a extended) toThe(n int64) extended {
	if n < 0 {
		power := a.toThe(-n)
		high := 1 / power.high
		return extended{high, high * (math.FMA(-high, power.high, 1) - high*power.low), -power.exponent}
	}
	power := extended{high: 1}
	for ; n > 0; n, a = n>>1, a.times(a) {
		if n&1 != 0 {
			power = power.times(a)
		}
	}
	return power
}

// pow multiplies out the exponent's whole part, so a whole power that a float64 holds
// is exact. What is left to a logarithm is too small to magnify its error.
func pow(x, y float64) float64 {
	whole := math.Round(y)
	m, e := nearOne(math.Abs(x))
	logM := math.Log(m)
	switch size := y * (e + logM*math.Log2E); {
	case x == 0, x < 0 && y != whole, size == 0, math.IsNaN(size):
		return math.Pow(x, y)
	case x < 0 && math.Trunc(y/2) != y/2:
		return -pow(-x, y)
	case math.Abs(size) > 1100:
		return math.Exp(size) // infinite, or 0
	}
	power, fraction := extended{m, 0, int(e)}.toThe(int64(whole)), y-whole
	if fraction != 0 {
		doublings := math.Round(e * fraction)
		growth := math.Expm1(math.FMA(math.FMA(e, fraction, -doublings), math.Ln2, fraction*logM))
		power = extended{power.high, math.FMA(power.high, growth, power.low*(1+growth)), power.exponent + int(doublings)}
	}
	return math.Ldexp(power.high+power.low, power.exponent)
}
