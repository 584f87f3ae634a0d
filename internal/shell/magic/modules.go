package magic

import (
	"fmt"
	"slices"

	"github.com/gox-notebook/gox/internal/lang/compiled"
	"github.com/gox-notebook/gox/internal/lang/modules"
)

var moduleMagics = []*Magic{
	{
		Name: "%get", Arguments: "MODULE[@VERSION]...", Effect: OnImports,
		Summary: "Downloads modules, so that cells can import their packages.",
		Details: "It is `go get`, in the current directory's module. A folder that has no `go.mod` is left alone: gox keeps a module for it in its cache.",
		Run: func(c *Call) error {
			queries, err := c.Words()
			if err != nil {
				return err
			} else if len(queries) == 0 {
				return c.usageError("it needs a module")
			}
			return modules.Get(queries)
		},
	},
	{
		Name: "%rebuild", Arguments: "[PACKAGE...]",
		Summary: "Builds a kernel that runs imports compiled, if this one cannot.",
		Details: "Sessions use it from their next start, so restart. Where Go has no plugins, it has these packages " +
			"and the session's imports compiled in, and serves only the current module.",
		Run: rebuild,
	},
}

func rebuild(c *Call) error {
	paths, err := c.Words()
	if err != nil {
		return err
	}
	builtIn := c.Scope().ImportPaths()
	needless, err := compiled.Rebuild(paths, func(path string) bool { return slices.Contains(builtIn, path) })
	if err == nil && !needless {
		fmt.Println("The new kernel is ready. Restart to use it, which loses this session's variables.")
	} else if err == nil {
		fmt.Println("This kernel runs imports compiled already.")
	}
	return err
}
