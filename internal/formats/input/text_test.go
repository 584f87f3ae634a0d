package input

import (
	"io"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
)

// The offsets put each byte of the word at the end of the decoder's buffer.
func TestTextDecodesAnAccentWhereverItComes(t *testing.T) {
	for offset := 4080; offset < 4100; offset++ {
		start := strings.Repeat("a", offset)
		for _, word := range []string{"größe €", "gr\xf6\xdfe \x80"} {
			got, err := io.ReadAll(Text(strings.NewReader(start+word), charmap.Windows1252.NewDecoder()))
			if err != nil || string(got) != start+"größe €" {
				t.Errorf("%q at %d: got %q, %v", word, offset, got[offset:], err)
			}
		}
	}
}

func TestExactTextKeepsAReplacementCharacterThatWasWritten(t *testing.T) {
	if text, _, err := ExactText([]byte("\ufeffa\ufffd")); err != nil || string(text) != "a\ufffd" {
		t.Errorf("got %q, %v", text, err)
	}
}
