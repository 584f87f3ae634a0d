// Package editor reads cells from a terminal: multi-line editing, history,
// completion, colour and pasting. It knows no language.
//
// chzyer/readline sets the terminal's mode and edits the cursor's line. Its own
// screen and input loop are not used: they cannot show a line break inside an
// entry, and they know nothing of pasting.
//
// Invariants:
//   - The terminal is raw, and is read, only during a call to ReadCell or
//     Confirm. Input after the Enter that ends a cell is left for the cell.
//   - Pasted text arrives unchanged: it is never completed or indented.
package editor

import (
	"errors"
	"io"
	"strings"
	"sync"

	"github.com/chzyer/readline"
)

// ErrCancelled is returned when the user abandons the input with Ctrl-C.
var ErrCancelled = errors.New("input cancelled")

// A Language tells the editor about the text. Offsets are in bytes.
type Language interface {
	// NeedsMore reports whether text is unfinished, and how to indent its next line.
	NeedsMore(text string) (more bool, indent string)
	// Complete returns what could replace text[start:end].
	Complete(text string, cursor int) (choices []Choice, start, end int)
	// Highlight returns the coloured parts of text.
	Highlight(text string) []Span
}

// A Choice is one completion. Its Detail is shown while it is selected.
type Choice struct{ Text, Detail string }

// A Span is a part of the text with a style.
type Span struct {
	Start, End int
	Style      Style
}

// A Prompt is what stands before a cell's first line and before each later one.
type Prompt struct {
	First, Next string
	Style       Style
	// Suggestion is the style of what the history offers. With none, nothing is offered.
	Suggestion Style
	Apart      bool // it follows a blank line
}

// An Editor reads cells from one terminal.
type Editor struct {
	// Elsewhere, if set, has another program edit the cell, on the terminal as it was found.
	Elsewhere func(text string) (string, error)

	term    *Terminal
	lang    Language
	history *History
	keys    keyReader
	buf     *buffer
	screen  screen

	mu         sync.Mutex // is free only while a key is awaited, for Interject
	reading    bool
	unfinished unfinishedLine

	// The rest is the state of one ReadCell.
	prompt     Prompt
	menu       *menu
	recall     *recall
	search     *search
	lastKey    rune
	notice     string // shown until the next key
	autoIndent bool   // the cursor's line holds only the indent that the last key put there
}

// New returns an editor. It reads history, and leaves adding to it to the caller.
func New(term *Terminal, lang Language, history *History) *Editor {
	return &Editor{term: term, lang: lang, history: history, keys: keyReader{source: term}, buf: newBuffer()}
}

// ReadCell returns the next cell, io.EOF for Ctrl-D on an empty one, or ErrCancelled.
func (e *Editor) ReadCell(prompt Prompt) (string, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if prompt.Apart {
		e.term.FreshLine()
		e.term.write("\n")
	}
	if e.term.plain {
		return e.readPlain(prompt)
	}
	if err := e.term.makeRaw(); err != nil {
		return "", err
	}
	e.term.inquire()
	e.prompt, e.menu, e.recall, e.search, e.autoIndent = prompt, nil, nil, nil, false
	e.buf.set("", 0)
	e.reading = true
	err := e.edit()
	text := strings.TrimRight(e.buf.text(), " \t\n")
	e.leave(text)
	e.reading = false
	return text, err
}

// edit handles keys until the cell is finished. It is called with mu held.
func (e *Editor) edit() error {
	e.draw()
	for {
		e.mu.Unlock()
		k, err := e.keys.read()
		e.mu.Lock()
		if err != nil {
			return err
		}
		if k.code == keyAnswer {
			e.term.hear(k.text)
		} else if done, err := e.handle(k); done || err != nil {
			return err
		}
		if !k.more {
			e.draw()
		}
	}
}

// leave replaces the live view with text, whole and wrapped by the terminal so
// that it can be copied, and gives the terminal back.
func (e *Editor) leave(text string) {
	columns, _ := e.term.size()
	e.printAbove(nil, "")
	e.term.write(e.screen.finish(layOut(e.prompt, text, len(text), e.lang.Highlight(text), noWrap), columns))
	e.term.Restore()
	e.term.write("\n")
}

func (e *Editor) draw() {
	columns, rows := e.term.size()
	text := e.buf.text()
	rest := e.suggestion()
	spans := append(e.lang.Highlight(text), Span{len(text), len(text) + len(rest), e.prompt.Suggestion})
	f := layOut(e.prompt, text+rest, e.buf.cursor(), spans, columns)
	switch {
	case e.notice != "":
		f.footer = []row{plainRow(e.notice, "", columns)}
	case e.search != nil:
		f.footer = []row{plainRow(e.search.status(), "", columns)}
	case e.menu != nil:
		f.footer = e.menu.rows(columns, min(maxMenuRows, rows/2))
	}
	e.term.write(e.screen.draw(f, columns, rows))
}

// handle acts on one key, and reports whether it finished the cell.
func (e *Editor) handle(k key) (done bool, err error) {
	if e.lastKey == keyCtrlX && k.code == readline.CharLineEnd {
		k.code = keyF2
	}
	e.lastKey, e.notice = k.code, ""
	if e.acceptKey(k) || e.search != nil && e.searchKey(k) || e.menu != nil && e.menuKey(k) {
		return false, nil
	}
	autoIndent := e.autoIndent
	e.autoIndent = false

	switch k.code {
	case readline.CharEnter:
		return e.enter(k), nil
	case keyAltEnter:
		return true, nil
	case keyCtrlO:
		e.newLine()
	case readline.CharInterrupt:
		return false, ErrCancelled
	case readline.CharDelete:
		if e.buf.text() == "" {
			return false, io.EOF
		}
		e.buf.deleteForward()
	case readline.CharTab, keyPaste:
		if autoIndent && (k.more || k.code == keyPaste) {
			e.buf.replace(e.buf.lineStart(), e.buf.cursor(), "") // pasted lines bring their own indent
		}
		if k.code == keyPaste {
			e.buf.insert(k.text)
		} else if k.more || e.buf.inIndent() {
			e.buf.insert("\t")
		} else {
			e.complete()
		}
	case '}', ')', ']':
		if autoIndent {
			e.buf.dedent()
		}
		e.buf.insert(string(k.code))
	case readline.CharPrev:
		if !e.buf.moveUp() {
			e.browse(older)
		}
	case readline.CharNext:
		if !e.buf.moveDown() {
			e.browse(newer)
		}
	case keyPageUp:
		e.browse(older)
	case keyPageDown:
		e.browse(newer)
	case readline.CharBckSearch:
		e.startSearch()
	case readline.CharCtrlL:
		e.term.write(e.screen.clear())
	case readline.CharCtrlZ:
		e.leave(e.buf.text())
		e.term.suspend()
		return false, e.term.makeRaw()
	case keyF2:
		return false, e.editElsewhere()
	default:
		e.buf.edit(k.code)
	}
	return false, nil
}

func (e *Editor) editElsewhere() error {
	if e.Elsewhere == nil {
		return nil
	}
	e.printAbove(nil, "")
	e.term.Restore()
	if text, err := e.Elsewhere(e.buf.text()); err != nil {
		e.notice = "not edited: " + err.Error()
	} else {
		e.buf.set(text, len(text))
	}
	e.term.FreshLine()
	return e.term.makeRaw()
}

// enter finishes the cell if the cursor is on its last line and it needs no
// more, as IPython does. Otherwise it breaks the line.
func (e *Editor) enter(k key) (done bool) {
	if strings.TrimSpace(e.buf.below) == "" {
		if more, _ := e.lang.NeedsMore(strings.TrimRight(e.buf.text(), " \t")); !more {
			return true
		}
	}
	if k.more {
		e.buf.insert("\n")
	} else {
		e.newLine()
	}
	return false
}

func (e *Editor) newLine() {
	_, indent := e.lang.NeedsMore(e.buf.text()[:e.buf.cursor()])
	e.buf.insert("\n" + indent)
	e.autoIndent = indent != ""
}
