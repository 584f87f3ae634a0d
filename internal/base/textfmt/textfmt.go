// Package textfmt lays out the plain text of reports.
package textfmt

import (
	"strconv"
	"strings"
	"text/tabwriter"
)

// Table lines up rows whose cells are parted by tabs. Each row ends in a newline,
// with no spaces before it.
func Table(rows []string) string {
	var padded, text strings.Builder
	w := tabwriter.NewWriter(&padded, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = w.Write([]byte(row + "\n")) // a Builder cannot fail
	}
	_ = w.Flush()
	for line := range strings.Lines(padded.String()) {
		text.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return text.String()
}

// Plural writes a number and a noun, which gets an s unless there is one.
func Plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Count writes a whole number with commas.
func Count(n int) string {
	text := strconv.Itoa(n)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// ThreeFigures writes a number from 1 to 999 to three significant figures.
func ThreeFigures(x float64) string {
	switch {
	case x < 9.995:
		return strconv.FormatFloat(x, 'f', 2, 64)
	case x < 99.95:
		return strconv.FormatFloat(x, 'f', 1, 64)
	}
	return strconv.FormatFloat(x, 'f', 0, 64)
}

// Seconds writes a time to three significant figures.
func Seconds(seconds float64) string {
	units := []string{"s", "ms", "µs", "ns"}
	for seconds < 0.9995 && len(units) > 1 {
		seconds, units = seconds*1000, units[1:]
	}
	return ThreeFigures(seconds) + " " + units[0]
}
