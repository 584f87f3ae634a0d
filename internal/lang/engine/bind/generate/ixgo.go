package main

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
)

// direct are the packages whose calls are so short and frequent that ixgo gets adapters
// for them. Otherwise it calls by reflection, which costs more than a small op.
var direct = []string{module + "/tensor", module + "/tensor/nn", module + "/tensor/optim"}

// forIxgo imports ixgo's own bindings of the standard packages, and has the adapters.
func forIxgo(standard, extras []*types.Package) *file {
	f := &file{imports: map[string]string{"github.com/goplus/ixgo": ""}}
	for _, pkg := range standard {
		f.imports["github.com/goplus/ixgo/pkg/"+pkg.Path()] = "_"
	}
	f.WriteString("type adapters = map[string]ixgo.DirectCallAdapter\n\nvar directCalls = map[string]func() adapters{\n")
	for _, pkg := range extras {
		if !slices.Contains(direct, pkg.Path()) {
			continue
		}
		fmt.Fprintf(f, "%q: func() adapters {\nreturn adapters{\n", pkg.Path())
		for _, name := range pkg.Scope().Names() {
			switch object := pkg.Scope().Lookup(name).(type) {
			case *types.Func:
				f.addAdapter(object)
			case *types.TypeName:
				if named, ok := object.Type().(*types.Named); ok {
					for method := range named.Methods() {
						f.addAdapter(method)
					}
				}
			}
		}
		f.WriteString("}\n},\n")
	}
	f.WriteString("}\n")
	return f
}

// addAdapter leaves to reflection a function with several results, or with a parameter
// that may hold a value of an interpreted type.
func (f *file) addAdapter(fn *types.Func) {
	signature := fn.Signature()
	params := slices.Collect(signature.Params().Variables())
	if signature.Recv() != nil {
		params = slices.Insert(params, 0, signature.Recv())
	}
	if !fn.Exported() || signature.Results().Len() > 1 ||
		slices.ContainsFunc(params, func(p *types.Var) bool { return !isPlain(p.Type()) }) {
		return
	}
	var args []string
	for i, param := range params {
		args = append(args, fmt.Sprintf("ixgo.DirectCallArg[%s](c, %d)", types.TypeString(param.Type(), f.qualifier), i))
	}
	selector, callee := fn.Name(), f.qualifier(fn.Pkg())+"."+fn.Name()
	if receiver := signature.Recv(); receiver != nil {
		selector = fmt.Sprintf("(%s).%s", types.TypeString(receiver.Type(), types.RelativeTo(fn.Pkg())), fn.Name())
		callee, args = args[0]+"."+fn.Name(), args[1:]
	}
	if signature.Variadic() {
		args[len(args)-1] += "..."
	}
	call := callee + "(" + strings.Join(args, ", ") + ")"
	if signature.Results().Len() == 1 {
		call = "c.SetResult(" + call + ")"
	}
	fmt.Fprintf(f, "%q: func(c ixgo.DirectCallContext) {\n%s\n},\n", selector, call)
}

// isPlain reports whether a register of type t is sure to hold exactly the
// compiled t, and the bindings can name it.
func isPlain(t types.Type) bool {
	switch t := types.Unalias(t).(type) {
	case *types.Basic:
		return true
	case *types.Interface:
		return t.Empty()
	case *types.Pointer:
		return isPlain(t.Elem())
	case *types.Slice:
		return isPlain(t.Elem())
	case *types.Named:
		return t.Obj().Exported() && !types.IsInterface(t) && !strings.Contains(t.Obj().Pkg().Path(), "/internal/")
	}
	return false
}
