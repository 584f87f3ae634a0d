package numbers

import (
	"math"
	"strconv"
	"strings"
)

// Finite reports whether v is neither NaN nor infinite.
func Finite(v float64) bool { return v-v == 0 }

// A Range is the least and the greatest of some finite values.
type Range struct{ Lo, Hi float64 }

// NoRange returns the range of no values.
func NoRange() Range { return Range{math.Inf(1), math.Inf(-1)} }

// Empty reports whether the range holds no value.
func (r Range) Empty() bool { return r.Lo > r.Hi }

// Add widens the range to hold those of the values that are finite.
func (r *Range) Add(values ...float64) {
	for _, v := range values {
		if v < r.Lo && Finite(v) {
			r.Lo = v
		}
		if v > r.Hi && Finite(v) {
			r.Hi = v
		}
	}
}

// Fraction says where v lies, from 0 at Lo to 1 at Hi. In a range of one value
// that is 0.5.
func (r Range) Fraction(v float64) float64 {
	switch span := r.Hi - r.Lo; {
	case span <= 0:
		return 0.5
	case !Finite(span):
		return (v/2 - r.Lo/2) / (r.Hi/2 - r.Lo/2)
	default:
		return (v - r.Lo) / span
	}
}

// At undoes Fraction.
func (r Range) At(fraction float64) float64 {
	if span := r.Hi - r.Lo; Finite(span) {
		return r.Lo + span*fraction
	}
	return r.Lo*(1-fraction) + r.Hi*fraction
}

// Bin says which of n equal bins a finite value falls in. The last one holds Hi.
func (r Range) Bin(v float64, n int) int {
	return int(min(max(r.Fraction(v)*float64(n), 0), float64(n-1)))
}

// Tally adds each finite value to the count of its bin.
func (r Range) Tally(counts []int, values []float64) {
	for _, v := range values {
		if Finite(v) {
			counts[r.Bin(v, len(counts))]++
		}
	}
}

// Digits is how many significant digits tell the range's values apart: 4, or more if
// it is narrow for its distance from 0.
func (r Range) Digits() int {
	if r.Lo >= r.Hi {
		return 4
	}
	ratio := max(-r.Lo, r.Hi) / (r.Hi - r.Lo)
	return int(min(max(math.Log10(ratio)+3, 4), 17))
}

// Ends writes Lo and Hi.
func (r Range) Ends() (lo, hi string) { return Format(r.Lo, r.Digits()), Format(r.Hi, r.Digits()) }

// Format writes a number to so many significant digits, but a whole part of up to
// seven digits in full.
func Format(v float64, digits int) string {
	if v == 0 {
		return "0"
	}
	text := strconv.FormatFloat(v, 'g', digits, 64)
	if strings.Contains(text, "e+") && math.Abs(v) < 1e7 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strings.NewReplacer("e+0", "e", "e+", "e", "e-0", "e-").Replace(text)
}
