//go:build unix

package atomicfile

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// lock marks a draft as in use until it is closed or its process ends. It waits only
// for a sweep. On a file system without locks, sweeps go by age.
func lock(file *os.File) {
	for errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX), unix.EINTR) {
		continue
	}
}

func removeAbandoned(path string, ofThisHost, isIdle bool) {
	if !ofThisHost && !isIdle {
		return
	}
	file, err := os.OpenFile(path, os.O_WRONLY, 0) // NFS locks only what is open for writing
	if err != nil {
		return
	}
	defer file.Close()
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil || isIdle && !errors.Is(err, unix.EWOULDBLOCK) {
		os.Remove(path)
	}
}
