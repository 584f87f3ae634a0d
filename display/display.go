package display

import (
	"cmp"
	"errors"

	"github.com/gox-notebook/gox/internal/show/output"
	"github.com/gox-notebook/gox/internal/show/render"
)

// Display shows a bundle now. Cells can call it without the package's name.
func Display(data Data) error {
	if len(data.Data) == 0 {
		return errors.New("display: the bundle is empty")
	}
	output.Current().Display(data, false)
	return nil
}

// Show shows a value now, as a cell shows its last expression.
func Show(value any) { output.Current().Display(render.Value(value), false) }

// Results shows what a call returned, as a cell shows its last expression: on one
// line if they fit, and without a nil error at the end.
func Results(values ...any) {
	if data, ok := render.Results(values); ok {
		output.Settle()
		output.Current().Display(data, false)
	}
}

// Hold makes a compiled program print as a script's cell does: of what Update, a bar
// or a curve shows, only the last state. That is printed by Done, by Results, or at
// the latest by the func that Hold returns. In gox itself it does nothing.
func Hold() (release func()) { return output.Hold() }

// Update shows a value in place of those shown with the same id. The first call
// in a cell also gives it a place beneath that cell, so that a cell can be run
// again. Where output goes to a pipe or a file, a cell prints only its last value.
func Update(id string, value any) {
	id = cmp.Or(id, "unnamed") // front ends take "" for no id, and would drop the update
	data := render.Value(value)
	data.Transient = MIMEMap{output.ID: id}
	output.Update(data)
}

// Clear erases the cell's output. With wait it does so only when more arrives,
// which avoids flicker. A bar or curve that is still changing comes back.
func Clear(wait bool) { output.Clear(wait) }
