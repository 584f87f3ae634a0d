package yaegi

import (
	"go/types"
	"reflect"
	"slices"
	"unsafe"

	"golang.org/x/tools/go/ssa"

	"github.com/gox-notebook/gox/internal/engine"
	"github.com/gox-notebook/gox/internal/engine/yaegi/rtype"
)

// Ops on variables, structs, arrays and slices. Where Go panics, they do the
// same to a stand-in, so that the error is the runtime's own.

func dereference(p unsafe.Pointer) unsafe.Pointer {
	if p == nil {
		_ = *(*byte)(p)
	}
	return p
}

// standIn returns a slice that takes no memory.
func standIn(length, capacity int) []struct{} { return make([]struct{}, length, capacity) }

// integer reads an index or a size. One that is too large becomes negative.
func integer(x any) int {
	v := reflect.ValueOf(x)
	if v.CanInt() {
		return int(v.Int())
	}
	return int(v.Uint())
}

func checkedIndex(x any, length int) int {
	i := integer(x)
	if v := reflect.ValueOf(x); i < 0 && v.CanUint() {
		_ = standIn(length, length)[v.Uint()]
	}
	_ = standIn(length, length)[i]
	return i
}

// target returns the variable that a pointer of type t points to.
func (t goType) target(pointer any) reflect.Value {
	dereference(rtype.Data(pointer))
	return t.value(pointer).Elem()
}

type sliceHeader struct {
	data             unsafe.Pointer
	length, capacity int
}

func (p *printer) alloc(instr *ssa.Alloc) op {
	t, result := p.runType(instr.Type()).Elem(), slices.Index(p.results, instr)
	return func(fr *frame) any {
		engine.CheckAllocation(float64(t.Size()))
		pointer := reflect.New(t)
		if result >= 0 {
			if fr.results == nil {
				fr.results = make([]reflect.Value, len(fr.signature.out))
			}
			fr.results[result] = pointer.Elem()
		}
		return pointer.Interface()
	}
}

func (p *printer) load(instr *ssa.UnOp) op {
	x, t := p.operand(instr.X), p.typeOf(instr.X.Type())
	return func(fr *frame) any { return t.target(x(fr)).Interface() }
}

func (p *printer) store(instr *ssa.Store) op {
	address, t := p.operand(instr.Addr), p.typeOf(instr.Addr.Type())
	if field, ok := instr.Addr.(*ssa.FieldAddr); ok && pointee(field.X).(*types.Struct).Field(field.Field).Name() == "_" {
		return address // blank fields stay zero, so that == and hashing can look at them
	}
	x, elem := p.operand(instr.Val), newGoType(t.Elem())
	return func(fr *frame) any {
		t.target(address(fr)).Set(elem.value(x(fr)))
		return nil
	}
}

// pointee returns the underlying type of what a pointer points to.
func pointee(pointer ssa.Value) types.Type {
	return pointer.Type().Underlying().(*types.Pointer).Elem().Underlying()
}

func (p *printer) fieldAddress(instr *ssa.FieldAddr) op {
	x, like := p.operand(instr.X), p.typeOf(instr.Type()).like
	offset := p.runType(instr.X.Type()).Elem().Field(instr.Field).Offset
	return func(fr *frame) any { return rtype.Pointer(unsafe.Add(dereference(rtype.Data(x(fr))), offset), like) }
}

func (p *printer) field(instr *ssa.Field) op {
	x, t := p.reflected(instr.X), p.runType(instr.X.Type())
	field := t.Field(instr.Field)
	return func(fr *frame) any {
		if field.IsExported() {
			return x(fr).Field(field.Index[0]).Interface()
		}
		whole := reflect.New(t)
		whole.Elem().Set(x(fr))
		return reflect.NewAt(field.Type, unsafe.Add(whole.UnsafePointer(), field.Offset)).Elem().Interface()
	}
}

// elements returns a func that fetches a slice, or a pointer to an array as one.
func (p *printer) elements(value ssa.Value) func(*frame) sliceHeader {
	x, t := p.operand(value), p.runType(value.Type())
	if t.Kind() == reflect.Slice {
		return func(fr *frame) sliceHeader { return as[sliceHeader](x(fr)) }
	}
	n := t.Elem().Len()
	return func(fr *frame) sliceHeader { return sliceHeader{dereference(rtype.Data(x(fr))), n, n} }
}

func (p *printer) elementAddress(instr *ssa.IndexAddr) op {
	x, index, t := p.elements(instr.X), p.operand(instr.Index), p.typeOf(instr.Type())
	size := int(t.Elem().Size())
	return func(fr *frame) any {
		s := x(fr)
		return rtype.Pointer(unsafe.Add(s.data, size*checkedIndex(index(fr), s.length)), t.like)
	}
}

// element indexes a string or an array.
func (p *printer) element(instr *ssa.Index) op {
	x, index := p.reflected(instr.X), p.operand(instr.Index)
	return func(fr *frame) any {
		v := x(fr)
		return v.Index(checkedIndex(index(fr), v.Len())).Interface()
	}
}

func (p *printer) slice(instr *ssa.Slice) op {
	low, high, limit := p.operand(instr.Low), p.operand(instr.High), p.operand(instr.Max)
	bound := func(fr *frame, given op, otherwise int) int {
		if given == nil {
			return otherwise
		}
		return integer(given(fr))
	}
	if has(instr.X.Type(), types.IsString) {
		x := p.operand(instr.X)
		return func(fr *frame) any {
			s := as[string](x(fr))
			return s[bound(fr, low, 0):bound(fr, high, len(s))]
		}
	}
	x, t := p.elements(instr.X), p.typeOf(instr.Type())
	size, makes := int(t.Elem().Size()), isMake(instr)
	return func(fr *frame) any {
		s := x(fr)
		from, to, part := bound(fr, low, 0), bound(fr, high, s.length), standIn(s.length, s.capacity)
		switch {
		case makes:
			part = standIn(to, s.capacity)
		case limit == nil:
			part = part[from:to]
		default:
			part = part[from:to:integer(limit(fr))]
		}
		if cap(part) > 0 { // or it would point past the end
			s.data = unsafe.Add(s.data, from*size)
		}
		return t.typed(sliceHeader{s.data, len(part), cap(part)})
	}
}

func (p *printer) makeSlice(instr *ssa.MakeSlice) op {
	length, capacity, t := p.operand(instr.Len), p.operand(instr.Cap), p.runType(instr.Type())
	return func(fr *frame) any {
		const addressSpace = 1 << 48
		n, room, size := integer(length(fr)), integer(capacity(fr)), float64(t.Elem().Size())
		if float64(n)*size > addressSpace {
			n = -1
		}
		if float64(room)*size > addressSpace {
			room = -1
		}
		engine.CheckAllocation(float64(cap(standIn(n, room))) * size)
		return reflect.MakeSlice(t, n, room).Interface()
	}
}

func (p *printer) arrayPointer(instr *ssa.SliceToArrayPointer) op {
	x, t := p.elements(instr.X), p.typeOf(instr.Type())
	return func(fr *frame) any {
		s := x(fr)
		if n := t.Elem().Len(); s.length < n {
			panic(runtimeError("cannot convert slice with length %d to array or pointer to array with length %d", s.length, n))
		}
		return rtype.Pointer(s.data, t.like)
	}
}
