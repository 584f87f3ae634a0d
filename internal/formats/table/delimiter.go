package table

import (
	"bytes"
	"io"
	"slices"
	"strings"
)

// The sample has at least these bytes and, if its rows are long, lines.
const (
	sampleBytes = 64 << 10
	sampleLines = 8
)

// A record is a row of the sample that is not blank.
type record struct {
	row     int
	cells   []string
	filled  int // cells that are not empty
	quotes  int // cells that were in quotes
	numbers int
	weight  int // bytes in those numbers
}

// A sample is the start of a file, split by one delimiter.
type sample struct {
	delimiter byte
	records   []record
	width     int // the most common among rows with a number
	weight    int // of the rows with that width
}

// readHead returns the lines at the start, and those at any row that the options
// name. The lines between are left blank, so that all keep their numbers.
func readHead(r io.Reader, options Options) ([]byte, error) {
	var head []byte
	s := newScanner(r, 0)
	for size, lines := 0, 0; ; head = append(head, '\n') {
		if row := s.line + 1; row == options.HeaderRow || row == options.FirstRow {
			size, lines = 0, 0
		}
		keep := size < sampleBytes || lines < sampleLines && size < maxRowBytes/sampleLines || lines < 2
		if !keep && s.line >= max(options.HeaderRow, options.FirstRow) {
			break
		}
		line, ok := s.nextLine()
		if !ok {
			break
		}
		if keep && len(line) > 0 && s.line >= options.HeaderRow {
			head, size, lines = append(head, line...), size+len(line), lines+1
		}
	}
	return head, s.err
}

// isAside reports whether a row is not part of any table: Excel's hint about
// the delimiter, or the fence around text that was copied from Markdown.
func isAside(row int, cells []string) bool {
	return strings.HasPrefix(cells[0], "```") || row == 1 && strings.HasPrefix(cells[0], "sep=")
}

// isComment does not take "#N/A" or "#12" for one.
func isComment(cells []string) bool {
	first := cells[0][:min(len(cells[0]), 2)]
	return first == "# " || first == "##" || first == "#"
}

func newSample(head io.Reader, delimiter byte, options Options) sample {
	s := sample{delimiter: delimiter}
	counts, weights := map[int]int{}, map[int]int{}
	// An error ends the sample. If it is real, reading the whole file reports it.
	for scanner := newScanner(head, delimiter); scanner.scan(); {
		r := record{row: scanner.row, cells: slices.Clone(scanner.cells), quotes: scanner.quotes}
		if options.LastRow > 0 && r.row > options.LastRow {
			break
		}
		if used(scanner.cells) == 0 || isAside(r.row, scanner.cells) {
			continue
		}
		for _, cell := range scanner.cells {
			r.filled += min(len(cell), 1)
			if isNumber(cell) && !isComment(scanner.cells) {
				r.numbers, r.weight = r.numbers+1, r.weight+len(cell)
			}
		}
		s.records = append(s.records, r)
		if width := len(r.cells); r.numbers > 0 && r.row > options.HeaderRow && r.row >= options.FirstRow {
			counts[width]++
			weights[width] += r.weight
			if counts[width] > counts[s.width] || counts[width] == counts[s.width] && width > s.width {
				s.width = width
			}
		}
	}
	s.weight = weights[s.width]
	return s
}

// split chooses the delimiter that leaves the most text as numbers in rows of
// one width. Spaces are tried last, since text and dates have them too.
func split(head []byte, options Options) sample {
	try := func(delimiter byte) sample { return newSample(bytes.NewReader(head), delimiter, options) }
	if options.Delimiter != 0 {
		return try(options.Delimiter)
	}
	hint, hinted := bytes.CutPrefix(bytes.TrimPrefix(head, []byte{'"'}), []byte("sep="))
	if hinted && strings.IndexByte(Delimiters, hint[0]) >= 0 { // head ends in a line end
		return try(hint[0])
	}
	var best sample
	for _, delimiter := range []byte("\t;|,") {
		if bytes.IndexByte(head, delimiter) < 0 {
			continue
		}
		if s := try(delimiter); s.width > 1 && s.weight > best.weight {
			best = s
		}
	}
	if best.delimiter == '\t' {
		// With Columns, a cell such as "555 1234" may be text that is left out.
		mixed := slices.ContainsFunc(best.records, best.hasSpacesForTabs) || options.Columns == nil && slices.ContainsFunc(best.records, record.hasNumbersInACell)
		if mixed {
			if spaces := try(' '); spaces.weight > best.weight && (spaces.width == best.width || options.Columns == nil) {
				return spaces
			}
		}
	}
	if options.Decimal == ',' && (best.delimiter == ',' || best.width == 0) {
		for _, s := range []sample{try(';'), try(' ')} {
			if s.width > 0 && s.weight >= best.weight {
				return s
			}
		}
	}
	if best.width > 0 {
		return best
	}
	if spaces := try(' '); spaces.width > 1 && spaces.weight > 0 && !slices.ContainsFunc(spaces.records, record.hasDelimiter) {
		return spaces
	}
	return try(',')
}

// hasSpacesForTabs reports whether a row is too short, and yet has a number for each column.
func (s *sample) hasSpacesForTabs(r record) bool {
	return len(r.cells) < s.width && r.numbersAmong(" ") == s.width
}

// hasNumbersInACell reports whether a row is all numbers only once spaces part it too.
func (r record) hasNumbersInACell() bool {
	return len(r.cells) > 1 && r.numbersAmong("") == 0 && r.numbersAmong(" ") > 0
}

// fields splits a row's cells at more delimiters.
func (r record) fields(delimiters string) (fields []string) {
	for _, cell := range r.cells {
		fields = append(fields, strings.FieldsFunc(cell, func(r rune) bool { return strings.ContainsRune(delimiters, r) })...)
	}
	return fields
}

// numbersAmong counts those fields if each is a number or missing, and else returns 0.
func (r record) numbersAmong(delimiters string) int {
	fields := r.fields(delimiters)
	if slices.ContainsFunc(fields, func(f string) bool { return !isNumber(unquote(f)) && !isAbsent(f) }) {
		return 0
	}
	return len(fields)
}

// hasDelimiter reports whether a row with numbers still has a delimiter in a cell.
func (r record) hasDelimiter() bool {
	return r.numbers > 0 && slices.ContainsFunc(r.cells, func(cell string) bool { return strings.ContainsAny(cell, ";|") })
}

// Delimiters has every character that may part cells.
const Delimiters = ",;\t| :"
