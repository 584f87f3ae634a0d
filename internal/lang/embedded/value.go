package embedded

import (
	"cmp"
	"embed"
	"go/types"
	"maps"
	"path"
	"reflect"
	"slices"
)

// Value returns a pointer to a string, a []byte or an embed.FS, whichever has the
// layout of v's type t. An error is a types.Error.
func (v *Variable) Value(t types.Type) (pointer any, err error) {
	if named, ok := types.Unalias(t).(*types.Named); ok && types.TypeString(named, nil) == "embed.FS" {
		return new(v.Files.asFS()), nil
	}
	slice, isSlice := t.Underlying().(*types.Slice)
	if isSlice && !is(slice.Elem(), types.Uint8) || !isSlice && !is(t, types.String) {
		return nil, errorAt(v.fset, v.Name.Pos(), "go:embed cannot apply to var of type %s", types.TypeString(t, (*types.Package).Name))
	} else if len(v.Files) > 1 {
		return nil, errorAt(v.fset, v.Name.Pos(), "invalid go:embed: multiple files for type %s", types.TypeString(t, (*types.Package).Name))
	}
	content := slices.Collect(maps.Values(v.Files))[0]
	if isSlice {
		return new(slices.Clip([]byte(content))), nil
	}
	return &content, nil
}

func is(t types.Type, kind types.BasicKind) bool {
	return types.Identical(t.Underlying(), types.Typ[kind])
}

// asFS fills an embed.FS's private list, as only the compiler is meant to. That has
// each folder too, with a slash after it, and is sorted by folder and then by name.
func (files Files) asFS() (result embed.FS) {
	entries := map[string]string{} // by the name without that slash
	for name := range files {
		entries[name] = name
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			entries[dir] = dir + "/"
		}
	}
	names := slices.SortedFunc(maps.Keys(entries), func(a, b string) int {
		return cmp.Or(cmp.Compare(path.Dir(a), path.Dir(b)), cmp.Compare(path.Base(a), path.Base(b)))
	})
	pointer := private(reflect.ValueOf(&result).Elem(), "files")
	pointer.Set(reflect.New(pointer.Type().Elem()))
	list := pointer.Elem()
	list.Set(reflect.MakeSlice(list.Type(), len(names), len(names)))
	for i, name := range names {
		private(list.Index(i), "name").SetString(entries[name])
		private(list.Index(i), "data").SetString(files[name])
	}
	return result
}

func private(of reflect.Value, name string) reflect.Value {
	field := of.FieldByName(name)
	return reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem()
}
