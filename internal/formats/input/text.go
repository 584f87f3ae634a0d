package input

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

var notUTF8 = runes.Predicate(func(r rune) bool { return r == utf8.RuneError })

// Text is where every file becomes text. It reads UTF-8, or UTF-16 after a byte-order
// mark, as UTF-8 with no mark. In a file with no mark, legacy decodes the bytes that
// are not UTF-8; nil leaves them as they are.
//
// x/net's charset.NewReader would not do: it goes by the first 1,024 bytes, and
// so garbles UTF-8 whose first accent comes later.
func Text(r io.Reader, legacy transform.Transformer) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(runes.If(notUTF8, legacy, nil)))
}

// ExactText is Text for a program or JSON, where a wrong guess would change a
// string unseen. It fails with the line of the first bytes that do not decode.
func ExactText(content []byte) (text []byte, line int, err error) {
	text, _ = io.ReadAll(Text(bytes.NewReader(content), nil)) // it replaces, and never fails
	// IndexRune finds invalid bytes too. Only valid UTF-8 is sure to mean its U+FFFD.
	if i := bytes.IndexRune(text, utf8.RuneError); i >= 0 && !utf8.Valid(content) {
		return text, 1 + bytes.Count(text[:i], []byte("\n")), errors.New("the text is not UTF-8, or is damaged UTF-16; save the file as UTF-8")
	}
	return text, 0, nil
}
