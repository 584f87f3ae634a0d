// Package scratch helps library code through an op's panic: to free its temporaries,
// to return it as an error, or to print all the same.
package scratch

import "github.com/gox-notebook/gox/tensor"

// A List holds tensors for a deferred Free.
type List []*tensor.Tensor

// Add lists t and returns it.
func (l *List) Add(t *tensor.Tensor) *tensor.Tensor {
	*l = append(*l, t)
	return t
}

// Free frees what is listed.
func (l *List) Free() {
	for _, t := range *l {
		t.Free()
	}
}

// Keep empties the list without freeing anything.
func (l *List) Keep() { *l = nil }

// Try returns f's error, or the one that an op in it panics with.
func Try(f func() error) (err error) {
	if failure := tensor.Try(func() { err = f() }); failure != nil {
		return failure
	}
	return err
}

// Text returns f's result or, for a String method, which must not panic, its error.
func Text(f func() string) (text string) {
	if err := tensor.Try(func() { text = f() }); err != nil {
		return "<" + err.Error() + ">"
	}
	return text
}
