package kernel

import (
	"crypto/rand"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gox-notebook/gox/display"
	"github.com/gox-notebook/gox/internal/shell/bundle"
	"github.com/gox-notebook/gox/internal/shell/session"
	"github.com/gox-notebook/gox/internal/shell/stdio"
)

const (
	// batchInterval is how long printed text may wait for more.
	batchInterval = 20 * time.Millisecond

	// Jupyter's server drops a cell's output past 3,000 messages in 3 seconds.
	// A burst and then one message each messageCost stays below that.
	burstMessages = 1000
	messageCost   = time.Second / 600

	// maxHeldUpdates is how many displays can each have an update held back.
	maxHeldUpdates = 16
)

// output is the session's Frontend. It also publishes printed text, and keeps
// the two in order.
type output struct {
	iopub    *iopub
	captured *stdio.Output

	mu       sync.Mutex
	current  outputCell // what output is shown under
	shown    outputCell // the latest cell that was not silent
	running  bool
	pages    []string
	memory   object          // the running cell's memory line, or nil
	soFar    string          // the display id of the line that is shown while it runs, if any
	settled  bool            // a display could come now without splitting a line or setting off a clear
	last     bool            // nothing has followed soFar
	paidTill time.Time       // the messages so far, at messageCost each, last until then
	held     []bundle.Bundle // updates that came too fast: the latest for each display
	woken    chan struct{}   // closed, and replaced, to cut short every wait
}

type outputCell struct {
	header []byte
	count  int
}

func newOutput(iopub *iopub, captured *stdio.Output) *output {
	o := &output{iopub: iopub, captured: captured, woken: make(chan struct{})}
	go func() {
		// Meanwhile text gathers in the pipe, and a writer that fills it blocks.
		for captured.Wait() {
			time.Sleep(batchInterval)
			o.iopub.Wait(o.wakeups())
			o.mu.Lock()
			o.drain(false)
			o.mu.Unlock()
		}
	}()
	return o
}

func (o *output) wakeups() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.woken
}

// wake lets through whatever waits for slow clients, so that it can notice an interrupt.
func (o *output) wake() {
	o.mu.Lock()
	defer o.mu.Unlock()
	close(o.woken)
	o.woken = make(chan struct{})
}

// begin shows later output under a new cell.
func (o *output) begin(header []byte, count int, silent bool) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.drain(false)
	o.sendHeld()
	o.current, o.running, o.paidTill = outputCell{header, count}, true, time.Time{}
	o.settled = true
	if !silent {
		o.shown = o.current
	}
	return o.captured.Reopen()
}

// end publishes the last of a cell's output, its error and its memory line, and
// returns what it paged. Background output then goes to the latest visible cell.
func (o *output) end(failure *session.Error) (page string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.drain(true)
	o.sendHeld()
	page = strings.Join(o.pages, "\n")
	if failure != nil {
		o.sendText("stdout", page) // a failed cell's reply has no payload
		o.send("error", bundle.Error(failure))
	}
	o.sendMemoryLine()
	o.current, o.running, o.pages, o.memory = o.shown, false, nil, nil
	return page
}

// flush publishes all output so far.
func (o *output) flush() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.drain(false)
	o.sendHeld()
}

// Result implements session.Frontend.
func (o *output) Result(data display.Data) {
	b := bundle.Encode(data)
	content := b.Content()
	o.mu.Lock()
	content["execution_count"] = o.current.count
	o.mu.Unlock()
	o.show("execute_result", content, b.Problems)
}

// Display implements session.Frontend.
func (o *output) Display(data display.Data, update bool) {
	b := bundle.Encode(data)
	switch {
	case !update:
		o.show("display_data", b.DisplayContent(), b.Problems)
	case !o.hold(b):
		o.show("update_display_data", b.DisplayContent(), b.Problems)
	}
}

// ShowsMarkup implements output.RichSink.
func (*output) ShowsMarkup() {}

// ClearOutput implements session.Frontend.
func (o *output) ClearOutput(wait bool) { o.show("clear_output", object{"wait": wait}, "") }

// MemoryLine implements session.Frontend. The line waits for end, so that it
// follows the cell's error.
func (o *output) MemoryLine(data display.Data) {
	content := bundle.Encode(data).DisplayContent()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.memory = content
}

// watched is the output for a client that someone sits at. Others, such as nbclient, save
// every display, and get the same ones however long a cell takes.
type watched struct{ *output }

// MemorySoFar implements session.Watched.
func (o watched) MemorySoFar(data display.Data) {
	content := bundle.Encode(data).DisplayContent()
	o.mu.Lock()
	defer o.mu.Unlock()
	switch o.drain(false); {
	case o.debt() > 0:
	case o.soFar != "":
		o.replaceSoFar(content)
	case o.settled:
		o.soFar = rand.Text()
		content["transient"] = object{"display_id": o.soFar}
		o.send("display_data", content)
		o.last = true
	}
}

// Page implements session.Frontend.
func (o *output) Page(text string) {
	o.mu.Lock()
	running := o.running
	if running {
		o.pages = append(o.pages, text)
	}
	o.mu.Unlock()
	if !running {
		o.show("stream", object{"name": "stdout", "text": text}, "")
	}
}

// show publishes a message after all earlier output, once there is room for it.
func (o *output) show(kind string, content object, problems string) {
	o.mu.Lock()
	debt, woken := o.debt(), o.woken
	o.mu.Unlock()
	if debt > 0 {
		select {
		case <-woken:
		case <-time.After(debt):
		}
	}
	o.iopub.Wait(woken)

	o.mu.Lock()
	defer o.mu.Unlock()
	o.drain(false)
	o.sendHeld()
	o.sendText("stderr", problems)
	o.send(kind, content)
}

// hold keeps back an update that would have to wait, and reports whether it
// did. A loop that reports its progress then runs at full speed.
func (o *output) hold(b bundle.Bundle) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if i := slices.IndexFunc(o.held, func(h bundle.Bundle) bool { return h.DisplayID == b.DisplayID }); i >= 0 {
		o.held[i] = b
		return true
	}
	if o.debt() <= 0 && len(o.held) == 0 || len(o.held) == maxHeldUpdates {
		return false
	}
	if len(o.held) == 0 {
		woken := o.woken
		time.AfterFunc(2*batchInterval, func() {
			o.iopub.Wait(woken)
			o.flush()
		})
	}
	o.held = append(o.held, b)
	return true
}

// The methods below are called with mu held.

// debt is how long the next message should wait.
func (o *output) debt() time.Duration {
	if o.paidTill.IsZero() {
		return 0
	}
	return time.Until(o.paidTill) - burstMessages*messageCost
}

func (o *output) replaceSoFar(content object) {
	content["transient"] = object{"display_id": o.soFar}
	o.send("update_display_data", content)
}

// sendMemoryLine puts the line last. A display cannot be removed, so an earlier one is emptied.
func (o *output) sendMemoryLine() {
	switch {
	case o.soFar != "" && o.last && o.memory != nil:
		o.replaceSoFar(o.memory)
		o.memory = nil
	case o.soFar != "":
		o.replaceSoFar(object{"data": object{display.MIMETypeText: "", display.MIMETypeHTML: ""}, "metadata": object{}})
	}
	if o.soFar = ""; o.memory != nil {
		o.send("display_data", o.memory)
	}
}

func (o *output) drain(last bool) { o.captured.Drain(last, o.sendText) }

func (o *output) sendHeld() {
	for _, b := range o.held {
		o.sendText("stderr", b.Problems)
		o.send("update_display_data", b.DisplayContent())
	}
	o.held = nil
}

func (o *output) sendText(stream, text string) {
	if text != "" {
		o.send("stream", object{"name": stream, "text": text})
		o.settled = strings.HasSuffix(text, "\n")
	}
}

func (o *output) send(kind string, content object) {
	if now := time.Now(); o.paidTill.Before(now) {
		o.paidTill = now
	}
	o.paidTill = o.paidTill.Add(messageCost)
	if kind != "update_display_data" {
		o.last, o.settled = false, kind != "clear_output"
	}
	if kind == "clear_output" {
		o.soFar = ""
	}
	o.iopub.publish(o.current.header, kind, content)
}
