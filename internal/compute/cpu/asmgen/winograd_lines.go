package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/reg"
)

// generateLineTransforms writes package nhwc's, which go along one axis at a time,
// through all the channels.
func generateLineTransforms() {
	w := winograd{single, func(v float64) op { return load(single.constant(v)) }}
	emitLines("spreadInput", "turns 6 pixels into their 6 points.", w.fromWindow)
	emitLines("gatherOutput", "turns 6 points into 4 pixels.", func() transform { return w.interpolate(4) })

	function("spreadWeights", "(dst *byte, dstStep int, src *byte, srcStep, width, row int)",
		"turns 3×3 taps, srcStep apart, into one row of their 6×6 points, dstStep apart.\n"+
			"Each is width bytes, rounded up to whole vectors.")
	evaluate := w.evaluate()
	dst, src, dstStep, srcStep := param("dst"), param("src"), param("dstStep"), param("srcStep")
	tapRow := address(indexed(srcStep, srcStep, 2))
	tap := func(i, j int) mem {
		base := src
		if i > 0 {
			base = address(indexed(src, tapRow, uint8(i)))
		}
		return rowAddresser{stride: srcStep}.row(base, j)
	}
	across := func(column func(j int) op) {
		eachVector(src, dst, func() { evaluate([]op{column(0), column(1), column(2)}, storer(dst, dstStep)) })
		ret()
	}
	for _, edge := range []int{0, 5} {
		whenEqual("row", edge, func() { across(func(j int) op { return load(tap(edge/2, j)) }) })
	}
	point := w.factor(near)
	for i, v := range []float64{-near, far, -far} {
		whenEqual("row", 2+i, func() { asm.VMOVUPS(w.constant(v), point) })
	}
	square := w.mul(point, point)
	across(func(j int) op { return w.addProduct(w.plus(tap(0, j), square, tap(2, j)), point, tap(1, j)) })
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

// emitLines writes a function that transforms lines of inputs along one axis.
func emitLines(name, doc string, prepare func() transform) {
	function(name, "(dst *byte, dstStep, dstNext int, src *byte, srcStep, srcNext, lines, width int)",
		doc+" It does so for a count of lines, which are next apart\n"+
			"and whose elements are step apart. Each of those is width bytes, rounded up to whole vectors.")
	apply, dstStep, srcStep := prepare(), param("dstStep"), param("srcStep")
	repeat("lines", func() {
		dst, src := param("dst"), param("src")
		eachVector(src, dst, func() { apply(loadSpaced(src, srcStep, points), storer(dst, dstStep)) })
		advance("dst", "dstNext")
		advance("src", "srcNext")
	})
	ret()
}
