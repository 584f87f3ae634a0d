package chart

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/plot"

	"github.com/gox-notebook/gox/internal/device/pool"
	"github.com/gox-notebook/gox/internal/show/render/numbers"
)

// An axis takes values to fractions of its length. Both ways of drawing see only
// those, so neither meets a range that is empty or that overflows.
type axis struct {
	span  numbers.Range // of the logarithms, if log
	log   bool
	bytes bool
	whole bool // ticks fall only on whole numbers
}

// scaled is not finite for a value that the axis cannot show.
func (a axis) scaled(v float64) float64 {
	if a.log {
		return math.Log10(v)
	}
	return v
}

func (a axis) fraction(v float64) float64 {
	if v = a.scaled(v); !numbers.Finite(v) {
		return math.NaN()
	}
	return a.span.Fraction(v)
}

// widened gives some width to a range that has none to speak of.
func widened(r numbers.Range) numbers.Range {
	size := max(math.Abs(r.Lo), math.Abs(r.Hi))
	switch {
	case r.Empty():
		return numbers.Range{Lo: 0, Hi: 1}
	case size < 1e-290:
		return numbers.Range{Lo: -0.5, Hi: 0.5}
	case r.Hi-r.Lo > size*1e-13:
		return r
	}
	return padded(r, size/10)
}

// flatNote says why values that may differ are drawn alike, if they are. Past 2⁵³,
// integers that differ can have become one float64.
func flatNote(what string, r numbers.Range) []string {
	size := max(math.Abs(r.Lo), math.Abs(r.Hi))
	switch {
	case r.Empty() || widened(r) == r || r.Lo == r.Hi && size < 1<<53:
		return nil
	case size < 1e-290:
		return []string{what + " is within 1e-290 of 0"}
	}
	return []string{what + " is constant to 13 digits"}
}

func padded(r numbers.Range, by float64) numbers.Range {
	return numbers.Range{Lo: max(r.Lo-by, -math.MaxFloat64), Hi: min(r.Hi+by, math.MaxFloat64)}
}

// A frame is a chart's series in fractions of its axes.
type frame struct {
	x, y   axis
	series []Series
	note   string
}

func (c Chart) frame() frame {
	f := frame{x: axis{span: numbers.NoRange(), whole: true}, y: axis{span: numbers.NoRange(), log: c.LogY, bytes: c.Bytes, whole: true}}
	notes, grounded, hidden := slices.Clone(c.notes), c.Bytes, false
	for _, s := range c.Series {
		grounded = grounded || s.Kind == Bars
		for _, p := range s.Points {
			if y := f.y.scaled(p.Y); !p.finite() || !numbers.Finite(y) {
				hidden = hidden || p.finite() && s.Kind != Bars
			} else {
				f.x.span.Add(p.X-s.halfWidth, p.X, p.X+s.halfWidth)
				f.y.span.Add(y)
				f.x.whole, f.y.whole = f.x.whole && p.X == math.Trunc(p.X), f.y.whole && p.Y == math.Trunc(p.Y)
			}
		}
	}
	if n := len(palette); len(c.Series) > n && slices.ContainsFunc(c.Series, func(s Series) bool { return s.Name != "" }) {
		notes = append(notes, fmt.Sprintf("styles repeat after %d series", n))
	}
	if hidden {
		notes = append(notes, "values that are not positive left out")
	}
	if f.y.span.Empty() {
		notes, f.x.whole, f.y.whole = append(notes, "nothing to plot"), false, false
	}
	if grounded {
		f.y.span.Add(f.y.scaled(0), f.y.scaled(0.5)) // a logarithmic axis has no 0
	}
	notes = slices.Concat(notes, flatNote("x", f.x.span), flatNote("y", f.y.span))
	for _, a := range []*axis{&f.x, &f.y} {
		a.span = widened(a.span)
		lo := a.span.Lo
		if a.span = padded(a.span, (a.span.Hi/2-a.span.Lo/2)*0.06); a == &f.y && grounded {
			a.span.Lo = min(lo, max(a.span.Lo, lo*1.03))
		}
	}
	for i, s := range c.Series {
		placed := Series{Kind: s.Kind, Name: s.Name, Colour: c.colour(i), Points: make([]Point, len(s.Points))}
		for k, p := range s.Points {
			placed.Points[k] = Point{f.x.fraction(p.X), f.y.fraction(p.Y)}
		}
		placed.halfWidth = s.halfWidth / 2 / (f.x.span.Hi/2 - f.x.span.Lo/2)
		if !c.LogY {
			placed.base = f.y.fraction(0)
		}
		f.series = append(f.series, placed)
	}
	f.note = strings.Join(notes, " · ")
	return f
}

// ticks returns at most about so many, at round values. The Value of each is a fraction.
func (a axis) ticks(most int) []plot.Tick {
	if !a.log {
		if ticks := a.evenTicks(a.span, most); len(ticks) > 1 {
			return ticks
		}
		return a.evenTicks(a.span, max(most, 5)) // one tick gives no scale
	}
	var ticks []plot.Tick
	decades := a.span.Hi - a.span.Lo
	multiples, every := []float64{1}, math.Ceil(decades/float64(most))
	if decades < float64(most)/2.5 {
		multiples = []float64{1, 2, 5}
	}
	for power := math.Floor(max(a.span.Lo, -330)/every) * every; power <= min(a.span.Hi, 309); power += every {
		for _, m := range multiples {
			v := m * math.Pow(10, power)
			if at := a.fraction(v); 0 <= at && at <= 1 {
				ticks = append(ticks, plot.Tick{Value: at, Label: numbers.Format(v, 3)})
			}
		}
	}
	if len(ticks) < 2 {
		return a.evenTicks(widened(numbers.Range{Lo: math.Pow(10, a.span.Lo), Hi: min(math.Pow(10, a.span.Hi), math.MaxFloat64)}), most)
	}
	return ticks
}

func (a axis) evenTicks(r numbers.Range, most int) (ticks []plot.Tick) {
	least := (r.Hi/2 - r.Lo/2) / float64(max(most, 3)) * 2
	step := math.Pow(10, math.Floor(math.Log10(least)))
	for _, m := range []float64{1, 2, 5, 10} {
		if step*m >= least {
			step *= m
			break
		}
	}
	if a.bytes {
		step = math.Exp2(math.Ceil(math.Log2(least)))
	}
	if a.whole {
		step = max(step, 1)
	}
	digits := int(math.Log10(max(-r.Lo, r.Hi)/step)) + 2
	for i := range most + 3 {
		v := (math.Ceil(r.Lo/step) + float64(i)) * step
		if at := a.fraction(v); 0 <= at && at <= 1 && a.bytes {
			ticks = append(ticks, plot.Tick{Value: at, Label: pool.FormatBytes(int64(v))})
		} else if 0 <= at && at <= 1 {
			ticks = append(ticks, plot.Tick{Value: at, Label: numbers.Format(v, min(max(digits, 3), 16))})
		}
	}
	return ticks
}
