package editor

import (
	"os"
	"time"

	"golang.org/x/sys/windows"
	"golang.org/x/term"
)

func enableEscapes(f *os.File) bool {
	var mode uint32
	console := windows.Handle(f.Fd())
	return windows.GetConsoleMode(console, &mode) == nil &&
		windows.SetConsoleMode(console, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING) == nil
}

// makeRaw uses x/term, which also has the console send keys as escape sequences.
func makeRaw(in *os.File) error {
	_, err := term.MakeRaw(int(in.Fd()))
	return err
}

// ready waits until the console has input.
func (t *Terminal) ready(timeout time.Duration) bool {
	if t.plain {
		return true // a cooked read holds the rest of its line where no wait can see it
	}
	event, err := windows.WaitForSingleObject(windows.Handle(t.in.Fd()), uint32(timeout.Milliseconds()))
	return event == windows.WAIT_OBJECT_0 || err != nil
}

// suspend does nothing: Windows has no job control.
func (t *Terminal) suspend() {}
