package link

import (
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"unsafe"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/lang/engine/rtype"
)

// A Draft is a type that this unit gives its run-time type, and that reflect cannot make.
type Draft struct {
	*rtype.Draft
	Of  types.Type
	pos token.Pos
	// identity is set if later units will have their own copy of the type.
	identity string
}

// BasicTypes are by their types.BasicKind.
var BasicTypes = [...]reflect.Type{
	types.Bool: reflect.TypeFor[bool](), types.String: reflect.TypeFor[string](),
	types.Int: reflect.TypeFor[int](), types.Int8: reflect.TypeFor[int8](), types.Int16: reflect.TypeFor[int16](),
	types.Int32: reflect.TypeFor[int32](), types.Int64: reflect.TypeFor[int64](),
	types.Uint: reflect.TypeFor[uint](), types.Uint8: reflect.TypeFor[uint8](), types.Uint16: reflect.TypeFor[uint16](),
	types.Uint32: reflect.TypeFor[uint32](), types.Uint64: reflect.TypeFor[uint64](), types.Uintptr: reflect.TypeFor[uintptr](),
	types.Float32: reflect.TypeFor[float32](), types.Float64: reflect.TypeFor[float64](),
	types.Complex64: reflect.TypeFor[complex64](), types.Complex128: reflect.TypeFor[complex128](),
	types.UnsafePointer: reflect.TypeFor[unsafe.Pointer](), types.UntypedNil: reflect.TypeFor[any](),
}

var channelDirections = [...]reflect.ChanDir{types.SendRecv: reflect.BothDir, types.SendOnly: reflect.SendDir, types.RecvOnly: reflect.RecvDir}

// RunType returns a type's run-time type. A new one has no methods until FinishType.
func (l *Linker) RunType(t types.Type) reflect.Type {
	t = types.Default(types.Unalias(t))
	if basic, ok := t.(*types.Basic); ok {
		return BasicTypes[basic.Kind()]
	}
	if rt, ok := l.runTypes.At(t).(reflect.Type); ok {
		return rt
	}
	rt, known := l.shared.Types.RunType(t)
	switch {
	case known:
	case t == types.Universe.Lookup("error").Type():
		rt = reflect.TypeFor[error]()
	case isOpaque(t):
		rt = reflect.TypeFor[any]()
	case needsDraft(t):
		if rt = l.compiledInstance(t); rt == nil {
			return l.newDraft(t)
		}
	default:
		rt = l.compose(t, l.RunType)
	}
	l.runTypes.Set(t, rt)
	return rt
}

// compiledInstance returns the type that compiled code has for an instance of a module's generic type, if it has one.
func (l *Linker) compiledInstance(t types.Type) reflect.Type {
	named, ok := t.(*types.Named)
	if !ok || named.TypeArgs().Len() == 0 || !l.shared.Types.IsCompiled(named.Obj().Pkg()) || MayGainMethods(t) {
		return nil
	}
	rt := rtype.Find(named.Obj().Pkg().Path(), l.TypeString(t, false))
	if rt != nil {
		l.shared.Types.Pair(t, rt)
	}
	return rt
}

// isOpaque reports whether go/ssa made t up, for an iterator or a stack of deferred calls.
func isOpaque(t types.Type) bool {
	named, ok := t.(*types.Named)
	return ok && named.Obj().Pkg() != nil && named.Obj().Pkg().Path() == "$ssa"
}

func needsDraft(t types.Type) bool {
	switch t := t.(type) {
	case *types.Interface:
		return t.NumMethods() > 0
	case *types.Struct:
		for field := range t.Fields() {
			if field.Embedded() || field.Name() == "_" {
				return true
			}
		}
	}
	_, isNamed := t.(*types.Named)
	return isNamed
}

func embeddedFields(t types.Type) []int {
	if s, ok := t.(*types.Struct); ok {
		return lists.Filter(lists.Range(0, s.NumFields()), func(i int) bool { return s.Field(i).Embedded() })
	}
	return nil
}

// compose makes an unnamed type from its parts. No field is embedded, and an interface has no methods.
func (l *Linker) compose(t types.Type, part func(types.Type) reflect.Type) reflect.Type {
	switch t := t.(type) {
	case *types.Basic:
		return BasicTypes[t.Kind()]
	case *types.Pointer:
		return reflect.PointerTo(part(t.Elem()))
	case *types.Slice:
		return reflect.SliceOf(part(t.Elem()))
	case *types.Array:
		return reflect.ArrayOf(int(t.Len()), part(t.Elem()))
	case *types.Map:
		return reflect.MapOf(part(t.Key()), part(t.Elem()))
	case *types.Chan:
		return reflect.ChanOf(channelDirections[t.Dir()], part(t.Elem()))
	case *types.Interface:
		return reflect.TypeFor[any]()
	case *types.Signature:
		const most = 128 // reflect.FuncOf's limit, less a frame and a receiver
		if t.Params().Len()+t.Results().Len() > most-2 {
			l.Refuse("a function has more than %d parameters and results", most-2)
		}
		list := func(tuple *types.Tuple) []reflect.Type {
			return lists.Map(slices.Collect(tuple.Variables()), func(v *types.Var) reflect.Type { return part(v.Type()) })
		}
		return reflect.FuncOf(list(t.Params()), list(t.Results()), t.Variadic())
	case *types.Struct:
		fields := make([]reflect.StructField, t.NumFields())
		for i := range fields {
			v := t.Field(i)
			fields[i] = reflect.StructField{Name: v.Name(), Type: part(v.Type()), Tag: reflect.StructTag(t.Tag(i))}
			if !v.Exported() {
				fields[i].PkgPath = v.Pkg().Path()
			}
		}
		return reflect.StructOf(fields)
	}
	l.Refuse("the type %v has no values", t)
	return nil
}

// layout returns a type that lies in memory as t does, and mentions no draft.
func (l *Linker) layout(t types.Type) reflect.Type {
	if rt, known := l.shared.Types.RunType(types.Unalias(t)); known {
		return rt
	}
	switch t := t.Underlying().(type) {
	case *types.Struct, *types.Array:
		return l.compose(t, l.layout)
	case *types.Interface:
		if t.NumMethods() > 0 {
			return reflect.TypeFor[error]()
		}
	case *types.Signature:
		return l.compose(t, func(types.Type) reflect.Type { return reflect.TypeFor[[]int]() })
	}
	return l.compose(t.Underlying(), func(types.Type) reflect.Type { return reflect.TypeFor[int]() })
}

func (l *Linker) newDraft(t types.Type) reflect.Type {
	identity, hasCopy := l.identify(t)
	if !hasCopy {
		identity = ""
	} else if first := l.shared.copiedTypes[identity]; first != nil {
		l.runTypes.Set(t, first)
		return first
	}
	pkgPath := ""
	if named, ok := t.(*types.Named); ok {
		pkgPath = named.Obj().Pkg().Path()
	}
	if err := rtype.Check(); err != nil {
		l.Refuse("%s needs a run-time type, and %v", l.TypeString(t, false), err)
	}
	methods := l.Prog.MethodSets.MethodSet(types.NewPointer(t)).Len()
	d := Draft{rtype.New(l.TypeString(t, false), pkgPath, l.layout(t), methods), t, l.Pos, identity}
	l.runTypes.Set(t, d.Type())
	l.drafts = append(l.drafts, d)
	if iface, ok := t.Underlying().(*types.Interface); ok {
		d.SetInterface(lists.Map(slices.Collect(iface.Methods()), l.describe))
	} else {
		d.SetUnderlying(l.compose(t.Underlying(), l.RunType), embeddedFields(t.Underlying())...)
	}
	return d.Type()
}

func (l *Linker) describe(method *types.Func) rtype.Method {
	m := rtype.Method{Name: method.Name(), Type: l.compose(method.Type(), l.RunType)}
	if !method.Exported() {
		m.PkgPath = method.Pkg().Path()
	}
	return m
}
