package ssaunit

import (
	"slices"
	"strings"

	"golang.org/x/tools/go/ssa"

	"github.com/gox-notebook/gox/internal/lang/engine"
)

// Uses has what a function reaches through slots, rather than by capturing it.
type Uses struct {
	bound bool // it is a method value
	names []string
	slots []*engine.Slot
}

// Uses lists the declared functions that fn mentions, and the variables that it
// takes from their slots. Code that has no slot, such as a generic's, counts as fn's.
func (p *Program) Uses(fn *ssa.Function) Uses {
	u, seen := Uses{bound: strings.HasPrefix(fn.Synthetic, "bound ")}, map[ssa.Value]bool{fn: true}
	add := func(member ssa.Member) bool {
		slot := p.Slot(member.Object())
		if name, _, _ := strings.Cut(member.Name(), engine.Hidden); slot != nil {
			u.names, u.slots = append(u.names, name[strings.LastIndex(name, ".")+1:]), append(u.slots, slot)
		}
		return slot != nil
	}
	var scan func(*ssa.Function, bool)
	scan = func(fn *ssa.Function, capturesVariables bool) {
		EachOperand(fn, func(operand *ssa.Value) {
			switch value := (*operand).(type) {
			case *ssa.Global:
				if !capturesVariables && !seen[value] {
					seen[value] = true
					add(value)
				}
			case *ssa.Function:
				if seen[value] {
					return
				}
				if seen[value] = true; IsInstance(value) || IsWrapper(value) || !add(value) {
					scan(value, capturesVariables && value.Parent() != nil)
				}
			}
		})
	}
	scan(fn, fn.Parent() != nil)
	return u
}

// With returns what a closure of the function has captured, then what the slots hold now.
func (u Uses) With(names []string, values []any) ([]string, []any) {
	if u.bound {
		names = []string{""}
	}
	names, values = slices.Concat(names, u.names), slices.Clone(values)
	for _, slot := range u.slots {
		values = append(values, slot.Get())
	}
	return names, values
}
