// Package output routes rich output to the front end of the latest cell.
//
// Invariant: outside a session there is still a sink, which prints the text form.
package output

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

// Data is display.Data.
type Data = struct{ Data, Metadata, Transient map[string]any }

// Plain is the MIME type of the text form.
const Plain = "text/plain"

// The keys of a bundle's Transient.
const (
	ID = "display_id"
	// Final, if present, says whether no more updates are expected.
	Final = "final"
)

// Text returns a bundle that has only a text form.
func Text(text string) Data { return Data{Data: map[string]any{Plain: text}} }

// A Sink shows bundles.
type Sink interface {
	Display(data Data, update bool)
	ClearOutput(wait bool)
}

// A RichSink is a Sink that shows more than the text form.
type RichSink interface {
	Sink
	ShowsMarkup()
}

// Rich reports whether the sink in use shows more than the text form.
func Rich() bool {
	_, rich := Current().(RichSink)
	return rich
}

// Redraws reports whether the sink in use shows a Live while it changes.
func Redraws() bool {
	terminal, ok := Current().(interface{ Redraws() bool })
	return Rich() || ok && terminal.Redraws()
}

// Print shows a report: as a bundle in a notebook, and elsewhere as printed text.
func Print(data Data) {
	if Rich() || callctx.Dry() != nil {
		Current().Display(data, false)
	} else {
		fmt.Println(data.Data[Plain])
	}
}

// A route is where output goes, and since when.
type route struct {
	sink  Sink
	since time.Time
}

var (
	current atomic.Pointer[route]
	placed  sync.Map     // the display ids that have a place in the cell's output
	erasing sync.RWMutex // keeps placed true to the output while that is cleared
)

func init() { current.Store(&route{sink: &plain}) }

// Use makes s the sink of the whole process.
func Use(s Sink) {
	current.Store(&route{s, time.Now()})
	placed.Clear()
	unfinished.take()
}

// Since returns the time of the latest Use, which is when the latest cell began.
func Since() time.Time { return current.Load().since }

// Update shows a bundle in place of those with its display id. If the cell's output
// has none, it is added there too, and Update reports that.
func Update(data Data) (added bool) {
	if callctx.Dry() != nil {
		return false
	}
	erasing.RLock()
	defer erasing.RUnlock()
	_, update := placed.Swap(data.Transient[ID], true)
	Current().Display(data, update)
	return !update
}

// Clear erases the cell's output. Each Live that is still changing comes back.
func Clear(wait bool) {
	if callctx.Dry() != nil {
		return
	}
	erasing.Lock()
	Current().ClearOutput(wait)
	placed.Clear()
	erased := unfinished.take()
	erasing.Unlock()
	for _, l := range erased {
		l.restore()
	}
}

// Current returns the sink in use.
func Current() Sink {
	if callctx.Dry() != nil {
		return nowhere{}
	}
	return current.Load().sink
}

// nowhere is the sink of a dry run.
type nowhere struct{}

func (nowhere) ClearOutput(bool)   {}
func (nowhere) Display(Data, bool) {}
