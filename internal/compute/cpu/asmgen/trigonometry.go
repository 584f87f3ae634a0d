package main

import "math"

func generateTrigonometry() {
	const unlessHuge = ", but the assembly leaves a huge x as it is"
	unary("sin", "math.Sin", unlessHuge, func(p precision, x op) op { return p.sine(x, 0) })
	unary("cos", "math.Cos", unlessHuge, func(p precision, x op) op { return p.sine(x, 1) })
	formula("Atan2(dst, rise, run []T)", "T(atan2(float64(rise), float64(run)))", ", to 3 ulps", func(e element) op {
		return e.atan2(e.get("rise"), e.get("run"))
	})
}

// Minimax fits in powers of x², lowest first.
var (
	// (sin(x)/x - 1)/x² and (cos(x) - 1)/x² up to π/4, for float32.
	sineSeries   = []float64{-0.16666653465806266, 0.008332083212999395, -0.00019504291471464076}
	cosineSeries = []float64{-0.49999999677929147, 0.04166661786654205, -0.0013886589263413455, 2.4373949266795352e-05}

	// (atan(x)/x - 1)/x² up to 1.
	atanSeries = []float64{
		-0.33333165370194895, 0.19994097155293677, -0.14213867096428948, 0.10677548392247398, -0.07577540187121001,
		0.043517042004957755, -0.016558439646432728, 0.002968846802981874,
	}
	atanSeriesWide = []float64{
		-0.3333333333333309, 0.1999999999995436, -0.14285714282741152, 0.11111111011886401, -0.09090907088540451,
		0.07692280832959196, -0.06666412138056547, 0.0588057569038682, -0.05253730982895895, 0.04723041514119791,
		-0.04221060338393184, 0.03668017346169027, -0.02996444454745154, 0.022059231909535952, -0.013970594309392492,
		0.007246093415645656, -0.0029104551630632198, 0.0008403454782452435, -0.0001541168184695179,
		1.3421117245398163e-05,
	}
)

// sine returns sin(x + quarters*π/2). It leaves alone an x so large that three
// parts of π/2 no longer reduce it.
func (p precision) sine(x op, quarters int) op {
	rounder := math.Ldexp(1.5, p.mantissaBits()) + float64(quarters)
	turns := p.addProduct(load(p.constant(rounder)), x, p.constant(2/math.Pi))
	n, r := p.sub(turns, p.constant(rounder)), load(x)
	for _, part := range pick(p, []float64{0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50},
		[]float64{0x1.921fb54442d18p0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110}) {
		p.addProduct(r, n, p.constant(-part))
	}
	sines, cosines := sineSeries, cosineSeries
	if p == double { // Taylor's
		sines, cosines = nil, nil
		for k, term := 1, 1.0; k <= 8; k++ {
			term /= -float64(2*k) * float64(2*k-1)
			sines, cosines = append(sines, term/float64(2*k+1)), append(cosines, term)
		}
	}
	z := p.mul(r, r)
	sin := p.mulAdd(p.mul(p.polynomial(z, sines), z), r, r)
	cos := p.mulAdd(p.polynomial(z, cosines), z, p.constant(1))
	top := 8*int(p) - 1
	result := xor(p.choose(p.signs(p.shiftLeft(turns, top)), sin, cos), and(p.shiftLeft(turns, top-1), p.signBit()))
	unchanged := p.compare(p.abs(x), notLessOrEqual, p.constant(pick(p, 1e5, 1e9)))
	if quarters == 0 {
		unchanged = or(unchanged, p.compare(x, equal, zero())) // for its sign
	}
	return p.choose(unchanged, result, x)
}

// atan2 finds an angle in the first octant, and reflects it into the right one.
func (p precision) atan2(rise, run op) op {
	y, x := p.abs(rise), p.abs(run)
	steep := p.compare(x, less, y)
	shorter, longer := p.choose(steep, y, x), p.choose(steep, x, y)
	t := p.choose(p.compare(x, equal, y), p.div(shorter, longer), p.constant(1)) // as for two infinities
	t = p.drop(p.compare(p.add(x, y), equal, zero()), t)
	z := p.mul(t, t)
	angle := p.mulAdd(p.mul(p.polynomial(z, pick(p, atanSeries, atanSeriesWide)), z), t, t)
	angle = p.choose(steep, angle, p.sub(load(p.constant(math.Pi/2)), angle))
	angle = p.choose(p.signs(run), angle, p.sub(load(p.constant(math.Pi)), angle))
	return or(angle, and(rise, p.signBit()))
}
