// Package gox carries the module's source, and exports nothing. The library
// starts at [github.com/gox-notebook/gox/tensor].
//
// The gox command imports it, so that the Go toolchain can compile programs and
// modules against the very library that the command was built from. A program
// that runs a session through package repl or kernel may import it for the same
// reason. The build tag nosource leaves the source out.
package gox
