package cuda

import (
	"math"

	"github.com/gox-notebook/gox/internal/base/errs"
	"github.com/gox-notebook/gox/internal/compute/array"
)

// A rule is what each element of an operand must satisfy: the fields of checkArgs that say so.
type rule checkArgs

// As Rule in kernels/check.cu.
const (
	inRange = iota
	notZero
	probability
	wholeClass
	ascending
	belowInfinity
)

func within(low, high int64) rule { return rule{rule: inRange, low: low, high: high} }

func (r rule) excusing(bits int64) rule {
	r.excuses, r.excused = 1, bits
	return r
}

// launcher returns what queues the search of v, which is not empty. A position
// does not count the axes along which v is broadcast.
func (r rule) launcher(s *Stream, v *array.View) func(at Ptr, number int) {
	axes := make(extents, 0, usualRank)
	for axis := v.Rank() - 1; axis >= 0; axis-- {
		if v.Strides[axis] != 0 {
			axes = axes.with(v.Shape[axis], v.Strides[axis])
		}
	}
	args := checkArgs(r)
	args.in, args.dtype, args.count = Addr(v), int64(v.DType), int64(axes.count())
	args.walk.set(nil, axes)
	return func(at Ptr, number int) {
		args.finding, args.number = at, int64(number)
		launchThreads(s, checkKernel, int(args.count), &args)
	}
}

// find waits for the stream, and returns the first element that breaks the rule.
func (r rule) find(s *Stream, v *array.View) (fault, bool) {
	if v.Len() == 0 {
		return fault{}, false
	}
	return s.checked(r.launcher(s, v))
}

// require refuses the first element that breaks the rule. With late it only queues the
// search, so the kernels that follow must be safe on any values, and explain must keep no view.
func (r rule) require(s *Stream, late *Late, v *array.View, explain func(fault) *errs.Error) {
	if late != nil && late.Skip {
		return
	}
	if v.Len() == 0 {
		return
	}
	launch := r.launcher(s, v)
	if late != nil && s.checkLate(late, launch, explain) {
		return
	}
	if first, bad := s.checked(launch); bad {
		panic(explain(first))
	}
}

// requireOf is require for the rules of element-wise functions. A constant needs no launch.
func (r rule) requireOf(s *Stream, late *Late, o Operand, dtype array.DType, explain func(fault) *errs.Error) {
	if o.View != nil {
		r.require(s, late, o.View, explain)
	} else if r.rule == probability {
		v := o.Constant.Float()
		if dtype.Computed() == array.Float32 {
			v = float64(float32(v))
		}
		if !(v >= 0 && v <= 1) {
			panic(explain(fault{value: math.Float64bits(v)}))
		}
	} else if v := o.Constant.Int(); r.rule == notZero && v == 0 || r.rule == inRange && (v < r.low || v > r.high) {
		panic(explain(fault{value: uint64(v)}))
	}
}

// CheckIndexes refuses the first of some integers that is not from low to high. late may be nil.
func CheckIndexes(s *Stream, late *Late, v *array.View, low, high int, explain func(index int64) *errs.Error) {
	within(int64(low), int64(high)).require(s, late, v, func(f fault) *errs.Error { return explain(f.Int()) })
}

// FindOutside waits for the stream, and returns the first of some integers that is
// not from low to high.
func FindOutside(s *Stream, v *array.View, low, high int) (int64, bool) {
	fault, bad := within(int64(low), int64(high)).find(s, v)
	return fault.Int(), bad
}

// FindInfinity waits for the stream, and returns the position of the first +Inf among some floats.
func FindInfinity(s *Stream, v *array.View) (int, bool) {
	fault, bad := rule{rule: belowInfinity}.find(s, v)
	return fault.position, bad
}

// CheckClasses refuses the first of some floats that is neither a class's number nor the
// ignored value, if there is one.
func CheckClasses(s *Stream, late *Late, labels *array.View, classes int, ignore array.Scalar, explain func(label float64) *errs.Error) {
	r := rule{rule: wholeClass, high: int64(classes) - 1}
	if ignore.DType() != 0 {
		r = r.excusing(int64(math.Float64bits(ignore.Float())))
	}
	r.require(s, late, labels, func(f fault) *errs.Error { return explain(f.Float()) })
}
