package table

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"github.com/gox-notebook/gox/internal/formats/input"
)

// The limits on a row. The bytes allow for that many float64 cells.
const (
	maxColumns  = 2_000_000
	maxRowBytes = 64 << 20
)

var byteOrderMark = []byte("\ufeff")

// A text is a file in any encoding, to be read as UTF-8 any number of times.
type text struct {
	file     *input.File
	encoding encoding.Encoding // nil for UTF-8, and for encodings of one byte
}

func newText(f *input.File) (text, error) {
	head, err := f.Head(64)
	var zeros [2]int
	for i, b := range head {
		if b == 0 {
			zeros[i%2]++
		}
	}
	t, unit := text{file: f}, int64(2)
	switch {
	case bytes.HasPrefix(head, []byte("\xff\xfe\x00\x00")):
		t.encoding, unit = utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM), 4
	case bytes.HasPrefix(head, []byte("\xff\xfe")), zeros[0] == 0 && zeros[1] > len(head)/4:
		t.encoding = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(head, []byte("\xfe\xff")), zeros[1] == 0 && zeros[0] > len(head)/4:
		t.encoding = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	if t.encoding != nil && f.Size()%unit != 0 {
		return t, errors.New("the file is truncated: it ends in the middle of a character")
	}
	return t, err
}

func (t text) open() io.Reader {
	if t.encoding == nil {
		return t.file.From(0)
	}
	return t.encoding.NewDecoder().Reader(t.file.From(0))
}

// decode returns a cell as UTF-8. What is not is taken for Windows-1252, which
// is what Excel saves in western Europe and the Americas.
func decode(cell []byte) string {
	if !utf8.Valid(cell) {
		cell, _ = charmap.Windows1252.NewDecoder().Bytes(cell) // every byte decodes
	}
	return string(cell)
}

func quote(cell []byte) string { return fmt.Sprintf("%.40q", decode(cell)) }

// A scanner splits text into rows of cells. Unlike encoding/csv it takes any
// line end, runs of spaces as a delimiter, and spaces around quotes.
type scanner struct {
	lines     *bufio.Scanner
	delimiter byte
	line      int // lines read
	err       error

	row      int      // the line on which the current row starts
	length   int      // of that line
	quotes   int      // cells that were in quotes
	cells    [][]byte // trimmed, and valid until the next scan
	unquoted []byte
	ends     []int
}

func newScanner(r io.Reader, delimiter byte) *scanner {
	s := &scanner{lines: bufio.NewScanner(r), delimiter: delimiter}
	s.lines.Buffer(make([]byte, 64<<10), maxRowBytes)
	s.lines.Split(splitLines)
	return s
}

// splitLines ends a line at LF, CR, CRLF, or the CRCRLF of a file converted twice.
func splitLines(data []byte, atEOF bool) (advance int, line []byte, err error) {
	for i, b := range data {
		if b > '\r' || b != '\r' && b != '\n' {
			continue
		}
		rest := data[i:]
		switch {
		case b == '\r' && len(rest) < 3 && !atEOF:
			return 0, nil, nil
		case hasPrefix(rest, "\r\n"):
			return i + 2, data[:i], nil
		case hasPrefix(rest, "\r\r\n"):
			return i + 3, data[:i], nil
		}
		return i + 1, data[:i], nil
	}
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	return 0, nil, nil
}

func (s *scanner) nextLine() ([]byte, bool) {
	if !s.lines.Scan() {
		if s.err = s.lines.Err(); errors.Is(s.err, bufio.ErrTooLong) {
			s.err = fmt.Errorf("row %d is longer than the limit of %d MiB", s.line+1, maxRowBytes>>20)
		}
		return nil, false
	}
	line := s.lines.Bytes()
	for s.line++; bytes.HasPrefix(line, byteOrderMark); {
		line = line[len(byteOrderMark):]
	}
	return line, true
}

// scan reads a row.
func (s *scanner) scan() bool {
	line, ok := s.nextLine()
	if !ok {
		return false
	}
	s.row, s.length, s.quotes, s.cells = s.line, len(line), 0, s.cells[:0]
	if s.delimiter == ' ' {
		line = trim(line)
	}
	if bytes.IndexByte(line, '"') >= 0 {
		return s.splitQuoted(line)
	}
	for more := true; more; {
		var cell []byte
		cell, line, more = s.cut(line)
		if s.add(cell); len(s.cells) > maxColumns {
			return s.tooWide()
		}
	}
	return true
}

func (s *scanner) add(cell []byte) {
	cell = trim(cell)
	if inside := unquote(cell); len(inside) < len(cell) {
		cell = inside
		s.quotes++
	}
	s.cells = append(s.cells, cell)
}

// unquote removes single quotes. They cannot hold a delimiter, since text has apostrophes.
func unquote(cell []byte) []byte {
	if n := len(cell); n > 1 && cell[0] == '\'' && cell[n-1] == '\'' {
		return trim(cell[1 : n-1])
	}
	return cell
}

func (s *scanner) tooWide() bool {
	s.err = fmt.Errorf("row %d has more cells than the limit of %d", s.row, maxColumns)
	return false
}

// cut splits a line at its first delimiter.
func (s *scanner) cut(line []byte) (cell, rest []byte, found bool) {
	if s.delimiter == ' ' {
		if i := bytes.IndexAny(line, " \t"); i >= 0 {
			return line[:i], bytes.TrimLeft(line[i:], " \t"), true
		}
		return line, nil, false
	}
	for i, b := range line { // cells are too short for IndexByte to pay
		if b == s.delimiter {
			return line[:i], line[i+1:], true
		}
	}
	return line, nil, false
}

func (s *scanner) splitQuoted(line []byte) bool {
	s.unquoted, s.ends = s.unquoted[:0], s.ends[:0]
	for more := true; more; {
		if inside, quoted := bytes.CutPrefix(bytes.TrimLeft(line, " "), []byte{'"'}); quoted {
			var closed bool
			if line, closed = s.readQuoted(inside); !closed {
				return false
			}
			if s.quotes++; !s.endsCell(line) {
				s.unquoted = append(s.unquoted, '"') // so that "1"2 is not 12
			}
		}
		var cell []byte
		cell, line, more = s.cut(line)
		s.unquoted = append(s.unquoted, cell...)
		if s.ends = append(s.ends, len(s.unquoted)); len(s.ends) > maxColumns {
			return s.tooWide()
		}
	}
	start := 0
	for _, end := range s.ends {
		s.add(s.unquoted[start:end])
		start = end
	}
	return true
}

// readQuoted reads through the closing quote, and returns the rest of its line.
func (s *scanner) readQuoted(line []byte) (rest []byte, closed bool) {
	for {
		inside, rest, found := bytes.Cut(line, []byte{'"'})
		s.unquoted = append(s.unquoted, inside...)
		switch {
		case found && bytes.HasPrefix(rest, []byte{'"'}):
			s.unquoted, line = append(s.unquoted, '"'), rest[1:]
			continue
		case found && s.line > s.row && !s.endsCell(rest):
			// A stray quote has paired with another, and would swallow the rows between.
		case found:
			return rest, true
		case len(s.unquoted) <= maxRowBytes:
			var ok bool
			if line, ok = s.nextLine(); ok {
				s.unquoted = append(s.unquoted, '\n')
				continue
			}
		}
		if s.err == nil {
			s.err = fmt.Errorf("row %d, column %d: the quote that opens the cell is never closed", s.row, len(s.ends)+1)
		}
		return nil, false
	}
}

func (s *scanner) endsCell(rest []byte) bool {
	cell, _, _ := s.cut(rest)
	return len(trim(cell)) == 0
}

// trim removes the padding around a cell.
func trim(cell []byte) []byte {
	if n := len(cell); n == 0 || isInk(cell[0]) && isInk(cell[n-1]) {
		return cell
	}
	return bytes.Trim(cell, " \t\n\x1a\u00a0\u2009\u200b\u202f\u3000")
}

func isInk(b byte) bool { return b > ' ' && b < utf8.RuneSelf }

// used returns the number of cells up to the last that is not empty.
func used(cells [][]byte) int {
	n := len(cells)
	for n > 0 && len(cells[n-1]) == 0 {
		n--
	}
	return n
}
