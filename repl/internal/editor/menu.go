package editor

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/chzyer/readline"
)

const (
	maxMenuRows         = 10
	selectedStyle Style = "7" // reverse video, which is not a colour
)

// A menu lists completions beneath the text.
type menu struct {
	choices  []Choice
	start    int    // where in the text they go; they end at the cursor
	typed    string // what stood there before one was selected
	selected int    // or -1
}

// complete inserts what all completions share and, given several, opens the menu.
func (e *Editor) complete() {
	text := e.buf.text()
	choices, start, end := e.lang.Complete(text, e.buf.cursor())
	if len(choices) == 0 {
		return
	}
	shared := choices[0].Text
	for _, choice := range choices[1:] {
		for !strings.HasPrefix(choice.Text, shared) {
			_, size := utf8.DecodeLastRuneInString(shared)
			shared = shared[:len(shared)-size]
		}
	}
	if len(choices) > 1 && len(shared) < end-start {
		shared = text[start:end]
	}
	e.buf.replace(start, end, shared)
	if len(choices) > 1 {
		e.menu = &menu{choices: choices, start: start, typed: shared, selected: -1}
	}
}

// menuKey reports whether the menu used the key. One that it has no use for closes it.
func (e *Editor) menuKey(k key) bool {
	m := e.menu
	switch k.code {
	case readline.CharTab, readline.CharNext:
		m.selected = (m.selected + 1) % len(m.choices)
	case keyShiftTab, readline.CharPrev:
		m.selected = (max(m.selected, 0) + len(m.choices) - 1) % len(m.choices)
	case keyEscape, readline.CharBell:
		e.buf.replace(m.start, e.buf.cursor(), m.typed)
		e.menu = nil
		return true
	default:
		e.menu = nil
		return k.code == readline.CharEnter && m.selected >= 0
	}
	e.buf.replace(m.start, e.buf.cursor(), m.choices[m.selected].Text)
	return true
}

// rows shows the page of choices that holds the selected one, then a status line.
func (m *menu) rows(columns, height int) []row {
	cell := 0
	for _, choice := range m.choices {
		cell = max(cell, textWidth(choice.Text)+2)
	}
	perRow := max(1, (columns-1)/cell)
	perPage := perRow * max(1, height-1)
	first := max(m.selected, 0) / perPage * perPage
	last := min(first+perPage, len(m.choices))

	var rows []row
	for i := first; i < last; i++ {
		if i%perRow == 0 {
			rows = append(rows, row{})
		}
		r := &rows[len(rows)-1]
		r.addClipped(strings.Repeat(" ", i%perRow*cell-r.width), "", columns)
		style := Style("")
		if i == m.selected {
			style = selectedStyle
		}
		r.addClipped(m.choices[i].Text, style, columns)
	}
	status := ""
	if len(m.choices) > perPage {
		status = fmt.Sprintf("(%d-%d of %d) ", first+1, last, len(m.choices))
	}
	if m.selected >= 0 {
		status += m.choices[m.selected].Detail
	}
	if status != "" {
		rows = append(rows, plainRow(status, "", columns))
	}
	return rows
}
