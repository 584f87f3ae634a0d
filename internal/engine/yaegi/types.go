package yaegi

import (
	"fmt"
	"go/token"
	"go/types"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/gox-notebook/gox/internal/engine"
	"github.com/gox-notebook/gox/internal/engine/yaegi/rtype"
)

// A draft is a type that this unit gives its run-time type, and that reflect cannot make.
type draft struct {
	*rtype.Draft
	of  types.Type
	pos token.Pos
}

var basicTypes = [...]reflect.Type{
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

func (l *linker) typeOf(t types.Type) goType { return newGoType(l.runType(t)) }

// variableType returns the type of the variable in which yaegi holds a t.
func (l *linker) variableType(t types.Type) goType {
	if basic := scalarType(t); basic != nil {
		return newGoType(basic)
	}
	return newGoType(valueType)
}

func (l *linker) signature(t types.Type) *signature { return newSignature(l.runType(t.Underlying())) }

func (l *linker) runType(t types.Type) reflect.Type {
	t = types.Default(types.Unalias(t))
	if basic, ok := t.(*types.Basic); ok {
		return basicTypes[basic.Kind()]
	}
	if rt, ok := l.runTypes.At(t).(reflect.Type); ok {
		return rt
	}
	rt, known := l.engine.Types.RunType(t)
	switch {
	case known:
	case t == types.Universe.Lookup("error").Type():
		rt = reflect.TypeFor[error]()
	case isOpaque(t):
		rt = reflect.TypeFor[any]()
	case needsDraft(t):
		return l.newDraft(t)
	default:
		rt = l.compose(t, l.runType)
	}
	l.runTypes.Set(t, rt)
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
		return len(embeddedFields(t)) > 0
	}
	_, isNamed := t.(*types.Named)
	return isNamed
}

func embeddedFields(t types.Type) (indices []int) {
	if s, ok := t.(*types.Struct); ok {
		for i := range s.NumFields() {
			if s.Field(i).Embedded() {
				indices = append(indices, i)
			}
		}
	}
	return indices
}

// compose makes an unnamed type from its parts. No field is embedded, and an interface has no methods.
func (l *linker) compose(t types.Type, part func(types.Type) reflect.Type) reflect.Type {
	switch t := t.(type) {
	case *types.Basic:
		return basicTypes[t.Kind()]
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
			l.refuse("a function has more than %d parameters and results", most-2)
		}
		list := func(tuple *types.Tuple) (all []reflect.Type) {
			for v := range tuple.Variables() {
				all = append(all, part(v.Type()))
			}
			return all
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
	l.refuse("the type %v has no values", t)
	return nil
}

// layout returns a type that lies in memory as t does, and mentions no draft.
func (l *linker) layout(t types.Type) reflect.Type {
	if rt, known := l.engine.Types.RunType(types.Unalias(t)); known {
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

func (l *linker) newDraft(t types.Type) reflect.Type {
	pkgPath := ""
	if named, ok := t.(*types.Named); ok {
		pkgPath = named.Obj().Pkg().Path()
	}
	if err := rtype.Check(); err != nil {
		l.refuse("%s needs a run-time type, and %v", spell(t, (*types.Package).Name), err)
	}
	methods := l.prog.MethodSets.MethodSet(types.NewPointer(t)).Len()
	d := draft{rtype.New(spell(t, (*types.Package).Name), pkgPath, l.layout(t), methods), t, l.pos}
	l.runTypes.Set(t, d.Type())
	l.drafts = append(l.drafts, d)
	if iface, ok := t.Underlying().(*types.Interface); ok {
		var list []rtype.Method
		for method := range iface.Methods() {
			list = append(list, l.describeMethod(method))
		}
		d.SetInterface(list)
	} else {
		d.SetUnderlying(l.compose(t.Underlying(), l.runType), embeddedFields(t.Underlying())...)
	}
	return d.Type()
}

func (l *linker) describeMethod(method *types.Func) rtype.Method {
	m := rtype.Method{Name: method.Name(), Type: l.compose(method.Type(), l.runType)}
	if !method.Exported() {
		m.PkgPath = method.Pkg().Path()
	}
	return m
}

// spell writes a type as reflect prints it.
func spell(t types.Type, qualify types.Qualifier) string {
	each := func(n int, separator string, item func(int) string) string {
		items := make([]string, n)
		for i := range items {
			items[i] = item(i)
		}
		return strings.Join(items, separator)
	}
	braced := func(keyword string, n int, item func(int) string) string {
		if n == 0 {
			return keyword + " {}"
		}
		return keyword + " { " + each(n, "; ", item) + " }"
	}
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		name := t.Obj().Name()
		if t.Obj().Pkg() != nil {
			name = qualify(t.Obj().Pkg()) + "." + name
		}
		if args := t.TypeArgs(); args.Len() > 0 {
			name += "[" + each(args.Len(), ",", func(i int) string { return spell(args.At(i), (*types.Package).Path) }) + "]"
		}
		return name
	case *types.Basic:
		return basicTypes[t.Kind()].String()
	case *types.Pointer:
		return "*" + spell(t.Elem(), qualify)
	case *types.Slice:
		return "[]" + spell(t.Elem(), qualify)
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), spell(t.Elem(), qualify))
	case *types.Map:
		return "map[" + spell(t.Key(), qualify) + "]" + spell(t.Elem(), qualify)
	case *types.Chan:
		return channelDirections[t.Dir()].String() + " " + spell(t.Elem(), qualify)
	case *types.Struct:
		return braced("struct", t.NumFields(), func(i int) string {
			text := spell(t.Field(i).Type(), qualify)
			if !t.Field(i).Embedded() {
				text = t.Field(i).Name() + " " + text
			}
			if t.Tag(i) != "" {
				text += " " + strconv.Quote(t.Tag(i))
			}
			return text
		})
	case *types.Interface:
		return braced("interface", t.NumMethods(), func(i int) string {
			name := t.Method(i).Name()
			if !t.Method(i).Exported() {
				name = qualify(t.Method(i).Pkg()) + "." + name
			}
			return name + strings.TrimPrefix(spell(t.Method(i).Type(), qualify), "func")
		})
	case *types.Signature:
		text := "func(" + each(t.Params().Len(), ", ", func(i int) string {
			param := spell(t.Params().At(i).Type(), qualify)
			if t.Variadic() && i == t.Params().Len()-1 {
				return "..." + strings.TrimPrefix(param, "[]")
			}
			return param
		}) + ")"
		results := each(t.Results().Len(), ", ", func(i int) string { return spell(t.Results().At(i).Type(), qualify) })
		if t.Results().Len() > 1 {
			results = "(" + results + ")"
		}
		return strings.TrimSpace(text + " " + results)
	}
	return t.String()
}

// A goType gives a Value its static type.
type goType struct {
	reflect.Type
	like        any
	isInterface bool
}

func newGoType(t reflect.Type) goType { return goType{t, rtype.Like(t), t.Kind() == reflect.Interface} }

// typed returns x as an interface would hold it.
func (t goType) typed(x any) any {
	if t.isInterface {
		return x
	}
	return engine.Retag(x, t.like)
}

// value returns x as something that is assignable to t.
func (t goType) value(x any) reflect.Value {
	if x == nil {
		return reflect.Zero(t.Type)
	}
	return reflect.ValueOf(t.typed(x))
}

func (t goType) zero() any { return reflect.Zero(t.Type).Interface() }

// A signature is a func type, with its parts at hand.
type signature struct {
	goType
	in, out []goType
}

func newSignature(t reflect.Type) *signature {
	convert := func(list []reflect.Type) (all []goType) {
		for _, t := range list {
			all = append(all, newGoType(t))
		}
		return all
	}
	return &signature{newGoType(t), convert(slices.Collect(t.Ins())), convert(slices.Collect(t.Outs()))}
}
