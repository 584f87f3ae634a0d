package kernel

import (
	"os"
	"regexp"

	"github.com/gox-notebook/gox/internal/lang/lex"
)

var evalFalse = regexp.MustCompile(`(?m)^[ \t]*#[ \t]*\|[ \t]*eval:[ \t]*(?i:false)\b`)

// turnedOff reports whether Quarto has sent a cell that its author meant not to
// run. In Go it reads only the options after "//|", and passes on those after "#|".
func turnedOff(code string) bool {
	return os.Getenv("QUARTO_DOCUMENT_PATH") != "" && evalFalse.MatchString(code[:lex.OptionsEnd(code)])
}
