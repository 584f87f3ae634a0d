package magic

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/lang/lex"
	"github.com/gox-notebook/gox/internal/shell/assist"
	"github.com/gox-notebook/gox/internal/shell/foresight"
	"github.com/gox-notebook/gox/internal/show/output"
)

var fitMagics = []*Magic{{
	Name: "%%fit", Arguments: "[--json] [DEVICE] [SIZE]",
	Summary: "Predicts the peak of the rest of the cell, and whether it fits, without running its tensor ops.",
	Details: "It takes no device memory and changes nothing. If the cell does not fit, it says what would. " +
		"SIZE is a limit or, for a GPU, the memory of the card, which this machine need not have: `%%fit gpu 24GiB`.",
	Next: func(_ Session, earlier []string) assist.Argument {
		words := unused(earlier, "--json")
		if others, _ := takeFlag(earlier, "--json"); len(others) == 0 {
			words = append(words, deviceNames()...)
		}
		return assist.Argument{Words: words}
	},
	Run: fit,
}}

func fit(c *Call) error {
	words, asJSON := takeFlag(strings.Fields(c.Args), "--json")
	request := foresight.Request{Source: c.Body}
	if len(words) > 0 && unicode.IsLetter(rune(words[0][0])) {
		request.Device, words = words[0], words[1:]
	}
	if len(words) > 0 {
		var err error
		if request.Size, err = pool.ParseBytes(strings.Join(words, " ")); err != nil {
			return c.usageError("%v", err)
		} else if request.Size == 0 {
			return c.usageError("the size must be above zero")
		}
	}
	// These only watch the rest of the cell.
	if magics := lex.Scan(c.Body.Text).Magics; len(magics) > 0 && slices.Contains([]string{"%%time", "%%memit", "%%profile"}, magics[0].Name) && strings.TrimSpace(c.Body.Text[:magics[0].Start]) == "" {
		request.Source = c.Body.Slice(magics[0].BodyStart, magics[0].End)
	}
	if !lex.HasGo(request.Source.Text) {
		return c.usageError("there is no code to size")
	}
	report, err := foresight.Predict(c, request)
	if err != nil {
		return err
	} else if !asJSON {
		output.Print(report.Bundle())
		return nil
	}
	line, err := json.Marshal(report)
	if err == nil {
		fmt.Println(string(line))
	}
	return err
}
