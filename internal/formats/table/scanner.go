package table

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// The limits on a row. The bytes allow for that many float64 cells.
const (
	maxColumns  = 2_000_000
	maxRowBytes = 64 << 20
)

// A scanner reads rows of cells. encoding/csv splits them, but gets one line at a time,
// mended first: it drops blank lines, knows neither CR as a line end nor padded quotes,
// and would let a stray quote swallow the rows below.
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
	quotes int      // 0 if no cell was in quotes, and else at least one for each

	text  []byte // the row's lines, mended
	taken int    // by csv
	open  bool   // text ends inside quotes
}

func newScanner(r io.Reader, delimiter byte) *scanner {
	s := &scanner{lines: bufio.NewScanner(r), delimiter: delimiter}
	s.lines.Buffer(make([]byte, 64<<10), maxRowBytes)
	s.lines.Split(s.splitLines)
	s.csv = csv.NewReader(s)
	s.csv.Comma, s.csv.TrimLeadingSpace = rune(delimiter), delimiter == ' '
	s.csv.FieldsPerRecord, s.csv.ReuseRecord = -1, true
	s.csv.LazyQuotes = true // for 5" disk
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
	s.row, s.quotes, s.open, s.text, s.taken = s.line+1, 0, false, s.text[:0], 0
	line, ok := s.nextLine()
	if !ok {
		return false
	}
	if s.length = len(line); s.isOneCell(line) {
		s.cells = append(s.cells[:0], string(line))
	} else if s.mend(line) {
		s.cells, _ = s.csv.Read() // lazy quotes leave it no error of its own
	}
	if s.err == nil && s.open {
		s.err = fmt.Errorf("row %d, column %d: the quote that opens the cell is never closed", s.row, len(s.cells))
	}
	for i, cell := range s.cells {
		cell = trim(cell)
		if s.cells[i] = unquote(cell); len(s.cells[i]) < len(cell) {
			s.quotes++
		}
	}
	return s.err == nil
}

// isOneCell reports whether csv has nothing to split. It would drop such a line if
// blank, and else take longer over it than parsing its number does.
func (s *scanner) isOneCell(line []byte) bool {
	if s.delimiter == ' ' {
		return len(bytes.TrimLeftFunc(line, isPadding)) == 0
	}
	return !slices.ContainsFunc(line, func(b byte) bool { return b == s.delimiter || b == '"' })
}

// mend adds a line to text, as RFC 4180 would have it but for quotes as in 5" disk.
func (s *scanner) mend(line []byte) bool {
	if s.delimiter == ' ' {
		line = bytes.TrimFunc(line, isPadding)
	}
	if s.tooWide(line) {
		s.err = fmt.Errorf("row %d has more cells than the limit of %d", s.line, maxColumns)
		return false
	}
	// Each part ends at a quote. A cell may go on after its closing one, as in "Big" Al.
	inherited := s.open // the cell began on an earlier line
	for closed, goesOn, more := false, false, true; more; s.text = append(s.text, '"') {
		var part []byte
		if part, line, more = bytes.Cut(line, []byte{'"'}); s.open {
			s.text, s.open, closed = append(s.text, part...), !more, true
			continue
		}
		if s.delimiter == ' ' && bytes.IndexByte(part, '\t') >= 0 {
			part = bytes.ReplaceAll(part, []byte("\t"), []byte(" "))
		}
		if closed {
			if rest := bytes.TrimLeftFunc(part, s.pads); len(rest) == 0 || rest[0] == s.delimiter {
				part = rest
			} else if goesOn = true; inherited { // a stray quote has paired with another
				s.open = true
				return false
			}
		}
		if goesOn { // close it where it ends, and double the quotes before that
			end := bytes.IndexByte(part, s.delimiter)
			if goesOn = end < 0; goesOn {
				end = len(part)
			}
			s.text, part = append(append(s.text, part[:end]...), '"'), part[end:]
		}
		if more && !goesOn {
			rest := bytes.TrimRightFunc(part, s.pads)
			if len(rest) == 0 && (closed || len(s.text) == 0) || bytes.HasSuffix(rest, []byte{s.delimiter}) {
				part, s.open = rest, true
				s.quotes++
			}
		}
		s.text, closed, inherited = append(s.text, part...), false, inherited && len(part) == 0
	}
	s.text[len(s.text)-1] = '\n' // where no quote was
	return true
}

func (s *scanner) pads(r rune) bool { return r != rune(s.delimiter) && isPadding(r) }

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
	if s.taken == len(s.text) {
		if !s.open || len(s.text) > maxRowBytes {
			return 0, io.EOF
		}
		if line, ok := s.nextLine(); !ok || !s.mend(line) {
			return 0, io.EOF
		}
	}
	n := copy(p, s.text[s.taken:])
	s.taken += n
	return n, nil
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
