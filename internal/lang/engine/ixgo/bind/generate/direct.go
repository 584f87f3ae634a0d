package main

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
)

// A directCalls writes adapters by which the interpreter calls a package's
// functions and methods without reflection, which costs more than a small op.
type directCalls struct {
	pkg     *types.Package
	entries []string
	imports []string // that the adapters' argument types need
}

// isDirect reports whether a package's calls are short and frequent enough.
func isDirect(path string) bool {
	return slices.Contains([]string{"/tensor", "/tensor/nn", "/tensor/optim"}, strings.TrimPrefix(path, module))
}

func directCallsOf(pkg *types.Package) *directCalls {
	d := &directCalls{pkg: pkg}
	if !isDirect(pkg.Path()) {
		return d
	}
	for _, name := range pkg.Scope().Names() {
		switch object := pkg.Scope().Lookup(name).(type) {
		case *types.Func:
			d.add(object)
		case *types.TypeName:
			if named, ok := object.Type().(*types.Named); ok {
				for method := range named.Methods() {
					d.add(method)
				}
			}
		}
	}
	return d
}

// add leaves to reflection a function with several results, or with a parameter
// that may hold a value of an interpreted type.
func (d *directCalls) add(f *types.Func) {
	signature := f.Signature()
	params := slices.Collect(signature.Params().Variables())
	if signature.Recv() != nil {
		params = slices.Insert(params, 0, signature.Recv())
	}
	if !f.Exported() || signature.Results().Len() > 1 ||
		slices.ContainsFunc(params, func(p *types.Var) bool { return !isPlain(p.Type()) }) {
		return
	}
	var args []string
	for i, param := range params {
		args = append(args, fmt.Sprintf("ixgo.DirectCallArg[%s](c, %d)", types.TypeString(param.Type(), d.qualifier), i))
	}
	selector, callee := f.Name(), "q."+f.Name()
	if receiver := signature.Recv(); receiver != nil {
		selector = fmt.Sprintf("(%s).%s", types.TypeString(receiver.Type(), types.RelativeTo(d.pkg)), f.Name())
		callee, args = args[0]+"."+f.Name(), args[1:]
	}
	if signature.Variadic() {
		args[len(args)-1] += "..."
	}
	call := callee + "(" + strings.Join(args, ", ") + ")"
	if signature.Results().Len() == 1 {
		call = "c.SetResult(" + call + ")"
	}
	d.entries = append(d.entries, fmt.Sprintf("%q: func(c ixgo.DirectCallContext) {\n%s\n},\n", selector, call))
}

func (d *directCalls) qualifier(pkg *types.Package) string {
	if pkg == d.pkg {
		return "q"
	}
	if !slices.Contains(d.imports, pkg.Path()) {
		d.imports = append(d.imports, pkg.Path())
	}
	return pkg.Name()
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

// registration is a statement that registers the adapters, or nothing.
func (d *directCalls) registration() string {
	if len(d.entries) == 0 {
		return ""
	}
	return fmt.Sprintf("ixgo.RegisterDirectCalls(%q, map[string]ixgo.DirectCallAdapter{\n%s})\n", d.pkg.Path(), strings.Join(d.entries, ""))
}

func (d *directCalls) importLines() (lines string) {
	for _, path := range d.imports {
		lines += fmt.Sprintf("%q\n", path)
	}
	return lines
}
