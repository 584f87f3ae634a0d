// Package bind has the compiled packages that cells can import when gox is built
// with the tag noixgo. Without that tag it is empty, and both engines use ixgo's
// bindings.
//
// Invariant: the tables are static data, so they cost nothing at start-up.
package bind

//go:generate go run ./generate
