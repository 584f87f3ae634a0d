package magic

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/base/textfmt"
)

var helpMagics = []*Magic{
	{
		Name: "%help", Arguments: "[MAGIC]", Next: nextOfHelp,
		Summary: "Lists the magics, or describes one.",
		Run:     help,
	},
	{
		Name: "?", Arguments: "NAME",
		Summary: "Shows the signature and doc comment of a variable, function, type, package or magic.",
		Details: "`?NAME` is the same. `NAME??` also shows the source of the session's own declarations.",
		Run:     describe,
	},
}

func help(c *Call) error {
	name := c.Args
	if name == "" {
		fmt.Print(overview())
		return nil
	}
	if !strings.ContainsAny(name[:1], "%!?$") {
		if name = "%" + name; !slices.Contains(names(), name) && slices.Contains(names(), "%"+name) {
			name = "%" + name
		}
	}
	m, err := Lookup(name)
	if err == nil {
		fmt.Println(m.Help())
	}
	return err
}

func describe(c *Call) error {
	name := strings.Trim(c.Args, "? \t\r")
	if name == "" {
		c.Page(overview())
		return nil
	}
	if strings.HasPrefix(name, "%") {
		m, err := Lookup(name)
		if err == nil {
			c.Page(m.Help())
		}
		return err
	}
	text, found := c.Describe(name, strings.Count(c.Args, "?")-1)
	if !found {
		return fmt.Errorf("%s is not defined", name)
	}
	c.Page(text)
	return nil
}

func overview() string {
	return "A cell is Go: imports, declarations and statements in any order. Its last expression is shown.\n" +
		"Standard and gox packages are imported on first use. These lines are not Go:\n\n" +
		textfmt.Table(lists.Map(All(), func(m *Magic) string { return "  " + m.Usage() + "\t" + m.Summary }))
}

// Manual returns docs/magics.md.
func Manual() string {
	var text strings.Builder
	text.WriteString(`<!-- Generated from the records in internal/shell/magic by "go generate". Do not edit. -->

# Magics

To time code, inspect memory or manage the session, put a magic among a cell's Go:

` + "```go" + `
x := tensor.Rand(256, 256)
%timeit -n 10 x.MatMul(x)
%whos
` + "```" + `

- A magic starts a line where a top-level statement could, and runs in order with the code around it.
- Inside brackets, a raw string or a continued expression, ` + "`%` and `!` are Go's. A `%%` magic takes the rest of the cell." + `
- A cell is checked as a whole before it runs, but code after a magic that "changes names" is checked once that has run.
  An error there says which lines already ran.
- A magic that "affects imports" splits the cell in the same way, if an import or a ` + "`//go:embed`" + ` follows it.
`)
	effects := map[Effect]string{OnNames: " It changes names.", OnImports: " It affects imports."}
	for _, m := range All() {
		fmt.Fprintf(&text, "\n### `%s`\n\n%s%s\n", m.Usage(), strings.TrimSpace(m.Summary+" "+m.Details), effects[m.Effect])
	}
	return text.String()
}
