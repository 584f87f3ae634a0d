package convert

import (
	"go/token"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
)

// partsOf returns the types of what a value of an underlying type can hold.
func partsOf(t types.Type) []types.Type {
	switch t := t.(type) {
	case *types.Map:
		return []types.Type{t.Key(), t.Elem()}
	case interface{ Elem() types.Type }:
		return []types.Type{t.Elem()}
	case *types.Struct:
		return lists.Map(slices.Collect(t.Fields()), (*types.Var).Type)
	case *types.Tuple:
		return lists.Map(slices.Collect(t.Variables()), (*types.Var).Type)
	}
	return nil
}

// within lists a type and those inside its values, without looking into imported ones.
func within(t types.Type) (all []types.Type) {
	seen := map[types.Type]bool{}
	for waiting := []types.Type{t}; len(waiting) > 0; waiting = waiting[1:] {
		t := types.Unalias(waiting[0])
		if seen[t] {
			continue
		}
		seen[t], all = true, append(all, t)
		named, isNamed := t.(*types.Named)
		if isNamed {
			waiting = slices.AppendSeq(waiting, named.TypeArgs().Types())
		}
		if !isNamed || pathOf(named) == "main" {
			waiting = append(waiting, partsOf(t.Underlying())...)
		}
	}
	return all
}

func pathOf(t types.Type) string {
	if named, ok := t.(*types.Named); ok && named.Obj().Pkg() != nil {
		return named.Obj().Pkg().Path()
	}
	return ""
}

// typesWithin returns the symbols of the cells' types among those.
func (c *converter) typesWithin(t types.Type) (symbols []*symbol) {
	for _, t := range within(t) {
		if named, ok := t.(*types.Named); ok && c.byObject[named.Obj()] != nil {
			symbols = append(symbols, c.byObject[named.Obj()])
		}
	}
	return symbols
}

func mayHoldTensors(t types.Type) bool {
	return slices.ContainsFunc(within(t), func(t types.Type) bool {
		return strings.HasPrefix(pathOf(t), tensorPath) && !isA[*types.Basic](t) || isEmptyInterface(t) ||
			pathOf(t) == "main" && isA[*types.Interface](t) || pathOf(t) == "" && isA[*types.Signature](t)
	})
}

// holdsMemory reports whether a value can keep more alive than a few words.
func holdsMemory(t types.Type) bool {
	basic, isBasic := t.Underlying().(*types.Basic)
	return !isBasic && !isError(t) || isBasic && basic.Kind() == types.String
}

func isError(t types.Type) bool { return types.Identical(t, types.Universe.Lookup("error").Type()) }

var qualified = regexp.MustCompile("\x00(\\d+)\\.([\\pL\\pN_]+)")

// spell returns a type's text, or "" if a program cannot name it.
func (c *converter) spell(t types.Type) string {
	var packages []*types.Package
	text := types.TypeString(t, func(pkg *types.Package) string {
		packages = append(packages, pkg)
		return "\x00" + strconv.Itoa(len(packages)-1)
	})
	c.notePredeclared(qualified.ReplaceAllString(text, ""))
	nameable := true
	text = qualified.ReplaceAllStringFunc(text, func(match string) string {
		parts := qualified.FindStringSubmatch(match)
		i, _ := strconv.Atoi(parts[1])
		name := c.spellName(packages[i], parts[2])
		nameable = nameable && name != ""
		return name
	})
	return when(nameable, text)
}

func (c *converter) spellName(pkg *types.Package, name string) string {
	object := pkg.Scope().Lookup(name)
	if s := c.byObject[object]; s != nil {
		return s.use()
	} else if pkg.Path() == "main" {
		return ""
	}
	if object != nil && object.Exported() && !slices.ContainsFunc(strings.Split(pkg.Path(), "/"), func(part string) bool { return part == "internal" || part == "vendor" }) {
		return c.packageNamed(pkg.Path(), pkg.Name()).use() + "." + name
	}
	return c.exported(func(object types.Object) bool {
		named, ok := types.Unalias(object.Type()).(*types.Named)
		_, isType := object.(*types.TypeName)
		return isType && ok && named.Obj().Pkg() == pkg && named.Obj().Name() == name
	})
}

// exported returns the name of a matching object in a package that the program imports, or "".
func (c *converter) exported(match func(types.Object) bool) string {
	for _, key := range slices.SortedFunc(maps.Keys(c.packages), func(a, b [2]string) int { return slices.Compare(a[:], b[:]) }) {
		if pkg, err := c.engine.Import(key[0]); err == nil {
			for _, name := range pkg.Scope().Names() {
				if token.IsExported(name) && match(pkg.Scope().Lookup(name)) {
					return c.packages[key].use() + "." + name
				}
			}
		}
	}
	return ""
}

// zero returns the text of a type's zero value, given the type's.
func (c *converter) zero(t types.Type, spelled string) (text string) {
	switch basic, isBasic := t.Underlying().(*types.Basic); {
	case isA[*types.Struct](t) || isA[*types.Array](t):
		return when(spelled != "", spelled+"{}")
	case isBasic && basic.Info()&types.IsNumeric != 0:
		return "0"
	case isBasic && basic.Info()&types.IsString != 0:
		return `""`
	case isBasic && basic.Info()&types.IsBoolean != 0:
		return c.code("false")
	}
	return c.code("nil")
}
