package ixgo

import (
	"fmt"
	"go/token"
	"go/types"
	"io"
	"reflect"
	"unsafe"

	"github.com/goplus/ixgo"
	"golang.org/x/tools/go/ssa"
	"golang.org/x/tools/go/types/typeutil"
)

// Neither ixgo nor go/ssa offers a way to add an instruction or to look at a
// running frame, and go.mod cannot replace them. An upgrade that moves any of
// these fields stops gox at start-up, and so fails every test.

// A private is an unexported field of an S, seen as an F.
type private[S, F any] struct{ offset uintptr }

func privateField[S, F any](name string) private[S, F] {
	t := reflect.TypeFor[S]()
	field, ok := t.FieldByName(name)
	want := reflect.TypeFor[F]()
	if !ok || field.Type.Kind() != want.Kind() || field.Type.Size() != want.Size() {
		panic(fmt.Sprintf("gox: %v has no field %s like %v", t, name, want))
	}
	var offset uintptr
	for _, i := range field.Index {
		offset += t.Field(i).Offset
		t = t.Field(i).Type
	}
	return private[S, F]{offset}
}

func (p private[S, F]) of(s *S) *F { return (*F)(unsafe.Add(unsafe.Pointer(s), p.offset)) }

var (
	callType     = privateField[ssa.Call, types.Type]("typ")
	callPos      = privateField[ssa.CallCommon, token.Pos]("pos")
	callBlock    = privateField[ssa.Call, *ssa.BasicBlock]("block")
	closureType  = privateField[ssa.MakeClosure, types.Type]("typ")
	closureBlock = privateField[ssa.MakeClosure, *ssa.BasicBlock]("block")
	deferBlock   = privateField[ssa.Defer, *ssa.BasicBlock]("block")
	rangeType    = privateField[ssa.Range, types.Type]("typ")
	freeVarName  = privateField[ssa.FreeVar, string]("name")
	freeVarType  = privateField[ssa.FreeVar, types.Type]("typ")
	typeObject   = privateField[ssa.Type, *types.TypeName]("object")
	boxedTypes   = privateField[ssa.Program, map[types.Type]struct{}]("makeInterfaceTypes")
	jumpBlock    = privateField[ssa.Jump, *ssa.BasicBlock]("block")
	blockParent  = privateField[ssa.BasicBlock, *ssa.Function]("parent")

	selectionPath = privateField[types.Selection, []int]("index")
	valueFlags    = privateField[reflect.Value, uintptr]("flag")

	typeRecord    = privateField[ixgo.Interp, *ixgo.TypesRecord]("record")
	recordedTypes = privateField[ixgo.TypesRecord, map[reflect.Type]types.Type]("rcache")
	madeTypes     = privateField[ixgo.TypesRecord, *typeutil.Map]("tcache")
	printOutput   = privateField[ixgo.Context, io.Writer]("output")
	callFrame     = privateField[ixgo.DirectCallContext, *frame]("frame")
	callArgs      = privateField[ixgo.DirectCallContext, []int]("args")
)

// frame, framePanic and function mirror the first fields of ixgo's types of
// those names.
type frame struct {
	pfn     *function
	caller  *frame
	callee  *frame
	_defer  unsafe.Pointer
	_panic  *framePanic
	block   *ssa.BasicBlock // nil in the stand-in for a compiled caller
	stack   []any
	phiVals []any
	ipc     int32 // the next instruction
	pred    int32
	deferid uint64 // not 0 inside a deferred call
}

// finished is the next instruction of a frame that has returned.
const finished = -1

// runFrame runs a frame from its next instruction to its end, deferred calls included.
//
//go:linkname runFrame github.com/goplus/ixgo.(*frame).run
func runFrame(f *frame)

// compilePackages is the last step of making an interpreter.
//
//go:linkname compilePackages github.com/goplus/ixgo.checkPackages
func compilePackages(interp *ixgo.Interp, packages []*ssa.Package) error

type framePanic struct {
	arg       any
	_         *framePanic
	pcs       []uintptr
	_         bool
	recovered bool
}

type function struct {
	Interp *ixgo.Interp
	Fn     *ssa.Function
}

// A typeHeader mirrors the start of the runtime's descriptor of a type.
type typeHeader struct {
	Size_   uintptr //nolint:revive // the runtime's name
	_       uintptr
	_       uint32
	TFlag   uint8
	_, _, _ uint8
	Equal   func(a, b unsafe.Pointer) bool
	_       *byte
	Str, _  int32
}

// flagExtraStar says that a type shares its Str with its pointer, less the first byte.
const flagExtraStar = 1 << 1

// readOnlyFlags mark a reflect.Value that came by way of an unexported field.
const readOnlyFlags = 1<<5 | 1<<6

// A structHeader is that of a struct.
type structHeader struct {
	typeHeader
	_      *byte
	fields []structField
}

// A structField's name is a byte of flags, then its text and any tag, each after its length.
type structField struct {
	name *byte
	_    *typeHeader
	_    uintptr
}

const nameEmbedded = 1 << 3

func headerOf(t reflect.Type) *typeHeader { return (*typeHeader)(dataOf(t)) }

// dataOf returns the second word of an interface.
func dataOf(value any) unsafe.Pointer { return (*[2]unsafe.Pointer)(unsafe.Pointer(&value))[1] }

// A methodEntry holds offsets from addReflectOff. In ixgo's types, direct stands
// for a func rather than for code.
type methodEntry struct{ _, _, viaInterface, direct int32 }

// methodTable lists a type's methods in the order of its types.MethodSet.
//
//go:linkname methodTable github.com/goplus/reflectx.rtypeMethods
func methodTable(t *typeHeader) []methodEntry

// addReflectOff keeps a pointer alive for good, and returns an offset that stands for it.
//
//go:linkname addReflectOff reflect.addReflectOff
func addReflectOff(pointer unsafe.Pointer) int32

var ixgoFunction reflect.Type

func init() {
	ixgoFrame := reflect.TypeFor[ixgo.Frame]()
	pfn, _ := ixgoFrame.FieldByName("pfn")
	panicking, _ := ixgoFrame.FieldByName("_panic")
	ixgoFunction = pfn.Type.Elem()
	mustMirror(reflect.TypeFor[frame](), ixgoFrame)
	mustMirror(reflect.TypeFor[function](), ixgoFunction)
	mustMirror(reflect.TypeFor[framePanic](), panicking.Type.Elem())
	mustMirror(reflect.TypeFor[typeHeader](), reflect.TypeOf(ixgoFrame).Elem().Field(0).Type)
}

func mustMirror(ours, theirs reflect.Type) {
	for i := range ours.NumField() {
		a, b := ours.Field(i), theirs.Field(i)
		if a.Name != b.Name && a.Name != "_" || a.Offset != b.Offset || a.Type.Size() != b.Type.Size() {
			panic(fmt.Sprintf("gox: field %d of %v is %s, want %s", i, theirs, b.Name, a.Name))
		}
	}
}

// instruction returns the instruction that lies back places before the one
// being run, or nil.
func (f *frame) instruction(back int) ssa.Instruction {
	pfn := reflect.NewAt(ixgoFunction, unsafe.Pointer(f.pfn)).Interface()
	return pfn.(interface{ InstrForPC(int) ssa.Instruction }).InstrForPC(int(f.ipc) - 1 - back)
}

// arguments are the operands of a call to a hook.
type arguments struct {
	frame     *frame
	registers []int
}

func argumentsOf(c *ixgo.DirectCallContext) arguments {
	return arguments{*callFrame.of(c), *callArgs.of(c)}
}

func (a arguments) at(i int) any { return a.frame.stack[a.registers[i]] }
