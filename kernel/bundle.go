package kernel

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/display"
)

// A bundle is a display.Data that is sure to have a JSON form, and that the
// user's code can no longer change.
type bundle struct {
	data, metadata, transient object
	displayID                 string
	problems                  string // a line for each part that was left out
}

func encodeBundle(d display.Data) bundle {
	var b bundle
	b.data = b.encodeParts(d.Data, true)
	b.metadata = b.encodeParts(d.Metadata, false)
	b.transient = b.encodeParts(d.Transient, false)
	b.displayID, _ = d.Transient["display_id"].(string)
	return b
}

func (b *bundle) encodeParts(parts display.MIMEMap, byMIMEType bool) object {
	encoded := object{}
	for _, key := range slices.Sorted(maps.Keys(parts)) {
		value := parts[key]
		if raw, ok := value.([]byte); ok && byMIMEType {
			value = fromBytes(key, raw)
		}
		if text, ok := value.(string); ok {
			encoded[key] = text
		} else if text, err := toJSON(value); err == nil {
			encoded[key] = json.RawMessage(bytes.ToValidUTF8(text, []byte("\uFFFD")))
		} else {
			b.problems += fmt.Sprintf("gox: cannot display %s: %v\n", key, err)
		}
	}
	return encoded
}

// fromBytes gives raw the form that Jupyter expects for its MIME type: JSON,
// text, or else the base64 that a []byte marshals to.
func fromBytes(mime string, raw []byte) any {
	switch {
	case mime == "application/json" || strings.HasSuffix(mime, "+json"):
		return json.RawMessage(raw)
	case strings.HasPrefix(mime, "text/") || strings.HasSuffix(mime, "+xml") || mime == "application/javascript":
		return string(raw)
	}
	return raw
}

func (b bundle) content() object { return object{"data": b.data, "metadata": b.metadata} }

func (b bundle) displayContent() object {
	content := b.content()
	content["transient"] = b.transient
	return content
}
