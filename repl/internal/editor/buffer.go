package editor

import (
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/chzyer/readline"
)

// A buffer is text with a cursor. Offsets are in bytes.
type buffer struct {
	above string               // the lines before the cursor's, each ending in "\n"
	line  *readline.RuneBuffer // the cursor's line, and the last text killed
	below string               // the lines after it, each starting with "\n"
}

func newBuffer() *buffer {
	offscreen := &readline.Config{FuncIsTerminal: func() bool { return false }}
	return &buffer{line: readline.NewRuneBuffer(io.Discard, "", offscreen, 0)}
}

func (b *buffer) text() string   { return b.above + string(b.line.Runes()) + b.below }
func (b *buffer) lineStart() int { return len(b.above) }
func (b *buffer) cursor() int    { return len(b.above) + len(b.left()) }

// left returns the cursor's line up to the cursor.
func (b *buffer) left() string { return string(b.line.Runes()[:b.line.Pos()]) }

func (b *buffer) inIndent() bool { return strings.TrimSpace(b.left()) == "" }

func (b *buffer) set(text string, cursor int) {
	start := strings.LastIndexByte(text[:cursor], '\n') + 1
	line, _, _ := strings.Cut(text[start:], "\n")
	b.above, b.below = text[:start], text[start+len(line):]
	b.line.SetWithIdx(utf8.RuneCountInString(text[start:cursor]), []rune(line))
}

// replace puts text in place of a range, and the cursor after it.
func (b *buffer) replace(start, end int, text string) {
	old := b.text()
	b.set(old[:start]+text+old[end:], start+len(text))
}

func (b *buffer) insert(text string) {
	if strings.Contains(text, "\n") {
		b.replace(b.cursor(), b.cursor(), text)
	} else {
		b.line.WriteString(text)
	}
}

// dedent removes one level of the cursor's line's indent.
func (b *buffer) dedent() {
	line := string(b.line.Runes())
	for _, level := range []string{"\t", "    ", "   ", "  ", " "} {
		if rest, ok := strings.CutPrefix(line, level); ok {
			b.line.SetWithIdx(max(0, b.line.Pos()-len(level)), []rune(rest))
			return
		}
	}
}

// before and after return the offsets one character from the cursor.
func (b *buffer) before() int {
	_, size := utf8.DecodeLastRuneInString(b.text()[:b.cursor()])
	return b.cursor() - size
}

func (b *buffer) after() int {
	_, size := utf8.DecodeRuneInString(b.text()[b.cursor():])
	return b.cursor() + size
}

func (b *buffer) deleteForward() { b.replace(b.cursor(), b.after(), "") }

// moveUp and moveDown report whether there was a line to move to.
func (b *buffer) moveUp() bool   { return b.above != "" && b.moveToLine(len(b.above)-1) }
func (b *buffer) moveDown() bool { return b.below != "" && b.moveToLine(len(b.text())-len(b.below)+1) }

// moveToLine goes to the line that holds offset, in the same screen column.
func (b *buffer) moveToLine(offset int) bool {
	want := textWidth(b.left())
	b.set(b.text(), offset)
	b.line.MoveToLineStart()
	column := 0
	for _, r := range b.line.Runes() {
		if _, width := glyph(r, column); column+width <= want {
			column += width
			b.line.MoveForward()
		} else {
			break
		}
	}
	return true
}

// edit carries out a key that needs nothing but the text. Others it ignores.
func (b *buffer) edit(code rune) {
	atStart, atEnd := b.line.Pos() == 0, b.line.IsCursorInEnd()
	switch {
	case code == readline.CharBackward, code == readline.MetaBackward && atStart:
		b.set(b.text(), b.before())
	case code == readline.CharForward, code == readline.MetaForward && atEnd:
		b.set(b.text(), b.after())
	case code == readline.CharBackspace, code == readline.MetaBackspace && atStart:
		b.replace(b.before(), b.cursor(), "")
	case code == keyDelete, code == readline.CharKill && atEnd:
		b.deleteForward()
	case code == readline.MetaBackspace:
		b.killWordBack()
	case code == readline.CharTranspose && b.line.Len() > 1: // with one character it moves past the end
		b.line.Transpose()
	case code == keyShiftTab:
		b.dedent()
	case lineCommands[code] != nil:
		lineCommands[code](b.line)
	case code >= 0 && !unicode.IsControl(code):
		b.line.WriteRune(code)
	}
}

var lineCommands = map[rune]func(*readline.RuneBuffer){
	readline.CharLineStart: (*readline.RuneBuffer).MoveToLineStart,
	readline.CharLineEnd:   (*readline.RuneBuffer).MoveToLineEnd,
	readline.MetaBackward:  func(line *readline.RuneBuffer) { line.MoveToPrevWord() },
	readline.MetaForward:   (*readline.RuneBuffer).MoveToNextWord,
	readline.MetaDelete:    (*readline.RuneBuffer).DeleteWord,
	readline.CharKill:      (*readline.RuneBuffer).Kill,
	readline.CharCtrlU:     (*readline.RuneBuffer).KillFront,
	readline.CharCtrlY:     (*readline.RuneBuffer).Yank,
}

// killWordBack stands in for BackEscapeWord, which in a line's first word also
// erases everything after the cursor.
func (b *buffer) killWordBack() {
	line, cursor := b.line.Runes(), b.line.Pos()
	b.line.MoveToPrevWord()
	start := b.line.Pos()
	b.line.SetWithIdx(cursor-start, line[start:])
	b.line.KillFront()
	b.line.WriteString(string(line[:start]))
}
