package main

import (
	asm "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/reg"
)

// Winograd's F(4, 3) evaluates at 0, ±near, ±far and infinity, in that order.
// These points lose about a third as much as ±1 and ±2, and their squares and
// products are exact. Lagrange's divisors are left to the transform back,
// which runs least often.
const near, far, points = 0.625, 1.5, 6

// A transform emits one along an axis, and may overwrite its inputs.
type transform func(in []op, put func(op))

// A winograd makes transforms. It gets their constants at once, ahead of the loops.
type winograd struct {
	precision
	factor func(v float64) op
}

// plus and minus return x ± y*k.
func (w winograd) plus(x, y, k op) op { return w.addProduct(load(x), y, k) }

func (w winograd) minus(x, y, k op) op {
	v := load(x)
	pick(w.precision, asm.VFNMADD231PS, asm.VFNMADD231PD)(k, y, v)
	return v
}

// fromWindow takes 6 inputs to the points. A point's factors are the coefficients
// of the product of x-q over the other finite points q.
func (w winograd) fromWindow() transform {
	values, squares := []op{w.factor(near), w.factor(far)}, []op{w.factor(far * far), w.factor(near * near)}
	product, sum := w.factor(near*near*far*far), w.factor(near*near+far*far)
	return func(d []op, put func(op)) {
		put(w.plus(w.minus(d[4], d[2], sum), d[0], product))
		for i, point := range values {
			even, odd := w.minus(d[4], d[2], squares[i]), w.minus(d[3], d[1], squares[i])
			put(w.plus(even, odd, point))
			put(w.minus(even, odd, point))
		}
		put(w.plus(w.minus(d[5], d[3], sum), d[1], product))
	}
}

// evaluate takes a kernel of 3, or a tile of 4, to the points, as a polynomial's coefficients.
func (w winograd) evaluate() transform {
	values, squares := []op{w.factor(near), w.factor(far)}, []op{w.factor(near * near), w.factor(far * far)}
	return func(g []op, put func(op)) {
		put(g[0])
		for i, point := range values {
			even, odd := w.plus(g[0], g[2], squares[i]), g[1]
			if len(g) == 4 {
				odd = w.plus(odd, g[3], squares[i])
			}
			put(w.plus(even, odd, point))
			put(w.minus(even, odd, point))
		}
		put(g[len(g)-1])
	}
}

// interpolate takes the points back to a kernel of 3 or a tile of 4.
func (w winograd) interpolate(n int) transform {
	atZero := w.factor(1 / (near * near * far * far))
	var nears, fars []op
	for a, b := 1/(2*near*near*(near*near-far*far)), 1/(2*far*far*(far*far-near*near)); len(nears) < n; a, b = a*near, b*far {
		nears, fars = append(nears, w.factor(a)), append(fars, w.factor(b))
	}
	return func(m []op, put func(op)) {
		// Even powers take the sum of a pair of points, and odd ones the difference.
		x, y := []op{w.add(m[1], m[2]), w.sub(m[1], m[2])}, []op{w.add(m[3], m[4]), w.sub(m[3], m[4])}
		for power := range n {
			var sum op
			switch power {
			case 0:
				sum = w.addProduct(w.mul(m[0], atZero), x[0], nears[0])
			case n - 1:
				sum = w.addProduct(m[5], x[power%2], nears[power])
			default:
				sum = w.mul(x[power%2], nears[power])
			}
			put(w.addProduct(sum, y[power%2], fars[power]))
		}
	}
}

// loadSpaced loads n vectors from src on, step apart.
func loadSpaced(src, step reg.Register, n int) (in []op) {
	for from := clone(src); len(in) < n; asm.ADDQ(step, from) {
		in = append(in, load(at(from, 0)))
	}
	return in
}

// storer returns a function that stores vectors from dst on, step apart.
func storer(dst reg.Register, step op) func(op) {
	to := clone(dst)
	return func(v op) {
		asm.VMOVUPS(v, at(to, 0))
		asm.ADDQ(step, to)
	}
}
