package tensor

import "slices"

// Equal reports whether t and u have the same shape and equal elements. NaN
// equals nothing.
func (t *Tensor) Equal(u *Tensor) bool {
	s := scope{name: "Equal"}
	defer s.end()
	return slices.Equal(s.info(t).Shape, s.info(u).Shape) && s.temp(s.temp(t.Eq(u)).All()).Bool()
}

// AllClose reports whether |t - u| <= atol + rtol*|u| throughout, with
// broadcasting. An infinity is close only to itself, and NaN to nothing.
func (t *Tensor) AllClose(u *Tensor, rtol, atol float64) bool {
	s := scope{name: "AllClose"}
	defer s.end()
	if !(rtol >= 0 && atol >= 0) {
		s.fail(ErrValue, "the tolerances are %v and %v, want 0 or more", rtol, atol)
	}
	dtype := Float64
	if t.DType() == Float32 && u.DType() == Float32 {
		dtype = Float32
	}
	t, u = s.temp(s.temp(t.Detach()).As(dtype)), s.temp(s.temp(u.Detach()).As(dtype))
	gap := s.temp(s.temp(t.Sub(u)).Abs())
	allowed := s.temp(s.temp(s.temp(u.Abs()).Mul(rtol)).Add(atol))
	near := s.temp(s.temp(gap.Le(allowed)).And(s.temp(gap.IsFinite())))
	return s.temp(s.temp(near.Or(s.temp(t.Eq(u)))).All()).Bool()
}
