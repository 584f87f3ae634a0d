package kernel

import "errors"

// Run serves the Jupyter protocol on the endpoints that a connection file names.
func Run(connectionFile string) error {
	return errors.New("this build has no session to serve")
}
