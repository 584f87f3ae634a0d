package compiled

import (
	"reflect"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/lang/modules"
	"github.com/gox-notebook/gox/internal/lang/ownsource"
)

// A package is harmless if it can change only what it is given. A dry run gives it copies, and so may call it.

var harmlessImports = strings.Fields("bytes cmp errors fmt iter maps math math/bits math/cmplx math/rand math/rand/v2 slices sort strconv strings sync unicode unicode/utf8")

// isHarmless needs the process's lock, and the packages beneath to have been judged.
func (p *plan) isHarmless(u *unit, table []any) bool {
	isVariable := func(entry any) bool { v := reflect.ValueOf(entry); return v.Kind() == reflect.Pointer && !v.IsNil() }
	return u.usesGox && // or else its table lacks the unexported variables
		!slices.ContainsFunc(table, isVariable) &&
		!slices.ContainsFunc(u.Standard, func(path string) bool { return !slices.Contains(harmlessImports, path) }) &&
		!slices.ContainsFunc(u.Files, func(name string) bool { return !strings.HasSuffix(name, ".go") }) &&
		!slices.ContainsFunc(u.Imports, func(imported *modules.Package) bool {
			if beneath := p.visited[imported]; beneath != nil {
				return !process.harmless[beneath.name]
			}
			return imported.Path == ownsource.Module+"/tensor/cluster"
		})
}

// Judge reports whether a function, as the runtime names it, is an imported package's, and whether that is harmless.
func Judge(function string) (isImported, isHarmless bool) {
	name, _ := splitSymbol(function)
	process.Lock()
	defer process.Unlock()
	return process.tables[name] != nil, process.harmless[name]
}
