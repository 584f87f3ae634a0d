package repl

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/internal/show/output"
	"github.com/gox-notebook/gox/repl/internal/editor"
)

// maxLive is how many displays can be changing at once. Past that the oldest settles.
const maxLive = 100

// liveDisplays are those that have an id, and so may change. While a cell runs they
// are drawn in a terminal's footer. Each is printed only once it has settled: when
// it is final, or when the cell has its result or ends.
type liveDisplays struct {
	print   func(text string)
	picture func(display.Data) string // or "", for the text form
	footer  *editor.Footer            // nil unless output goes to a terminal
	// If not 0, one of a single line, such as a bar, is also printed this often while it changes.
	period time.Duration

	mu      sync.Mutex
	running bool
	frames  []frame
	memory  string // the running cell's memory line, which is never printed
}

type frame struct {
	id, text string
	data     display.Data
	since    time.Time // when it came, or was last printed
}

// Display implements session.Frontend.
func (l *liveDisplays) Display(data display.Data, _ bool) {
	id, _ := data.Transient[output.ID].(string)
	if id == "" {
		l.print(cmp.Or(l.picture(data), output.TextOf(data)))
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.frames, func(f frame) bool { return f.id == id })
	if i < 0 {
		i, l.frames = len(l.frames), append(l.frames, frame{id: id, since: time.Now()})
	}
	l.frames[i].text, l.frames[i].data = output.TextOf(data), data
	switch final, _ := data.Transient[output.Final].(bool); {
	case final && l.running:
		l.settleRange(i, i+1)
	case len(l.frames) > maxLive:
		l.settleRange(0, 1)
	case l.period > 0 && time.Since(l.frames[i].since) >= l.period && !strings.Contains(strings.TrimSpace(l.frames[i].text), "\n"):
		l.frames[i].since = time.Now()
		l.print(l.frames[i].text)
	default:
		l.draw()
	}
}

// Redraws answers output.Redraws.
func (l *liveDisplays) Redraws() bool { return l.footer != nil }

func (l *liveDisplays) showMemory(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.memory = text
	l.draw()
}

func (l *liveDisplays) begin() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.running = true
}

// end settles them, and keeps the footer away until the next cell begins.
func (l *liveDisplays) end() {
	l.mu.Lock()
	l.running, l.memory = false, ""
	l.mu.Unlock()
	l.settle()
}

func (l *liveDisplays) settle() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.settleRange(0, len(l.frames))
}

func (l *liveDisplays) settleRange(from, to int) {
	settled := slices.Clone(l.frames[from:to])
	l.frames = slices.Delete(l.frames, from, to)
	l.draw()
	for _, f := range settled {
		l.print(cmp.Or(l.picture(f.data), f.text))
	}
}

func (l *liveDisplays) draw() {
	var lines []string
	for i := 0; l.running && l.footer != nil && i < len(l.frames); i++ {
		lines = append(lines, strings.Split(strings.TrimSuffix(l.frames[i].text, "\n"), "\n")...)
	}
	if l.running && l.memory != "" {
		lines = append(lines, strings.Split(l.memory, "\n")...)
	}
	l.footer.Show(lines)
}
