package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A tile of C is 6 rows of 2 vectors: with 2 vectors of B, a broadcast element
// of A and a mask, that fills the 16 registers.
const tileRows = 6

func generateGemm() {
	generateTiles()
	generateDots()
	generatePack()
	generateTranspose()
}

// rowAddresser addresses up to 6 rows from one base register.
type rowAddresser struct{ stride, stride3, stride5 reg.Register }

func newRowAddresser(stride reg.Register) rowAddresser {
	return rowAddresser{stride, address(indexed(stride, stride, 2)), address(indexed(stride, stride, 4))}
}

func (r rowAddresser) row(base reg.Register, i int) mem {
	switch i {
	case 0:
		return at(base, 0)
	case 3:
		return indexed(base, r.stride3, 1)
	case 5:
		return indexed(base, r.stride5, 1)
	}
	return indexed(base, r.stride, uint8(i))
}

func generateTiles() {
	function("tiles", "(a *byte, aRow, aCol int, b *byte, bRow, bPanel int, c *byte, cRow, rows, width, depth int, accumulate, wide bool)",
		"multiplies 1 to 6 rows of A, depth elements long, by width bytes of B's columns.\n"+
			"Each 64 bytes of B's columns start bPanel after the last.")
	eachPrecision(func(p precision) {
		t := tileRow{p: p, a: newRowAddresser(param("aRow")), b: param("b"), c: param("c"), width: param("width")}
		for t.rows = tileRows; t.rows > 1; t.rows-- {
			asm.CMPQ(paramSlot("rows"), imm(t.rows))
			unless(asm.JNE, func() {
				t.emit()
				ret()
			})
		}
		t.emit()
	})
}

// A tileRow emits the code for a row of tiles. Every form of tile does the same
// arithmetic for an element of C, so results do not depend on where tiles fall.
type tileRow struct {
	p           precision
	rows        int
	a           rowAddresser
	b, c, width reg.Register
}

func (t tileRow) emit() {
	var nextA reg.Register
	if t.rows == tileRows {
		nextA = param("a")
		asm.LEAQ(indexed(nextA, t.a.stride3, 2), nextA)
	}
	countDown(t.width, lineBytes, func() {
		if nextA != nil {
			// A line for each tile: a block of B is about as wide as it is deep.
			for i := range tileRows {
				asm.PREFETCHT1(t.a.row(nextA, i))
			}
			asm.ADDQ(imm(lineBytes), nextA)
		}
		t.tile(nil, nil)
		asm.ADDQ(paramSlot("bPanel"), t.b)
		asm.ADDQ(imm(lineBytes), t.c)
	})
	asm.CMPQ(t.width, imm(vectorBytes))
	unless(asm.JLE, func() {
		t.tile(nil, leadingMask(t.width, vectorBytes))
		ret()
	})
	asm.TESTQ(t.width, t.width)
	unless(asm.JE, func() { t.tile(leadingMask(t.width, 0)) })
}

// tile emits one tile that has a vector of columns for each mask.
func (t tileRow) tile(masks ...op) {
	p := t.p
	sums := make([][]op, t.rows)
	c := clone(t.c)
	for i := range sums {
		asm.PREFETCHT0(at(c, lineBytes-1))
		asm.ADDQ(paramSlot("cRow"), c)
		for range masks {
			sums[i] = append(sums[i], zero())
		}
	}
	a, b, depth := param("a"), clone(t.b), param("depth")
	step := func(aOffset, bOffset int) {
		var columns []op
		for v, mask := range masks {
			columns = append(columns, loadMasked(at(b, bOffset+v*vectorBytes), mask))
		}
		for i := range sums {
			element := p.broadcast(t.a.row(a, i).Offset(aOffset))
			for v, column := range columns {
				p.addProduct(sums[i][v], element, column)
			}
		}
	}
	aCol, bRow := param("aCol"), param("bRow")
	if t.rows == tileRows && masks[len(masks)-1] == nil {
		const unroll = 4
		asm.CMPQ(aCol, imm(int(p)))
		unless(asm.JNE, func() {
			asm.CMPQ(bRow, imm(lineBytes))
			unless(asm.JNE, func() {
				countDown(depth, unroll, func() {
					for u := range unroll {
						asm.PREFETCHT0(at(b, (u+8)*lineBytes))
						step(u*int(p), u*lineBytes)
					}
					asm.ADDQ(imm(unroll*int(p)), a)
					asm.ADDQ(imm(unroll*lineBytes), b)
				})
			})
		})
	}
	countDown(depth, 1, func() {
		step(0, 0)
		asm.ADDQ(aCol, a)
		asm.ADDQ(bRow, b)
	})
	eachVector := func(do func(sum, mask op, m mem)) {
		c := clone(t.c)
		for i := range sums {
			for v, mask := range masks {
				do(sums[i][v], mask, at(c, v*vectorBytes))
			}
			asm.ADDQ(paramSlot("cRow"), c)
		}
	}
	when("accumulate", func() {
		eachVector(func(sum, mask op, m mem) {
			pick(p, asm.VADDPS, asm.VADDPD)(loadMasked(m, mask), sum, sum)
		})
	})
	eachVector(func(sum, mask op, m mem) { storeMasked(sum, mask, m) })
}

func generateDots() {
	function("dots", "(out, x0, x1, x2, x3, y *byte, yRow, yRows, length int, wide bool)",
		"sets element 4*j+i of out to the dot product of xi and row j of y, which has 1 to 3 rows.")
	eachPrecision(func(p precision) {
		for rows := 3; rows > 1; rows-- {
			asm.CMPQ(paramSlot("yRows"), imm(rows))
			unless(asm.JNE, func() {
				emitDots(p, rows)
				ret()
			})
		}
		emitDots(p, 1)
	})
}

func emitDots(p precision, yRows int) {
	xs := []reg.Register{param("x0"), param("x1"), param("x2"), param("x3")}
	y, ys, length := param("y"), rowAddresser{stride: param("yRow")}, param("length")
	offset := asm.GP64()
	asm.XORQ(offset, offset)
	sums := make([]op, len(xs)*yRows)
	for i := range sums {
		sums[i] = zero()
	}
	countDown(length, vectorBytes, func() {
		var rows []op
		for j := range yRows {
			rows = append(rows, load(ys.row(y, j)))
		}
		for i, x := range xs {
			v := load(indexed(x, offset, 1))
			for j, row := range rows {
				p.addProduct(sums[4*j+i], v, row)
			}
		}
		asm.ADDQ(imm(vectorBytes), y)
		asm.ADDQ(imm(vectorBytes), offset)
	})
	asm.TESTQ(length, length)
	unless(asm.JE, func() {
		mask := leadingMask(length, 0)
		for j := range yRows {
			row := loadMasked(ys.row(y, j), mask)
			for i, x := range xs {
				p.addProduct(sums[4*j+i], loadMasked(indexed(x, offset, 1), mask), row)
			}
		}
	})
	out := param("out")
	for i, sum := range sums {
		p.storeFirst(p.fold(sum, p.add), at(out, i*int(p)))
	}
}

func generatePack() {
	function("pack", "(dst *byte, dstPanel int, src *byte, srcRow, rows, width int)",
		"copies rows of width bytes into panels that are 64 bytes wide.")
	dst, dstPanel, src, srcRow, rows := param("dst"), param("dstPanel"), param("src"), param("srcRow"), param("rows")
	countDown(rows, 1, func() {
		to, from, width := clone(dst), clone(src), param("width")
		move := func(offset int, mask op) { asm.VMOVUPS(loadMasked(at(from, offset), mask), at(to, offset)) }
		countDown(width, lineBytes, func() {
			asm.PREFETCHT0(indexed(from, srcRow, 4))
			move(0, nil)
			move(vectorBytes, nil)
			asm.ADDQ(imm(lineBytes), from)
			asm.ADDQ(dstPanel, to)
		})
		countDown(width, vectorBytes, func() {
			move(0, nil)
			asm.ADDQ(imm(vectorBytes), from)
			asm.ADDQ(imm(vectorBytes), to)
		})
		asm.TESTQ(width, width)
		unless(asm.JE, func() { move(0, leadingMask(width, 0)) })
		asm.ADDQ(imm(lineBytes), dst)
		asm.ADDQ(srcRow, src)
	})
	ret()
}

func generateTranspose() {
	function("transpose", "(dst *byte, dstRow int, src *byte, srcRow, width int, wide bool)",
		"transposes as many rows as a vector has lanes. Their width is a multiple of 16.")
	eachPrecision(func(p precision) {
		half := p.lanes() / 2
		dst, dstRow, width := param("dst"), param("dstRow"), param("width")
		top, rows := param("src"), newRowAddresser(param("srcRow"))
		bottom := address(indexed(top, rows.stride, uint8(half)))
		ahead := address(indexed(top, rows.stride, uint8(p.lanes())))
		aheadBottom := address(indexed(ahead, rows.stride, uint8(half)))
		step := func() {
			v := make([]op, half)
			for i := range v {
				v[i] = asm.YMM()
				asm.VBROADCASTF128(rows.row(top, i), v[i])
				asm.VINSERTF128(operand.U8(1), rows.row(bottom, i), v[i], v[i])
			}
			if p == single {
				low01, low23 := emit(asm.VUNPCKLPS, v[0], v[1]), emit(asm.VUNPCKLPS, v[2], v[3])
				v = []op{low01, low23, emit(asm.VUNPCKHPS, v[0], v[1]), emit(asm.VUNPCKHPS, v[2], v[3])}
			}
			for i := 0; i < half; i += 2 {
				for _, unpack := range []func(...op){asm.VUNPCKLPD, asm.VUNPCKHPD} {
					asm.VMOVUPS(emit(unpack, v[i], v[i+1]), at(dst, 0))
					asm.ADDQ(dstRow, dst)
				}
			}
			asm.ADDQ(imm(16), top)
			asm.ADDQ(imm(16), bottom)
		}
		countDown(width, lineBytes, func() {
			for _, base := range []reg.Register{ahead, aheadBottom} {
				for i := range half {
					asm.PREFETCHT1(rows.row(base, i))
				}
				asm.ADDQ(imm(lineBytes), base)
			}
			for range lineBytes / 16 {
				step()
			}
		})
		countDown(width, 16, step)
	})
}
