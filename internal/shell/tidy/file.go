package tidy

import (
	"fmt"

	"github.com/gox-notebook/gox/internal/lang/cell"
	"github.com/gox-notebook/gox/internal/shell/script"
)

// File formats each cell of code in a script or a notebook. One that is tagged to
// fail or to be skipped may have a syntax error, and is then left alone.
func File(name string, content []byte) ([]byte, error) {
	count := 0
	return script.Edit(name, content, func(c script.Cell) (string, error) {
		source := cell.Source{Name: name, Line: c.Line, Text: c.Code}
		skipped := c.Of.HasTag("skip-execution")
		if !skipped {
			count++
		}
		if c.Line == 0 {
			source.Name, source.Line = fmt.Sprintf("%s: cell %d", name, count), 1
		}
		formatted, err := Cell(source)
		if err != nil && (c.MayFail || skipped) {
			return c.Code, nil
		}
		return formatted, err
	})
}
