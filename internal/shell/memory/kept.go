package memory

import (
	"fmt"

	"github.com/gox-notebook/gox/internal/base/textfmt"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// keptBy lists what a GPU keeps beside its pool. Pinned memory is on the device "host".
func keptBy(d *pool.Device) (rows []Holder) {
	kept := d.Driver().Kept()
	const onTheCard = "part of the context's figure"
	if kept.Pinned > 0 {
		rows = append(rows, Holder{Name: "(pinned staging)", Device: "host", Bytes: kept.Pinned, contents: "for uploads", note: "in the host's memory"})
	}
	if kept.Staging > 0 {
		rows = append(rows, Holder{Name: "(staging)", Device: d.String(), Bytes: kept.Staging, contents: "for copies", note: onTheCard})
	}
	for _, g := range kept.Graphs {
		rows = append(rows, Holder{
			Name: "(graphs of " + g.Name + ")", Device: d.String(), Bytes: g.Bytes, Cell: g.Site.Cell,
			contents: fmt.Sprintf("%d launches in %s", g.Nodes, textfmt.Plural(g.Count, "graph")), origin: place(g.Site), note: onTheCard,
		})
	}
	return rows
}

const keptHeading = "kept beside the pool, until %empty_cache:"

func (d Device) keptRows() []Holder { return abridge(d.Kept, 5, "holder") }
