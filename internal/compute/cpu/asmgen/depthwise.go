package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/reg"
)

func generateDepthwise() {
	function("depthwise", "(out *byte, outChannel int, src *byte, srcChannel int, w *byte, wChannel, width, rows, rowStep, cols, col, colStep, lastCol int, strided, wide bool)",
		"slides rows×cols taps along src, in 4 channels, for width bytes of positions. The\n"+
			"first starts at column col, and they are 2 columns apart if strided, which is for float32 only.\n"+
			"It sets out, in whole vectors, to the sums of the taps times w.")
	when("strided", func() {
		emitDepthwise(single, 2)
		ret()
	})
	eachPrecision(func(p precision) { emitDepthwise(p, 1) })
}

func emitDepthwise(p precision, stride int) {
	const channels = 4
	out, src, width, firstCol := param("out"), param("src"), param("width"), param("col")
	srcs, ws := channelAddresser("srcChannel"), channelAddresser("wChannel")
	lastCol, colStep := splat(param("lastCol")), splat(param("colStep"))
	spread := load(p.ramp())
	if stride == 2 {
		spread = single.addInt(spread, spread)
	}
	next := newLabel("vector")
	place(next)
	values := zeros(channels)
	start := single.addInt(splat(firstCol), spread)
	w, row, rows := param("w"), address(indexed(src, firstCol, uint8(p))), param("rows")
	countDown(rows, 1, func() {
		from, cols, coordinates := clone(row), param("cols"), load(start)
		countDown(cols, 1, func() {
			inside := within(coordinates, lastCol)
			loader := adjacentLanes(inside)
			if stride == 2 {
				loader = alternateLanes(inside)
			}
			for c, value := range values {
				p.addProduct(value, loader(srcs.row(from, c)), p.broadcast(ws.row(w, c)))
			}
			asm.ADDQ(imm(int(p)), w)
			asm.VPADDD(colStep, coordinates, coordinates)
			asm.LEAQ(indexed(from, param("colStep"), uint8(p)), from)
		})
		asm.ADDQ(paramSlot("rowStep"), row)
	})
	store := storer(out, paramSlot("outChannel"))
	for _, value := range values {
		store(value)
	}
	asm.ADDQ(imm(vectorBytes), out)
	asm.ADDQ(imm(stride*p.lanes()), firstCol)
	asm.SUBQ(imm(vectorBytes), width)
	asm.JG(next)
}

// channelAddresser addresses up to 4 rows, the named parameter apart.
func channelAddresser(name string) rowAddresser {
	stride := param(name)
	return rowAddresser{stride: stride, stride3: address(indexed(stride, stride, 2))}
}

// splat returns the low 32 bits of r in every 4-byte lane.
func splat(r reg.Register) op {
	x, v := asm.XMM(), asm.YMM()
	asm.VMOVQ(r, x)
	asm.VPBROADCASTD(x, v)
	return v
}

// ramp has, in each 4-byte lane, the number of the element that it belongs to.
func (p precision) ramp() op {
	if p == single {
		return table("ramp32", 1<<32, 3<<32|2, 5<<32|4, 7<<32|6)
	}
	return table("ramp64", 0, 1<<32|1, 2<<32|2, 3<<32|3)
}
