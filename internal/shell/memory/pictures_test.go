package memory

import (
	"strings"
	"testing"

	"github.com/gox-notebook/gox/internal/device/pool"
)

func TestReportPicture(t *testing.T) {
	const gib = 1 << 30
	d := Device{Device: "cpu:0", Live: 4 * gib, Slack: gib, Cached: 2 * gib, Pool: 7 * gib, Used: 10 * gib, Total: 20 * gib}
	data := Report{Devices: []Device{d}, Holders: []Holder{{Name: `m["<b>"]`, Device: "cpu:0", Bytes: 4 * gib, note: "<i>"}}}.Bundle().Data
	for mimeType, wanted := range map[string][]string{
		"text/plain": {"  ████████████▓▓▓▒▒▒▒▒▒░░░░░░░░░" + strings.Repeat("·", 30) + " of 20.0 GiB"},
		"text/html": {`"live 4.00 GiB" style="width:20.00%`, `"slack 1.00 GiB" style="width:5.00%`, `"cached 2.00 GiB" style="width:10.00%`,
			`"rest 3.00 GiB" style="width:15.00%`, "m[&#34;&lt;b&gt;&#34;]", "&lt;i&gt;"},
	} {
		for _, want := range wanted {
			if !strings.Contains(data[mimeType].(string), want) {
				t.Errorf("no %q in %s", want, data[mimeType])
			}
		}
	}
}

func TestTimelineIsBounded(t *testing.T) {
	var m Meter
	for cell := range 3 * keptReadings {
		m.record(pool.Default(), cell, Succeeded, pool.Stats{})
	}
	if kept := m.readings[pool.Default()]; len(kept) != keptReadings || kept[0].cell != 2*keptReadings {
		t.Errorf("got %d readings, from cell %d", len(kept), kept[0].cell)
	}
}

func TestMapOfManyBlocksIsBoundedAndWhole(t *testing.T) {
	segments := make([]pool.Segment, 100)
	for i := range 100_000 {
		block := pool.Block{Size: 128, Buffer: pool.BufferInfo{ID: uint64(i % 3), Bytes: 100}}
		segments[i%100].Blocks = append(segments[i%100].Blocks, block)
	}
	drawn, bytes := 0, int64(0)
	for _, s := range stripsOf(segments) {
		for _, part := range s.parts(nil) {
			drawn, bytes = drawn+1, bytes+part.Size
		}
	}
	if drawn > 3*(mostSegments+1)*(finestShare+1) || bytes != 128*100_000 {
		t.Errorf("got %d parts with %d bytes", drawn, bytes)
	}
}
