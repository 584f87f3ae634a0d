package repl

import (
	"os"
	"sync"
	"time"

	"github.com/gox-notebook/gox/internal/shell/stdio"
	"github.com/gox-notebook/gox/repl/internal/editor"
)

// redrawPause gathers a flood of background output into few drawings of the input.
const redrawPause = 10 * time.Millisecond

// A background takes what goroutines print while the user types, and has the
// editor put it above the input. A nil one leaves the streams alone.
type background struct {
	output *stdio.Output
	editor *editor.Editor
	screen map[string]*os.File // by the streams' names
	mu     sync.Mutex
}

func watchBackground(e *editor.Editor, screen map[string]*os.File) (*background, error) {
	output, err := stdio.NewOutput()
	if err != nil {
		return nil, err
	}
	b := &background{output: output, editor: e, screen: screen}
	go func() {
		for output.Wait() {
			b.drain()
			time.Sleep(redrawPause)
		}
	}()
	return b, nil
}

func (b *background) drain() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.output.Drain(false, func(stream, text string) {
		if to := b.screen[stream]; editor.IsTerminal(to) {
			b.editor.Interject(to, text)
		} else {
			_, _ = to.WriteString(text) // its writer has gone on
		}
	})
}

// divert lasts until the function that it returns is called. Cells have the terminal itself.
func (b *background) divert() (stop func()) {
	if b == nil || b.output.Divert() != nil {
		return func() {}
	}
	return func() {
		b.drain() // first, so that little can be overtaken by what is printed next
		b.output.Restore()
		b.drain()
	}
}
