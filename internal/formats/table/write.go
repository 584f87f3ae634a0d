package table

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
	"github.com/gox-notebook/gox/internal/formats/arrayio"
)

// Write writes a row for each index of the first axis, below a header if
// options.Columns has names. A float has the fewest digits that read back exactly.
func Write(w io.Writer, item arrayio.Item, options Options) error {
	if item.Rank() > 2 {
		return fmt.Errorf("a table has at most 2 axes, but the tensor has shape %v; Reshape it, or save it as .npy", item.Shape)
	}
	if item.Len() == 0 {
		return fmt.Errorf("a table cannot record the empty shape %v; save it as .npy", item.Shape)
	}
	e := encoder{width: 1, delimiter: cmp.Or(options.Delimiter, ','), comma: options.Decimal == ','}
	if item.Rank() == 2 {
		e.width = item.Shape[1]
	}
	if e.width > maxColumns {
		return fmt.Errorf("got %d columns, and the limit is %d; save it as .npy", e.width, maxColumns)
	}
	if e.comma && e.delimiter == ',' {
		e.delimiter = ';'
	}
	if err := e.header(options.Columns); err != nil {
		return err
	}
	wide := item.DType.Widest()
	return core.Consume("Save", item.Tensor, wide, func(chunk []byte) error {
		if wide == array.Int64 {
			for _, value := range array.Reinterpret[int64](chunk) {
				e.text = strconv.AppendInt(e.text, value, 10)
				e.endCell()
			}
		} else {
			for _, value := range array.Reinterpret[float64](chunk) {
				e.float(value, item.DType.FloatBits())
			}
		}
		_, err := w.Write(e.text)
		e.text = e.text[:0]
		return err
	})
}

type encoder struct {
	text          []byte
	column, width int
	delimiter     byte
	comma         bool
	shown         bool // a cell has shown which the decimal mark is
}

func (e *encoder) endCell() {
	if e.column++; e.column < e.width {
		e.text = append(e.text, e.delimiter)
	} else {
		e.text, e.column = append(e.text, '\n'), 0
	}
}

func (e *encoder) float(value float64, bits int) {
	start, format := len(e.text), byte('f')
	if size := math.Abs(value); size != 0 && (size < 1e-4 || size >= 1e16 || bits == 32 && size > 1<<24) {
		format = 'e'
	}
	e.text = strconv.AppendFloat(e.text, value, format, -1, bits)
	if point := bytes.IndexByte(e.text[start:], '.'); point >= 0 {
		if e.comma {
			e.text[start+point] = ','
		}
		if !e.shown && (e.comma || e.delimiter == ';') && format == 'f' {
			if e.shown = true; len(e.text)-start-point == len(".234") {
				e.text = append(e.text, '0') // 1.234 alone could be read as 1234
			}
		}
		if e.comma && e.width == 1 { // or it would be read as two columns
			e.text = append(slices.Insert(e.text, start, '"'), '"')
		}
	}
	e.endCell()
}

func isNoText(cell string) bool {
	return cell != "" && (strings.IndexByte("=+-@#`", cell[0]) >= 0 || isNumber(cell) || looksLikeValue(cell))
}

func (e *encoder) header(columns []Column) error {
	if columns != nil && len(columns) != e.width {
		return fmt.Errorf("got %d column names, want %d", len(columns), e.width)
	}
	for _, c := range columns {
		if !c.Named {
			return errors.New("when saving, tensorio.Columns takes the names for the header, not positions")
		}
		name := c.Name
		// An apostrophe keeps it text: not a formula to a spreadsheet, nor a value to Load.
		for isNoText(unquote(trim(name))) {
			name = "'" + name
		}
		if name == "" || strings.ContainsAny(name, "\"\r\n,;\t|"+string(e.delimiter)) {
			name = `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
		}
		e.text = append(e.text, name...)
		e.endCell()
	}
	return nil
}
