package main

import (
	"strings"

	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/reg"

	"github.com/gox-notebook/gox/internal/base/lists"
)

// An element gives a loop body one vector's worth of its operands, by name.
type element struct {
	precision
	scalars map[string]op
	load    func(name string) op
	set     func(name string, v op)
}

func (e element) get(name string) op {
	if scalar, ok := e.scalars[name]; ok {
		return scalar
	}
	return e.load(name)
}

// A loop is an element-wise function. The tail runs the same body under a mask,
// so that an element's result does not depend on its position.
type loop struct {
	name, doc              string
	slices, scalars, flags string // parameter names, separated by spaces
	unroll                 int
}

func signatureOf(pointers, flags string) string {
	return "(" + strings.Join(strings.Fields(pointers), ", ") + " *byte, length int, " + strings.Join(strings.Fields(flags+" wide"), ", ") + " bool)"
}

// generate writes the function. One with flags has no NEON form.
func (l loop) generate(body func(e element)) {
	if *neon && l.flags != "" {
		return
	}
	function(l.name, signatureOf(l.slices+" "+l.scalars, l.flags), l.doc)
	if *neon {
		arm.loop(l, body)
		return
	}
	eachPrecision(func(p precision) {
		e := element{precision: p, scalars: map[string]op{}}
		pointers, offset := map[string]reg.Register{}, asm.GP64()
		for name := range strings.FieldsSeq(l.slices) {
			pointers[name] = param(name)
		}
		for name := range strings.FieldsSeq(l.scalars) {
			e.scalars[name] = p.broadcast(at(param(name), 0))
		}
		one := func(extra int, mask op) {
			address := func(name string) mem { return indexed(pointers[name], offset, 1).Offset(extra) }
			e.load = func(name string) op { return loadMasked(address(name), mask) }
			e.set = func(name string, v op) { storeMasked(v, mask, address(name)) }
			body(e)
		}
		length := param("length")
		asm.XORQ(offset, offset)
		vectors := func(n int) {
			countDown(length, n*vectorBytes, func() {
				for i := range n {
					one(i*vectorBytes, nil)
				}
				asm.ADDQ(imm(n*vectorBytes), offset)
			})
		}
		if l.unroll > 1 && !*avx512 {
			vectors(l.unroll)
		}
		keepingConstants(func() {
			vectors(1)
			unlessZero(length, func() { one(0, leadingMask(length, 0)) })
		})
	})
}

const loopDoc = "is the vector loop of that name."

// prefetchBytes is how far ahead a reduction reads. The processor's own
// prefetching stops at each page, and keeps too few lines in flight.
const prefetchBytes = 4096

// A reduction folds slices into out, through four independent accumulators. A
// sum is kept in float64, as is its scalar, and its length is a multiple of 8
// elements. Otherwise it is a minimum, over any length from 64 bytes up.
type reduction struct {
	name, doc, slices, scalar string
	sums                      bool
	// term folds one vector of each slice into acc, in place. For a minimum, a nil
	// acc asks for the vector's own value.
	term func(p precision, acc, scalar op, v []op) op
}

func (r reduction) kept(p precision) precision {
	if r.sums {
		return double
	}
	return p
}

func (r reduction) combine(p precision) func(a, b op) op {
	if r.sums {
		return p.add
	}
	return p.min
}

func (r reduction) generate() {
	function(r.name, signatureOf("out "+r.slices+" "+r.scalar, ""), r.doc)
	if *neon {
		arm.reduction(r)
		return
	}
	eachPrecision(func(p precision) {
		pointers := lists.Map(strings.Fields(r.slices), param)
		kept, length := r.kept(p), param("length")
		scalar, step := kept.broadcast(at(param(r.scalar), 0)), kept.lanes()*int(p)
		start := zero()
		if !r.sums { // the last vector makes up for a ragged end
			start = r.term(p, nil, scalar, []op{load(indexed(pointers[0], length, 1).Offset(-vectorBytes))})
		}
		accs := []op{start, load(start), load(start), load(start)}
		vectors := func(n int) {
			countDown(length, n*step, func() {
				for i, acc := range accs[:n] {
					read := pick(p, pick(kept, asm.VMOVUPS, asm.VCVTPS2PD), asm.VMOVUPS)
					operands := lists.Map(pointers, func(pointer reg.Register) op { return fresh(read, at(pointer, i*step)) })
					r.term(kept, acc, scalar, operands)
				}
				for _, pointer := range pointers {
					for line := 0; n > 1 && line < n*step; line += lineBytes {
						asm.PREFETCHT0(at(pointer, prefetchBytes+line))
					}
					asm.ADDQ(imm(n*step), pointer)
				}
			})
		}
		keepingConstants(func() {
			vectors(len(accs))
			vectors(1)
		})
		combine := r.combine(kept)
		total := combine(combine(accs[0], accs[1]), combine(accs[2], accs[3]))
		kept.storeFirst(kept.fold(total, combine), at(param("out"), 0))
	})
}
