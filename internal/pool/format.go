package pool

import "strconv"

// FormatBytes writes a size in binary units to three significant figures, or
// four from 1000 to 1023: "0 B", "512 B", "4.00 KiB", "23.5 GiB", "-128 MiB".
func FormatBytes(n int64) string {
	if -1024 < n && n < 1024 {
		return strconv.FormatInt(n, 10) + " B"
	}
	size, sign := float64(n)/1024, ""
	if n < 0 {
		size, sign = -size, "-"
	}
	unit := 0
	for ; size >= 1023.5; unit++ {
		size /= 1024
	}
	decimals := 0
	switch {
	case size < 9.995:
		decimals = 2
	case size < 99.95:
		decimals = 1
	}
	return sign + strconv.FormatFloat(size, 'f', decimals, 64) + " " + "KMGTPE"[unit:unit+1] + "iB"
}
