package table

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"
)

// The limits on a row. The bytes allow for that many float64 cells.
const (
	maxColumns  = 2_000_000
	maxRowBytes = 64 << 20
)

// A scanner reads rows of cells. It hands encoding/csv one line at a time, since
// that knows neither CR as a line end nor padded quotes, and drops blank lines.
type scanner struct {
	lines     *bufio.Scanner
	csv       *csv.Reader
	delimiter byte
	line      int // lines read
	searched  int // bytes of the next, so that a long one is not searched again at every read
	err       error

	row    int      // the line on which the current row starts
	length int      // of that line
	cells  []string // trimmed, in a slice that the next scan reuses
	quotes int      // cells that were in quotes
	merged int      // from 1, a cell that took in the next because text follows its closing quote

	text   []byte // the row's lines, as csv gets them
	starts []int  // of each line in text
	taken  int    // by csv
	open   bool   // text ends inside quotes
}

func newScanner(r io.Reader, delimiter byte) *scanner {
	s := &scanner{lines: bufio.NewScanner(r), delimiter: delimiter}
	s.lines.Buffer(make([]byte, 64<<10), maxRowBytes)
	s.lines.Split(s.splitLines)
	s.csv = csv.NewReader(s)
	s.csv.Comma, s.csv.TrimLeadingSpace = rune(delimiter), delimiter == ' '
	s.csv.FieldsPerRecord, s.csv.ReuseRecord = -1, true
	s.csv.LazyQuotes = true // for 5" disk; checkQuotes catches what else it lets by
	return s
}

// splitLines ends a line at LF, CR, CRLF, or the CRCRLF of a file converted twice.
func (s *scanner) splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	i := s.searched
	for i < len(data) && (data[i] > '\r' || data[i] != '\r' && data[i] != '\n') { // faster than IndexAny
		i++
	}
	switch s.searched = 0; {
	case !atEOF && (i == len(data) || data[i] == '\r' && len(data) < i+3):
		s.searched = i
		return 0, nil, nil
	case i == len(data):
		return bufio.ScanLines(data, atEOF)
	case bytes.HasPrefix(data[i:], []byte("\r\n")):
		return i + 2, data[:i], nil
	case bytes.HasPrefix(data[i:], []byte("\r\r\n")):
		return i + 3, data[:i], nil
	}
	return i + 1, data[:i], nil
}

func (s *scanner) nextLine() ([]byte, bool) {
	if !s.lines.Scan() {
		if s.err = s.lines.Err(); errors.Is(s.err, bufio.ErrTooLong) {
			s.err = fmt.Errorf("row %d is longer than the limit of %d MiB", s.line+1, maxRowBytes>>20)
		}
		return nil, false
	}
	s.line++
	return s.lines.Bytes(), true
}

// scan reads a row.
func (s *scanner) scan() bool {
	s.text, s.starts, s.taken, s.open = s.text[:0], s.starts[:0], 0, false
	if !s.addLine() {
		return false
	}
	s.row, s.length, s.quotes, s.merged = s.line, len(s.lines.Bytes()), 0, 0
	if len(s.text) == 1 {
		s.cells = append(s.cells[:0], "")
		return true
	}
	s.cells, _ = s.csv.Read() // lazy quotes leave it no error but Read's, which is s.err
	if s.err == nil && bytes.IndexByte(s.text, '"') >= 0 {
		s.checkQuotes()
	}
	for i, cell := range s.cells {
		cell = trim(cell)
		if s.cells[i] = unquote(cell); len(s.cells[i]) < len(cell) {
			s.quotes++
		}
	}
	return s.err == nil
}

// addLine adds a line to text, less the padding around its quotes.
func (s *scanner) addLine() bool {
	line, ok := s.nextLine()
	if !ok {
		return false
	}
	if s.delimiter == ' ' {
		line = bytes.TrimFunc(line, isPadding)
	}
	if s.tooWide(line) {
		s.err = fmt.Errorf("row %d has more cells than the limit of %d", s.line, maxColumns)
		return false
	}
	s.starts = append(s.starts, len(s.text))
	for edge, more := true, true; more; {
		var part []byte
		if part, line, more = bytes.Cut(line, []byte{'"'}); s.open {
			s.open, edge = !more, true
		} else {
			part, s.open = s.unpad(part, edge, more)
			edge = false
		}
		s.text = append(append(s.text, part...), '"')
	}
	s.text[len(s.text)-1] = '\n' // where no quote was
	return true
}

// unpad takes text outside quotes, which may follow a line's start or a closing quote
// (edge), and may precede a quote. It reports whether that quote opens, as 5" does not.
func (s *scanner) unpad(part []byte, edge, beforeQuote bool) (_ []byte, opens bool) {
	if s.delimiter == ' ' && bytes.IndexByte(part, '\t') >= 0 {
		part = bytes.ReplaceAll(part, []byte("\t"), []byte(" "))
	}
	pads := func(r rune) bool { return r != rune(s.delimiter) && isPadding(r) }
	if edge && len(part) > 0 && !isInk(part[0]) {
		if rest := bytes.TrimLeftFunc(part, pads); len(rest) == 0 || rest[0] == s.delimiter {
			part = rest
		}
	}
	if beforeQuote {
		if rest := bytes.TrimRightFunc(part, pads); len(rest) == 0 && edge || bytes.HasSuffix(rest, []byte{s.delimiter}) {
			return rest, true
		}
	}
	return part, false
}

// tooWide counts before csv does, which takes 40 bytes for each cell.
func (s *scanner) tooWide(line []byte) bool {
	cells := 1
	for i := 0; i < len(line) && len(line) >= maxColumns; i++ {
		if s.delimiter == ' ' && line[i] <= ' ' && i > 0 && line[i-1] > ' ' || s.delimiter != ' ' && line[i] == s.delimiter {
			cells++
		}
	}
	return cells > maxColumns
}

// Read gives csv the row, and more lines while a quote is open.
func (s *scanner) Read(p []byte) (int, error) {
	if s.taken == len(s.text) && (!s.open || len(s.text) > maxRowBytes || !s.addLine()) {
		return 0, io.EOF
	}
	n := copy(p, s.text[s.taken:])
	s.taken += n
	return n, nil
}

// checkQuotes counts the cells in quotes, and finds any that did not end at its
// closing quote: a stray one would swallow cells, or whole rows.
func (s *scanner) checkQuotes() {
	first, _ := s.csv.FieldPos(0)
	for i, cell := range s.cells {
		line, column := s.csv.FieldPos(i)
		written := s.text[s.starts[line-first]+column-1:]
		if written[0] != '"' {
			continue
		}
		switch s.quotes++; {
		case !strings.Contains(cell, `"`) && !strings.HasSuffix(cell, "\n"):
		case bytes.HasPrefix(written[1:], []byte(strings.ReplaceAll(cell, `"`, `""`)+`"`)):
		case s.open || s.line > s.row:
			s.err = fmt.Errorf("row %d, column %d: the quote that opens the cell is never closed", s.row, i+1)
			return
		case s.merged == 0 && strings.IndexByte(cell, s.delimiter) >= 0:
			s.merged = i + 1
		}
	}
}

// unquote removes single quotes. They cannot hold a delimiter, since text has apostrophes.
func unquote(cell string) string {
	if n := len(cell); n > 1 && cell[0] == '\'' && cell[n-1] == '\'' {
		return trim(cell[1 : n-1])
	}
	return cell
}

// isPadding includes DOS's end of file, and the mark of a file joined to another.
func isPadding(r rune) bool {
	return (r <= ' ' || r >= utf8.RuneSelf) && strings.ContainsRune(" \t\n\x1a\u00a0\u2009\u200b\u202f\u3000\ufeff", r)
}

func trim(cell string) string {
	if n := len(cell); n == 0 || isInk(cell[0]) && isInk(cell[n-1]) {
		return cell
	}
	return strings.TrimFunc(cell, isPadding)
}

func isInk(b byte) bool { return b > ' ' && b < utf8.RuneSelf }

// used returns the number of cells up to the last that is not empty.
func used(cells []string) int {
	n := len(cells)
	for n > 0 && cells[n-1] == "" {
		n--
	}
	return n
}
