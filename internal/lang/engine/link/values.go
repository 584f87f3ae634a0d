package link

import (
	"fmt"
	"go/constant"
	"go/types"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/tools/go/ssa"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/lang/engine"
	"github.com/gox-notebook/gox/internal/lang/engine/rtype"
)

// Constant returns a constant as a t.
func Constant(c *ssa.Const, t reflect.Type) any {
	if c.Value == nil {
		return reflect.Zero(t).Interface()
	}
	float := func(x constant.Value) float64 {
		f, _ := constant.Float64Val(x)
		if t.Kind() == reflect.Float32 || t.Kind() == reflect.Complex64 {
			narrow, _ := constant.Float32Val(x)
			f = float64(narrow)
		}
		return f + 0 // constants have no negative zero
	}
	if t.Kind() == reflect.UnsafePointer {
		return *(*unsafe.Pointer)(unsafe.Pointer(new(uintptr(c.Uint64()))))
	}
	v := reflect.New(t).Elem()
	switch {
	case v.CanInt():
		v.SetInt(c.Int64())
	case v.CanUint():
		v.SetUint(c.Uint64())
	case v.CanFloat():
		v.SetFloat(float(constant.Real(c.Value)))
	case v.CanComplex():
		v.SetComplex(complex(float(constant.Real(c.Value)), float(constant.Imag(c.Value))))
	case t.Kind() == reflect.Bool:
		v.SetBool(constant.BoolVal(c.Value))
	case c.Value.Kind() == constant.Int:
		v.SetString(string(rune(c.Int64())))
	default:
		v.SetString(constant.StringVal(c.Value))
	}
	return v.Interface()
}

// Print is the built-in print, or println.
func Print(values []reflect.Value, asLine bool) {
	if callctx.Dry() != nil {
		return
	}
	var texts []string
	for _, v := range values {
		var text string
		switch v.Kind() {
		case reflect.Interface:
			held := reflect.New(v.Type())
			held.Elem().Set(v)
			words := (*[2]uintptr)(held.UnsafePointer())
			text = fmt.Sprintf("(%#x,%#x)", words[0], words[1])
		case reflect.Slice:
			text = fmt.Sprintf("[%d/%d]%#x", v.Len(), v.Cap(), v.Pointer())
		case reflect.Pointer, reflect.Map, reflect.Chan, reflect.Func, reflect.UnsafePointer:
			text = fmt.Sprintf("%#x", uintptr(rtype.Data(v.Interface())))
		default:
			plain := slices.IndexFunc(BasicTypes[:], func(t reflect.Type) bool { return t != nil && t.Kind() == v.Kind() })
			text = fmt.Sprint(v.Convert(BasicTypes[plain]))
		}
		texts = append(texts, text)
	}
	if asLine {
		fmt.Fprintln(os.Stderr, strings.Join(texts, " "))
	} else {
		fmt.Fprint(os.Stderr, strings.Join(texts, ""))
	}
}

// BoundsError is the panic for a slice expression. bounds are its low, high and any
// max, of which those that are unsigned have a flag. limit is "length" or "capacity".
func BoundsError(bounds []int, unsigned [3]bool, limit string, size int) error {
	show := func(i int) string {
		if unsigned[i] {
			return strconv.FormatUint(uint64(bounds[i]), 10)
		}
		return strconv.Itoa(bounds[i])
	}
	last := len(bounds) - 1
	i, above := last, size
	for i > 0 && uint(bounds[i]) <= uint(above) {
		i, above = i-1, bounds[i]
	}
	shown, suffix := make([]string, len(bounds)), ""
	shown[i] = show(i)
	if isNegative := shown[i][0] == '-'; !isNegative && i == last {
		suffix = fmt.Sprintf(" with %s %d", limit, size)
	} else if !isNegative {
		shown[i+1] = show(i + 1)
	}
	return engine.RuntimeError("slice bounds out of range [%s]%s", strings.Join(shown, ":"), suffix)
}

// MayGainMethods reports whether a type can get a successor in its lineage.
func MayGainMethods(t types.Type) bool {
	return engine.MentionsType(t, func(name *types.TypeName) bool { return name.Pkg() != nil && name.Pkg().Path() == "main" })
}
