package editor

import (
	"fmt"
	"image"
	"slices"
	"strings"
)

// Abilities are what the terminal has said of itself.
type Abilities struct {
	Name  string // with its version
	Sixel bool
	Cell  image.Point // a character's size in pixels, if known
}

// inquiry asks for the name, a character's size and the device's attributes. A terminal
// ignores what it does not know, and its answers come in among the keys, so nothing waits.
const inquiry = "\x1b[>q\x1b[16t\x1b[c"

// Abilities may be called from any goroutine.
func (t *Terminal) Abilities() Abilities {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.abilities
}

// inquire asks once, at a prompt that nobody has typed ahead of. An answer that came
// while a cell ran would be that cell's input.
func (t *Terminal) inquire() {
	if !t.asked && !t.ready(0) {
		t.asked = true
		t.write(inquiry)
	}
}

// hear takes an answer, without its Esc.
func (t *Terminal) hear(answer string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if name, ok := strings.CutPrefix(answer, "P>|"); ok {
		t.abilities.Name = name
	} else if attributes, ok := strings.CutPrefix(answer, "[?"); ok {
		t.abilities.Sixel = slices.Contains(strings.Split(strings.TrimSuffix(attributes, "c"), ";")[1:], "4")
	} else {
		_, _ = fmt.Sscanf(answer, "[6;%d;%dt", &t.abilities.Cell.Y, &t.abilities.Cell.X) // else it stays unknown
	}
}
