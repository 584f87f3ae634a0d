package kernel

import (
	"unicode/utf8"

	"github.com/gox-notebook/gox/internal/shell/session"
)

// A cursorRequest is about a place in code, counted in code points.
type cursorRequest struct {
	Code   string `json:"code"`
	Cursor *int   `json:"cursor_pos"` // the end if absent
	Detail int    `json:"detail_level"`
}

// offset returns the cursor in bytes, brought within the code.
func (c cursorRequest) offset() int {
	if points := []rune(c.Code); c.Cursor != nil && *c.Cursor < len(points) {
		return len(string(points[:max(*c.Cursor, 0)])) // decoded JSON is valid UTF-8
	}
	return len(c.Code)
}

func (s *server) complete(_ *request, content cursorRequest) object {
	cursor := content.offset()
	matches, start, end := s.session.Complete(content.Code, cursor)
	if len(matches) == 0 {
		start, end = cursor, cursor
	}
	start, end = utf8.RuneCountInString(content.Code[:start]), utf8.RuneCountInString(content.Code[:end])
	texts, typed := make([]string, len(matches)), make([]object, len(matches))
	for i, m := range matches {
		texts[i] = m.Text
		typed[i] = object{"start": start, "end": end, "text": m.Text, "type": m.Kind, "signature": m.Signature}
	}
	return object{
		"status":       "ok",
		"matches":      texts,
		"cursor_start": start,
		"cursor_end":   end,
		"metadata":     object{"_jupyter_types_experimental": typed},
	}
}

func (s *server) inspect(_ *request, content cursorRequest) object {
	text, found := s.session.Inspect(content.Code, content.offset(), content.Detail)
	data := object{}
	if found {
		data["text/plain"] = text
	}
	return object{"status": "ok", "found": found, "data": data, "metadata": object{}}
}

func (s *server) isComplete(_ *request, content cursorRequest) object {
	status, indent := s.session.IsComplete(content.Code)
	if status == session.Incomplete {
		return object{"status": status, "indent": indent}
	}
	return object{"status": status}
}
