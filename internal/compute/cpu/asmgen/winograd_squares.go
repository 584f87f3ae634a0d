package main

import asm "github.com/mmcloughlin/avo/build"

// generateSquareTransforms writes package convgrad's, which take one vector of
// channels along both axes.
func generateSquareTransforms() {
	back := func(n int) func(winograd) transform { return func(w winograd) transform { return w.interpolate(n) } }
	emitSquares("fromWindow", "takes 6×6 vectors of an image to the 6×6 points.", points, points, winograd.fromWindow)
	emitSquares("fromTile", "takes 4×4 vectors of an image to the 6×6 points.", 4, points, winograd.evaluate)
	emitSquares("fromKernel", "takes 3×3 vectors of weights to the 6×6 points.", 3, points, winograd.evaluate)
	emitSquares("toTile", "takes the points to 4×4 vectors of an image.", points, 4, back(4))
	emitSquares("toKernel", "takes the points to 3×3 vectors of weights.", points, 3, back(3))
}

// emitSquares writes a function that transforms columns and then rows.
func emitSquares(name, doc string, in, out int, prepare func(winograd) transform) {
	doc += "\nIt does so count times, a step apart. Scratch has room for 37 vectors."
	if out < points {
		doc += "\nA result that is not finite makes a lane of the last of them NaN."
	}
	function(name, "(dst *byte, dstRow, dstCol, dstStep int, src *byte, srcRow, srcCol, srcStep, count int, scratch *byte, wide bool)", doc)
	eachPrecision(func(p precision) {
		apply, dst, src, count, scratch := prepare(winograd{p, p.constant}), param("dst"), param("src"), param("count"), param("scratch")
		srcRow, dstCol, nothing, alarm := param("srcRow"), param("dstCol"), zero(), zero()
		countDown(count, 1, func() {
			column, half := clone(src), clone(scratch)
			countDown(clone(imm(in)), 1, func() {
				row := 0
				apply(loadSpaced(column, srcRow, in), func(v op) {
					asm.VMOVUPS(v, at(half, row*points*vectorBytes))
					row++
				})
				asm.ADDQ(paramSlot("srcCol"), column)
				asm.ADDQ(imm(vectorBytes), half)
			})
			row, half := clone(dst), clone(scratch)
			countDown(clone(imm(out)), 1, func() {
				store := storer(row, dstCol)
				var total op
				apply(loadVectors(at(half, 0), in), func(v op) {
					if store(v); total == nil {
						total = v
					} else if out < points {
						total = p.add(total, v)
					}
				})
				if out < points {
					p.addProduct(alarm, total, nothing)
				}
				asm.ADDQ(paramSlot("dstRow"), row)
				asm.ADDQ(imm(points*vectorBytes), half)
			})
			asm.ADDQ(paramSlot("srcStep"), src)
			asm.ADDQ(paramSlot("dstStep"), dst)
		})
		if out < points {
			last := at(scratch, points*points*vectorBytes)
			asm.VMOVUPS(p.add(alarm, last), last)
		}
	})
}
