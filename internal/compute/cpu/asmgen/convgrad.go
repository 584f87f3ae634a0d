package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/reg"
)

// Layout of convgrad's offsets struct.
const offsetInA, offsetInOther, offsetsBytes = 0, 8, 16

func generateTabledProduct() {
	function("multiply", "(a, b, c, rows, terms *byte, rowCount, termCount, vectors int, ahead *byte, aheadStep int, accumulate, lanewise, wide bool)",
		"sets, or adds to, so many vectors of c for each of an even number of rows. They are the\n"+
			"sum over the terms of an element of a, or with lanewise a vector, times vectors of b. Rows and terms\n"+
			"are tables of offsets. With each term of every six rows it prefetches ahead, and moves that on.")
	variants := func(lanewise bool) {
		eachPrecision(func(p precision) {
			eachCount("vectors", tileVectors(), func(vectors int) {
				rows, count, ahead := param("rows"), param("rowCount"), param("ahead")
				for n := tileRows; n > 0; n -= 2 {
					countDown(count, n, func() { emitTabledTile(p, rows, ahead, n, vectors, lanewise) })
				}
			})
		})
	}
	when("lanewise", func() { variants(true) })
	variants(false)
}

func emitTabledTile(p precision, table, ahead reg.Register, rows, vectors int, lanewise bool) {
	eachRowOfC := func(do func(row, v int, m mem)) {
		for i := range rows {
			c := param("c")
			asm.ADDQ(at(table, i*offsetsBytes+offsetInOther), c)
			for v := range vectors {
				do(i, v, at(c, v*vectorBytes))
			}
		}
	}
	sums, a := make([][]op, rows), make([]reg.Register, rows)
	eachRowOfC(func(i, v int, m mem) {
		if v*vectorBytes%lineBytes == 0 {
			asm.PREFETCHT0(m)
		}
		sums[i] = append(sums[i], zero())
	})
	for i := range a {
		a[i] = param("a")
		asm.ADDQ(at(table, i*offsetsBytes+offsetInA), a[i])
	}
	terms, count := param("terms"), param("termCount")
	next := newLabel("term")
	place(next)
	b := param("b")
	asm.ADDQ(at(terms, offsetInOther), b)
	columns := loadVectors(at(b, 0), vectors)
	offset := clone(at(terms, offsetInA))
	for i := range sums {
		var factor op
		if lanewise {
			factor = load(indexed(a[i], offset, 1))
		} else {
			factor = p.broadcast(indexed(a[i], offset, 1))
		}
		for v, column := range columns {
			p.addProduct(sums[i][v], factor, column)
		}
	}
	if !lanewise && rows == tileRows && vectors == tileVectors() {
		asm.PREFETCHT1(at(ahead, 0))
		asm.ADDQ(paramSlot("aheadStep"), ahead)
	}
	asm.ADDQ(imm(offsetsBytes), terms)
	asm.DECQ(count)
	asm.JNE(next)
	// Every load comes before any store, so that a row may be listed twice.
	when("accumulate", func() {
		eachRowOfC(func(i, v int, m mem) { p.addTo(sums[i][v], m) })
	})
	eachRowOfC(func(i, v int, m mem) { asm.VMOVUPS(sums[i][v], m) })
	asm.ADDQ(imm(rows*offsetsBytes), table)
}

// A turn emits the loops of a transposition between rows in memory and the lanes of vectors.
type turn struct {
	precision
	row, vector, width, mask op
	rowStride, vectorStride  op
}

const turnParams = "(rows *byte, rowStride, rowsStep int, vectors *byte, vectorStride, vectorsStep, lanes, width, count, ahead int, "

func emitTurns(square func(t turn)) {
	eachPrecision(func(p precision) {
		rows, vectors, count := param("rows"), param("vectors"), param("count")
		t := turn{precision: p, rowStride: param("rowStride"), vectorStride: param("vectorStride")}
		countDown(count, 1, func() {
			row, width := clone(rows), param("width")
			t.row, t.vector, t.width = row, clone(vectors), width
			countDown(width, vectorBytes, func() {
				square(t)
				asm.ADDQ(imm(vectorBytes), row)
			})
			unlessZero(width, func() {
				t.mask = leadingMask(width, 0)
				square(t)
			})
			asm.ADDQ(paramSlot("rowsStep"), rows)
			asm.ADDQ(paramSlot("vectorsStep"), vectors)
		})
	})
}

// eachRow emits do for the rows that the lanes parameter counts.
func (t turn) eachRow(do func(i int, m mem)) {
	row, lanes, ahead, done := clone(t.row), param("lanes"), param("ahead"), newLabel("rows")
	for i := range t.lanes() {
		if i > 0 {
			asm.CMPQ(lanes, imm(i))
			asm.JE(done)
			asm.ADDQ(t.rowStride, row)
		}
		do(i, at(row, 0))
		asm.PREFETCHT0(indexed(row, ahead, 1))
	}
	place(done)
}

// eachVector emits do for the vectors within the width.
func (t turn) eachVector(do func(i int, m mem)) {
	done := newLabel("vectors")
	for i := range t.lanes() {
		if i > 0 && t.mask != nil {
			asm.CMPQ(t.width, imm(i*int(t.precision)))
			asm.JE(done)
		}
		do(i, at(t.vector.(reg.Register), 0))
		asm.ADDQ(t.vectorStride, t.vector)
	}
	place(done)
}

func generateToLanes() {
	function("toLanes", turnParams+"wide bool)",
		"copies so many rows to the first lanes of vectors, whose other lanes it clears. It does\n"+
			"that count times, a step apart, and prefetches so far ahead in the rows.")
	emitTurns(func(t turn) {
		v := zeros(t.lanes())
		t.eachRow(func(i int, m mem) { loadInto(v[i], m, t.mask) })
		v = t.transposeSquare(v)
		t.eachVector(func(i int, m mem) { asm.VMOVUPS(v[i], m) })
	})
}

func generateFromLanes() {
	function("fromLanes", turnParams+"accumulate, wide bool)", "undoes toLanes, or adds the lanes to the rows.")
	emitTurns(func(t turn) {
		v := zeros(t.lanes())
		t.eachVector(func(i int, m mem) { asm.VMOVUPS(m, v[i]) })
		v = t.transposeSquare(v)
		when("accumulate", func() {
			t.eachRow(func(i int, m mem) { t.addTo(v[i], loadMasked(m, t.mask)) })
		})
		t.eachRow(func(i int, m mem) { storeMasked(v[i], t.mask, m) })
	})
}
