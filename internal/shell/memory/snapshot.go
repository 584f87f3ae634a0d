package memory

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"strings"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/device/pool"
)

var actions = map[pool.Action][]string{
	pool.Allocated: {"alloc"}, pool.Freed: {"free_requested", "free_completed"},
	pool.SegmentTaken: {"segment_alloc"}, pool.SegmentGiven: {"segment_free"}, pool.OutOfMemory: {"oom"},
}

// Snapshot sweeps, then returns the pools and their latest events in the form of
// torch.cuda.memory._dump_snapshot. Devices are numbered in the order of %mem.
func (in *Inspector) Snapshot() []byte {
	pool.Collect()
	devices := pool.Devices()
	s := snapshot{in, in.holderNames(devices), map[callctx.Site]dict{}}
	var segments, traces []any
	for i, device := range devices {
		layout, events := device.Layout()
		for _, segment := range layout {
			segments = append(segments, s.segment(i, segment))
		}
		traces = append(traces, s.trace(events))
	}
	return append(appendPickle([]byte{0x80, 2}, dict{"segments", segments, "device_traces", traces}), '.') // protocol 2
}

type snapshot struct {
	*Inspector
	holders map[uint64]string
	lines   map[callctx.Site]dict
}

func (s snapshot) segment(device int, segment pool.Segment) dict {
	var total, allocated, requested int64
	var blocks []any
	for _, b := range segment.Blocks {
		state := "inactive"
		if total += b.Size; b.Buffer.ID != 0 {
			state, allocated, requested = "active_allocated", allocated+b.Size, requested+b.Buffer.Bytes
		}
		blocks = append(blocks, dict{"address", int64(b.Address), "size", b.Size, "requested_size", b.Buffer.Bytes,
			"state", state, "frames", s.frames(b.Buffer.Site, s.holders[b.Buffer.ID])})
	}
	return dict{
		"blocks", blocks, "device", device, "address", int64(segment.Blocks[0].Address),
		"total_size", total, "allocated_size", allocated, "active_size", allocated, "requested_size", requested,
		"stream", 0, "segment_type", map[bool]string{true: "small", false: "large"}[segment.Small], "frames", []any{},
	}
}

func (s snapshot) trace(events []pool.Event) (entries []any) {
	for _, e := range events {
		key, value := "addr", int64(e.Address)
		if e.Action == pool.OutOfMemory {
			key, value = "device_free", e.Room
		}
		for _, action := range actions[e.Action] {
			entries = append(entries, dict{"action", action, key, value, "size", e.Size, "stream", 0, "frames", s.frames(e.Site, "")})
		}
	}
	return entries
}

// frames puts the holder outermost, so that a flame graph groups by variable.
func (s snapshot) frames(site callctx.Site, holder string) (frames []any) {
	if site.Cell != 0 {
		if s.lines[site] == nil {
			code := strings.ReplaceAll(s.lineAt(site), ";", ",") // which would end a frame in a flame graph
			s.lines[site] = dict{"filename", fmt.Sprint("cell ", site.Cell), "line", site.Line, "name", code}
		}
		frames = append(frames, s.lines[site])
	}
	if holder != "" {
		frames = append(frames, dict{"filename", "variable", "line", 0, "name", holder})
	}
	return frames
}

// A dict has each key followed by its value.
type dict []any

// appendPickle writes Python's serial form. It takes only plain data, so loading
// that runs no code.
func appendPickle(p []byte, value any) []byte {
	items := func(start byte, items []any, end byte) []byte {
		p = append(p, start, '(')
		for _, item := range items {
			p = appendPickle(p, item)
		}
		return append(p, end)
	}
	switch value := value.(type) {
	case dict:
		return items('}', value, 'u')
	case []any:
		return items(']', value, 'e')
	case string:
		value = strings.ToValidUTF8(value, "\ufffd")
		return append(binary.LittleEndian.AppendUint32(append(p, 'X'), uint32(len(value))), value...)
	}
	return binary.LittleEndian.AppendUint64(append(p, 0x8a, 8), uint64(reflect.ValueOf(value).Int()))
}
