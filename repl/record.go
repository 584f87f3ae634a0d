package repl

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/shell/bundle"
	"github.com/gox-notebook/gox/internal/shell/notebook"
	"github.com/gox-notebook/gox/internal/shell/script"
	"github.com/gox-notebook/gox/internal/shell/session"
	"github.com/gox-notebook/gox/internal/shell/stdio"
)

// maxRecorded is how many bytes of output a written notebook may have. It leaves
// room for their JSON within what gox will read again.
var maxRecorded = script.MaxNotebookSize / 4

// draftPause is the least time between the drafts that a run saves, in case it is killed.
var draftPause = 10 * time.Second

// A recorder is the scriptFrontend of a run that writes a notebook. It gives
// each cell the outputs that Jupyter would have saved.
type recorder struct {
	file     *destination
	notebook *notebook.Notebook
	captured *stdio.Output
	finished chan struct{}
	drafting sync.WaitGroup

	mu       sync.Mutex
	cells    []*recordedCell // the last is running, or ran last
	memory   notebook.Output // the running cell's memory line, which follows its error
	size     int             // of all outputs, roughly
	overflow bool
	unsaved  bool // there is output that no draft has
}

type recordedCell struct {
	of           *notebook.Cell
	outputs      []*recordedOutput
	clearOnWrite bool
}

// A recordedOutput is either printed text or content.
type recordedOutput struct {
	stream    string
	text      strings.Builder
	content   notebook.Output
	displayID string
	size      int
}

// record takes over the standard streams until finish.
func record(nb *notebook.Notebook, path string) (*recorder, error) {
	file, err := newDestination(path)
	if err != nil {
		return nil, err
	}
	captured, err := stdio.CaptureOutput()
	if err != nil {
		return nil, err
	}
	r := &recorder{file: file, notebook: nb, captured: captured, finished: make(chan struct{})}
	go func() {
		for captured.Wait() {
			r.locked(func() {})
		}
	}()
	if file.rewritable() {
		r.drafting.Go(r.saveDrafts)
	}
	return r, nil
}

// saveDrafts takes a twentieth of the run's time at most.
func (r *recorder) saveDrafts() {
	for pause := draftPause; ; {
		select {
		case <-r.finished:
			return
		case <-time.After(pause):
		}
		start, unsaved := time.Now(), false
		r.locked(func() { unsaved, r.unsaved = r.unsaved, false })
		if unsaved {
			_ = r.file.write(r.content()) // finish reports a fault that lasts
			pause = max(draftPause, 20*time.Since(start))
		}
	}
}

// locked calls f after all that has been printed so far is recorded.
func (r *recorder) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.captured.Drain(false, r.addText)
	f()
}

func (r *recorder) begin(cell script.Cell) error {
	r.locked(func() { r.cells = append(r.cells, &recordedCell{of: cell.Of}) })
	return r.captured.Reopen()
}

func (r *recorder) end(failure *session.Error) (err error) {
	r.locked(func() {
		r.captured.Drain(true, r.addText)
		if failure != nil && failure.Status != 0 {
			r.add(&recordedOutput{content: typed("error", bundle.Error(failure))})
		}
		if r.memory != nil {
			r.add(&recordedOutput{content: r.memory})
			r.memory = nil
		}
		if r.overflow {
			err = fmt.Errorf("the outputs exceed the limit of %d MiB for a notebook; %s has the first of them", maxRecorded>>20, r.file.asked)
		}
	})
	return err
}

// finish writes the notebook for the last time.
func (r *recorder) finish() error {
	close(r.finished)
	r.drafting.Wait()
	r.captured.Close()
	return r.file.writeLast(r.content())
}

// content is the notebook as it stands. Cells that have not been reached have no
// outputs, so that an earlier run's cannot pass for this one's. Those that every
// run skips keep theirs, as in nbclient.
func (r *recorder) content() []byte {
	r.locked(func() {
		for _, c := range r.notebook.Cells {
			if c.Type == notebook.Code && !c.HasTag("skip-execution") {
				c.SetOutputs(0, nil)
			}
		}
		for i, c := range r.cells {
			outputs := make([]notebook.Output, len(c.outputs))
			for j, o := range c.outputs {
				if outputs[j] = o.content; o.content == nil {
					outputs[j] = typed("stream", notebook.Output{"name": o.stream, "text": o.text.String()})
				}
			}
			c.of.SetOutputs(i+1, outputs)
		}
	})
	r.notebook.DescribeKernel()
	return r.notebook.JSON()
}

func (r *recorder) Result(data display.Data) {
	b := bundle.Encode(data)
	r.locked(func() {
		r.addText("stderr", b.Problems)
		content := typed("execute_result", b.Content())
		content["execution_count"] = len(r.cells)
		r.add(&recordedOutput{content: content})
	})
}

func (r *recorder) Display(data display.Data, update bool) {
	b := bundle.Encode(data)
	content := typed("display_data", b.Content())
	r.locked(func() {
		r.addText("stderr", b.Problems)
		if b.DisplayID != "" {
			r.replace(b.DisplayID, content)
		}
		if !update {
			r.add(&recordedOutput{content: content, displayID: b.DisplayID})
		}
	})
}

// ShowsMarkup implements output.RichSink.
func (*recorder) ShowsMarkup() {}

func (r *recorder) ClearOutput(wait bool) {
	r.locked(func() {
		if c := r.cells[len(r.cells)-1]; wait {
			c.clearOnWrite = true
		} else {
			r.clear(c)
		}
	})
}

// Page keeps help as printed text, since a file has no pager.
func (r *recorder) Page(text string) { r.locked(func() { r.addText("stdout", endLine(text)) }) }

func (r *recorder) MemoryLine(data display.Data) {
	r.locked(func() { r.memory = typed("display_data", bundle.Encode(data).Content()) })
}

func typed(kind string, content notebook.Output) notebook.Output {
	content["output_type"] = kind
	return content
}

// The methods below are called with mu held.

// writable returns the cell that takes size more bytes of output, or nil.
func (r *recorder) writable(size int) *recordedCell {
	if len(r.cells) == 0 {
		return nil
	}
	c := r.cells[len(r.cells)-1]
	if c.clearOnWrite {
		r.clear(c)
	}
	if r.overflow = r.overflow || r.size+size > maxRecorded; r.overflow {
		return nil
	}
	r.size, r.unsaved = r.size+size, true
	return c
}

func (r *recorder) add(o *recordedOutput) {
	o.size = len(notebook.Encode(o.content))
	if c := r.writable(o.size); c != nil {
		c.outputs = append(c.outputs, o)
	}
}

func (r *recorder) addText(stream, text string) {
	if text == "" {
		return
	}
	c := r.writable(len(text))
	if c == nil {
		return
	}
	if len(c.outputs) == 0 || c.outputs[len(c.outputs)-1].stream != stream {
		c.outputs = append(c.outputs, &recordedOutput{stream: stream})
	}
	last := c.outputs[len(c.outputs)-1]
	last.text.WriteString(text)
	last.size += len(text)
}

// replace updates every display that has the id, in any cell.
func (r *recorder) replace(id string, content notebook.Output) {
	size := len(notebook.Encode(content))
	for _, c := range r.cells {
		for _, o := range c.outputs {
			if o.displayID == id {
				r.size += size - o.size
				o.content, o.size, r.unsaved = content, size, true
			}
		}
	}
}

func (r *recorder) clear(c *recordedCell) {
	r.size -= lists.Sum(c.outputs, func(o *recordedOutput) int { return o.size })
	c.outputs, c.clearOnWrite = nil, false
}
