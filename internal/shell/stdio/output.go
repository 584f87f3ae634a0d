package stdio

import (
	"errors"
	"os"
	"sync/atomic"
	"unicode/utf8"
)

// BatchSize is the capacity of each pipe, where the system lets it be chosen,
// and so the most that one Drain takes from a stream.
const BatchSize = 256 << 10

// An Output holds what the process and its children print.
type Output struct {
	// Log is the original standard error.
	Log *os.File

	streams [2]*stream
	first   atomic.Int32 // the stream that had text first
	closed  atomic.Bool
	buffer  []byte
}

type stream struct {
	name     string
	std      *os.File
	original os.File // also keeps the finalizer from closing descriptor 1 or 2
	pipe     outputPipe
	lent     *os.File // what std now stands for: a copy of the write end, safe to close
	partial  []byte   // the start of a UTF-8 sequence whose rest has yet to come
}

// CaptureOutput redirects standard output and standard error, descriptors and all, until Close.
func CaptureOutput() (*Output, error) {
	o, err := NewOutput()
	if err != nil {
		return nil, err
	}
	o.Log, err = openLog()
	for i := 0; i < len(o.streams) && err == nil; i++ {
		err = o.streams[i].pipe.replace(i + 1)
	}
	if err == nil {
		err = o.Reopen()
	}
	if err != nil {
		o.Close()
		return nil, err
	}
	return o, nil
}

// NewOutput returns an Output that gets only what is written to os.Stdout and
// os.Stderr between Divert and Restore. It has no Log.
func NewOutput() (*Output, error) {
	o := &Output{buffer: make([]byte, utf8.UTFMax+BatchSize)}
	o.streams = [2]*stream{{name: "stdout", std: os.Stdout}, {name: "stderr", std: os.Stderr}}
	for i, s := range o.streams {
		s.original = *s.std
		if err := s.pipe.open(); err != nil {
			for _, opened := range o.streams[:i] {
				opened.pipe.restore()
			}
			return nil, err
		}
	}
	return o, nil
}

// Divert makes os.Stdout and os.Stderr stand for the pipes.
func (o *Output) Divert() error {
	if err := o.Reopen(); err != nil {
		o.Restore()
		return err
	}
	for _, s := range o.streams {
		redirect(s.std, s.lent)
	}
	return nil
}

// Restore undoes Divert.
func (o *Output) Restore() {
	for _, s := range o.streams {
		redirect(s.std, &s.original)
	}
}

// Reopen mends os.Stdout and os.Stderr if a cell has closed them.
func (o *Output) Reopen() error {
	for _, s := range o.streams {
		if s.lent != nil {
			if _, err := s.lent.Stat(); !errors.Is(err, os.ErrClosed) {
				continue
			}
		}
		lent, err := s.pipe.writer(s.original.Name())
		if err != nil {
			return err
		}
		s.lent = lent
		redirect(s.std, lent)
	}
	return nil
}

// Wait blocks until there is text to drain. It returns false after Close.
func (o *Output) Wait() bool {
	o.first.Store(int32(firstReadable(&o.streams[0].pipe, &o.streams[1].pipe)))
	return !o.closed.Load()
}

// Drain passes to emit all that was printed before the call, without blocking.
// It keeps back an unfinished UTF-8 sequence, unless last is set. Calls must
// not overlap.
func (o *Output) Drain(last bool, emit func(stream, text string)) {
	first := o.first.Swap(0)
	for _, s := range []*stream{o.streams[first], o.streams[1-first]} {
		held := copy(o.buffer, s.partial)
		read := s.pipe.read(o.buffer[held : held+BatchSize])
		text := o.buffer[:held+read]
		end := wholeRunes(text)
		// A long run that stops mid-sequence was cut by a buffer, and goes on.
		if last && read < 4096 {
			end = len(text)
		}
		s.partial = append(s.partial[:0], text[end:]...)
		if end > 0 {
			emit(s.name, string(text[:end]))
		}
	}
}

// wholeRunes returns the length of text without an unfinished last sequence.
func wholeRunes(text []byte) int {
	for i := len(text) - 1; i >= max(0, len(text)-utf8.UTFMax+1); i-- {
		if utf8.RuneStart(text[i]) {
			if !utf8.FullRune(text[i:]) {
				return i
			}
			break
		}
	}
	return len(text)
}

// Close puts the original streams back. The pipes' read ends stay open, so that
// a goroutine or child that still holds a write end is not killed by SIGPIPE.
func (o *Output) Close() {
	o.closed.Store(true)
	o.Restore()
	for _, s := range o.streams {
		s.pipe.restore()
		if s.lent != nil {
			go s.lent.Close() // waits for a writer that is blocked on the pipe
		}
	}
}
