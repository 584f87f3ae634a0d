package main

import (
	"fmt"
	"slices"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
)

// spareRegisters is how many of AVX-512's 32 the most crowded loop leaves free.
const spareRegisters = 15

// A residentSet has the constants that stay in registers throughout a loop.
type residentSet struct {
	words     []uint64
	registers []op
}

// residents is nil outside keepingConstants.
var residents *residentSet

func laneTable(word uint64) mem { return table(fmt.Sprintf("lane%016x", word), word) }

// constant512 returns a register with word in every 64 bits. The linker does not
// align 64 bytes, so it cannot be an operand in memory.
func constant512(word uint64) op {
	if r := residents; r != nil {
		if i := slices.Index(r.words, word); i >= 0 {
			return r.registers[i]
		}
		if len(r.words) < spareRegisters {
			v := vector()
			r.words, r.registers = append(r.words, word), append(r.registers, v)
			return v
		}
	}
	return double.broadcast(laneTable(word))
}

// keepingConstants emits a loop whose first constants are broadcast once, before it
// starts: on Zen 4 a broadcast competes with the arithmetic. They are known only once
// the loop is emitted, so their code follows it, and is reached by a jump.
func keepingConstants(emit func()) {
	if !*avx512 {
		emit()
		return
	}
	constants, start, end := newLabel("constants"), newLabel("start"), newLabel("end")
	asm.JMP(constants)
	// The padding never runs, and keeps a short loop within one line of the cache.
	asm.Instruction(&ir.Instruction{Opcode: "PCALIGN", Operands: []op{imm(lineBytes)}})
	place(start)
	residents = new(residentSet)
	emit()
	asm.JMP(end)
	place(constants)
	for i, word := range residents.words {
		asm.VBROADCASTSD(laneTable(word), residents.registers[i])
	}
	residents = nil
	asm.JMP(start)
	place(end)
}
