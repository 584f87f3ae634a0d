package yaegi

import (
	"slices"

	"golang.org/x/tools/go/ssa"

	"github.com/gox-notebook/gox/internal/base/lists"
)

// liveness says which values of a function are in yaegi's variables, and for how long.
type liveness struct {
	// folded instructions are done as part of the next, which is their only user.
	folded  map[ssa.Value]bool
	in, out map[*ssa.BasicBlock][]ssa.Value
}

func analyse(fn *ssa.Function) *liveness {
	v := &liveness{map[ssa.Value]bool{}, map[*ssa.BasicBlock][]ssa.Value{}, map[*ssa.BasicBlock][]ssa.Value{}}
	values := lists.Map(fn.Params, func(param *ssa.Parameter) ssa.Value { return param })
	for _, block := range fn.Blocks {
		for i, instr := range block.Instrs {
			if value, ok := instr.(ssa.Value); ok && folds(value, block.Instrs[i+1]) {
				v.folded[value] = true
			} else if ok {
				values = append(values, value)
			}
		}
	}
	for _, value := range values {
		v.trace(value, fn)
	}
	return v
}

// folds reports whether an address is used only to load, to store or to find another.
func folds(value ssa.Value, next ssa.Instruction) bool {
	switch value.(type) {
	case *ssa.FieldAddr, *ssa.IndexAddr:
		switch next.(type) {
		case *ssa.UnOp, *ssa.Store, *ssa.FieldAddr, *ssa.IndexAddr:
			return len(*value.Referrers()) == 1 && (*value.Referrers())[0] == next
		}
	}
	return false
}

// trace marks the blocks between a value's definition and its uses.
func (v *liveness) trace(value ssa.Value, fn *ssa.Function) {
	home := fn.Blocks[0]
	if instr, ok := value.(ssa.Instruction); ok {
		home = instr.Block()
	}
	add := func(set map[*ssa.BasicBlock][]ssa.Value, block *ssa.BasicBlock) bool {
		if list := set[block]; len(list) > 0 && list[len(list)-1] == value {
			return false
		}
		set[block] = append(set[block], value)
		return true
	}
	var needed []*ssa.BasicBlock
	for _, user := range *value.Referrers() {
		phi, isPhi := user.(*ssa.Phi)
		if !isPhi {
			needed = append(needed, user.Block())
			continue
		}
		for i, edge := range phi.Edges {
			if from := phi.Block().Preds[i]; edge == value && add(v.out, from) {
				needed = append(needed, from)
			}
		}
	}
	for len(needed) > 0 {
		block := needed[len(needed)-1]
		if needed = needed[:len(needed)-1]; block != home && add(v.in, block) {
			for _, from := range block.Preds {
				add(v.out, from)
			}
			needed = append(needed, block.Preds...)
		}
	}
}

// isHeld reports whether a value is in a variable.
func (v *liveness) isHeld(value ssa.Value) bool {
	switch value.(type) {
	case *ssa.Parameter, ssa.Instruction:
		return !v.folded[value]
	}
	return false
}

// reads lists the variables that an instruction reads.
func (v *liveness) reads(instr ssa.Instruction) (values []ssa.Value) {
	for _, operand := range instr.Operands(nil) {
		if v.folded[*operand] {
			values = append(values, v.reads((*operand).(ssa.Instruction))...)
		} else if v.isHeld(*operand) {
			values = append(values, *operand)
		}
	}
	return values
}

// deaths returns the values that each instruction of a block is the last to read.
func (v *liveness) deaths(block *ssa.BasicBlock) map[ssa.Instruction][]ssa.Value {
	deaths, needed := map[ssa.Instruction][]ssa.Value{}, lists.Set(v.out[block])
	for _, instr := range slices.Backward(block.Instrs) {
		value, _ := instr.(ssa.Value)
		if _, isPhi := instr.(*ssa.Phi); isPhi || v.folded[value] {
			continue
		}
		for _, read := range v.reads(instr) {
			if !needed[read] {
				needed[read], deaths[instr] = true, append(deaths[instr], read)
			}
		}
	}
	return deaths
}
