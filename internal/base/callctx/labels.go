package callctx

import "unsafe"

// The runtime keeps one pointer for each goroutine and copies it to the
// goroutines that it starts. It promises to keep these two functions linkable
// (go.dev/issue/67401).

//go:linkname getLabels runtime/pprof.runtime_getProfLabel
func getLabels() unsafe.Pointer

//go:linkname setLabels runtime/pprof.runtime_setProfLabel
func setLabels(labels unsafe.Pointer)

type label struct{ key, value string }

// labelSet begins as runtime/pprof's label map does, because the profilers
// read whatever the pointer refers to as one. A test holds us to that layout.
type labelSet struct {
	list   []label
	inline [1]label
}

var marker = label{"gox", "call"}

func (s *labelSet) init() {
	s.inline[0] = marker
	s.list = s.inline[:]
}

// isOurs tells a Context from a label map set by pprof.Do. It reads only the
// list until it knows that there is more.
func isOurs(labels unsafe.Pointer) bool {
	list := *(*[]label)(labels)
	inline := uintptr(labels) + unsafe.Offsetof(labelSet{}.inline)
	return len(list) == 1 && uintptr(unsafe.Pointer(&list[0])) == inline && list[0] == marker
}
