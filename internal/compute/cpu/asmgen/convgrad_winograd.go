package main

import (
	"math"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/reg"
)

// An evaluation is a matrix of Winograd's F(4, 3), with a row for each of the points
// 0, ±5/8, ±3/2 and infinity. Those lose about a quarter as much to rounding as
// 0, ±1, ±2 do. The row of a negative point is that of the positive one with its
// odd columns negated, and is left out.
type evaluation struct {
	zero, infinity []float64
	pairs          [2][]float64
}

const nearPoint, farPoint = 0.625, 1.5

// powers evaluates a polynomial of n coefficients, and divides by a scale for each point.
func powers(n int, atZero, atNear, atFar float64) evaluation {
	e := evaluation{zero: make([]float64, n), infinity: make([]float64, n)}
	e.zero[0], e.infinity[n-1] = 1/atZero, 1
	for i := range n {
		e.pairs[0] = append(e.pairs[0], math.Pow(nearPoint, float64(i))/atNear)
		e.pairs[1] = append(e.pairs[1], math.Pow(farPoint, float64(i))/atFar)
	}
	return e
}

func generateGradTransforms() {
	const a, b = nearPoint, farPoint
	// A point's row has the coefficients of the product of x-q over the other finite points q.
	window := evaluation{
		zero:     []float64{a * a * b * b, 0, -a*a - b*b, 0, 1, 0},
		pairs:    [2][]float64{{0, -a * b * b, -b * b, a, 1, 0}, {0, -b * a * a, -a * a, b, 1, 0}},
		infinity: []float64{0, a * a * b * b, 0, -a*a - b*b, 0, 1},
	}
	// The kernel's rows are divided by that product's value at the point.
	tile, kernel := powers(4, 1, 1, 1), powers(3, a*a*b*b, 2*a*a*(a*a-b*b), 2*b*b*(b*b-a*a))
	window.generate("fromWindow", "takes 6×6 vectors of an image to the 6×6 points.", false)
	tile.generate("fromTile", "takes 4×4 vectors of an image to the 6×6 points.", false)
	kernel.generate("fromKernel", "takes 3×3 vectors of weights to the 6×6 points.", false)
	tile.generate("toTile", "is the transpose of fromTile.", true)
	kernel.generate("toKernel", "is the transpose of fromKernel.", true)
}

// A combiner emits linear combinations, with each constant loaded once.
type combiner struct {
	precision
	constants map[float64]op
}

func (e evaluation) combiner(p precision) combiner {
	c := combiner{p, map[float64]op{}}
	for _, row := range [][]float64{e.zero, e.pairs[0], e.pairs[1], e.infinity} {
		for _, factor := range row {
			if factor != 0 && factor != 1 && c.constants[factor] == nil {
				c.constants[factor] = p.constant(factor)
			}
		}
	}
	return c
}

// sum adds up every step-th product of a factor and a value, from the first on.
func (c combiner) sum(factors []float64, values []op, first, step int) (sum op) {
	for i := first; i < len(factors); i += step {
		if factors[i] == 1 && sum == nil {
			sum = load(values[i])
		} else if factors[i] == 1 {
			sum = c.add(sum, values[i])
		}
	}
	for i := first; i < len(factors); i += step {
		if constant := c.constants[factors[i]]; constant != nil && sum == nil {
			sum = c.mul(values[i], constant)
		} else if constant != nil {
			c.addProduct(sum, values[i], constant)
		}
	}
	return sum
}

func (e evaluation) apply(c combiner, x []op, put func(op)) {
	put(c.sum(e.zero, x, 0, 1))
	for _, row := range e.pairs {
		even, odd := c.sum(row, x, 0, 2), c.sum(row, x, 1, 2)
		put(c.add(even, odd))
		put(c.sub(even, odd))
	}
	put(c.sum(e.infinity, x, 0, 1))
}

func (e evaluation) applyTransposed(c combiner, x []op, put func(op)) {
	byParity := [2][]op{{x[0], c.add(x[1], x[2]), c.add(x[3], x[4]), x[5]}, {x[0], c.sub(x[1], x[2]), c.sub(x[3], x[4]), x[5]}}
	for i := range e.zero {
		put(c.sum([]float64{e.zero[i], e.pairs[0][i], e.pairs[1][i], e.infinity[i]}, byParity[i%2], 0, 1))
	}
}

// generate writes a function that applies the matrix to columns and then to rows.
func (e evaluation) generate(name, doc string, transposed bool) {
	const points = 6
	in, out, apply := len(e.zero), points, e.apply
	doc += "\nIt does so count times, a step apart. Scratch has room for 37 vectors."
	if transposed {
		in, out, apply = out, in, e.applyTransposed
		doc += "\nA result that is not finite makes a lane of the last of them NaN."
	}
	function(name, "(dst *byte, dstRow, dstCol, dstStep int, src *byte, srcRow, srcCol, srcStep, count int, scratch *byte, wide bool)", doc)
	eachPrecision(func(p precision) {
		c, dst, src, count, scratch := e.combiner(p), param("dst"), param("src"), param("count"), param("scratch")
		srcRow, dstCol, nothing, alarm := param("srcRow"), param("dstCol"), zero(), zero()
		repeat := func(n int, body func()) { countDown(clone(imm(n)), 1, body) }
		advancing := func(m reg.Register, step op) func() mem {
			cursor, started := clone(m), false
			return func() mem {
				if started {
					asm.ADDQ(step, cursor)
				}
				started = true
				return at(cursor, 0)
			}
		}
		countDown(count, 1, func() {
			column, half := clone(src), clone(scratch)
			repeat(in, func() {
				x, next, row := make([]op, in), advancing(column, srcRow), 0
				for i := range x {
					m := next()
					x[i] = load(m)
				}
				apply(c, x, func(v op) {
					asm.VMOVUPS(v, at(half, row*points*vectorBytes))
					row++
				})
				asm.ADDQ(paramSlot("srcCol"), column)
				asm.ADDQ(imm(vectorBytes), half)
			})
			row, half := clone(dst), clone(scratch)
			repeat(out, func() {
				x, next := make([]op, in), advancing(row, dstCol)
				for i := range x {
					x[i] = load(at(half, i*vectorBytes))
				}
				var results []op
				apply(c, x, func(v op) {
					asm.VMOVUPS(v, next())
					results = append(results, v)
				})
				if transposed {
					p.addProduct(alarm, c.sum([]float64{1, 1, 1, 1}[:out], results, 0, 1), nothing)
				}
				asm.ADDQ(paramSlot("dstRow"), row)
				asm.ADDQ(imm(points*vectorBytes), half)
			})
			asm.ADDQ(paramSlot("srcStep"), src)
			asm.ADDQ(paramSlot("dstStep"), dst)
		})
		if transposed {
			last := at(scratch, points*points*vectorBytes)
			asm.VMOVUPS(p.add(alarm, last), last)
		}
	})
}
