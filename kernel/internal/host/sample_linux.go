package host

import (
	"os"
	"strconv"
	"strings"
)

// readTable returns the numbers on each line of a /proc file, by the line's first word.
func readTable(path string) map[string][]uint64 {
	text, _ := os.ReadFile(path) // without /proc the figures are zero
	table := map[string][]uint64{}
	for line := range strings.Lines(string(text)) {
		words := strings.Fields(line)
		for i := 1; i < len(words); i++ {
			if n, err := strconv.ParseUint(words[i], 10, 64); err == nil {
				table[words[0]] = append(table[words[0]], n)
			}
		}
	}
	return table
}

func kibibytes(row []uint64) uint64 {
	if len(row) == 0 {
		return 0
	}
	return row[0] << 10
}

func takeSample() sample {
	memory := readTable("/proc/meminfo")
	s := sample{
		processCPU: processCPU(),
		resident:   kibibytes(readTable("/proc/self/status")["VmRSS:"]),
		memory: Memory{
			Total:     kibibytes(memory["MemTotal:"]),
			Available: kibibytes(memory["MemAvailable:"]),
			Free:      kibibytes(memory["MemFree:"]),
			Active:    kibibytes(memory["Active:"]),
			Inactive:  kibibytes(memory["Inactive:"]),
		},
	}
	// The columns after the eighth count guests again.
	const idle, iowait, columns = 3, 4, 8
	ticks := readTable("/proc/stat")["cpu"]
	for i, n := range ticks[:min(len(ticks), columns)] {
		s.hostTime += n
		if i != idle && i != iowait {
			s.hostBusy += n
		}
	}
	return s
}
