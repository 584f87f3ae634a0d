package editor

import (
	"bytes"
	"cmp"
	"io"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/chzyer/readline"
)

// Keys for which readline has no code. Its own go down to -5.
const (
	keyUnknown rune = -10 - iota
	keyEscape
	keyAltEnter
	keyDelete
	keyShiftTab
	keyPageUp
	keyPageDown
	keyPaste
	keyF2
	keyAnswer // the terminal's own, to the inquiry

	keyCtrlO rune = 15
	keyCtrlX rune = 24
)

const (
	// escapeWait tells the Esc key from the start of a sequence.
	escapeWait = 100 * time.Millisecond
	// pasteWait is the pause that ends a paste whose closing mark was lost.
	pasteWait = 5 * time.Second

	pasteStart = "[200~"
	pasteEnd   = "\x1b[201~"
)

// sequences maps what follows an Esc to its key.
var sequences = map[string]rune{
	"":   keyEscape,
	"[A": readline.CharPrev, "OA": readline.CharPrev,
	"[B": readline.CharNext, "OB": readline.CharNext,
	"[C": readline.CharForward, "OC": readline.CharForward,
	"[D": readline.CharBackward, "OD": readline.CharBackward,
	"[H": readline.CharLineStart, "OH": readline.CharLineStart, "[1~": readline.CharLineStart, "[7~": readline.CharLineStart,
	"[F": readline.CharLineEnd, "OF": readline.CharLineEnd, "[4~": readline.CharLineEnd, "[8~": readline.CharLineEnd,
	"f": readline.MetaForward, "[1;3C": readline.MetaForward, "[1;5C": readline.MetaForward,
	"b": readline.MetaBackward, "[1;3D": readline.MetaBackward, "[1;5D": readline.MetaBackward,
	"d": readline.MetaDelete, "[3;5~": readline.MetaDelete,
	"\x7f": readline.MetaBackspace, "\b": readline.MetaBackspace,
	"\r": keyAltEnter, "\n": keyAltEnter,
	"[3~": keyDelete, "[5~": keyPageUp, "[6~": keyPageDown, "[Z": keyShiftTab,
	"OM": readline.CharEnter, pasteStart: keyPaste,
	"OQ": keyF2, "[12~": keyF2,
}

// answer matches what follows an Esc in the answers to the inquiry.
var answer = regexp.MustCompile(`^(P>\|.*|\[\?[\d;]*c|\[6;[\d;]*t)$`)

// A key is one key press or one bracketed paste.
type key struct {
	code rune   // a character, or one of readline's codes or ours
	text string // of a paste or an answer
	// more says that further input was already waiting. No typist is that
	// quick, so it marks a paste from a terminal that sends no brackets.
	more bool
}

// A keySource is input that can be waited for.
type keySource interface {
	io.Reader
	ready(timeout time.Duration) bool
}

// A keyReader reads a byte at a time, so as to take nothing meant for the cell.
type keyReader struct {
	source  keySource
	unread  []byte
	afterCR bool
}

func (r *keyReader) ready(timeout time.Duration) bool {
	return len(r.unread) > 0 || r.source.ready(timeout)
}

func (r *keyReader) readByte() (byte, error) {
	if len(r.unread) > 0 {
		c := r.unread[0]
		r.unread = r.unread[1:]
		return c, nil
	}
	var c [1]byte
	_, err := io.ReadFull(r.source, c[:])
	return c[0], err
}

func (r *keyReader) unreadByte(c byte) { r.unread = append([]byte{c}, r.unread...) }

func (r *keyReader) read() (k key, err error) {
	c, err := r.readByte()
	if err != nil {
		return key{}, err
	}
	switch k.code = rune(c); {
	case c == '\n' && r.afterCR: // pasted from a file with CRLF
		k.code = keyUnknown
	case c == '\n':
		k.code = readline.CharEnter
	case c == readline.CharCtrlH:
		k.code = readline.CharBackspace
	case c == readline.CharCtrlW:
		k.code = readline.MetaBackspace
	case c == readline.CharEsc:
		var sequence string
		sequence, err = r.readSequence()
		switch k.code = cmp.Or(sequences[sequence], keyUnknown); {
		case k.code == keyPaste:
			k.text, err = r.readPaste()
		case answer.MatchString(sequence):
			k.code, k.text = keyAnswer, sequence
		}
	case c >= utf8.RuneSelf:
		k.code, err = r.readRune(c)
	}
	k.more = r.ready(0)
	r.afterCR = c == '\r' && k.more
	return k, err
}

func (r *keyReader) readRune(first byte) (rune, error) {
	encoded := []byte{first}
	for !utf8.FullRune(encoded) {
		c, err := r.readByte()
		if err != nil {
			return keyUnknown, err
		}
		if utf8.RuneStart(c) {
			r.unreadByte(c)
			break
		}
		encoded = append(encoded, c)
	}
	code, _ := utf8.DecodeRune(encoded)
	return code, nil
}

// readSequence reads what follows an Esc. An unknown sequence is consumed
// whole, so that none of it is taken for text.
func (r *keyReader) readSequence() (string, error) {
	var sequence []byte
	for r.ready(escapeWait) {
		c, err := r.readByte()
		if err != nil {
			return "", err
		}
		if c == readline.CharEsc {
			r.unreadByte(c)
			break
		}
		sequence = append(sequence, c)
		introducer := len(sequence) == 1 && (c == '[' || c == 'O')
		// A device control string runs up to Esc \, which is then read as an unknown key.
		parameter := sequence[0] == '[' && c >= ' ' && c < '@' || sequence[0] == 'P' && c >= ' '
		if !introducer && !parameter {
			break
		}
	}
	return string(sequence), nil
}

// readPaste reads up to the closing mark, and returns the text with "\n" line
// endings and no other control character but tabs.
func (r *keyReader) readPaste() (string, error) {
	pasted, chunk := r.unread, make([]byte, 4096)
	r.unread = nil
	for searched := 0; ; {
		if i := bytes.Index(pasted[searched:], []byte(pasteEnd)); i >= 0 {
			pasted, r.unread = pasted[:searched+i], pasted[searched+i+len(pasteEnd):]
			break
		}
		searched = max(0, len(pasted)-len(pasteEnd))
		if !r.source.ready(pasteWait) {
			break
		}
		n, err := r.source.Read(chunk)
		if err != nil {
			return "", err
		}
		pasted = append(pasted, chunk[:n]...)
	}
	return strings.Map(func(r rune) rune {
		switch {
		case r == '\r':
			return '\n'
		case r == '\ufeff', unicode.IsControl(r) && r != '\n' && r != '\t':
			return -1
		}
		return r
	}, strings.ReplaceAll(string(pasted), "\r\n", "\n")), nil
}
