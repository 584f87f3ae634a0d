package table

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A number is a cell rewritten as strconv reads it.
type number struct {
	text  string
	whole bool // just a sign and digits
	marks bool // the cell had a point or a comma, so the decimal mark matters
}

// groupMarks part thousands whichever the decimal mark is. The last two are
// Windows-1252's no-break space and apostrophe.
var groupMarks = []string{" ", "'", "\u00a0", "\u202f", "\u2009", "\u2019", "\xa0", "\x92"}

var words = []struct{ cell, text string }{
	{"nan", "NaN"}, {"inf", "Inf"}, {"infinity", "Inf"}, {"∞", "Inf"}, {"true", "1"}, {"false", "0"},
}

// scan reports whether cell is a number with the given decimal mark.
func (n *number) scan(cell string, decimal byte) bool {
	*n = number{text: cell, whole: true}
	unsigned := cutSign(cell)
	rest, digits := cutDigits(unsigned)
	if rest != "" && rest[0] != decimal && digits > 0 && digits <= 3 && unsigned[0] != '0' {
		rest = n.cutGroups(rest, decimal)
	}
	grouped := len(unsigned)-len(rest) > digits // and so not in scientific notation
	if rest != "" && rest[0] == decimal {
		var fraction int
		rest, fraction = cutDigits(rest[1:])
		if digits, n.whole, n.marks = digits+fraction, false, true; decimal == ',' {
			n.text = strings.Replace(n.text, ",", ".", 1)
		}
	}
	if digits > 0 && !grouped && rest != "" && rest[0]|0x20 == 'e' {
		rest, digits = cutDigits(cutSign(rest[1:]))
		n.whole = false
	}
	if rest == "" {
		return digits > 0
	}
	if r, _ := utf8.DecodeRuneInString(rest); toASCII(r) != r {
		return n.scan(strings.Map(toASCII, cell), decimal)
	}
	return n.word(cell[:len(cell)-len(unsigned)], unsigned)
}

// toASCII maps the typographer's minus, and the full-width forms that East Asian keyboards type.
func toASCII(r rune) rune {
	switch {
	case r == '−':
		return '-'
	case r >= '！' && r <= '～':
		return r - '！' + '!'
	}
	return r
}

func isDigit(b byte) bool { return b-'0' < 10 }

func cutSign(cell string) string {
	if cell != "" && (cell[0] == '+' || cell[0] == '-') {
		return cell[1:]
	}
	return cell
}

func cutDigits(cell string) (rest string, count int) {
	for count < len(cell) && isDigit(cell[count]) {
		count++
	}
	return cell[count:], count
}

func (n *number) word(sign, cell string) bool {
	for _, w := range words {
		if len(cell) == len(w.cell) && strings.EqualFold(cell, w.cell) {
			if n.text, n.whole = w.text, isDigit(w.text[0]); w.text == "Inf" { // C prints -nan too
				n.text = sign + w.text
			}
			return sign == "" || !n.whole
		}
	}
	return false
}

// cutGroups reads groups of three digits, each after the same mark. Commas may
// part pairs before the last group, as in India. It leaves what is not such.
func (n *number) cutGroups(cell string, decimal byte) (rest string) {
	mark := ","
	if decimal == ',' {
		mark = "."
	}
	n.marks = strings.HasPrefix(cell, mark)
	for _, other := range groupMarks {
		if strings.HasPrefix(cell, other) {
			mark = other
		}
	}
	rest, size, pairs := cell, 0, false
	for strings.HasPrefix(rest, mark) {
		last := size
		rest, size = cutDigits(rest[len(mark):])
		if size != 3 && (size != 2 || mark != "," || last == 3) || pairs && last == 3 {
			return cell
		}
		pairs = pairs || size == 2
	}
	if size != 3 {
		return cell
	}
	n.text = strings.ReplaceAll(n.text, mark, "")
	return rest
}

// float returns the nearest float of the given bits, or false if it overflows.
func (n *number) float(bits int) (float64, bool) {
	if n.whole && len(n.text) <= 7 && isDigit(n.text[0]) { // exact in any float
		value, _ := strconv.Atoi(n.text)
		return float64(value), true
	}
	value, err := strconv.ParseFloat(n.text, bits)
	return value, err == nil
}

// roundsWhole reports whether n, written without an exponent, has another whole part
// than value, its float32. To round 2.9999999 up to 3 loses only the last places.
func (n *number) roundsWhole(value float64) bool {
	size := math.Abs(value)
	if size < 1<<15 || n.whole && size < 1<<24 || size != math.Trunc(size) || math.IsInf(size, 0) || strings.ContainsAny(n.text, "eE") {
		return false
	}
	whole, fraction, _ := strings.Cut(strings.TrimLeft(n.text, "+-0"), ".")
	is := func(x float64) bool { return strconv.FormatFloat(x, 'f', 0, 64) == whole }
	return !is(size) && (!strings.HasPrefix(fraction, "999") || !is(size-1))
}

// integer returns the exact value, if it is an int64. It takes 12.0 and 1.2e1.
func (n *number) integer() (int64, bool) {
	if n.whole {
		value, err := strconv.ParseInt(n.text, 10, 64)
		return value, err == nil
	}
	mantissa, exponent, _ := strings.Cut(strings.ToLower(n.text), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimRight(whole+fraction, "0")
	if cutSign(digits) == "" {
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
func isNumber(cell string) bool {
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
func isAbsent(cell string) bool {
	switch cell {
	case "", "NA", "N/A", "n/a", "#N/A", "<NA>", "null", "NULL":
		return true
	}
	return false
}

// looksLikeValue tells a value that failed to be a number from a column's name.
func looksLikeValue(cell string) bool {
	return missingMark.MatchString(cell) || valueStart.MatchString(cell)
}

// notNumber says why a cell is not a number.
func notNumber(cell string) string {
	text := quote(cell)
	switch {
	case missingMark.MatchString(cell):
		return text + " is not a number; if it marks a missing value, pass tensorio.Missing(" + text + ")"
	case dateOrTime.MatchString(cell):
		return text + " is a date or a time, not a number"
	case accounting.MatchString(cell):
		return text + " is not a number; if it is negative, write it with a minus sign in front"
	case withUnit.MatchString(strings.Trim(text, `"`)):
		return text + " is not a number: it has a unit or another sign beside the digits"
	}
	return text + " is not a number"
}
