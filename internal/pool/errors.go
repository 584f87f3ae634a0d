package pool

import (
	"fmt"
	"strings"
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
	Capped      bool
}

// outOfMemory describes a failed request. d is locked.
func (d *Device) outOfMemory(size int64) *OutOfMemoryError {
	system := d.source.figures()
	s := d.statsLocked(system)
	available := s.Pool + system.room
	return &OutOfMemoryError{
		Device: d.name, Requested: size, Live: s.Live, Cached: s.Cached, LargestFree: s.LargestFree,
		Limit: min(s.Limit, available), Capped: d.limit > 0 && d.limit <= available,
	}
}

func (e *OutOfMemoryError) Error() string {
	var text strings.Builder
	fmt.Fprintf(&text, "out of memory on %s: ", e.Device)
	if e.Op != "" {
		text.WriteString(e.Op + " ")
	}
	text.WriteString("asked for " + FormatBytes(e.Requested))
	if e.Shape != nil {
		fmt.Fprintf(&text, " for shape %v", e.Shape)
	}
	origin := "all that the system can give"
	if e.Capped {
		origin = "as set"
	}
	fmt.Fprintf(&text, "; live %s, cached %s, largest free block %s, limit %s (%s)",
		FormatBytes(e.Live), FormatBytes(e.Cached), FormatBytes(e.LargestFree), FormatBytes(e.Limit), origin)
	return text.String()
}
