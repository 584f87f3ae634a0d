package main

import (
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

func generatePatches() {
	function("patches", "(dst *byte, dstRow, dstChannel int, src *byte, offset, srcChannel int, lanes, taps *byte, tapCount, pitch int, lastRow, lastCol, run int32, merge bool)",
		"fills one panel, with a row for each tap and each of its channels.\n"+
			"With a pitch of 1 or 2 it loads the lanes whose offset is run, that many words apart, and with\n"+
			"merge keeps the other lanes of dst. With a pitch of 0 it gathers all lanes from their offsets.")
	for pitch := 2; pitch > 0; pitch-- {
		whenEqual("pitch", pitch, func() {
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
