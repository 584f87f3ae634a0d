package magic

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/shell/memory"
	"github.com/gox-notebook/gox/internal/show/render"
	"github.com/gox-notebook/gox/tensor"
)

var variableMagics = []*Magic{
	{
		Name: "%del", Arguments: "NAME...", Effect: OnNames, Next: definitions,
		Summary: "Removes variables, functions, types, constants or methods (`T.M`).",
		Details: "Memory that nothing else holds becomes cached at the end of the cell.",
		Run: func(c *Call) error {
			names := strings.Fields(strings.ReplaceAll(c.Args, ",", " "))
			if len(names) == 0 {
				return c.usageError("it needs a name")
			}
			return c.Scope().Delete(names...)
		},
	},
	{
		Name: "%reset", Arguments: "[-f]", Effect: OnNames, Next: oneOf("-f"),
		Summary: "Removes every definition and import, stops the goroutines that cells started, and frees every tensor that they made.",
		Details: "Code that still has one, such as an HTTP handler, gets an error when it uses it. " +
			"It never asks; `-f` is accepted because IPython needs it.",
		Run: func(c *Call) error {
			if c.Args == "go.mod" {
				return errors.New("%reset go.mod is GoNB's, and gox lacks it: imports follow the current directory's go.mod, which !go mod edits")
			} else if c.Args != "" && c.Args != "-f" {
				return c.usageError("cannot understand %q", c.Args)
			}
			stop(c, ids(c.Goroutines()))
			c.Scope().Reset()
			c.Scope().RestartPackages(c.Memory().HoldsTensor)
			if inUse := memory.Evict(callctx.Current().Tenant()); inUse > 0 {
				fmt.Printf("%s is in use by a call that has yet to return, and will be freed when it does\n", pool.FormatBytes(inUse))
			}
			return nil
		},
	},
	{
		Name:    "%who",
		Summary: "Lists the variables' names.",
		Run: func(c *Call) error {
			fmt.Println(cmp.Or(strings.Join(c.variableNames(), "  "), noVariables))
			return nil
		},
	},
	{
		Name:    "%whos",
		Summary: "Lists the variables with their types and a glimpse of their values.",
		Run: func(c *Call) error {
			variables := c.Scope().Variables()
			if len(variables) == 0 {
				fmt.Println(noVariables)
				return nil
			}
			rows := []string{"Name\tType\tValue"}
			for _, v := range variables {
				rows = append(rows, v.Name+"\t"+render.Clip(v.Type)+"\t"+render.Clip(preview(v.Value)))
			}
			fmt.Print(textfmt.Table(rows))
			return nil
		},
	},
}

const noVariables = "no variables"

func (c *Call) variableNames() []string {
	return lists.Map(c.Scope().Variables(), func(v cell.Variable) string { return v.Name })
}

// preview describes a value without running the user's methods or reading a
// map, which another goroutine may be writing.
func preview(v reflect.Value) string {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if !v.IsValid() {
		return "zero value"
	}
	if x, ok := v.Interface().(*tensor.Tensor); ok && x != nil {
		info, live := (*core.Tensor)(x).Info()
		if !live {
			return "freed"
		}
		return fmt.Sprintf("%v %v on %v, %s", info.Shape, info.DType, info.Device, pool.FormatBytes(info.Bytes()))
	}
	switch kind := v.Kind(); {
	case kind == reflect.String:
		return fmt.Sprintf("%q", render.Clip(v.String()))
	case kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map || kind == reflect.Chan:
		return fmt.Sprintf("len %d", v.Len())
	case (kind == reflect.Pointer || kind == reflect.Func) && v.IsNil():
		return "nil"
	case kind <= reflect.Complex128 && v.Type().PkgPath() == "main":
		// fmt calls no method of an unexported field.
		return strings.Trim(fmt.Sprint(struct{ hidden any }{v.Interface()}), "{}")
	case kind <= reflect.Complex128:
		return render.Text(v.Interface())
	}
	return ""
}
