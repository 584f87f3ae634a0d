// Package bundle gives a cell's displays and errors the JSON form that Jupyter's
// messages and notebook files share.
//
// Invariant: encoding never fails. A part that has no JSON form, or one that a
// notebook cannot hold, is left out, and named.
package bundle

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/internal/shell/notebook"
	"github.com/gox-notebook/gox/internal/shell/session"
)

type object = map[string]any

// A Bundle is a display.Data that is sure to have a JSON form, and that the
// user's code can no longer change.
type Bundle struct {
	data, metadata, transient object
	DisplayID                 string
	Problems                  string // a line for each part that was left out
}

// Encode takes a snapshot of d.
func Encode(d display.Data) Bundle {
	var b Bundle
	b.data = b.encodeParts(d.Data, true)
	b.metadata = b.encodeParts(d.Metadata, false)
	b.transient = b.encodeParts(d.Transient, false)
	b.DisplayID, _ = d.Transient["display_id"].(string)
	return b
}

func (b *Bundle) encodeParts(parts display.MIMEMap, byMIMEType bool) object {
	encoded := object{}
	for _, key := range slices.Sorted(maps.Keys(parts)) {
		value := parts[key]
		if raw, ok := value.([]byte); ok && byMIMEType {
			value = fromBytes(key, raw)
		}
		if text, ok := value.(string); ok {
			encoded[key] = text
		} else if text, err := notebook.Marshal(value); err != nil {
			b.Problems += fmt.Sprintf("gox: cannot display %s: %v\n", key, err)
		} else if byMIMEType && !isJSONType(key) && !isText(text) {
			b.Problems += fmt.Sprintf("gox: cannot display %s: got %T, want a string or a []byte\n", key, value)
		} else {
			encoded[key] = json.RawMessage(bytes.ToValidUTF8(text, []byte("\uFFFD")))
		}
	}
	return encoded
}

func isJSONType(mime string) bool {
	return mime == "application/json" || strings.HasSuffix(mime, "+json")
}

// isText reports whether JSON is a string or a list of them. With anything else
// under a type that is not JSON's, a saved notebook would be invalid.
func isText(encoded []byte) bool {
	var lines []*string
	return encoded[0] == '"' || encoded[0] == '[' && json.Unmarshal(encoded, &lines) == nil && !slices.Contains(lines, nil)
}

// fromBytes gives raw the form that Jupyter expects for its MIME type: JSON,
// text, or else the base64 that a []byte marshals to.
func fromBytes(mime string, raw []byte) any {
	switch {
	case isJSONType(mime):
		return json.RawMessage(raw)
	case strings.HasPrefix(mime, "text/") || strings.HasSuffix(mime, "+xml") || mime == "application/javascript":
		return string(raw)
	}
	return raw
}

// Content returns the data and metadata, in a new map.
func (b Bundle) Content() object { return object{"data": b.data, "metadata": b.metadata} }

// DisplayContent is Content with the transient part, which no notebook file keeps.
func (b Bundle) DisplayContent() object {
	content := b.Content()
	content["transient"] = b.transient
	return content
}

// Error returns the content of an error output. It repeats the message in the
// traceback, which is all that most front ends show.
func Error(e *session.Error) object {
	const red, plain = "\x1b[31m", "\x1b[0m"
	lines := strings.Split(red+e.Name+plain+": "+e.Message, "\n")
	return object{"ename": e.Name, "evalue": e.Message, "traceback": append(lines, e.Trace...)}
}
