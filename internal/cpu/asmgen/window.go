package main

import (
	"math"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The kernels here slide a window over an image. Each 4-byte lane has its own
// coordinates, and lanes that fall in the padding are masked out of the loads.

func equalInts(a, b op) op { return emit(asm.VPCMPEQD, a, b) }

// within returns the mask of lanes from 0 to last.
func within(coordinate, last op) op {
	return equalInts(emit(asm.VPMINUD, coordinate, last), coordinate)
}

// A laneLoader loads the lanes of a fixed mask from m on.
type laneLoader func(m mem) op

func adjacentLanes(mask op) laneLoader {
	return func(m mem) op { return loadMasked(m, mask) }
}

// alternateLanes loads every other element of two vectors.
func alternateLanes(mask op) laneLoader {
	low, high := asm.YMM(), asm.YMM()
	asm.VPMOVZXDQ(lowHalf(mask), low)
	upper := asm.XMM()
	asm.VEXTRACTI128(operand.U8(1), mask, upper)
	asm.VPMOVZXDQ(upper, high)
	return func(m mem) op {
		v := asm.YMM()
		asm.VSHUFPS(operand.U8(0x88), loadMasked(m.Offset(vectorBytes), high), loadMasked(m, low), v)
		asm.VPERMPD(operand.U8(0xd8), v, v)
		return v
	}
}

// scatteredLanes loads from the given element offsets.
func scatteredLanes(mask, offsets op) laneLoader {
	return func(m mem) op {
		v := zero()
		asm.VGATHERDPS(load(mask), m.Idx(offsets.(reg.Register), 4), v)
		return v
	}
}

// Layouts of conv's lanes and tap structs.
const (
	laneRows, laneCols, laneOffsets                = 0, 64, 128
	tapRow, tapCol, tapOffset, tapCount, tapStride = 0, 4, 8, 16, 24
)

func generateConv() {
	generatePatches()
	generateDepthwise()
}

func generatePatches() {
	function("patches", "(dst *byte, dstRow, dstChannel int, src *byte, offset, srcChannel int, lanes, taps *byte, tapCount, pitch int, lastRow, lastCol, run int32, merge bool)",
		"fills one panel, with a row for each tap and each of its channels.\n"+
			"With a pitch of 1 or 2 it loads the lanes whose offset is run, that many words apart, and with\n"+
			"merge keeps the other lanes of dst. With a pitch of 0 it gathers all lanes from their offsets.")
	for pitch := 2; pitch > 0; pitch-- {
		asm.CMPQ(paramSlot("pitch"), imm(pitch))
		unless(asm.JNE, func() {
			when("merge", func() { emitPatches(pitch, true) })
			emitPatches(pitch, false)
		})
	}
	emitPatches(0, false)
}

func emitPatches(pitch int, merge bool) {
	dst, src, lanes, taps, count := param("dst"), param("src"), param("lanes"), param("taps"), param("tapCount")
	dstChannel, srcChannel := param("dstChannel"), param("srcChannel")
	asm.ADDQ(paramSlot("offset"), src)
	lastRow, lastCol := single.broadcast(paramSlot("lastRow")), single.broadcast(paramSlot("lastCol"))
	halves := []int{0, vectorBytes}
	var selectors []op // a mask of the run's lanes, or the offsets to gather from
	for _, half := range halves {
		selector := load(at(lanes, laneOffsets+half))
		if pitch > 0 {
			selector = equalInts(selector, single.broadcast(paramSlot("run")))
		}
		selectors = append(selectors, selector)
	}
	countDown(count, 1, func() {
		row, col := single.broadcast(at(taps, tapRow)), single.broadcast(at(taps, tapCol))
		var loaders []laneLoader
		for i, half := range halves {
			mask := and(within(single.addInt(row, at(lanes, laneRows+half)), lastRow),
				within(single.addInt(col, at(lanes, laneCols+half)), lastCol))
			switch pitch {
			case 0:
				loaders = append(loaders, scatteredLanes(mask, selectors[i]))
			case 1:
				loaders = append(loaders, adjacentLanes(and(mask, selectors[i])))
			case 2:
				loaders = append(loaders, alternateLanes(and(mask, selectors[i])))
			}
		}
		to, from, channels := clone(dst), clone(src), clone(at(taps, tapCount))
		asm.ADDQ(at(taps, tapOffset), from)
		countDown(channels, 1, func() {
			for i, half := range halves {
				v := loaders[i](at(from, pitch*half))
				if merge {
					v = or(v, at(to, half))
				}
				asm.VMOVUPS(v, at(to, half))
			}
			asm.ADDQ(srcChannel, from)
			asm.ADDQ(dstChannel, to)
		})
		asm.ADDQ(paramSlot("dstRow"), dst)
		asm.ADDQ(imm(tapStride), taps)
	})
	ret()
}

func generatePooling() {
	function("maxima", "(best, where, plane *byte, vectors, rowStart, rowStep, rows, col, colStep, cols, lastCol, stride int)",
		"finds the float32 maximum, and its int32 index in the plane or -1, for vectors of 8 windows\n"+
			"along a row. The first starts at column col, and all rows are inside the plane. Units are elements.")
	for stride := 2; stride > 0; stride-- {
		asm.CMPQ(paramSlot("stride"), imm(stride))
		unless(asm.JNE, func() { emitMaxima(stride) })
	}
	emitMaxima(0)
}

// emitMaxima is for one stride, or with 0 for any.
func emitMaxima(stride int) {
	p := single
	bestOut, whereOut, plane, vectors, firstCol := param("best"), param("where"), param("plane"), param("vectors"), param("col")
	spread := emit(asm.VPMULLD, splat(param("stride")), p.ramp())
	lastCol := splat(param("lastCol"))
	countDown(vectors, 1, func() {
		best, where := load(p.constant(math.Inf(-1))), load(p.bits(1<<32-1))
		rowStart, rows := param("rowStart"), param("rows")
		countDown(rows, 1, func() {
			col, cols := clone(firstCol), param("cols")
			countDown(cols, 1, func() {
				inside := within(p.addInt(splat(col), spread), lastCol)
				var loader laneLoader
				switch stride {
				case 0:
					loader = scatteredLanes(inside, spread)
				case 1:
					loader = adjacentLanes(inside)
				case 2:
					loader = alternateLanes(inside)
				}
				index := address(indexed(rowStart, col, 1))
				v := loader(at(address(indexed(plane, index, 4)), 0))
				// The sign bit of where is set until a lane has seen an element.
				wins := and(inside, or(or(p.compare(v, unordered, v), where), p.compare(best, less, v)))
				asm.VBLENDVPS(wins, v, best, best)
				asm.VBLENDVPS(wins, p.addInt(splat(index), spread), where, where)
				asm.ADDQ(paramSlot("colStep"), col)
			})
			asm.ADDQ(paramSlot("rowStep"), rowStart)
		})
		asm.VMOVUPS(best, at(bestOut, 0))
		asm.VMOVUPS(where, at(whereOut, 0))
		asm.ADDQ(imm(vectorBytes), bestOut)
		asm.ADDQ(imm(vectorBytes), whereOut)
		asm.LEAQ(indexed(firstCol, param("stride"), 8), firstCol)
	})
	ret()
}
