package driver

import (
	"errors"
	"fmt"
	"slices"
)

// A status is a CUresult.
type status int

const (
	success            status = 0
	outOfMemory        status = 2
	stubLibrary        status = 34
	noDevice           status = 100
	unsupportedVersion status = 222 // of PTX
)

// stickyStatuses are those after which cuda.h says that the process must be
// relaunched to use CUDA again.
var stickyStatuses = []status{226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911}

// An Error is a failed call of the driver.
type Error struct {
	Doing  string // such as "waiting for queued work"
	status status
}

// Sticky reports whether the error has made the GPU unusable for good.
func (e *Error) Sticky() bool { return slices.Contains(stickyStatuses, e.status) }

func (e *Error) Error() string {
	text := fmt.Sprintf("the driver reported %s while %s", e.status.describe(), e.Doing)
	switch {
	case e.Sticky():
		text += ". This error is sticky: the GPU and the tensors on it cannot be used again until the process restarts. The CPU is not affected"
	case e.status == unsupportedVersion:
		text += "; " + driverNeeded
	}
	return text
}

const driverNeeded = "gox needs an NVIDIA driver for CUDA 12.0 or later (version 525 or later)"

// IsOutOfMemory reports whether a call failed for lack of memory, and so may be
// tried again.
func IsOutOfMemory(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.status == outOfMemory
}

func failure(s status, doing string) error {
	if s == success {
		return nil
	}
	return &Error{doing, s}
}
