package waits

import (
	"net"
	"net/http"
)

// ListenAndServe is server.ListenAndServe. An interrupt closes the server, so
// that its port is free for the next try.
func ListenAndServe(server *http.Server) error { return serve(server, server.ListenAndServe) }

// Serve is server.Serve, with the same care.
func Serve(server *http.Server, listener net.Listener) error {
	return serve(server, func() error { return server.Serve(listener) })
}

func serve(server *http.Server, run func() error) error {
	finished := make(chan error, 1)
	go func() { finished <- run() }()
	return await(finished, func() { _ = server.Close() }) // the interrupt is what the caller needs to hear of
}
