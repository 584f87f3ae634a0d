package memory

import (
	"encoding/binary"
	"fmt"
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
	s := snapshot{Inspector: in, holders: in.holderNames(devices), lines: map[callctx.Site]string{}}
	histories := make([][]pool.Event, len(devices))
	s.pickle = pickle{0x80, 2} // the protocol
	s.dict(func() {
		s.list("segments", func() {
			for i, device := range devices {
				var segments []pool.Segment
				segments, histories[i] = device.Layout()
				for _, segment := range segments {
					s.dict(func() { s.segment(i, segment) })
				}
			}
		})
		s.list("device_traces", func() {
			for _, events := range histories {
				s.list("", func() { s.trace(events) })
			}
		})
	})
	return append(s.pickle, '.')
}

type snapshot struct {
	*Inspector
	pickle
	holders map[uint64]string
	lines   map[callctx.Site]string
}

func (s *snapshot) segment(device int, segment pool.Segment) {
	var total, allocated, requested int64
	s.list("blocks", func() {
		for _, b := range segment.Blocks {
			state := "inactive"
			if total += b.Size; b.Buffer.ID != 0 {
				state, allocated, requested = "active_allocated", allocated+b.Size, requested+b.Buffer.Bytes
			}
			s.dict(func() {
				s.number("address", int64(b.Address))
				s.number("size", b.Size)
				s.number("requested_size", b.Buffer.Bytes)
				s.text("state", state)
				s.frames(b.Buffer.Site, s.holders[b.Buffer.ID])
			})
		}
	})
	s.number("device", int64(device))
	s.number("address", int64(segment.Blocks[0].Address))
	s.number("total_size", total)
	s.number("allocated_size", allocated)
	s.number("active_size", allocated)
	s.number("requested_size", requested)
	s.number("stream", 0)
	s.text("segment_type", map[bool]string{true: "small", false: "large"}[segment.Small])
	s.frames(callctx.Site{}, "")
}

func (s *snapshot) trace(events []pool.Event) {
	for _, e := range events {
		for _, action := range actions[e.Action] {
			s.dict(func() {
				s.text("action", action)
				if e.Action == pool.OutOfMemory {
					s.number("device_free", e.Room)
				} else {
					s.number("addr", int64(e.Address))
				}
				s.number("size", e.Size)
				s.number("stream", 0)
				s.frames(e.Site, "")
			})
		}
	}
}

// frames puts the holder outermost, so that a flame graph groups by variable.
func (s *snapshot) frames(site callctx.Site, holder string) {
	frame := func(file string, line int, name string) {
		s.dict(func() {
			s.text("filename", file)
			s.number("line", int64(line))
			s.text("name", name)
		})
	}
	s.list("frames", func() {
		if site.Cell != 0 {
			if _, known := s.lines[site]; !known {
				s.lines[site] = strings.ReplaceAll(s.lineAt(site), ";", ",") // which would end a frame in a flame graph
			}
			frame(fmt.Sprint("cell ", site.Cell), site.Line, s.lines[site])
		}
		if holder != "" {
			frame("variable", 0, holder)
		}
	})
}

// A pickle is Python's serial form. It is only ever given plain data, so loading
// it runs no code. A key that is empty makes an element of a list.
type pickle []byte

func (p *pickle) string(text string) {
	text = strings.ToValidUTF8(text, "\ufffd")
	*p = append(binary.LittleEndian.AppendUint32(append(*p, 'X'), uint32(len(text))), text...)
}

func (p *pickle) text(key, value string) {
	p.string(key)
	p.string(value)
}

func (p *pickle) number(key string, value int64) {
	p.string(key)
	*p = binary.LittleEndian.AppendUint64(append(*p, 0x8a, 8), uint64(value))
}

func (p *pickle) list(key string, elements func()) {
	if key != "" {
		p.string(key)
	}
	*p = append(*p, ']', '(')
	elements()
	*p = append(*p, 'e')
}

func (p *pickle) dict(items func()) {
	*p = append(*p, '}', '(')
	items()
	*p = append(*p, 'u')
}
