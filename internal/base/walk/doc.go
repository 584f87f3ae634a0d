// Package walk visits what a variable can reach, through fields, elements,
// pointers, interfaces, maps, channels and closures.
//
// A Filter says which types are worth entering. Part.Parts takes one step into a
// value, and Walk and Snapshot are built on it. A Finder takes the same steps on bare
// addresses, for values that may be changing with no lock in sight.
//
// Invariants:
//   - A walk or a search ends on any value: each pointer, slice and map is followed once.
//   - Parts never ranges over a map in a struct that has a lock. It reads a copy.
//   - A Finder cannot crash, whatever other goroutines write meanwhile. It calls
//     nothing in the runtime's map code, whose check for races is fatal, and it
//     keeps addresses as integers, so that one torn by a race never meets the
//     collector. A race can make it miss a value or report a wrong address.
//   - What it assumes of the runtime's layouts is in layout.go and validate.go, and of
//     the compiler's code in compiled.go. Each is tried on a sample before it is used.
package walk
