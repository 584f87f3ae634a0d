package output

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// TextOf returns a bundle's text form. A library's own bundle may have none,
// and then its types are named.
func TextOf(data Data) string {
	switch text := data.Data[Plain].(type) {
	case string:
		return text
	case []byte:
		return string(text)
	}
	return "<" + strings.Join(slices.Sorted(maps.Keys(data.Data)), ", ") + ">"
}

// maxHeld is how many displays can be held back. Past that the oldest is printed.
const maxHeld = 100

// A printer is the sink outside a session.
type printer struct {
	mu    sync.Mutex
	holds int
	held  []frame
}

type frame struct{ id, text string }

var plain printer

func (*printer) ClearOutput(bool) {}

// Display cannot know which update is the last unless it says so, as a Live's does, or a Hold ends.
func (p *printer) Display(data Data, _ bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	id, _ := data.Transient[ID].(string)
	final, says := data.Transient[Final].(bool)
	i := slices.IndexFunc(p.held, func(f frame) bool { return f.id == id })
	switch holds := id != "" && p.holds > 0 && !final; {
	case holds && i >= 0:
		p.held[i].text = TextOf(data)
	case holds:
		p.held = append(p.held, frame{id, TextOf(data)})
		p.printHeld(len(p.held) - maxHeld)
	case final || !says:
		if i >= 0 {
			p.held = slices.Delete(p.held, i, i+1)
		}
		printLine(TextOf(data))
	}
}

func (p *printer) printHeld(count int) {
	for ; count > 0; count-- {
		printLine(p.held[0].text)
		p.held = p.held[1:]
	}
}

func printLine(text string) { fmt.Println(strings.TrimSuffix(text, "\n")) }

// Hold holds back the displays that change outside a session, until they settle.
func Hold() (release func()) {
	add := func(n int) {
		plain.mu.Lock()
		defer plain.mu.Unlock()
		plain.holds += n
	}
	add(1)
	return sync.OnceFunc(func() {
		Settle()
		add(-1)
	})
}

// Settle prints the last state of each display that is held back.
func Settle() {
	if Current() != &plain {
		return
	}
	Flush()
	plain.mu.Lock()
	defer plain.mu.Unlock()
	plain.printHeld(len(plain.held))
}
