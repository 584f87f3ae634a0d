package table

import (
	"bytes"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A number is a cell rewritten as strconv reads it.
type number struct {
	text  []byte
	whole bool // just a sign and digits
	marks bool // the cell had a point or a comma, so the decimal mark matters
}

// groupMarks part thousands whichever the decimal mark is. The last is
// Windows-1252's no-break space.
var groupMarks = []string{" ", "'", "\u00a0", "\u202f", "\u2009", "\u2019", "\xa0"}

var words = []struct{ cell, text string }{
	{"nan", "NaN"}, {"inf", "Inf"}, {"infinity", "Inf"}, {"∞", "Inf"}, {"true", "1"}, {"false", "0"},
}

func isDigit(b byte) bool { return b-'0' < 10 }

func hasPrefix(cell []byte, prefix string) bool {
	return len(cell) >= len(prefix) && string(cell[:len(prefix)]) == prefix
}

// scan reports whether cell is a number with the given decimal mark.
func (n *number) scan(cell []byte, decimal byte) bool {
	n.text, n.whole, n.marks = n.text[:0], true, false
	unsigned := n.sign(cell)
	rest, digits := n.digits(unsigned)
	if len(rest) == 0 {
		return digits > 0
	}
	if digits == 0 && rest[0] != decimal {
		if r, _ := utf8.DecodeRune(rest); narrow(r) != r {
			return n.scan(bytes.Map(narrow, cell), decimal)
		}
		return n.word(rest, len(unsigned) < len(cell))
	}
	if rest[0] != decimal && digits <= 3 && unsigned[0] != '0' {
		rest = n.groups(rest, decimal)
	}
	grouped := len(unsigned)-len(rest) > digits // and so not in scientific notation
	if len(rest) > 0 && rest[0] == decimal {
		n.text, n.whole, n.marks = append(n.text, '.'), false, true
		var fraction int
		rest, fraction = n.digits(rest[1:])
		digits += fraction
	}
	if digits > 0 && !grouped && len(rest) > 0 && rest[0]|0x20 == 'e' {
		n.text, n.whole = append(n.text, 'e'), false
		rest, digits = n.digits(n.sign(rest[1:]))
	}
	return digits > 0 && len(rest) == 0
}

// narrow maps the full-width forms that East Asian keyboards type to ASCII.
func narrow(r rune) rune {
	if r >= '！' && r <= '～' {
		return r - '！' + '!'
	}
	return r
}

func (n *number) sign(cell []byte) (rest []byte) {
	switch {
	case hasPrefix(cell, "+"):
		return cell[1:]
	case hasPrefix(cell, "-"):
		n.text = append(n.text, '-')
		return cell[1:]
	case hasPrefix(cell, "−"):
		n.text = append(n.text, '-')
		return cell[len("−"):]
	}
	return cell
}

func (n *number) digits(cell []byte) (rest []byte, count int) {
	for count < len(cell) && isDigit(cell[count]) {
		count++
	}
	n.text = append(n.text, cell[:count]...)
	return cell[count:], count
}

func (n *number) word(cell []byte, signed bool) bool {
	for _, w := range words {
		if len(cell) != len(w.cell) || !bytes.EqualFold(cell, []byte(w.cell)) {
			continue
		}
		if n.whole = isDigit(w.text[0]); w.text == "NaN" {
			n.text = n.text[:0] // C prints -nan
		}
		n.text = append(n.text, w.text...)
		return !signed || !n.whole
	}
	return false
}

// groups reads groups of three digits, each after the same mark. Commas may
// part pairs before the last group, as in India. It leaves what is not such.
func (n *number) groups(cell []byte, decimal byte) (rest []byte) {
	mark := ","
	if decimal == ',' {
		mark = "."
	}
	n.marks = hasPrefix(cell, mark)
	for _, other := range groupMarks {
		if hasPrefix(cell, other) {
			mark = other
		}
	}
	rest, size, pairs := cell, 0, false
	for hasPrefix(rest, mark) {
		last := size
		rest, size = n.digits(rest[len(mark):])
		if size != 3 && (size != 2 || mark != "," || last == 3) || pairs && last == 3 {
			return cell
		}
		pairs = pairs || size == 2
	}
	if size != 3 {
		return cell
	}
	return rest
}

// float returns the nearest float of the given bits, or false if it overflows.
func (n *number) float(bits int) (float64, bool) {
	if n.whole && len(n.text) <= 7 && n.text[0] != '-' { // exact in any float
		value := 0
		for _, b := range n.text {
			value = 10*value + int(b-'0')
		}
		return float64(value), true
	}
	value, err := strconv.ParseFloat(string(n.text), bits)
	return value, err == nil
}

// roundsWhole reports whether n, written without an exponent, has another whole part
// than value, its float32. To round 2.9999999 up to 3 loses only the last places.
func (n *number) roundsWhole(value float64) bool {
	size := math.Abs(value)
	if size < 1<<15 || n.whole && size < 1<<24 || size != math.Trunc(size) || math.IsInf(size, 0) || bytes.IndexByte(n.text, 'e') >= 0 {
		return false
	}
	whole, fraction, _ := bytes.Cut(bytes.TrimLeft(n.text, "-0"), []byte{'.'})
	is := func(x float64) bool { return strconv.FormatFloat(x, 'f', 0, 64) == string(whole) }
	return !is(size) && (!hasPrefix(fraction, "999") || !is(size-1))
}

// integer returns the exact value, if it is an int64. It takes 12.0 and 1.2e1.
func (n *number) integer() (int64, bool) {
	if n.whole {
		value, err := strconv.ParseInt(string(n.text), 10, 64)
		return value, err == nil
	}
	mantissa, exponent, _ := strings.Cut(string(n.text), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimRight(whole+fraction, "0")
	if digits == "" || digits == "-" {
		return 0, true
	}
	var shift int64
	var err error
	if exponent != "" {
		shift, err = strconv.ParseInt(exponent, 10, 32)
	}
	zeros := int(shift) + len(whole) - len(digits)
	if err != nil || zeros < 0 || zeros > 18 {
		return 0, false
	}
	value, err := strconv.ParseInt(digits+strings.Repeat("0", zeros), 10, 64)
	return value, err == nil
}

// isNumber reports whether cell is a number with either decimal mark.
func isNumber(cell []byte) bool {
	var n number
	return n.scan(cell, '.') || n.scan(cell, ',')
}

var (
	missingMark = regexp.MustCompile(`^(?i:n/?a|n\.a\.|<na>|null|none|nil|missing|\\N|[-–—?.]+|#[a-z/0!?]+)$`)
	dateOrTime  = regexp.MustCompile(`^(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}:\d\d)`)
	accounting  = regexp.MustCompile(`^(\([\d.,' ]+\)|[\d.,' ]+-)$`)
	withUnit    = regexp.MustCompile(`^[-+−]?(\p{Sc} ?-?[\d.,' ]+|[\d.,' ]*\d\p{Zs}?(%|\p{Sc}|[\pL°/²³]+))$`)
	valueStart  = regexp.MustCompile(`^[-+−(<>~=]?\p{Sc}? ?[.,]?\p{Nd}`)
)

// isAbsent reports whether a cell means NaN in any file. The words are those that R,
// Excel, pandas and databases write, in their case, since "Na" may name a column.
func isAbsent(cell []byte) bool {
	switch string(cell) {
	case "", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL":
		return true
	}
	return false
}

// looksLikeValue tells a value that failed to be a number from a column's name.
func looksLikeValue(cell []byte) bool { return missingMark.Match(cell) || valueStart.Match(cell) }

// notNumber says why a cell is not a number.
func notNumber(cell []byte) string {
	text := quote(cell)
	switch {
	case missingMark.Match(cell):
		return text + " is not a number; if it marks a missing value, pass tensorio.Missing(" + text + ")"
	case dateOrTime.Match(cell):
		return text + " is a date or a time, not a number"
	case accounting.Match(cell):
		return text + " is not a number; if it is negative, write it with a minus sign in front"
	case withUnit.MatchString(decode(cell)):
		return text + " is not a number: it has a unit or another sign beside the digits"
	}
	return text + " is not a number"
}
