package table

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
)

// rows reads the rows of data.
type rows struct {
	*scanner
	layout *layout
	begun  bool
	empty  int // the first row passed over that may be one of NaN
}

func (l *layout) rows() *rows {
	return &rows{scanner: newScanner(l.text.open(), l.delimiter), layout: l}
}

func (r *rows) next() bool {
	l := r.layout
	for r.line+1 < max(l.FirstRow, l.HeaderRow) { // by line, so that a stray quote up there does no harm
		if _, ok := r.nextLine(); !ok {
			return false
		}
	}
	for (l.LastRow == 0 || r.line < l.LastRow) && r.scan() {
		switch {
		case r.row < l.firstRow || isAside(r.row, r.cells):
		case isComment(r.cells) && (len(r.cells) != l.width || l.numeric[0]):
		case used(r.cells) > 0 || l.width <= 1 && r.quotes > 0: // "" is a lone column's empty cell
			r.begun = true
			return true
		case l.EmptyRows == SkipEmpty || !r.mayBeData():
		case l.EmptyRows == KeepEmpty:
			r.cells = append(r.cells, make([][]byte, max(0, l.width-len(r.cells)))...)
			return true
		default:
			r.empty = cmp.Or(r.empty, r.row)
		}
	}
	return false
}

// mayBeData reports whether an empty row is written as one of NaN would be: with a
// cell for each column, and not as the gap that sets a title apart.
func (r *rows) mayBeData() bool {
	l := r.layout
	if !r.begun && l.header == nil && l.FirstRow == 0 && (l.firstRow > 1 || r.length == 0) {
		return false
	}
	if l.width <= 1 || l.delimiter == ' ' {
		return r.length == l.width-1
	}
	return len(r.cells) >= l.width
}

func (r *rows) cell(column int) []byte {
	if column >= len(r.cells) {
		return nil
	}
	return r.cells[column]
}

// A place is a cell that a message may have to name. Row 0 is none.
type place struct {
	row, column int
	cell        []byte
}

func (p *place) note(row, column int, cell []byte) {
	if p.row == 0 {
		*p = place{row, column, slices.Clone(cell)}
	}
}

// marks has the first cells that show which decimal mark a file uses.
type marks struct{ point, comma, eitherPoint, eitherComma place }

// A survey is one pass over all the data, which keeps none of it.
type survey struct {
	*layout
	number         number
	chosen, others marks
	count          int // rows
	most           int // cells that a row may fill
	filled         int // cells that the fullest row, or the header, fills
	shortest       place
	blank          int   // columns at the left that have neither a name nor a value
	previous       int   // row
	footer         place // the first label in the latest rows, if they are totals or notes
}

// survey checks every row, settles columns and decimal, and counts the rows.
func (l *layout) survey() (count int, err error) {
	s := survey{layout: l, most: len(l.names)}
	for s.filled = len(l.names); s.filled > 0 && l.names[s.filled-1] == ""; {
		s.filled--
	}
	for s.blank < s.filled && l.names[s.blank] == "" {
		s.blank++
	}
	r := l.rows()
	var wanted []bool
	empty := 0 // a row that data follows
	for r.next() {
		empty = r.empty
		if s.count++; s.count == 1 {
			if wanted, err = s.start(r); err != nil {
				return 0, err
			}
		}
		if err := s.check(r, wanted); err != nil {
			return 0, err
		}
	}
	switch {
	case r.err != nil:
		return 0, r.err
	case s.count == 0 && l.header != nil:
		return 0, fmt.Errorf("it has no data below the header in row %d", l.header.row)
	case s.count == 0:
		return 0, errNoNumbers
	case l.LastRow > r.line:
		return 0, fmt.Errorf("there is no row %d: the file has %d", l.LastRow, r.line)
	case s.shortest.column < s.filled:
		return 0, s.tooShort(s.shortest.row, s.shortest.column)
	case s.footer.row > 0 && l.LastRow == 0:
		return 0, l.errorf(s.footer.row, s.footer.column, "%s may mark a row of totals or a note; pass tensorio.Rows(0, %d) to leave it out, or tensorio.Rows(0, %d) to keep it",
			quote(s.footer.cell), s.footer.row-1, s.previous)
	case empty > 0:
		return 0, fmt.Errorf("row %d is ambiguous: it is empty, and may be a row of missing values or a gap; pass tensorio.EmptyRows(true) to load such rows as NaN, or tensorio.EmptyRows(false) to skip them", empty)
	}
	if l.Columns == nil {
		for column := s.blank; column < max(s.filled, 1); column++ { // not the empty ones that trailing delimiters make
			l.columns = append(l.columns, column)
		}
	}
	return s.count, s.settleDecimal()
}

// start takes the table's width from its first row, and says which columns to check.
func (s *survey) start(r *rows) (wanted []bool, err error) {
	if s.header == nil {
		s.most = max(s.width, 1)
	}
	wanted = slices.Repeat([]bool{s.Columns == nil}, s.most)
	if s.Columns == nil {
		return wanted, nil
	}
	width := max(s.filled, used(r.cells))
	for _, record := range s.records {
		if record.row >= r.row {
			width = max(width, used(record.cells))
		}
	}
	if s.columns, err = s.choose(min(width, s.most)); err != nil {
		return nil, err
	}
	for _, column := range s.columns {
		wanted[column] = true
	}
	return wanted, nil
}

var totalLabel = regexp.MustCompile(`^(?i:(grand )?totals?|sum|summe|gesamt|totale?|totaal|итого|合計|合计):?$`)

func (s *survey) check(r *rows, wanted []bool) error {
	filled := used(r.cells)
	if filled > s.most {
		return s.errorf(r.row, filled-1, "the row has %d cells, but the table has %d columns%s", filled, s.most, s.commaHint())
	}
	if s.filled = max(s.filled, filled); len(r.cells) < s.filled {
		return s.tooShort(r.row, len(r.cells))
	}
	if s.count == 1 || len(r.cells) < s.shortest.column {
		s.shortest = place{row: r.row, column: len(r.cells)}
	}
	s.noteFooter(r)
	for column, cell := range r.cells[:filled] {
		if len(cell) > 0 {
			s.blank = min(s.blank, column)
		}
		if s.isMissing(cell) {
			continue
		}
		seen := &s.others
		if wanted[column] {
			seen = &s.chosen
		}
		if !s.classify(seen, r.row, column, cell) && wanted[column] {
			return s.errorf(r.row, column, "%s", s.explain(r, column))
		}
	}
	return nil
}

// noteFooter watches for the rows that people put below a table. If the column
// with their label is not chosen, they would pass for data.
func (s *survey) noteFooter(r *rows) {
	column := max(0, slices.IndexFunc(r.cells, func(cell []byte) bool { return len(cell) > 0 }))
	label := r.cells[column]
	apart := r.row > s.previous+1 || s.footer.row > 0 || column < len(s.numeric) && s.numeric[column]
	switch s.previous = r.row; {
	case s.count == 1 || s.isMissing(label) || isDigit(label[0]) || s.number.scan(label, '.'):
	case totalLabel.Match(label), apart && s.width > 1 && used(r.cells) == 1 && !isNumber(label):
		s.footer.note(r.row, column, label)
		return
	}
	s.footer = place{}
}

func (s *survey) tooShort(row, cells int) error {
	return s.errorf(row, cells, "the row ends after %d of %d cells; if the table ends before it, pass tensorio.Rows(0, %d)", cells, s.filled, row-1)
}

// classify reports whether a cell is a number, and notes what it shows about
// the decimal mark.
func (s *survey) classify(seen *marks, row, column int, cell []byte) bool {
	if s.Decimal != 0 {
		return s.number.scan(cell, s.Decimal)
	}
	point := s.number.scan(cell, '.')
	if point && (!s.number.marks || seen.point.row > 0) {
		return true
	}
	switch comma := s.number.scan(cell, ','); {
	case point && comma && slices.Contains(cell, ','):
		seen.eitherComma.note(row, column, cell)
	case point && comma:
		seen.eitherPoint.note(row, column, cell)
	case point:
		seen.point.note(row, column, cell)
	case comma:
		seen.comma.note(row, column, cell)
	default:
		return false
	}
	return true
}

// explain says what is wrong with a cell, and how to get past it.
func (s *survey) explain(r *rows, column int) string {
	cell := r.cells[column]
	switch {
	case isNumber(cell):
		return fmt.Sprintf("%s is not a number with the decimal mark %q", quote(cell), s.Decimal)
	case s.footer.row > 0:
		return fmt.Sprintf("%s; if the table ends above it, pass tensorio.Rows(0, %d)", notNumber(cell), s.footer.row-1)
	case s.count == 1 && s.header != nil && s.weight > 0 && !slices.ContainsFunc(r.cells, isNumber):
		return fmt.Sprintf("%s; if the row is part of the header, pass tensorio.Rows(%d, 0)", notNumber(cell), r.row+1)
	case missingMark.Match(cell):
	case column >= len(s.numeric) || !s.numeric[column]:
		return notNumber(cell) + "; to leave the column out, choose the others with tensorio.Columns"
	}
	return notNumber(cell)
}

// settleDecimal goes by the chosen cells that can be read in only one way, or
// if there are none, by those of the other columns.
func (s *survey) settleDecimal() error {
	const choose = "pass tensorio.Decimal('.') or tensorio.Decimal(',')"
	seen := s.chosen
	if seen.point.row > 0 && seen.comma.row > 0 {
		return s.errorf(seen.comma.row, seen.comma.column, "%s fits only a decimal comma, but %s in row %d, column %d fits only a decimal point",
			quote(seen.comma.cell), quote(seen.point.cell), seen.point.row, seen.point.column+1)
	}
	if seen.point.row == 0 && seen.comma.row == 0 && (s.others.point.row == 0 || s.others.comma.row == 0) {
		seen.point, seen.comma = s.others.point, s.others.comma
	}
	switch unclear := seen.eitherComma; {
	case s.Decimal != 0:
	case seen.comma.row > 0:
		s.decimal = ','
	case seen.point.row > 0:
		s.decimal = '.'
	default:
		// Where 1.234 means 1234, spreadsheets save with semicolons, or as UTF-16 with tabs.
		if unclear.row == 0 && (s.delimiter == ';' || s.delimiter == '\t' && s.text.encoding != nil) {
			unclear = seen.eitherPoint
		}
		if unclear.row > 0 {
			return s.errorf(unclear.row, unclear.column, "%s is ambiguous: its mark may be decimal or part thousands; %s", quote(unclear.cell), choose)
		}
	}
	s.decimal = cmp.Or(s.decimal, '.')
	return nil
}
