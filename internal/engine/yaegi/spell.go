package yaegi

import (
	"fmt"
	"go/types"
	"slices"
	"strconv"
	"strings"
)

// spell writes a type as reflect prints it. Within type arguments, names are spelt in full.
func (l *linker) spell(t types.Type, inFull bool) string {
	qualify := (*types.Package).Name
	if inFull {
		qualify = (*types.Package).Path
	}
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
		local := l.localName(t.Obj())
		if args := slices.DeleteFunc([]string{local.arguments, l.spellArguments(slices.Collect(t.TypeArgs().Types()))}, isEmpty); len(args) > 0 {
			name += "[" + strings.Join(args, ";") + "]"
		}
		if inFull && local.number > 0 {
			name += "·" + strconv.Itoa(local.number)
		}
		return name
	case *types.Basic:
		return basicTypes[t.Kind()].String()
	case *types.Pointer:
		return "*" + l.spell(t.Elem(), inFull)
	case *types.Slice:
		return "[]" + l.spell(t.Elem(), inFull)
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), l.spell(t.Elem(), inFull))
	case *types.Map:
		return "map[" + l.spell(t.Key(), inFull) + "]" + l.spell(t.Elem(), inFull)
	case *types.Chan:
		return channelDirections[t.Dir()].String() + " " + l.spell(t.Elem(), inFull)
	case *types.Struct:
		return braced("struct", t.NumFields(), func(i int) string {
			text := l.spell(t.Field(i).Type(), inFull)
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
			return name + strings.TrimPrefix(l.spell(t.Method(i).Type(), inFull), "func")
		})
	case *types.Signature:
		text := "func(" + each(t.Params().Len(), ", ", func(i int) string {
			param := l.spell(t.Params().At(i).Type(), inFull)
			if t.Variadic() && i == t.Params().Len()-1 {
				return "..." + strings.TrimPrefix(param, "[]")
			}
			return param
		}) + ")"
		results := each(t.Results().Len(), ", ", func(i int) string { return l.spell(t.Results().At(i).Type(), inFull) })
		if t.Results().Len() > 1 {
			results = "(" + results + ")"
		}
		return strings.TrimSpace(text + " " + results)
	}
	return t.String()
}

func isEmpty(s string) bool { return s == "" }

func (l *linker) spellArguments(args []types.Type) string {
	var texts []string
	for _, arg := range args {
		texts = append(texts, l.spell(arg, true))
	}
	return strings.Join(texts, ",")
}

// A localName is what the compiler adds to the name of a type declared in a function.
type localName struct {
	arguments string // those of the function, if it is generic
	number    int    // among the package's local types, from 1
}

// localName relies on a local type being met first in the function that declares it.
func (l *linker) localName(name *types.TypeName) localName {
	local, known := l.engine.localNames[name]
	if known || name.Pkg() == nil || l.prog.Units[name.Pkg()] == nil || name.Parent() == name.Pkg().Scope() {
		return local
	}
	for _, object := range l.prog.Units[name.Pkg()].Info.Defs {
		other, ok := object.(*types.TypeName)
		if !ok || other.Parent() == name.Pkg().Scope() || other.Pos() > name.Pos() {
			continue
		}
		if _, defines := other.Type().(*types.Named); defines && !other.IsAlias() {
			local.number++
		}
	}
	for fn := l.current; fn != nil; fn = fn.Parent() {
		if syntax := fn.Syntax(); fn.Parent() == nil && syntax != nil && syntax.Pos() <= name.Pos() && name.Pos() < syntax.End() {
			local.arguments = l.spellArguments(fn.TypeArgs())
		}
	}
	l.engine.localNames[name] = local
	return local
}
