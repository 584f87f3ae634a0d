package memory

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/gox-notebook/gox/internal/base/callctx"
	"github.com/gox-notebook/gox/internal/compute/profile"
	"github.com/gox-notebook/gox/internal/device/pool"
)

// A traceEvent is one of Chrome's Trace Event Format, which Perfetto opens. Times are in microseconds.
type traceEvent struct {
	Name     string         `json:"name"`
	Phase    string         `json:"ph"` // X for a span, C for a counter, M for a name
	Time     float64        `json:"ts"`
	Duration float64        `json:"dur,omitempty"`
	Process  int            `json:"pid"`
	Thread   int            `json:"tid"`
	Args     map[string]any `json:"args,omitempty"`
}

// WriteTrace writes a profile with a process for each device, and a thread for each goroutine that ran ops there.
func (in *Inspector) WriteTrace(w io.Writer, r profile.Result) (err error) {
	out, separator := bufio.NewWriter(w), `{"traceEvents":[`
	encoder := json.NewEncoder(out)
	write := func(e traceEvent) {
		if _, _ = out.WriteString(separator); err == nil { // Flush has its error
			err = encoder.Encode(e)
		}
		separator = ","
	}
	micro := func(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
	write(traceEvent{Name: "cell", Phase: "X", Duration: micro(r.Wall), Process: 1, Thread: 1})
	write(traceEvent{Name: "process_name", Phase: "M", Process: 1, Args: map[string]any{"name": "gox"}})
	processes := map[*pool.Device]int{}
	for i, device := range pool.InUse() {
		processes[device] = i + 2
		write(traceEvent{Name: "process_name", Phase: "M", Process: i + 2, Args: map[string]any{"name": device.String()}})
		m := r.Memory[device]
		if m == nil {
			continue
		}
		level := func(at time.Duration, bytes int64) {
			write(traceEvent{Name: "live", Phase: "C", Time: micro(at), Process: i + 2, Args: map[string]any{"bytes": bytes}})
		}
		level(0, m.Before)
		for _, s := range m.Stretches {
			if level(s.Start, s.High); s.Last != s.High {
				level(s.End, s.Last)
			}
		}
	}
	threads, lines := map[[2]int]int{}, map[callctx.Site]string{}
	for _, s := range r.Spans {
		process := processes[s.Device]
		key := [2]int{process, s.Strand}
		if threads[key] == 0 {
			threads[key] = 1000 + len(threads) // apart from the processes' numbers
			name := "ops"
			if s.Strand > 0 {
				name = fmt.Sprint("ops of goroutine ", s.Strand)
			}
			write(traceEvent{Name: "thread_name", Phase: "M", Process: process, Thread: threads[key], Args: map[string]any{"name": name}})
		}
		if lines[s.Site] == "" {
			lines[s.Site] = in.Quote(s.Site)
		}
		write(traceEvent{
			Name: s.Name, Phase: "X", Time: micro(s.Start), Duration: micro(max(s.Length, 1)), Process: process, Thread: threads[key],
			Args: map[string]any{"line": lines[s.Site], "inputs": s.Shapes, "flops": s.Flops, "bytes": s.Moved},
		})
	}
	if _, _ = out.WriteString("]}\n"); err != nil {
		return err
	}
	return out.Flush()
}
