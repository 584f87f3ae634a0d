package pool

import (
	"fmt"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"
	"weak"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/device/job"
)

// A DeviceError reports a device that does not exist or a setting it cannot take.
type DeviceError struct{ message string }

func (e *DeviceError) Error() string { return e.message }

func deviceErrorf(format string, args ...any) error {
	return &DeviceError{fmt.Sprintf(format, args...)}
}

// OutOfMemoryError has the fields of storage.OutOfMemoryError, which documents
// them. It is converted to that type before a user sees it.
type OutOfMemoryError struct {
	Device      string
	Op          string
	Shape       []int
	Requested   int64
	Live        int64
	Cached      int64
	Limit       int64
	LargestFree int64
	Pool        int64
	Used        int64
	Total       int64
	Capped      bool
	Layer       string
	AfterLayer  bool
	Holders     []Holder
	Advice      string
}

// Holder is storage.Holder, which documents it.
type Holder = struct {
	Name   string
	Bytes  int64
	Detail string
}

// An Explainer fills in an error's Holders and Advice. It is called on the
// goroutine that failed, which holds none of this package's locks.
type Explainer func(err *OutOfMemoryError, site callctx.Site)

var explainer atomic.Pointer[Explainer]

// Lend has e explain every failure until the function returned is called, or
// until Lend is called again.
func Lend(e Explainer) (withdraw func()) {
	explainer.Store(&e)
	return func() { explainer.CompareAndSwap(&e, nil) }
}

func explained(err *OutOfMemoryError, site callctx.Site) *OutOfMemoryError {
	if e := explainer.Load(); e != nil && callctx.Dry() == nil {
		(*e)(err, site)
	}
	return err
}

// outOfMemory describes a failed request. d is locked.
func (d *Device) outOfMemory(size int64) *OutOfMemoryError {
	if d.model != nil {
		d.model.refused()
	}
	system := d.source.figures()
	s := d.statsLocked(system)
	available := s.Pool + system.room
	err := &OutOfMemoryError{
		Device: d.name, Requested: size, Live: s.Live, Cached: s.Cached, LargestFree: s.LargestFree,
		Pool: s.Pool, Used: s.Used, Total: s.Total,
		Limit: min(s.Limit, available), Capped: d.limit > 0 && d.limit != d.share && d.limit <= available,
	}
	if d.gpu != nil {
		driverRows.Store(weak.Make(err), d.restLocked().Row(s.Pool, s.Used, s.Total))
		runtime.AddCleanup(err, driverRows.Delete, any(weak.Make(err)))
	}
	return err
}

// driverRows has the line of each GPU's error that says who held the card, by a weak pointer to the
// error. That can have no private field, since it converts to a type of another package.
var driverRows sync.Map

// OnGPU reports whether the device is one.
func (e *OutOfMemoryError) OnGPU() bool { return strings.HasPrefix(e.Device, "gpu:") }

func (e *OutOfMemoryError) Error() string {
	var text strings.Builder
	fmt.Fprintf(&text, "out of memory on %s%s: ", job.Prefix(", "), e.Device)
	if e.Op != "" {
		text.WriteString(e.Op + " ")
	}
	if e.Requested > 0 {
		text.WriteString("asked for " + FormatBytes(e.Requested))
	} else {
		text.WriteString("needs more than the driver has left")
	}
	if e.Shape != nil {
		fmt.Fprintf(&text, " for shape %v", e.Shape)
	}
	if e.AfterLayer {
		text.WriteString(", after layer " + e.Layer)
	} else if e.Layer != "" {
		text.WriteString(", in layer " + e.Layer)
	}
	origin := "all that the system can give"
	if e.Capped {
		origin = "as set"
	} else if job.Current() != nil {
		origin += " this rank"
	}
	fmt.Fprintf(&text, "; live %s, cached %s, largest free block %s, limit %s (%s)",
		FormatBytes(e.Live), FormatBytes(e.Cached), FormatBytes(e.LargestFree), FormatBytes(e.Limit), origin)
	if row, ok := driverRows.Load(weak.Make(e)); ok {
		text.WriteString("\n" + row.(string))
	}
	width := 0
	for i, h := range e.Holders {
		if width = max(width, utf8.RuneCountInString(h.Name)); i == 0 {
			text.WriteString("\nheld by:")
		}
	}
	for _, h := range e.Holders {
		text.WriteString(strings.TrimRight(fmt.Sprintf("\n  %-*s  %8s  %s", width, h.Name, FormatBytes(h.Bytes), h.Detail), " "))
	}
	if e.Advice != "" {
		text.WriteString("\nnext step: " + e.Advice)
	}
	return text.String()
}
