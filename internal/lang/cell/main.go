package cell

import (
	"strings"

	"github.com/gox-notebook/gox/internal/lang/lex"
)

// AsMain returns a cell that declares func main with the given body, which starts
// on a line of its own, and a cell of the body's magics, which a function cannot
// hold. Positions stay as they are.
func AsMain(body Source) (magics, main Source) {
	statements, commands := []byte(body.Text), blank([]byte(body.Text))
	for _, m := range lex.Scan(body.Text).Magics {
		copy(commands[m.Start:m.End], body.Text[m.Start:m.End])
		blank(statements[m.Start:m.End])
	}
	magics, main = body, body
	magics.Text = string(commands)
	main.Line, main.Text = body.Line-1, "func main() {\n"+strings.TrimRight(string(statements), " \t\n")+"\n}"
	return magics, main
}
