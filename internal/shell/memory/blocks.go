package memory

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/show/output"
	"github.com/gox-notebook/gox/internal/show/render/markup"
)

const (
	mostSegments = 12
	// finestShare is the least part of a segment that is drawn by itself.
	finestShare = 80
)

// A strip is one row of a map: a segment, or all those that have no row of their own.
type strip struct {
	blocks []pool.Block
	bytes  int64
	merged int // how many segments, if not one
}

// Map sweeps, then draws each pool's segments, the largest first, block by block.
func (in *Inspector) Map() output.Data {
	pool.Collect()
	devices := pool.Devices()
	holders := in.holderNames(devices)
	var lines []string
	var body markup.HTML
	for _, device := range devices {
		segments, _ := device.Layout()
		stats := device.Stats()
		facts := fmt.Sprintf("%s · pool %s in %s · largest free block %s",
			device.PoolType(), size(stats.Pool), textfmt.Plural(len(segments), "segment"), size(stats.LargestFree))
		lines = append(lines, fmt.Sprintf("%v  %s", device, facts))
		body += markup.Format(`<div><b>%s</b> <span style="opacity:0.7">%s</span></div>`, device, facts)
		for _, s := range stripsOf(segments) {
			parts, label := s.parts(holders), size(s.bytes)
			note := s.holders(holders)
			if s.merged > 0 {
				label, note = fmt.Sprintf("%s in %d more", label, s.merged), join(textfmt.Plural(s.merged, "more segment"), note)
			}
			lines = append(lines, strings.TrimRight(fmt.Sprintf("  %8s %s %s", size(s.bytes), markup.TextBar(parts, s.bytes, textBarWidth-12), note), " "))
			body += Labelled(markup.Bar(parts, s.bytes, 16), label)
		}
		if legend := poolParts(stats.Live, stats.Slack, stats.Cached); len(segments) > 0 {
			lines, body = append(lines, "  "+markup.TextLegend(legend)), body+markup.Legend(legend)
		}
	}
	return markup.Bundle(strings.Join(lines, "\n"), body)
}

// holderNames gives the variable that each buffer is counted under, if any.
func (in *Inspector) holderNames(devices []*pool.Device) map[uint64]string {
	names := map[uint64]string{}
	all, _ := in.inventories(devices...)
	for _, d := range all {
		for _, b := range d.buffers {
			if len(b.uses) > 0 {
				names[b.ID] = b.uses[0].variable
			}
		}
	}
	return names
}

func stripsOf(segments []pool.Segment) []strip {
	strips := lists.Map(segments, func(s pool.Segment) strip {
		return strip{blocks: s.Blocks, bytes: lists.Sum(s.Blocks, func(b pool.Block) int64 { return b.Size })}
	})
	slices.SortStableFunc(strips, func(a, b strip) int { return cmp.Compare(b.bytes, a.bytes) })
	if len(strips) <= mostSegments+1 {
		return strips
	}
	rest := strip{merged: len(strips) - mostSegments}
	for _, s := range strips[mostSegments:] {
		rest.blocks, rest.bytes = append(rest.blocks, s.blocks...), rest.bytes+s.bytes
	}
	return append(strips[:mostSegments], rest)
}

// parts draws neighbours that are too small to see as one, with their sums.
func (s strip) parts(holders map[uint64]string) (parts []markup.Part) {
	least, drawn := s.bytes/finestShare, 0
	for blocks := s.blocks; len(blocks) > 0; {
		var live, slack, cached int64
		var names []string
		n := 0
		for ; n == 0 || n < len(blocks) && live+slack+cached < least && blocks[n].Size < least; n++ {
			if b := blocks[n]; b.Buffer.ID == 0 {
				cached += b.Size
			} else {
				live, slack = live+b.Buffer.Bytes, slack+b.Size-b.Buffer.Bytes
				names = append(names, holderOf(b, holders))
			}
		}
		three := poolParts(live, slack, cached)
		if names != nil {
			names = slices.Compact(slices.Sorted(slices.Values(names)))
			if three[0].Label += ": " + list(names); len(names) == 1 && live > s.bytes/20 {
				three[0].Inside = names[0]
			}
			if drawn++; drawn%2 == 0 { // so that neighbours can be told apart
				three[0].Colour = markup.Colour{R: 0x24, G: 0x62, B: 0xb4, A: 255}
			}
		}
		if slack < least/8 { // a pixel would overstate it
			three[0].Size, three[1].Size = live+slack, 0
		}
		parts, blocks = append(parts, three...), blocks[n:]
	}
	return parts
}

func holderOf(b pool.Block, holders map[uint64]string) string {
	if name := holders[b.Buffer.ID]; name != "" {
		return name
	}
	return "(" + place(b.Buffer.Site) + ")"
}

// holders lists who has blocks in the strip, in their order.
func (s strip) holders(holders map[uint64]string) string {
	var names []string
	seen := map[string]bool{}
	for _, b := range s.blocks {
		if name := holderOf(b, holders); b.Buffer.ID != 0 && !seen[name] {
			seen[name], names = true, append(names, name)
		}
	}
	return list(names)
}
