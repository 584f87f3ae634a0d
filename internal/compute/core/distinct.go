package core

// Distinct returns a view, which the caller frees, with each of t's elements once
// and in the order of memory, and how many times each of them appears in t. It
// is the quickest way through a tensor when order does not matter.
func Distinct(name string, t *Tensor) (view *Tensor, repeats int) {
	refuseRead(name)
	in := t.pin(name)
	c := in.contents
	c.Shape, c.Strides, repeats = nil, nil, 1
	for _, axis := range in.window().Order() {
		if n, stride := in.Shape[axis], in.Strides[axis]; stride == 0 && n > 0 {
			repeats *= n
		} else {
			c.Shape, c.Strides = append(c.Shape, n), append(c.Strides, stride)
		}
	}
	return newTensor(c), repeats
}
