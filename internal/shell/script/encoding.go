package script

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// decode returns content as UTF-8 with no byte-order mark.
func decode(name string, content []byte) (string, error) {
	if order := utf16Order(content); order != nil {
		var ok bool
		if content, ok = fromUTF16(content, order); !ok {
			return "", fmt.Errorf("%s is damaged UTF-16 text, or binary data", name)
		}
	}
	if bytes.IndexByte(content, 0) >= 0 {
		return "", fmt.Errorf("%s holds binary data, not a script or notebook", name)
	}
	if !utf8.Valid(content) {
		number := 0
		for line := range bytes.Lines(content) {
			if number++; !utf8.Valid(line) {
				break
			}
		}
		return "", fmt.Errorf("%s:%d: the text is not UTF-8; save the file as UTF-8", name, number)
	}
	return strings.TrimLeft(string(content), "\ufeff"), nil
}

// utf16Order returns the byte order that content's mark declares, or nil.
func utf16Order(content []byte) binary.ByteOrder {
	switch {
	case bytes.HasPrefix(content, []byte{0xff, 0xfe}):
		return binary.LittleEndian
	case bytes.HasPrefix(content, []byte{0xfe, 0xff}):
		return binary.BigEndian
	}
	return nil
}

// fromUTF16 converts to UTF-8. Unlike utf16.Decode it refuses half a surrogate
// pair, which would silently change a string in the program.
func fromUTF16(content []byte, order binary.ByteOrder) (text []byte, ok bool) {
	for len(content) >= 2 {
		r := rune(order.Uint16(content))
		content = content[2:]
		if utf16.IsSurrogate(r) {
			if len(content) < 2 {
				return nil, false
			}
			if r = utf16.DecodeRune(r, rune(order.Uint16(content))); r == utf8.RuneError {
				return nil, false
			}
			content = content[2:]
		}
		text = utf8.AppendRune(text, r)
	}
	return text, len(content) == 0
}

// normalizeNewlines makes every line end in "\n". A lone "\r" ends lines only
// in text that has no "\n" at all.
func normalizeNewlines(text string) string {
	if !strings.Contains(text, "\n") {
		return strings.ReplaceAll(text, "\r", "\n")
	}
	return carriageReturns.ReplaceAllLiteralString(text, "\n")
}

// carriageReturns also matches in a file that was converted to CRLF twice.
var carriageReturns = regexp.MustCompile(`\r+\n`)
