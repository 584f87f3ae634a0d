package memory

import (
	"cmp"
	"fmt"
	"reflect"
	"runtime/metrics"
	"slices"
	"strings"
	"text/tabwriter"
	"unsafe"

	"github.com/gox-notebook/gox/internal/cell"
	"github.com/gox-notebook/gox/internal/core"
	"github.com/gox-notebook/gox/internal/pool"
	"github.com/gox-notebook/gox/internal/walk"
	"github.com/gox-notebook/gox/tensor"
)

// A Report is the state of every pool. Its JSON form is that of "%mem --json".
type Report struct {
	Devices []Device `json:"devices"`
	Holders []Holder `json:"holders"` // largest first
	GoHeap  int64    `json:"go_heap"`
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
}

// A Holder is a variable, or the place that allocated what no variable reaches.
type Holder struct {
	Name   string `json:"name"`
	Device string `json:"device"`
	Bytes  int64  `json:"bytes"`
	Cell   int    `json:"cell"` // that allocated its oldest buffer
}

// Measure sweeps, then reports. busy says that other goroutines may be writing the variables.
func Measure(variables []cell.Variable, busy bool) Report {
	pool.Collect()
	owners := owners(variables, busy)
	r := Report{Holders: []Holder{}, GoHeap: GoHeap()}
	for _, device := range pool.Devices() {
		s := device.Stats()
		var live int64
		index := map[string]int{}
		for _, buffer := range device.Buffers() {
			if buffer.Bytes == 0 {
				continue
			}
			name, named := owners[buffer.ID]
			if !named {
				name = unnamed(buffer)
			}
			if _, ok := index[name]; !ok {
				index[name] = len(r.Holders)
				r.Holders = append(r.Holders, Holder{Name: name, Device: device.String(), Cell: buffer.Site.Cell})
			}
			r.Holders[index[name]].Bytes += buffer.Bytes
			live += buffer.Bytes
		}
		// Another goroutine may have allocated between the two readings.
		s.Pool, s.Live, s.Peak = s.Pool+live-s.Live, live, max(s.Peak, live)
		r.Devices = append(r.Devices, Device{device.String(), device.PoolType(),
			s.Live, s.Slack, s.Cached, s.Pool, s.Peak, s.Limit, s.LargestFree, s.SystemAllocs, s.Used, s.Total})
	}
	slices.SortStableFunc(r.Holders, func(a, b Holder) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return r
}

func unnamed(buffer pool.BufferInfo) string {
	if buffer.Site.Cell == 0 {
		return "(made outside any cell)"
	}
	return fmt.Sprintf("(made in cell %d, line %d)", buffer.Site.Cell, buffer.Site.Line)
}

// owners maps each buffer that a variable reaches to one such variable. Those
// that are tensors themselves come before those that contain them.
func owners(variables []cell.Variable, busy bool) map[uint64]string {
	owners, name := map[uint64]string{}, ""
	w := walk.Walker{Target: reflect.TypeFor[tensor.Tensor](), SkipMaps: busy, Found: func(p unsafe.Pointer) {
		if info, ok := (*core.Tensor)(p).Info(); ok && owners[info.BufferID] == "" {
			owners[info.BufferID] = name
		}
	}}
	for _, direct := range []bool{true, false} {
		for _, v := range variables {
			if v.Value.IsValid() && direct == (v.Value.Type() == reflect.TypeFor[*tensor.Tensor]()) {
				name = v.Name
				w.Walk(v.Value)
			}
		}
	}
	return owners
}

// GoHeap returns the bytes in Go's own objects, live or not yet swept.
func GoHeap() int64 {
	sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}

// String lays the report out to fit a screen.
func (r Report) String() string {
	const mostHolders = 15
	var text strings.Builder
	size := pool.FormatBytes
	for _, d := range r.Devices {
		fmt.Fprintf(&text, "%s (%s)\n", d.Device, d.PoolType)
		fmt.Fprintf(&text, "  live %s + slack %s + cached %s = pool %s\n", size(d.Live), size(d.Slack), size(d.Cached), size(d.Pool))
		fmt.Fprintf(&text, "  peak %s · limit %s · largest free block %s │ used %s\n",
			size(d.Peak), size(d.Limit), size(d.LargestFree), usedOfTotal(pool.Stats{Used: d.Used, Total: d.Total}))
		table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		holders := slices.DeleteFunc(slices.Clone(r.Holders), func(h Holder) bool { return h.Device != d.Device })
		rest := d.Live
		for _, h := range holders[:min(len(holders), mostHolders)] {
			fmt.Fprintf(table, "  \t%s\t%9s\tcell %d\n", h.Name, size(h.Bytes), h.Cell)
			rest -= h.Bytes
		}
		if len(holders) > mostHolders {
			fmt.Fprintf(table, "  \t%d more\t%9s\n", len(holders)-mostHolders, size(rest))
		}
		table.Flush()
	}
	return text.String() + "Go heap " + size(r.GoHeap)
}
