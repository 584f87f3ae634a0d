package repl

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/gox-notebook/gox/internal/formats/input"
	"github.com/gox-notebook/gox/internal/lang/lex"
)

// editElsewhere has the user's editor change a cell.
func (c *console) editElsewhere(text string) (string, error) {
	file, err := os.CreateTemp("", "cell-*.gox")
	if err != nil {
		return "", err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(endLine(text))
	if err = errors.Join(err, file.Close()); err != nil {
		return "", err
	}
	usual := "vi"
	if runtime.GOOS == "windows" {
		usual = "notepad"
	}
	words, _, _ := lex.Words(cmp.Or(strings.TrimSpace(os.Getenv("VISUAL")), strings.TrimSpace(os.Getenv("EDITOR")), usual), " \t")
	cmd := exec.Command(words[0], append(words[1:], file.Name())...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = c.stdin.original, c.screen["stdout"], c.screen["stdout"]
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s: %w", words[0], err)
	}
	content, err := os.ReadFile(file.Name())
	if err == nil {
		content, _, err = input.ExactText(content)
	}
	return strings.TrimRight(strings.ReplaceAll(string(content), "\r\n", "\n"), "\n"), err
}
