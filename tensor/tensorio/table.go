package tensorio

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/formats"
	"github.com/gox-notebook/gox/internal/formats/table"
)

func tableOption(name string, when direction, apply func(*table.Options) error) Option {
	return Option{name, when, []*formats.Format{formats.Table}, func(s *settings) error { return apply(&s.Table) }}
}

// Columns loads only the given columns of a CSV file, in the given order. Each
// is a name from the header, or a position counted from 0, or from the end if
// negative; a []string or []int stands for its elements. When saving, Columns
// gives the names for a header.
func Columns(columns ...any) Option {
	chosen, err := parseColumns(columns)
	return tableOption("Columns", either, func(o *table.Options) error {
		o.Columns = chosen
		return err
	})
}

func parseColumns(columns []any) (chosen []table.Column, err error) {
	named := func(name string) table.Column { return table.Column{Name: name, Named: true} }
	at := func(position int) table.Column { return table.Column{Position: position} }
	for _, column := range columns {
		switch c := column.(type) {
		case string:
			chosen = append(chosen, named(c))
		case int:
			chosen = append(chosen, at(c))
		case []string:
			chosen = append(chosen, lists.Map(c, named)...)
		case []int:
			chosen = append(chosen, lists.Map(c, at)...)
		default:
			return nil, fmt.Errorf("got a %T, want a name (string) or a position (int)", column)
		}
	}
	if chosen == nil {
		return nil, errors.New("want at least one column")
	}
	return chosen, nil
}

// Delimiter sets what parts the cells of a CSV file: a comma, semicolon, tab,
// bar or colon, or a space for any run of spaces and tabs.
func Delimiter(delimiter rune) Option {
	return tableOption("Delimiter", either, func(o *table.Options) error {
		if o.Delimiter = byte(delimiter); !strings.ContainsRune(table.Delimiters, delimiter) {
			return fmt.Errorf("got %q, want one of %q", delimiter, table.Delimiters)
		}
		return nil
	})
}

// Decimal sets the decimal mark of a CSV file, '.' or ','. The other may part
// thousands. A file saved with decimal commas has semicolons in place of commas.
func Decimal(mark rune) Option {
	return tableOption("Decimal", either, func(o *table.Options) error {
		if o.Decimal = byte(mark); mark != '.' && mark != ',' {
			return fmt.Errorf("got %q, want '.' or ','", mark)
		}
		return nil
	})
}

// HeaderRow says which row of a CSV file has the columns' names, or with 0 that
// none has. Rows are the file's lines, counted from 1 as in error messages.
func HeaderRow(row int) Option {
	return tableOption("HeaderRow", loading, func(o *table.Options) error {
		if row < 0 {
			return fmt.Errorf("got %d, want a row counted from 1, or 0 for no header", row)
		}
		if o.HeaderRow = row; row == 0 {
			o.HeaderRow = table.NoHeader
		}
		return nil
	})
}

// Rows gives the first and last rows of data in a CSV file, counted as for
// [HeaderRow]. Either may be 0, which leaves that end to be found.
func Rows(first, last int) Option {
	return tableOption("Rows", loading, func(o *table.Options) error {
		if o.FirstRow, o.LastRow = first, last; first < 0 || last < 0 || last > 0 && last < first {
			return fmt.Errorf("got %d and %d, want rows in order and counted from 1, or 0 for an open end", first, last)
		}
		return nil
	})
}

// EmptyRows says whether the rows of a CSV file whose cells are all empty load as
// NaN, or are skipped. pandas writes a row of NaN so, and a spreadsheet a gap.
// Without it, such a row is an error if data follows, and else is skipped.
func EmptyRows(keep bool) Option {
	return tableOption("EmptyRows", loading, func(o *table.Options) error {
		if o.EmptyRows = table.SkipEmpty; keep {
			o.EmptyRows = table.KeepEmpty
		}
		return nil
	})
}

// Missing lists cells of a CSV file, such as "?" or "-999", that load as NaN, as do
// an empty cell, NA, N/A, n/a, #N/A, <NA>, null and NULL.
func Missing(cells ...string) Option {
	cells = slices.Clone(cells)
	return tableOption("Missing", loading, func(o *table.Options) error {
		o.Missing = append(o.Missing, cells...)
		return nil
	})
}
