package array

import (
	"math"
	"strconv"
	"strings"
)

// Format writes elements of one dtype. Floats get one notation, so that they line up:
// up to four decimals, or exponents where that would hide too much.
func Format(values []Scalar) []string {
	largest, smallest, decimals := 0.0, math.Inf(1), 0
	for _, v := range values {
		if size := math.Abs(v.Float()); size > 0 && size <= math.MaxFloat64 {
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
	texts := make([]string, len(values))
	for i, v := range values {
		switch {
		case v.dtype != Float64:
			texts[i] = v.String()
		case largest >= 1e8 || smallest < 1e-4 || largest > 0 && largest < 1e-2:
			texts[i] = strconv.FormatFloat(v.Float(), 'e', 4, 64)
		case decimals == 0 && math.Abs(v.Float()) <= math.MaxFloat64:
			texts[i] = strconv.FormatFloat(v.Float(), 'f', 0, 64) + "."
		default:
			texts[i] = strconv.FormatFloat(v.Float(), 'f', decimals, 64)
		}
	}
	return texts
}

// FloatBits returns the bitSize with which package strconv reads and writes d's values.
func (d DType) FloatBits() int { return max(32, 8*d.Size()) }
