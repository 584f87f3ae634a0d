package kernel

import (
	"os"

	"github.com/gox-notebook/gox/internal/session"
)

// Run serves the Jupyter protocol on the endpoints that a connection file names,
// until it is asked to shut down or the program that started it ends. Meanwhile
// it owns the process's standard streams, SIGINT and SIGTERM, so the process
// should exit when it returns.
func Run(connectionFile string) error {
	return serve(connectionFile, session.Version, func() (interpreter, error) {
		return session.New(session.Options{Args: os.Args[:1]})
	})
}
