package input

import (
	"io"
	"os"

	"github.com/gox-notebook/gox/internal/base/callctx"
)

// openPipe copies a pipe to a temporary file, since it can be read only once.
func openPipe(path string) (*File, error) {
	callctx.Refuse("it would use up what is in a pipe")
	spool, err := os.CreateTemp("", "gox-pipe-")
	if err != nil {
		return nil, err
	}
	named := os.Remove(spool.Name()) != nil // so that a kill leaves nothing; Windows refuses
	release := func() {
		if spool.Close(); named {
			os.Remove(spool.Name())
		}
	}
	// Opening and reading wait for the writer, so they run where an interrupt
	// can leave them behind. The copy then ends at its next write.
	copied := make(chan error, 1)
	go func() {
		pipe, err := os.Open(path)
		if err == nil {
			_, err = io.Copy(struct{ io.Writer }{spool}, pipe) // hides ReadFrom, which would delay Close
			pipe.Close()
		}
		copied <- err
	}()
	ctx := callctx.Current()
	select {
	case err = <-copied:
	case <-ctx.Done():
		release()
		ctx.Unwind()
	}
	if err != nil {
		release()
		return nil, err
	}
	return adopt(spool, release)
}
