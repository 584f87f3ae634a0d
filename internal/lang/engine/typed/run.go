package typed

import (
	"math"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

// run runs the top frame, from the instruction after p, until it returns. Calls between
// interpreted functions stay in this loop, unless the callee defers.
//
// Go keeps nothing in a register across a call. So the cases that make one read f and p
// again afterwards, which spares all the others from saving them.
func (t *thread) run(p *instruction) {
	f := t.top
	base := f
	for {
		p = p.next()
		f.pc = uintptr(unsafe.Pointer(p))
		var (
			fn     *function
			value  pointer
			target *closure
			callee *frame
		)
		switch p.op {
		case opMove + opcode(classWord):
			*at[int](f, p.a) = *at[int](f, p.b)
		case opMove + opcode(classPointer):
			*at[pointer](f, p.a) = *at[pointer](f, p.b)
		case opMove + opcode(classString):
			*at[stringWords](f, p.a) = *at[stringWords](f, p.b)
		case opMove + opcode(classSlice):
			*at[slice](f, p.a) = *at[slice](f, p.b)
		case opMove + opcode(classInterface):
			*at[interfaceWords](f, p.a) = *at[interfaceWords](f, p.b)
		case opMove + opcode(classByte):
			*at[uint8](f, p.a) = *at[uint8](f, p.b)
		case opMove + opcode(classInt32):
			*at[int32](f, p.a) = *at[int32](f, p.b)
		case opLoad + opcode(classWord):
			*at[int](f, p.a) = *(*int)(p.field(f))
		case opLoad + opcode(classPointer):
			*at[pointer](f, p.a) = *(*pointer)(p.field(f))
		case opLoad + opcode(classString):
			*at[stringWords](f, p.a) = *(*stringWords)(p.field(f))
		case opLoad + opcode(classSlice):
			*at[slice](f, p.a) = *(*slice)(p.field(f))
		case opLoad + opcode(classInterface):
			*at[interfaceWords](f, p.a) = *(*interfaceWords)(p.field(f))
		case opLoad + opcode(classByte):
			*at[int](f, p.a) = int(*(*uint8)(p.field(f)))
		case opLoad + opcode(classInt32):
			*at[int](f, p.a) = int(*(*int32)(p.field(f)))
		case opLoadElement + opcode(classWord):
			*at[int](f, p.a) = *(*int)(p.element(f))
		case opLoadElement + opcode(classPointer):
			*at[pointer](f, p.a) = *(*pointer)(p.element(f))
		case opLoadElement + opcode(classString):
			*at[stringWords](f, p.a) = *(*stringWords)(p.element(f))
		case opLoadElement + opcode(classSlice):
			*at[slice](f, p.a) = *(*slice)(p.element(f))
		case opLoadElement + opcode(classInterface):
			*at[interfaceWords](f, p.a) = *(*interfaceWords)(p.element(f))
		case opLoadElement + opcode(classByte):
			*at[int](f, p.a) = int(*(*uint8)(p.element(f)))
		case opLoadElement + opcode(classInt32):
			*at[int](f, p.a) = int(*(*int32)(p.element(f)))
		case opStore + opcode(classWord):
			*(*int)(p.field(f)) = *at[int](f, p.a)
		case opStore + opcode(classPointer):
			*(*pointer)(p.field(f)) = *at[pointer](f, p.a)
		case opStore + opcode(classString):
			*(*stringWords)(p.field(f)) = *at[stringWords](f, p.a)
		case opStore + opcode(classSlice):
			*(*slice)(p.field(f)) = *at[slice](f, p.a)
		case opStore + opcode(classInterface):
			*(*interfaceWords)(p.field(f)) = *at[interfaceWords](f, p.a)
		case opStore + opcode(classByte):
			*(*uint8)(p.field(f)) = *at[uint8](f, p.a)
		case opStore + opcode(classInt32):
			*(*int32)(p.field(f)) = *at[int32](f, p.a)
		case opStoreElement + opcode(classWord):
			*(*int)(p.element(f)) = *at[int](f, p.a)
		case opStoreElement + opcode(classPointer):
			*(*pointer)(p.element(f)) = *at[pointer](f, p.a)
		case opStoreElement + opcode(classString):
			*(*stringWords)(p.element(f)) = *at[stringWords](f, p.a)
		case opStoreElement + opcode(classSlice):
			*(*slice)(p.element(f)) = *at[slice](f, p.a)
		case opStoreElement + opcode(classInterface):
			*(*interfaceWords)(p.element(f)) = *at[interfaceWords](f, p.a)
		case opStoreElement + opcode(classByte):
			*(*uint8)(p.element(f)) = *at[uint8](f, p.a)
		case opStoreElement + opcode(classInt32):
			*(*int32)(p.element(f)) = *at[int32](f, p.a)
		case opLoadFar + opcode(classWord):
			*at[int](f, p.a) = *(*int)(p.farElement(f))
		case opLoadFar + opcode(classPointer):
			*at[pointer](f, p.a) = *(*pointer)(p.farElement(f))
		case opLoadFar + opcode(classString):
			*at[stringWords](f, p.a) = *(*stringWords)(p.farElement(f))
		case opLoadFar + opcode(classSlice):
			*at[slice](f, p.a) = *(*slice)(p.farElement(f))
		case opLoadFar + opcode(classInterface):
			*at[interfaceWords](f, p.a) = *(*interfaceWords)(p.farElement(f))
		case opLoadFar + opcode(classByte):
			*at[int](f, p.a) = int(*(*uint8)(p.farElement(f)))
		case opLoadFar + opcode(classInt32):
			*at[int](f, p.a) = int(*(*int32)(p.farElement(f)))
		case opStoreFar + opcode(classWord):
			*(*int)(p.farElement(f)) = *at[int](f, p.a)
		case opStoreFar + opcode(classPointer):
			*(*pointer)(p.farElement(f)) = *at[pointer](f, p.a)
		case opStoreFar + opcode(classString):
			*(*stringWords)(p.farElement(f)) = *at[stringWords](f, p.a)
		case opStoreFar + opcode(classSlice):
			*(*slice)(p.farElement(f)) = *at[slice](f, p.a)
		case opStoreFar + opcode(classInterface):
			*(*interfaceWords)(p.farElement(f)) = *at[interfaceWords](f, p.a)
		case opStoreFar + opcode(classByte):
			*(*uint8)(p.farElement(f)) = *at[uint8](f, p.a)
		case opStoreFar + opcode(classInt32):
			*(*int32)(p.farElement(f)) = *at[int32](f, p.a)

		case opStep:
			p.step(t, f)
			f = t.top
			p = f.instruction()
		case opClear:
			*at[pointer](f, p.a), *at[pointer](f, p.b), *at[pointer](f, p.c) = nil, nil, nil
		case opFrameAddress:
			*at[pointer](f, p.a) = address(f, p.b)
		case opFieldAddress:
			*at[pointer](f, p.a) = p.field(f)
		case opElementAddress:
			*at[pointer](f, p.a) = p.element(f)
		case opFarAddress:
			*at[pointer](f, p.a) = p.farElement(f)
		case opArrayAddress:
			array, i := notNil(*at[pointer](f, p.b)), *at[int](f, p.c)
			if uint(i) >= *at[uint](f, p.d) {
				panic(indexError(i, *at[int](f, p.d), p.isUnsigned))
			}
			*at[pointer](f, p.a) = unsafe.Add(array, i*p.size)
		case opByte:
			s, i := at[stringWords](f, p.b), *at[int](f, p.c)
			if uint(i) >= uint(s.length) {
				panic(indexError(i, s.length, p.isUnsigned))
			}
			*at[int](f, p.a) = int(*(*byte)(unsafe.Add(s.data, i)))
		case opSubstring:
			*at[string](f, p.a) = (*at[string](f, p.b))[*at[int](f, p.c):*at[int](f, p.d)]
		case opSubslice:
			s, low, high := *at[slice](f, p.b), *at[int](f, p.c), *at[int](f, p.d)
			if _ = (*(*[]struct{})(unsafe.Pointer(&s)))[low:high]; low < s.capacity { // or it would point past the end
				s.data = unsafe.Add(s.data, low*p.size)
			}
			*at[slice](f, p.a) = slice{s.data, high - low, s.capacity - low}

		case opAdd:
			*at[int](f, p.a) = *at[int](f, p.b) + *at[int](f, p.c)
		case opSub:
			*at[int](f, p.a) = *at[int](f, p.b) - *at[int](f, p.c)
		case opMul:
			*at[int](f, p.a) = *at[int](f, p.b) * *at[int](f, p.c)
		case opQuo:
			*at[int](f, p.a) = *at[int](f, p.b) / *at[int](f, p.c)
		case opRem:
			*at[int](f, p.a) = *at[int](f, p.b) % *at[int](f, p.c)
		case opQuoUnsigned:
			*at[uint](f, p.a) = *at[uint](f, p.b) / *at[uint](f, p.c)
		case opRemUnsigned:
			*at[uint](f, p.a) = *at[uint](f, p.b) % *at[uint](f, p.c)
		case opAnd:
			*at[int](f, p.a) = *at[int](f, p.b) & *at[int](f, p.c)
		case opOr:
			*at[int](f, p.a) = *at[int](f, p.b) | *at[int](f, p.c)
		case opXor:
			*at[int](f, p.a) = *at[int](f, p.b) ^ *at[int](f, p.c)
		case opAndNot:
			*at[int](f, p.a) = *at[int](f, p.b) &^ *at[int](f, p.c)
		case opAddFloat:
			*at[float64](f, p.a) = *at[float64](f, p.b) + *at[float64](f, p.c)
		case opSubFloat:
			*at[float64](f, p.a) = *at[float64](f, p.b) - *at[float64](f, p.c)
		case opMulFloat:
			*at[float64](f, p.a) = *at[float64](f, p.b) * *at[float64](f, p.c)
		case opQuoFloat:
			*at[float64](f, p.a) = *at[float64](f, p.b) / *at[float64](f, p.c)
		case opAddFloat32:
			*at[uint64](f, p.a) = uint64(math.Float32bits(*at[float32](f, p.b) + *at[float32](f, p.c)))
		case opSubFloat32:
			*at[uint64](f, p.a) = uint64(math.Float32bits(*at[float32](f, p.b) - *at[float32](f, p.c)))
		case opMulFloat32:
			*at[uint64](f, p.a) = uint64(math.Float32bits(*at[float32](f, p.b) * *at[float32](f, p.c)))
		case opQuoFloat32:
			*at[uint64](f, p.a) = uint64(math.Float32bits(*at[float32](f, p.b) / *at[float32](f, p.c)))
		case opShl:
			*at[int](f, p.a) = *at[int](f, p.b) << *at[uint](f, p.c)
		case opShr:
			*at[int](f, p.a) = *at[int](f, p.b) >> *at[uint](f, p.c)
		case opShrUnsigned:
			*at[uint](f, p.a) = *at[uint](f, p.b) >> *at[uint](f, p.c)
		case opMin:
			*at[int](f, p.a) = min(*at[int](f, p.b), *at[int](f, p.c))
		case opMax:
			*at[int](f, p.a) = max(*at[int](f, p.b), *at[int](f, p.c))
		case opExtendSign:
			*at[int](f, p.a) = *at[int](f, p.b) << (p.size & 63) >> (p.size & 63)
		case opSqrt:
			*at[float64](f, p.a) = math.Sqrt(*at[float64](f, p.b))
		case opIntToFloat:
			*at[float64](f, p.a) = float64(*at[int](f, p.b))
		case opFloatToInt:
			*at[int](f, p.a) = int(*at[float64](f, p.b))
		case opWidenFloat:
			*at[float64](f, p.a) = float64(*at[float32](f, p.b))
		case opNarrowFloat:
			*at[uint64](f, p.a) = uint64(math.Float32bits(float32(*at[float64](f, p.b))))

		case opIsEqual:
			*at[int](f, p.a) = bit(*at[int](f, p.b) == *at[int](f, p.c)) ^ p.size
		case opIsLess:
			*at[int](f, p.a) = bit(*at[int](f, p.b) < *at[int](f, p.c)) ^ p.size
		case opIsLessFloat:
			*at[int](f, p.a) = bit(*at[float64](f, p.b) < *at[float64](f, p.c)) ^ p.size

		case opJump:
			goto yes
		case opMoveAndJump:
			*at[int](f, p.a) = *at[int](f, p.b)
			goto yes
		case opIf:
			if *at[bool](f, p.b) {
				goto yes
			}
			goto no
		case opEqual:
			if *at[int](f, p.b) == *at[int](f, p.c) {
				goto yes
			}
			goto no
		case opLess:
			if *at[int](f, p.b) < *at[int](f, p.c) {
				goto yes
			}
			goto no
		case opLessUnsigned:
			if *at[uint](f, p.b) < *at[uint](f, p.c) {
				goto yes
			}
			goto no
		case opEqualFloat:
			if *at[float64](f, p.b) == *at[float64](f, p.c) {
				goto yes
			}
			goto no
		case opLessFloat:
			if *at[float64](f, p.b) < *at[float64](f, p.c) {
				goto yes
			}
			goto no
		case opAtMostFloat:
			if *at[float64](f, p.b) <= *at[float64](f, p.c) {
				goto yes
			}
			goto no
		case opEqualString:
			equal := *at[string](f, p.b) == *at[string](f, p.c)
			f = t.top
			if p = f.instruction(); equal {
				goto yes
			}
			goto no
		case opIncrementLess:
			i := *at[int](f, p.b) + *at[int](f, p.d)
			if *at[int](f, p.a) = i; i < *at[int](f, p.c) {
				goto yes
			}
			goto no

		case opCall:
			fn = p.call.fn
			goto call
		case opCallSlot:
			value = p.call.slot.Pointer()
			goto callValue
		case opCallValue:
			value = *at[pointer](f, p.b)
			goto callValue
		case opCallMethod:
			callee = p.call.invoke(t, f)
			f = t.top
			if p = f.instruction(); callee != nil {
				fn = callee.fn
				goto enter
			}
		case opReturn:
			if *at[int](f, p.a) = *at[int](f, p.b); f == base {
				return
			}
			callee, f = f, f.caller
			goto returned
		}
		continue

	no:
		p = p.no
		goto poll
	yes:
		p = p.yes
	poll:
		if callctx.Raises() != t.seen {
			f, p = t.pollBefore(p)
		}
		continue

	callValue:
		if value != nil && isEntry(*(*uintptr)(value)) {
			target = (*closure)(value)
		} else {
			target = p.call.callUnlessInterpreted(t, f, value)
			f = t.top
			if p = f.instruction(); target == nil {
				continue
			}
		}
		fn = target.fn
	call:
		if list := &t.free[fn.id&uint(len(t.free)-1)]; *list != nil && (*list).fn == fn { // t.take, which is too large to inline
			callee = *list
			*list = callee.caller
		} else {
			callee = t.takeNew(fn)
			f, fn = t.top, callee.fn
			p = f.instruction()
		}
		for i := range fn.captures {
			*at[pointer](callee, fn.capturesAt+offset(i)*word) = *target.captured(i)
		}
	enter:
		*at[int](callee, p.d) = *at[int](f, p.c)
		p.call.args.copyWords(callee, f)
		callee.caller, callee.depth, t.top = f, f.depth+fn.weight, callee
		if p.call.args.blocks == nil && !fn.defers && callee.depth <= depthLimit {
			f, p = callee, fn.entry
			goto poll
		}
		p.call.args.copyBlocks(callee, f)
		if f = t.checkDepth(); !f.fn.defers {
			p = f.fn.entry
			goto poll
		}
		t.runDeferring(f)
		callee = t.top
		f = callee.caller
	returned:
		t.top, p = f, f.instruction()
		*at[int](f, p.a) = *at[int](callee, offset(p.size))
		if p.call.results.copyWords(f, callee); p.call.results.blocks == nil && callee.fn.clearBytes == 0 {
			t.keep(callee)
			continue
		}
		p.call.results.copyBlocks(f, callee)
		t.release(callee)
		f = t.top
		p = f.instruction()
	}
}

func bit(b bool) int {
	if b {
		return 1
	}
	return 0
}

func (p *instruction) next() *instruction {
	return (*instruction)(unsafe.Add(unsafe.Pointer(p), unsafe.Sizeof(*p)))
}

func (p *instruction) field(f *frame) pointer {
	return unsafe.Add(notNil(*at[pointer](f, p.b)), p.offset)
}

func (p *instruction) element(f *frame) pointer {
	s, i := at[slice](f, p.b), *at[int](f, p.c)
	_ = (*(*[]struct{})(unsafe.Pointer(s)))[i]
	return unsafe.Add(s.data, i*p.size+p.offset)
}

func (p *instruction) farElement(f *frame) pointer {
	s := *(*pointer)(unsafe.Add(unsafe.Pointer(f), p.b))
	if s == nil {
		panic(errNil)
	}
	s = unsafe.Add(s, p.d)
	i := *(*int)(unsafe.Add(unsafe.Pointer(f), p.c))
	_ = (*(*[]struct{})(s))[i]
	return unsafe.Add(*(*pointer)(s), i*p.size+p.offset)
}

// notNil panics as the runtime does.
func notNil(p pointer) pointer {
	if p == nil {
		panic(errNil)
	}
	return p
}

var errNil = func() (err any) {
	defer func() { err = recover() }()
	return *(*int)(nil)
}()

// indexError is the runtime's panic for an index that is out of range.
func indexError(i, length int, isUnsigned bool) (err any) {
	defer func() { err = recover() }()
	standIn := make([]struct{}, length)
	if isUnsigned {
		return standIn[uint(i)]
	}
	return standIn[i]
}

// poll unwinds if the goroutine has been interrupted.
func (t *thread) poll() {
	raises := callctx.Raises()
	callctx.Current().Check()
	t.seen = raises
}

// pollBefore is poll for run, which is about to go on after p.
//
//go:noinline
func (t *thread) pollBefore(p *instruction) (*frame, *instruction) {
	if f := t.top; p == f.fn.entry {
		f.pc = uintptr(unsafe.Pointer(p))
	}
	// Or else code that makes no compiled call would count for an earlier line.
	if ctx, site := callctx.Current(), t.top.fn.site; ctx.Profile() != nil && site != nil {
		if next := site((*instruction)(unsafe.Add(unsafe.Pointer(p), unsafe.Sizeof(*p))).pos); next.Line != 0 {
			ctx.SetSite(next)
		}
	}
	t.poll()
	return t.top, p
}
