package ixgo

import (
	"encoding/binary"
	"go/types"
	"path"
	"reflect"
	"regexp"
	"unsafe"

	"github.com/goplus/ixgo"

	"github.com/gox-notebook/gox/internal/lang/engine"
)

// qualifiedName matches such as yaml.v3.Node, or the same after the rest of its import path.
var qualifiedName = regexp.MustCompile(`[\pL\pN_][\pL\pN_./~+-]*`)

// setTypeNames corrects how the types that interp has made print. ixgo takes the
// last element of an import path for the package's name, as in v2.Decoder.
func (l *linker) setTypeNames(interp *ixgo.Interp) {
	misnamed, corrections := map[*types.TypeName]bool{}, map[string]string{}
	for _, t := range l.newTypes {
		if object := t.Obj(); object.Pkg().Name() != path.Base(object.Pkg().Path()) {
			misnamed[object] = true
			corrections[path.Base(object.Pkg().Path())+"."+object.Name()] = object.Pkg().Name() + "." + object.Name()
		}
	}
	if len(misnamed) == 0 {
		return
	}
	correct := func(name string) string {
		if right, ok := corrections[name]; ok {
			return right
		}
		return name
	}
	for rt, t := range *recordedTypes.of(*typeRecord.of(interp)) {
		if !engine.MentionsType(t, func(object *types.TypeName) bool { return misnamed[object] }) {
			continue
		}
		for _, each := range []reflect.Type{rt, reflect.PointerTo(rt)} {
			// A type that is right already may be in use.
			if right := qualifiedName.ReplaceAllStringFunc(each.String(), correct); right != each.String() {
				setString(headerOf(each), right)
			}
		}
	}
}

func setString(t *typeHeader, text string) {
	if t.TFlag&flagExtraStar != 0 {
		text = "*" + text
	}
	name := append(binary.AppendUvarint([]byte{0}, uint64(len(text))), text...)
	t.Str = addReflectOff(unsafe.Pointer(&name[0]))
}
