package tensor

import (
	"errors"
	"fmt"
	"strings"

	"github.com/gox-notebook/gox/internal/base/lists"
	"github.com/gox-notebook/gox/internal/compute/array"
	"github.com/gox-notebook/gox/internal/compute/core"
)

const (
	maxPrinted = 1000 // elements; a larger tensor is summarised
	edgeItems  = 3    // shown at each end of a summarised axis
	lineWidth  = 80
)

// String lays out the elements as NumPy does, followed by the shape, dtype and
// device. Of a tensor with more than 1,000 elements it reads and shows only the
// edges. It does not panic on a nil or freed tensor, or one whose GPU has failed.
func (t *Tensor) String() string { return t.text("") }

// Format implements fmt.Formatter. The verbs %v and %s give String. A verb for
// numbers, such as %.2f or %d, applies to each element and gives only those.
func (t *Tensor) Format(state fmt.State, verb rune) {
	if strings.ContainsRune("bdeEfFgGotxX", verb) {
		fmt.Fprint(state, t.text(fmt.FormatString(state, verb)))
	} else {
		fmt.Fprint(state, t.text(""))
	}
}

func (t *Tensor) text(format string) (text string) {
	if t == nil {
		return "<nil>"
	}
	switch err := catch(func() { core.Peek(func() { text = t.layOut(format) }) }); {
	case err == nil:
		return text
	case errors.Is(err, ErrFreed):
		return "<freed tensor>"
	default:
		return "<" + err.Error() + ">"
	}
}

func (t *Tensor) layOut(format string) string {
	info := t.core().MustInfo("String")
	body := "[]"
	if info.Len() > 0 {
		p := printer{shape: info.Shape, shown: shownIndexes(info.Shape)}
		p.cells = t.cells(info.DType, p.positions(), format)
		for _, cell := range p.cells {
			p.width = max(p.width, len(cell))
		}
		p.write(0)
		body = p.text.String()
	}
	if format != "" {
		return body
	}
	separator, suffix := " ", fmt.Sprintf("(shape %v, %v, %v)", info.Shape, info.DType, info.Device)
	if strings.Contains(body, "\n") || len(body)+len(suffix) >= lineWidth {
		separator = "\n"
	}
	return body + separator + suffix
}

// shownIndexes returns the indexes to print along each axis.
func shownIndexes(shape []int) [][]int {
	shown, count := make([][]int, len(shape)), 1
	summarise := array.Product(shape) > maxPrinted
	for axis := len(shape) - 1; axis >= 0; axis-- {
		n := shape[axis]
		head, tail := n, 0
		if summarise && n > 2*edgeItems {
			head, tail = edgeItems, edgeItems
		}
		if count*(head+tail) > maxPrinted { // many axes: the outer ones give way
			head, tail = 1, min(n-1, 1)
		}
		if count*(head+tail) > maxPrinted {
			tail = 0
		}
		shown[axis] = append(lists.Range(0, head), lists.Range(n-tail, n)...)
		count *= head + tail
	}
	return shown
}

type printer struct {
	shape []int
	shown [][]int
	cells []string // those not yet written
	width int
	text  strings.Builder
}

// positions returns the row-major position of each element to print.
func (p *printer) positions() []int {
	positions := []int{0}
	for axis, indexes := range p.shown {
		var inner []int
		for _, outer := range positions {
			for _, i := range indexes {
				inner = append(inner, outer*p.shape[axis]+i)
			}
		}
		positions = inner
	}
	return positions
}

func (p *printer) write(axis int) {
	if axis == len(p.shape) {
		fmt.Fprintf(&p.text, "%*s", p.width, p.cells[0])
		p.cells = p.cells[1:]
		return
	}
	p.text.WriteByte('[')
	next := 0
	for _, i := range p.shown[axis] {
		if i > next {
			p.separate(axis)
			p.text.WriteString("...")
		}
		if i > 0 {
			p.separate(axis)
		}
		p.write(axis + 1)
		next = i + 1
	}
	if next < p.shape[axis] {
		p.separate(axis)
		p.text.WriteString("...")
	}
	p.text.WriteByte(']')
}

// separate writes what goes between two items along an axis.
func (p *printer) separate(axis int) {
	breaks := min(len(p.shape)-1-axis, 2)
	if text := p.text.String(); breaks == 0 {
		if column := len(text) - 1 - strings.LastIndexByte(text, '\n'); column+1+p.width+len(p.shape) <= lineWidth {
			p.text.WriteByte(' ')
			return
		}
	}
	p.text.WriteString(strings.Repeat("\n", max(breaks, 1)) + strings.Repeat(" ", axis+1))
}

// cells formats the elements at the given positions.
func (t *Tensor) cells(dtype array.DType, positions []int, format string) []string {
	values := core.Sample("String", t.core(), positions)
	if format == "" || dtype == array.Bool && strings.HasSuffix(format, "t") {
		return array.Format(values)
	}
	return lists.Map(values, func(v array.Scalar) string {
		switch {
		case !dtype.IsFloat() && !strings.ContainsAny(format, "eEfFgG"):
			return fmt.Sprintf(format, v.Int())
		case dtype.IsFloat() && dtype.FloatBits() == 32:
			return fmt.Sprintf(format, float32(v.Float()))
		}
		return fmt.Sprintf(format, v.Float())
	})
}
