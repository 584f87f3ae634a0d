package stdio

import (
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

var peekNamedPipe = windows.NewLazySystemDLL("kernel32.dll").NewProc("PeekNamedPipe")

// An outputPipe stands behind os.Stdout or os.Stderr. The process's standard
// handles are left alone, so the runtime's own reports go where they did.
type outputPipe struct{ r, w windows.Handle }

func duplicate(h windows.Handle, name string) (*os.File, error) {
	var copied windows.Handle
	self := windows.CurrentProcess()
	if err := windows.DuplicateHandle(self, h, self, &copied, 0, false, windows.DUPLICATE_SAME_ACCESS); err != nil {
		return nil, os.NewSyscallError("DuplicateHandle", err)
	}
	return os.NewFile(uintptr(copied), name), nil
}

// unread returns the bytes that wait in a pipe, and false if it is broken.
func unread(h windows.Handle) (int, bool) {
	var n uint32
	ok, _, _ := peekNamedPipe.Call(uintptr(h), 0, 0, 0, uintptr(unsafe.Pointer(&n)), 0)
	return int(n), ok != 0
}

func openLog() (*os.File, error) {
	original := *os.Stderr
	return &original, nil
}

func (p *outputPipe) open() error {
	return os.NewSyscallError("CreatePipe", windows.CreatePipe(&p.r, &p.w, nil, BatchSize))
}

func (p *outputPipe) replace(int) error { return nil }

func (p *outputPipe) writer(name string) (*os.File, error) { return duplicate(p.w, name) }

func (p *outputPipe) restore() { windows.Close(p.w) }

// read takes what the pipe holds, which may be nothing.
func (p *outputPipe) read(buffer []byte) int {
	n, _ := unread(p.r)
	if n > 0 {
		n, _ = windows.Read(p.r, buffer[:min(n, len(buffer))])
	}
	return n
}

// firstReadable waits until a or b has text, and returns 0 for a or 1 for b.
// An anonymous pipe cannot be waited on without reading from it.
func firstReadable(a, b *outputPipe) int {
	for ; ; time.Sleep(10 * time.Millisecond) {
		for i, p := range []*outputPipe{a, b} {
			if n, ok := unread(p.r); n > 0 || !ok {
				return i
			}
		}
	}
}

// CopyCrashesTo does nothing: the runtime takes one file, which is the log.
func CopyCrashesTo(*os.File) {}
