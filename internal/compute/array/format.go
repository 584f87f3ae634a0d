package array

import (
	"math"
	"strconv"
	"strings"
)

// FloatStyle chooses one notation for all of the values, so that they line up:
// up to four decimals, or exponents where that would hide too much.
func FloatStyle(values []float64) func(float64) string {
	largest, smallest, decimals := 0.0, math.Inf(1), 0
	for _, v := range values {
		if size := math.Abs(v); size > 0 && size <= math.MaxFloat64 {
			largest, smallest = max(largest, size), min(smallest, size)
			_, fraction, _ := strings.Cut(strconv.FormatFloat(min(size, 1e15), 'f', 4, 64), ".")
			if size != math.Trunc(size) {
				decimals = max(decimals, len(strings.TrimRight(fraction, "0")))
				if fraction == "0000" {
					decimals = 4 // it must not pass for a whole number
				}
			}
		}
	}
	if largest >= 1e8 || smallest < 1e-4 || largest > 0 && largest < 1e-2 {
		return func(v float64) string { return strconv.FormatFloat(v, 'e', 4, 64) }
	}
	return func(v float64) string {
		text := strconv.FormatFloat(v, 'f', decimals, 64)
		if decimals == 0 && math.Abs(v) <= math.MaxFloat64 {
			text += "."
		}
		return text
	}
}
