package main

import (
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/operand"
)

// avo knows only x86, so under -neon the expression helpers append to a block of
// straight-line code here. Go's assembler lacks most vector float instructions,
// so each is written as its encoding.

// A neonOp is an instruction on whole registers, with its register fields zero.
type neonOp struct {
	name     string
	encoding uint32
	sized    bool // bit 22 selects 8-byte lanes
}

var (
	neonFADD   = neonOp{"fadd", 0x4e20d400, true}
	neonFSUB   = neonOp{"fsub", 0x4ea0d400, true}
	neonFMUL   = neonOp{"fmul", 0x6e20dc00, true}
	neonFDIV   = neonOp{"fdiv", 0x6e20fc00, true}
	neonFMLA   = neonOp{"fmla", 0x4e20cc00, true}
	neonFMAX   = neonOp{"fmax", 0x4e20f400, true}
	neonFMIN   = neonOp{"fmin", 0x4ea0f400, true}
	neonFCMEQ  = neonOp{"fcmeq", 0x4e20e400, true}
	neonFCMGE  = neonOp{"fcmge", 0x6e20e400, true}
	neonFCMGT  = neonOp{"fcmgt", 0x6ea0e400, true}
	neonFSQRT  = neonOp{"fsqrt", 0x6ea1f800, true}
	neonADD    = neonOp{"add", 0x4ea08400, true}
	neonCMLT0  = neonOp{"cmlt #0", 0x4ea0a800, true}
	neonFCVTL  = neonOp{"fcvtl", 0x0e617800, false}
	neonFCVTL2 = neonOp{"fcvtl2", 0x4e617800, false}
	neonAND    = neonOp{"and", 0x4e201c00, false}
	neonBIC    = neonOp{"bic", 0x4e601c00, false}
	neonORR    = neonOp{"orr", 0x4ea01c00, false}
	neonEOR    = neonOp{"eor", 0x6e201c00, false}
	neonBSL    = neonOp{"bsl", 0x6e601c00, false}
	neonNOT    = neonOp{"not", 0x6e205800, false}

	neonFRINT = map[rounding]neonOp{
		toEven: {"frintn", 0x4e218800, true}, down: {"frintm", 0x4e219800, true},
		up: {"frintp", 0x4ea18800, true}, towardZero: {"frintz", 0x4ea19800, true},
	}
)

func neonSHL(p precision, n int) neonOp {
	return neonOp{fmt.Sprint("shl #", n), 0x4f005400 | uint32(8*int(p)+n)<<16, false}
}

func neonUSHR(p precision, n int) neonOp {
	return neonOp{fmt.Sprint("ushr #", n), 0x6f000400 | uint32(16*int(p)-n)<<16, false}
}

// neonEXT rotates a register by some bytes.
func neonEXT(bytes int) neonOp {
	return neonOp{fmt.Sprint("ext #", bytes), 0x6e000000 | uint32(bytes)<<11, false}
}

// A neonValue names a register. Those below 32 are real, and keep their value
// for a whole function; the rest are allocated when their block is written.
type neonValue struct{ id int }

func (v *neonValue) Asm() string { return fmt.Sprint("V", v.id) }

const neonTemporaries = 14 // V0 up to this; the others are pinned

type neonInstruction struct {
	values []int // the destination first
	write  func(registers []int) string
}

// A neonWriter is the assembly so far, and the state of one loop in it.
type neonWriter struct {
	text      strings.Builder
	block     []neonInstruction
	lastValue int
	pinned    int
	hoisted   map[uint64]op
	preamble  []string // loads the hoisted constants
	pointers  []string // the function's
}

var arm neonWriter

func (w *neonWriter) line(format string, args ...any) {
	if !strings.HasSuffix(format, ":") {
		format = "\t" + format
	}
	fmt.Fprintf(&w.text, format+"\n", args...)
}

func (w *neonWriter) temporary() *neonValue {
	w.lastValue = max(w.lastValue, 31) + 1
	return &neonValue{w.lastValue}
}

func (w *neonWriter) pin() *neonValue {
	w.pinned++
	return &neonValue{32 - w.pinned}
}

// into appends an instruction whose destination exists, and returns that.
func (w *neonWriter) into(p precision, o neonOp, values ...op) op {
	if o.sized && p == double {
		o.encoding |= 1 << 22
	}
	var ids []int
	for _, v := range values {
		ids = append(ids, v.(*neonValue).id)
	}
	w.block = append(w.block, neonInstruction{ids, func(registers []int) string {
		word, names := o.encoding, ""
		for i, r := range registers {
			word, names = word|uint32(r)<<[]int{0, 5, 16}[i], fmt.Sprintf("%s, v%d", names, r)
		}
		return fmt.Sprintf("WORD $%#08x // %s%s", word, o.name, names[1:])
	}})
	return values[0]
}

func (w *neonWriter) emit(p precision, o neonOp, operands ...op) op {
	return w.into(p, o, append([]op{w.temporary()}, operands...)...)
}

// move appends a load or a store, whose format takes the register's number.
func (w *neonWriter) move(format string, v op) op {
	w.block = append(w.block, neonInstruction{[]int{v.(*neonValue).id}, func(registers []int) string {
		return fmt.Sprintf(format, registers[0])
	}})
	return v
}

// constant keeps a loop's first constants in registers, and loads the rest at each use.
func (w *neonWriter) constant(word uint64) op {
	if v, ok := w.hoisted[word]; ok {
		return v
	}
	format := fmt.Sprintf("VMOVQ $%#016[1]x, $%#016[1]x, V%%d", word)
	if w.pinned == 32-neonTemporaries {
		return w.move(format, w.temporary())
	}
	v := w.pin()
	w.hoisted[word], w.preamble = v, append(w.preamble, fmt.Sprintf(format, v.id))
	return v
}

func (w *neonWriter) compare(p precision, a op, predicate operand.U8, b op) op {
	switch predicate {
	case equal:
		return w.emit(p, neonFCMEQ, a, b)
	case less:
		return w.emit(p, neonFCMGT, b, a)
	case lessOrEqual:
		return w.emit(p, neonFCMGE, b, a)
	case unordered:
		return w.emit(p, neonNOT, and(w.compare(p, a, equal, a), w.compare(p, b, equal, b)))
	}
	return w.emit(p, neonNOT, w.compare(p, a, predicate-notEqual, b))
}

// lines ends the block and returns it, with a register for each temporary from
// its first mention to its last.
func (w *neonWriter) lines() (lines []string) {
	last, registers := map[int]int{}, map[int]int{}
	for i, instruction := range w.block {
		for _, id := range instruction.values {
			last[id] = i
		}
	}
	var busy [neonTemporaries]bool
	for i, instruction := range w.block {
		var assigned []int
		for _, id := range instruction.values {
			if _, ok := registers[id]; id < 32 {
				registers[id] = id
			} else if !ok {
				if registers[id] = slices.Index(busy[:], false); registers[id] < 0 {
					log.Fatalf("%s keeps too many vectors live", declarations[len(declarations)-1].name)
				}
				busy[registers[id]] = true
			}
			assigned = append(assigned, registers[id])
		}
		lines = append(lines, instruction.write(assigned))
		for _, id := range instruction.values {
			if id >= 32 && last[id] == i {
				busy[registers[id]] = false
			}
		}
	}
	w.block = nil
	return lines
}

func (w *neonWriter) write(lines []string) {
	for _, line := range lines {
		w.line("%s", line)
	}
}

// countDown runs lines while the length in R8 is at least step, taking step off each time.
func (w *neonWriter) countDown(step int, lines []string) {
	loop, done := newLabel("loop"), newLabel("done")
	w.line("SUBS $%d, R8", step)
	w.line("BLT %s", done)
	w.line("%s:", loop)
	w.write(lines)
	w.line("SUBS $%d, R8", step)
	w.line("BGE %s", loop)
	w.line("%s:", done)
	w.line("ADD $%d, R8", step)
}

// pointerRegisters is how many of a function's pointers are put in R0 on. Any more
// must be to scalars.
const pointerRegisters = 8

// function writes a function of pointers, a length, which it puts in R8, and wide.
// It has a body for each precision.
func (w *neonWriter) function(name, doc string, pointers []string, body func(p precision)) {
	name += instructionSet()
	declarations = append(declarations, declaration{name, signatureOf(pointers), doc})
	size := 8 * len(pointers)
	fmt.Fprintf(&w.text, "\nTEXT ·%s(SB), NOSPLIT, $0-%d\n", name, size+9)
	w.pointers = pointers
	for i, pointer := range pointers[:min(len(pointers), pointerRegisters)] {
		w.line("MOVD %s+%d(FP), R%d", pointer, 8*i, i)
	}
	w.line("MOVD length+%d(FP), R8", size)
	w.line("MOVBU wide+%d(FP), R9", size+8)
	w.line("CBNZ R9, double")
	labels = 0
	for _, p := range []precision{single, double} {
		if p == double {
			w.line("%s:", "double")
		}
		w.pinned, w.hoisted, w.preamble = 0, map[uint64]op{}, nil
		body(p)
		w.line("RET")
	}
}

// broadcast pins the element that a pointer refers to.
func (w *neonWriter) broadcast(p precision, pointer int) op {
	if pointer >= pointerRegisters {
		w.line("MOVD %s+%d(FP), R9", w.pointers[pointer], 8*pointer)
		pointer = 9
	}
	v := w.pin()
	w.line("VLD1R (R%d), [%s.%s]", pointer, v.Asm(), pick(p, "S4", "D2"))
	return v
}

// loop is loop.generate. The tail runs the same body on one element at a time.
func (w *neonWriter) loop(l loop, body func(e element)) {
	sliceNames, pointers := strings.Fields(l.slices), strings.Fields(l.slices+" "+l.scalars)
	w.function(l.name, l.doc, pointers, func(p precision) {
		e := element{precision: p, scalars: map[string]op{}}
		for name := range strings.FieldsSeq(l.scalars) {
			e.scalars[name] = w.broadcast(p, slices.Index(pointers, name))
		}
		var steps []int
		var bodies [][]string
		add := func(instruction string, bytes, times int) {
			for i := range times {
				place := func(name string) string { return fmt.Sprintf("%d(R%d)", i*bytes, slices.Index(pointers, name)) }
				e.load = func(name string) op { return w.move(instruction+" "+place(name)+", F%d", w.temporary()) }
				e.store = func(name string, v op) { w.move(instruction+" F%d, "+place(name), v) }
				body(e)
			}
			lines := w.lines()
			for i := range sliceNames {
				lines = append(lines, fmt.Sprintf("ADD $%d, R%d", times*bytes, i))
			}
			steps, bodies = append(steps, times*bytes), append(bodies, lines)
		}
		add("FMOVQ", vectorBytes, max(1, l.unroll))
		add(pick(p, "FMOVS", "FMOVD"), int(p), 1)
		w.write(w.preamble)
		for i, step := range steps {
			w.countDown(step, bodies[i])
		}
	})
}

// reduction is reduction.generate.
func (w *neonWriter) reduction(r reduction) {
	w.function(r.name, r.doc, r.pointers(), func(p precision) {
		sliceNames, kept := strings.Fields(r.slices), r.kept(p)
		scalar := w.broadcast(kept, 1+len(sliceNames))
		accs := []op{w.pin(), w.pin(), w.pin(), w.pin()}
		read := func(pointer, offset int) op {
			return w.move(fmt.Sprintf("FMOVQ %d(R%d), F%%d", offset, pointer), w.temporary())
		}
		for i, acc := range accs {
			start := zero()
			if !r.sums { // as on x86, the last vectors make up for a ragged end
				w.block = append(w.block, neonInstruction{nil, func([]int) string { return "ADD R1, R8, R10" }})
				start = r.term(p, nil, scalar, []op{read(10, -vectorBytes*(i+1))})
			}
			w.into(p, neonORR, acc, start, start)
		}
		first := w.lines()
		step := len(accs) * kept.lanes() * int(p)
		for i, acc := range accs {
			var operands []op
			for pointer := range sliceNames {
				if kept == p {
					operands = append(operands, read(1+pointer, i*vectorBytes))
				} else {
					operands = append(operands, w.emit(p, []neonOp{neonFCVTL, neonFCVTL2}[i%2], read(1+pointer, i/2*vectorBytes)))
				}
			}
			r.term(kept, acc, scalar, operands)
		}
		body := w.lines()
		for pointer := range sliceNames {
			body = append(body, fmt.Sprintf("ADD $%d, R%d", step, 1+pointer))
		}
		combine := r.combine(kept)
		total := combine(combine(accs[0], accs[1]), combine(accs[2], accs[3]))
		for bytes := 8; bytes >= int(kept); bytes /= 2 {
			total = combine(total, w.emit(p, neonEXT(bytes), total, total))
		}
		w.move(pick(kept, "FMOVS", "FMOVD")+" F%d, (R0)", total)
		w.write(w.preamble)
		w.write(first)
		w.countDown(step, body)
		w.write(w.lines())
	})
}

func (w *neonWriter) save(path string) {
	head := "// Code generated by asmgen. DO NOT EDIT.\n\n#include \"textflag.h\"\n"
	if err := os.WriteFile(path, []byte(head+w.text.String()), 0o666); err != nil {
		log.Fatal(err)
	}
}
