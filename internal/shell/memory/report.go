package memory

import (
	"cmp"
	"fmt"
	"runtime/metrics"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/device/job"
	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/show/render/markup"
)

// A Report is the state of every pool. Its JSON form is that of "%mem --json".
type Report struct {
	Devices []Device `json:"devices"`
	Holders []Holder `json:"holders"` // largest first
	GoHeap  int64    `json:"go_heap"`
	Rank    *int     `json:"rank,omitempty"` // in a job of several

	unfinished []string
}

// A Device is one pool's figures, in bytes.
type Device struct {
	Device       string `json:"device"`
	PoolType     string `json:"pool_type"`
	Live         int64  `json:"live"`
	Slack        int64  `json:"slack"`
	Cached       int64  `json:"cached"`
	Pool         int64  `json:"pool"`
	Peak         int64  `json:"peak"`
	Limit        int64  `json:"limit"`
	LargestFree  int64  `json:"largest_free"`
	SystemAllocs int64  `json:"system_allocs"`
	Used         int64  `json:"used"`
	Total        int64  `json:"total"`
	// On a GPU, Pool + Rest = Used, unless it is Lost to a sticky error.
	Rest  int64     `json:"rest,omitempty"`
	Split pool.Rest `json:"rest_split,omitzero"`
	Lost  bool      `json:"lost,omitempty"`
	// Kept is what a GPU keeps for speed beside its pool. It is no part of Live.
	Kept []Holder `json:"kept,omitempty"`
}

func (d Device) onGPU() bool { return d.Rest != 0 || d.Lost }

// A Holder is a variable, or the place that allocated what no variable reaches.
type Holder struct {
	Name   string `json:"name"`
	Device string `json:"device"`
	Bytes  int64  `json:"bytes"`
	Cell   int    `json:"cell"` // that allocated its oldest buffer
	// A variable's key-value caches are a holder of their own.
	KVCache bool `json:"kv_cache,omitempty"`

	contents, origin, note string
}

// Measure sweeps, then reports.
func (in *Inspector) Measure() Report {
	pool.Collect()
	r := Report{Holders: []Holder{}, GoHeap: GoHeap()} // before the inventory adds to it
	if member := job.Current(); member != nil {
		r.Rank = &member.Rank
	}
	all, unfinished := in.inventories(pool.Devices()...)
	r.unfinished = unfinished
	for _, d := range all {
		figures := Device{d.String(), d.PoolType(),
			d.Live, d.Slack, d.Cached, d.Pool, d.Peak, d.Limit, d.LargestFree, d.SystemAllocs, d.Used, d.Total, 0, pool.Rest{}, d.Lost(), nil}
		if d.Kind() == pool.KindGPU && !figures.Lost {
			figures.Rest, figures.Split, figures.Kept = d.Used-d.Pool, d.Rest(), keptBy(d.Device)
		}
		r.Devices = append(r.Devices, figures)
		r.Holders = append(r.Holders, in.holders(d.buffers)...)
	}
	slices.SortStableFunc(r.Holders, func(a, b Holder) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return r
}

// GoHeap returns the bytes in Go's own objects, live or not yet swept.
func GoHeap() int64 { return metric("/memory/classes/heap/objects:bytes") }

func metric(name string) int64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// mostRows keeps a report on one screen.
const mostRows = 15

// String lays the report out to fit a screen.
func (r Report) String() string {
	var text strings.Builder
	for _, d := range r.Devices {
		fmt.Fprintf(&text, "%s%s (%s)\n", job.Prefix("  "), d.Device, d.PoolType)
		fmt.Fprintf(&text, "  live %s + slack %s + cached %s = pool %s\n", size(d.Live), size(d.Slack), size(d.Cached), size(d.Pool))
		fmt.Fprintf(&text, "  peak %s · limit %s · largest free block %s │ used %s\n",
			size(d.Peak), size(d.Limit), size(d.LargestFree), usedOfTotal(pool.Stats{Used: d.Used, Total: d.Total}))
		if d.onGPU() {
			text.WriteString("  " + driverRow(d.Split, d.Pool, d.Used, d.Lost) + "\n")
		}
		fmt.Fprintf(&text, "  %s of %s\n  %s\n", markup.TextBar(d.parts(), d.Total, textBarWidth), size(d.Total), markup.TextLegend(d.parts()))
		text.WriteString(table(r.holdersOn(d)))
		if len(d.Kept) > 0 {
			text.WriteString("  " + keptHeading + "\n" + table(d.keptRows()))
		}
	}
	return text.String() + unfinishedNote(r.unfinished) + "Go heap " + size(r.GoHeap)
}

// holdersOn returns a device's holders, abridged to its share of a screen.
func (r Report) holdersOn(d Device) []Holder {
	holders := slices.DeleteFunc(slices.Clone(r.Holders), func(h Holder) bool { return h.Device != d.Device })
	return abridge(holders, max(mostRows/len(r.Devices), 5), "holder")
}

// abridge folds the holders after the first few into one.
func abridge(holders []Holder, most int, noun string) []Holder {
	if len(holders) <= most+1 {
		return holders
	}
	rest := Holder{Name: textfmt.Plural(len(holders)-most, "more "+noun)}
	rest.Bytes = lists.Sum(holders[most:], func(h Holder) int64 { return h.Bytes })
	return append(holders[:most:most], rest)
}

func table(holders []Holder) string {
	return textfmt.Table(lists.Map(holders, func(h Holder) string {
		return fmt.Sprintf("    %s\t%8s\t%s\t%s\t%s", h.Name, size(h.Bytes), h.contents, h.origin, h.note)
	}))
}

func unfinishedNote(variables []string) string {
	if len(variables) == 0 {
		return ""
	}
	return "too large to search to the end: " + list(variables) + "\n"
}

// Open sweeps, then lists each buffer that a variable reaches, or a part of it
// such as "net.layers[0]".
func (in *Inspector) Open(name string) string {
	pool.Collect()
	all, unfinished := in.inventories(pool.Devices()...)
	variable, variableHolds := name[:strings.IndexAny(name+".", ".[")], false
	var text strings.Builder
	for _, d := range all {
		var rows []Holder
		var total, alone int64
		for _, b := range d.buffers {
			variableHolds = variableHolds || b.reachedBy(variable)
			at := slices.IndexFunc(b.uses, func(u use) bool { return u.within(name) })
			if at < 0 {
				continue
			}
			row := holding{name: b.uses[at].variable, buffers: []*buffer{b}, bytes: b.Bytes}
			rows = append(rows, Holder{Name: b.uses[at].String(), Bytes: b.Bytes, contents: b.uses[at].shape(),
				origin: place(b.Site), note: join(row.sharingNote(), row.viewNote())})
			if total += b.Bytes; !slices.ContainsFunc(b.uses, func(u use) bool { return !u.within(name) }) {
				alone += b.Bytes
			}
		}
		if len(rows) == 0 {
			continue
		}
		fmt.Fprintf(&text, "%s holds %s in %s on %s%v", name, size(total), textfmt.Plural(len(rows), "buffer"), job.Prefix(", "), d.Device)
		if alone < total {
			fmt.Fprintf(&text, "; %s of that is shared", size(total-alone))
		}
		slices.SortStableFunc(rows, func(a, b Holder) int { return cmp.Compare(b.Bytes, a.Bytes) })
		text.WriteString("\n" + table(abridge(rows, mostRows+5, "buffer")))
	}
	switch {
	case text.Len() > 0:
	case variableHolds: // paths are matched as text, so one that is misspelt looks like one that holds nothing
		fmt.Fprintf(&text, "no buffer has the path %s; %%mem %s lists those that %[2]s holds\n", name, variable)
	default:
		text.WriteString(name + " holds no tensor memory\n")
	}
	return text.String() + unfinishedNote(unfinished)
}
