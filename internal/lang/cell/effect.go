package cell

import (
	"go/ast"
	"go/types"
	"slices"
	"strings"

	"golang.org/x/tools/go/types/typeutil"
)

// effects lists, by package, the prefixes of the functions and methods that
// return something but are called for what they do.
var effects = map[string][]string{
	"fmt":            {"Print", "Fprint", "Scan", "Fscan", "Sscan"},
	"io":             {"Copy"},
	"sync/atomic":    {"Add", "And", "Or"},
	"container/list": {"Push", "Insert"},
	"time":           {"Stop", "Reset"},
}

// isForEffect reports whether a call's results would only be noise beneath a
// cell, unless one of them is an error.
func isForEffect(call *ast.CallExpr, info *types.Info) bool {
	switch callee := typeutil.Callee(info, call).(type) {
	case *types.Builtin:
		return callee.Name() == "copy"
	case *types.Func:
		named := func(prefix string) bool { return strings.HasPrefix(callee.Name(), prefix) }
		if callee.Pkg() != nil && slices.ContainsFunc(effects[callee.Pkg().Path()], named) {
			return true
		}
		// The Write methods of any package return a count and an error.
		results := callee.Signature().Results()
		return named("Write") && results.Len() == 2 && results.At(1).Type().String() == "error"
	}
	return false
}
