package modules

import (
	"regexp"
	"strconv"
)

// A package's name is its import path, or "PATH~N" if the process has other code under that.
// No import path can end so.

var copySuffix = regexp.MustCompile(`~\d+$`)

// PathOf returns the import path in a package's name.
func PathOf(name string) string { return copySuffix.ReplaceAllString(name, "") }

// FreeName returns the first of a path's names that is free.
func FreeName(path string, isFree func(name string) bool) string {
	name := path
	for n := 2; !isFree(name); n++ {
		name = path + "~" + strconv.Itoa(n)
	}
	return name
}

// An ImportError is the fault of one of several imports.
type ImportError struct {
	Path string
	Err  error
}

func (e *ImportError) Error() string { return e.Path + ": " + e.Err.Error() }
