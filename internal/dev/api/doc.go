// Package api holds the list of what gox has promised, and the test that keeps
// the promise.
//
// Invariant: promised.txt has a line for each public name and each magic, and a
// line is never changed or taken out. To add to it: go test ./internal/dev/api -promise
package api
