//go:build !unix

package atomicfile

import "os"

// lock has nothing to do, since Windows does not remove a file that is open.
func lock(*os.File) {}

// removeAbandoned goes by age too, since a draft is closed just before it is renamed.
func removeAbandoned(path string, _, isIdle bool) {
	if isIdle {
		os.Remove(path)
	}
}
