package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/reg"
)

// Winograd's F(4, 3) evaluates at 0, ±near, ±far and infinity, in that order.
// These points lose about a third as much as ±1 and ±2, and their squares and
// products are exact. Lagrange's divisors are left to the output's transform,
// which runs least often.
const near, far = 0.625, 1.5

func generateWinograd() {
	p := single
	// factor loads a constant ahead of the loops.
	factor := func(v float64) op { return load(p.constant(v)) }
	// plus returns x + k*y.
	plus := func(x, k, y op) op { return p.addProduct(load(x), k, y) }
	minus := func(x, k, y op) op {
		v := load(x)
		asm.VFNMADD231PS(y, k, v)
		return v
	}

	emitLines("spreadInput", "turns 6 pixels into their 6 points.", 6, func() func(d []op, put func(op)) {
		points, squares := []op{factor(near), factor(far)}, []op{factor(far * far), factor(near * near)}
		product, sum := factor(near*near*far*far), factor(near*near+far*far)
		return func(d []op, put func(op)) {
			put(plus(minus(d[4], sum, d[2]), product, d[0]))
			for i, point := range points {
				even, odd := minus(d[4], squares[i], d[2]), minus(d[3], squares[i], d[1])
				put(plus(even, point, odd))
				put(minus(even, point, odd))
			}
			put(plus(minus(d[5], sum, d[3]), product, d[1]))
		}
	})

	emitLines("gatherOutput", "turns 6 points into 4 pixels.", 6, func() func(m []op, put func(op)) {
		atZero := factor(1 / (near * near * far * far))
		var nears, fars []op
		for a, b := 1/(2*near*near*(near*near-far*far)), 1/(2*far*far*(far*far-near*near)); len(nears) < 4; a, b = a*near, b*far {
			nears, fars = append(nears, factor(a)), append(fars, factor(b))
		}
		return func(m []op, put func(op)) {
			nearSum, nearDifference := p.add(m[1], m[2]), p.sub(m[1], m[2])
			farSum, farDifference := p.add(m[3], m[4]), p.sub(m[3], m[4])
			both := func(start op, power int, x, y op) op {
				return p.addProduct(p.addProduct(start, nears[power], x), fars[power], y)
			}
			put(both(p.mul(m[0], atZero), 0, nearSum, farSum))
			put(p.addProduct(p.mul(nears[1], nearDifference), fars[1], farDifference))
			put(p.addProduct(p.mul(nears[2], nearSum), fars[2], farSum))
			put(both(m[5], 3, nearDifference, farDifference))
		}
	})

	function("spreadWeights", "(dst *byte, dstStep int, src *byte, srcStep, width, row int)",
		"turns 3×3 taps, srcStep apart, into one row of their 6×6 points, dstStep apart.\n"+
			"Each is width bytes, rounded up to whole vectors.")
	points, squares := []op{factor(near), factor(far)}, []op{factor(near * near), factor(far * far)}
	dst, src, dstStep, srcStep := param("dst"), param("src"), param("dstStep"), param("srcStep")
	tapRow := address(indexed(srcStep, srcStep, 2))
	tap := func(i, j int) mem {
		base := src
		if i > 0 {
			base = address(indexed(src, tapRow, uint8(i)))
		}
		if j == 0 {
			return at(base, 0)
		}
		return indexed(base, srcStep, uint8(j))
	}
	across := func(column func(j int) op) {
		eachVector(src, dst, func() {
			g, put := []op{column(0), column(1), column(2)}, storer(dst, dstStep)
			put(g[0])
			for i, point := range points {
				even := plus(g[0], squares[i], g[2])
				put(plus(even, point, g[1]))
				put(minus(even, point, g[1]))
			}
			put(g[2])
		})
		ret()
	}
	onRow := func(row int, body func()) {
		asm.CMPQ(paramSlot("row"), imm(row))
		unless(asm.JNE, body)
	}
	for _, edge := range []int{0, 5} {
		onRow(edge, func() { across(func(j int) op { return load(tap(edge/2, j)) }) })
	}
	point := factor(near)
	for i, v := range []float64{-near, far, -far} {
		onRow(2+i, func() { asm.VMOVUPS(p.constant(v), point) })
	}
	square := p.mul(point, point)
	across(func(j int) op { return p.addProduct(plus(tap(0, j), square, tap(2, j)), point, tap(1, j)) })
}

// eachVector emits body for width bytes, moving the two pointers on.
func eachVector(src, dst reg.Register, body func()) {
	left, next := param("width"), newLabel("vector")
	place(next)
	body()
	asm.ADDQ(imm(vectorBytes), src)
	asm.ADDQ(imm(vectorBytes), dst)
	asm.SUBQ(imm(vectorBytes), left)
	asm.JG(next)
}

// storer returns a function that stores vectors from dst on, step apart.
func storer(dst, step reg.Register) func(op) {
	to := clone(dst)
	return func(v op) {
		asm.VMOVUPS(v, at(to, 0))
		asm.ADDQ(step, to)
	}
}

// emitLines writes a function that transforms lines of inputs along one axis.
func emitLines(name, doc string, inputs int, prepare func() func(in []op, put func(op))) {
	function(name, "(dst *byte, dstStep, dstNext int, src *byte, srcStep, srcNext, lines, width int)",
		doc+" It does so for a count of lines, which are next apart\n"+
			"and whose elements are step apart. Each of those is width bytes, rounded up to whole vectors.")
	transform, dstStep, srcStep := prepare(), param("dstStep"), param("srcStep")
	repeat("lines", func() {
		dst, src := param("dst"), param("src")
		eachVector(src, dst, func() {
			var in []op
			for from := clone(src); len(in) < inputs; asm.ADDQ(srcStep, from) {
				in = append(in, load(at(from, 0)))
			}
			transform(in, storer(dst, dstStep))
		})
		advance("dst", "dstNext")
		advance("src", "srcNext")
	})
	ret()
}
