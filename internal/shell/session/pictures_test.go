package session

import (
	"strings"
	"testing"
)

// about returns the lines of a report from a device's heading to the next device's.
func about(device, report string) string {
	_, rest, _ := strings.Cut(report, device)
	rest, _, _ = strings.Cut(rest, "\ncpu:")
	return strings.TrimSuffix(rest, "\n") + "\n"
}

func TestTimelineAndMap(t *testing.T) {
	n := newNotebook(t, Options{NoMemoryLine: true})
	n.run("on := tensor.On(storage.CPU(31))\n%mem limit cpu:31 64MiB\na := on.Ones(4 << 20)")
	n.run("on.Ones(12 << 20).Free()")
	n.run("b := on.Ones(3 << 20); c := on.Ones(3 << 20); d := on.Ones(3 << 20); c.Free(); panic(1)")
	n.run("on.Ones(1 << 30)")
	n.run("_ = tensor.Try(func() { on.Ones(1 << 30) })")
	n.run("tensor.Ones(1 << 50)")
	want := `  highest peak 64.0 MiB, in cell 2
 cell  █ live ▒ pool ▲ peak          live      pool      used      peak
    1  ██████··················  16.0 MiB  16.0 MiB ...  16.0 MiB
    2  ██████▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▲  16.0 MiB  64.0 MiB ...  64.0 MiB
    3  ███████████████▒▒▒▒▲▒▒▒▒  40.0 MiB  64.0 MiB ...  52.0 MiB  failed
    4  ███████████████·········  40.0 MiB  40.0 MiB ...  40.0 MiB  out of memory
    5  ███████████████·········  40.0 MiB  40.0 MiB ...  40.0 MiB  out of memory, caught
    6  ███████████████·········  40.0 MiB  40.0 MiB ...  40.0 MiB  failed
`
	if got := about("cpu:31", n.run("%mem timeline")); !matches(got, want) {
		t.Errorf("%%mem timeline: got\n%s", got)
	}

	n.run("%reset\n%empty_cache\non := tensor.On(storage.CPU(31))\non.Ones(12 << 20).Free()")
	n.run("b := on.Ones(3 << 20); c := on.Ones(3 << 20); d := on.Ones(3 << 20); c.Free()")
	want = `  bestfit · pool 48.0 MiB in 1 segment · largest free block 12.0 MiB
  48.0 MiB ████████████▒▒▒▒▒▒▒▒▒▒▒▒████████████▒▒▒▒▒▒▒▒▒▒▒▒ b, d
  █ live 24.0 MiB  ▓ slack 0 B  ▒ cached 24.0 MiB`
	if got := about("cpu:31", n.run("%mem map")); !matches(got, want) {
		t.Errorf("%%mem map: got\n%s", got)
	}
	n.run("%reset\n%empty_cache")
}
