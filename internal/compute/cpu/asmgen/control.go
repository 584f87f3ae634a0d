package main

import (
	"fmt"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/base/lists"
)

type (
	op  = operand.Op
	mem = operand.Mem
)

const lineBytes = 64

// vectorBytes is the width of a register. It is set before any generator runs.
var vectorBytes = 32

// times returns f(0) to f(n-1), in that order.
func times[T any](n int, f func(i int) T) []T { return lists.Map(lists.Range(0, n), f) }

func imm(n int) op { return operand.I32(n) }

func at(base reg.Register, offset int) mem { return mem{Base: base, Disp: offset} }

func indexed(base, index reg.Register, scale uint8) mem {
	return mem{Base: base, Index: index, Scale: scale}
}

// param loads an integer or pointer parameter.
func param(name string) reg.Register { return asm.Load(asm.Param(name), asm.GP64()) }

// paramSlot is a parameter as a memory operand, for when registers are short.
func paramSlot(name string) mem { return errs.Must(asm.Param(name).Resolve()).Addr }

func address(m mem) reg.Register {
	r := asm.GP64()
	asm.LEAQ(m, r)
	return r
}

func clone(r op) reg.Register {
	c := asm.GP64()
	asm.MOVQ(r, c)
	return c
}

var labels int // made so far in this function

func newLabel(purpose string) operand.LabelRef {
	labels++
	return operand.LabelRef(fmt.Sprintf("%s%d", purpose, labels))
}

func place(label operand.LabelRef) { asm.Label(string(label)) }

// unless emits body, skipped when jump is taken on the current flags.
func unless(jump func(op), body func()) {
	skip := newLabel("skip")
	jump(skip)
	body()
	place(skip)
}

// when emits body, run if the named bool parameter is set.
func when(flag string, body func()) {
	asm.CMPB(paramSlot(flag), operand.U8(0))
	unless(asm.JE, body)
}

// whenEqual emits body, run if the named parameter is n.
func whenEqual(name string, n int, body func()) {
	asm.CMPQ(paramSlot(name), imm(n))
	unless(asm.JNE, body)
}

// unlessZero emits body, run if r is neither 0 nor nil.
func unlessZero(r reg.Register, body func()) {
	asm.TESTQ(r, r)
	unless(asm.JE, body)
}

// given emits body, run unless the named pointer is nil.
func given(pointer string, body func()) {
	asm.CMPQ(paramSlot(pointer), imm(0))
	unless(asm.JE, body)
}

// repeat emits body, run as many times as the named parameter says, which it uses up.
// That is at least once.
func repeat(count string, body func()) {
	again := newLabel("again")
	place(again)
	body()
	asm.DECQ(paramSlot(count))
	asm.JG(again)
}

// advance adds the parameter step to the parameter pointer.
func advance(pointer, step string) { asm.ADDQ(param(step), paramSlot(pointer)) }

// eachCase emits body once for each value of a parameter. The last stands for all
// others, and is the only one that does not return.
func eachCase(name string, values []int, body func(n int)) {
	for _, n := range values[:len(values)-1] {
		whenEqual(name, n, func() {
			body(n)
			ret()
		})
	}
	body(values[len(values)-1])
}

// eachCount is eachCase for the values from most, at most 6, down to 1.
func eachCount(name string, most int, body func(n int)) {
	eachCase(name, []int{6, 5, 4, 3, 2, 1}[6-most:], body)
}

// acrossChannels emits body for each whole vector in the first width bytes, and
// again for what is left.
func acrossChannels(body func(offset reg.Register, mask op)) {
	inGroups([]int{1}, func(_ int, offset reg.Register, mask op) { body(offset, mask) })
}

// inGroups is acrossChannels with a loop for each of the counts of vectors.
func inGroups(counts []int, body func(count int, offset reg.Register, mask op)) {
	left, offset := param("width"), clone(imm(0))
	for _, count := range counts {
		countDown(left, count*vectorBytes, func() {
			body(count, offset, nil)
			asm.ADDQ(imm(count*vectorBytes), offset)
		})
	}
	unlessZero(left, func() { body(1, offset, leadingMask(left, 0)) })
}

// countDown runs body while count is at least step, taking step off each time.
func countDown(count reg.Register, step int, body func()) {
	asm.CMPQ(count, imm(step))
	unless(asm.JL, func() {
		loop := newLabel("loop")
		place(loop)
		body()
		asm.SUBQ(imm(step), count)
		asm.CMPQ(count, imm(step))
		asm.JGE(loop)
	})
}

func ret() {
	asm.VZEROUPPER()
	asm.RET()
}

// eachPrecision emits the whole body of a function twice, selected by wide.
func eachPrecision(body func(p precision)) {
	when("wide", func() {
		body(double)
		ret()
	})
	body(single)
	ret()
}

var tables = map[string]mem{}

// table returns read-only data, defining it on first use.
func table(name string, words ...uint64) mem {
	m, ok := tables[name]
	if !ok {
		m = asm.GLOBL(name, asm.RODATA|asm.NOPTR)
		for i, word := range words {
			asm.DATA(8*i, operand.U64(word))
		}
		tables[name] = m
	}
	return m
}
