// Package scratch helps library code to free its temporaries, also when it panics.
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
