// Package lists has what package slices lacks.
package lists

// Map returns f of each element, in a new slice.
func Map[A, B any](list []A, f func(A) B) []B {
	results := make([]B, len(list))
	for i := range list {
		results[i] = f(list[i])
	}
	return results
}
