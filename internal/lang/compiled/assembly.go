package compiled

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
)

// In a plugin on amd64, an instruction reaches a global variable through R15, and the
// assembler refuses code that had a value there. Much assembly was never tried in a plugin.

const clobbersR15 = "R15 is clobbered by a global variable access"

var (
	// In a macro, an instruction ends at a semicolon or a backslash.
	instruction  = regexp.MustCompile(`\b[A-Z][A-Z0-9_.]*([ \t]+[^\s;\\(:][^;\\\n:]*)?`)
	notCode      = regexp.MustCompile(`(?s://[^\n]*|/\*.*?\*/)`)
	usesGlobal   = regexp.MustCompile(`[ \t,][^\s$,<>]+\(SB\)`)
	leavesR15    = regexp.MustCompile(`^(TEXT|DATA|GLOBL|FUNCDATA|CALL|JMP|RET|LEAQ)\b|R15`)
	relativeJump = regexp.MustCompile(`(-?\d+)\(PC\)`)
	definition   = regexp.MustCompile(`(?m)^[ \t]*#[ \t]*define[ \t]+\w+(\([^)]*\))?`)
)

// savingR15 returns assembly that keeps R15 on the stack during each such instruction, on
// the same lines. It gives up on one that a jump might pass by counting instructions.
func savingR15(source string) (string, bool) {
	blank := func(text string) string {
		return strings.Join(lists.Map(strings.Split(text, "\n"), func(line string) string { return strings.Repeat(" ", len(line)) }), "\n")
	}
	code := definition.ReplaceAllStringFunc(notCode.ReplaceAllStringFunc(source, blank), blank)
	spans := instruction.FindAllStringIndex(code, -1)
	text := func(i int) string { return strings.TrimRight(code[spans[i][0]:spans[i][1]], " \t\r") }
	needsSaving := func(i int) bool {
		return i >= 0 && i < len(spans) && usesGlobal.MatchString(text(i)) && !leavesR15.MatchString(text(i))
	}
	var edited strings.Builder
	at := 0
	for i, span := range spans {
		if jump := relativeJump.FindStringSubmatch(text(i)); jump != nil {
			distance, _ := strconv.Atoi(jump[1])
			for passed := min(i, i+distance); passed < min(len(spans), max(i, i+distance)); passed++ {
				if needsSaving(passed) {
					return "", false
				}
			}
		}
		if needsSaving(i) {
			edited.WriteString(source[at:span[0]] + "PUSHQ R15; " + text(i) + "; POPQ R15")
			at = span[0] + len(text(i))
		}
	}
	return edited.String() + source[at:], true
}
