package engine

import (
	"math"
	"reflect"

	"github.com/gox-notebook/gox/internal/base/walk"
)

// Extreme returns the one of a and b that min does, or that max does if least is not set.
func Extreme(a, b any, least bool) any {
	x, y := reflect.ValueOf(a), reflect.ValueOf(b)
	takesB := walk.Compare(y, x) < 0 == least
	if x.CanFloat() { // which have NaN and two zeros
		f := max(x.Float(), y.Float())
		if least {
			f = min(x.Float(), y.Float())
		}
		takesB = math.IsNaN(y.Float()) || math.Float64bits(f) == math.Float64bits(y.Float())
	}
	if takesB {
		return b
	}
	return a
}
