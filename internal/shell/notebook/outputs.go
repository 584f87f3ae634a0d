package notebook

import (
	"maps"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
)

// An Output is the content of one of Jupyter's output messages, with the
// message's type as "output_type".
type Output = map[string]any

// SetOutputs replaces what a code cell last gave. A count of 0 means that it has not run.
func (c *Cell) SetOutputs(count int, outputs []Output) {
	c.rest["outputs"], c.rest["execution_count"] = Encode(lists.Map(outputs, inLines)), Encode(nil)
	if count > 0 {
		c.rest["execution_count"] = Encode(count)
	}
}

// inLines returns a copy with the texts that nbformat splits into lines so split.
func inLines(output Output) Output {
	output = maps.Clone(output)
	if text, ok := output["text"].(string); ok {
		output["text"] = lines(text)
	}
	if data, ok := output["data"].(map[string]any); ok {
		data = maps.Clone(data)
		for mime, value := range data {
			text, ok := value.(string)
			if ok && (strings.HasPrefix(mime, "text/") || mime == "image/svg+xml" || mime == "application/javascript") {
				data[mime] = lines(text)
			}
		}
		output["data"] = data
	}
	return output
}
