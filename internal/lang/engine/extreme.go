package engine

import (
	"math"
	"reflect"
)

// Extreme returns the one of a and b that min does, or that max does if least is not set.
func Extreme(a, b any, least bool) any {
	var takesB bool
	switch x, y := reflect.ValueOf(a), reflect.ValueOf(b); {
	case x.CanInt():
		takesB = y.Int() < x.Int() == least
	case x.CanUint():
		takesB = y.Uint() < x.Uint() == least
	case x.CanFloat(): // which have NaN and two zeros
		f := max(x.Float(), y.Float())
		if least {
			f = min(x.Float(), y.Float())
		}
		takesB = math.IsNaN(y.Float()) || math.Float64bits(f) == math.Float64bits(y.Float())
	default:
		takesB = y.String() < x.String() == least
	}
	if takesB {
		return b
	}
	return a
}
