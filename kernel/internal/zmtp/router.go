package zmtp

import (
	"crypto/rand"
	"fmt"
	"log"
	"net"
	"slices"
	"sync"

	"github.com/go-zeromq/zmq4"
)

// A Handler takes a message on its sender's goroutine: while it blocks, that
// peer is not read. An error disconnects the peer.
type Handler func(r *Router, identity string, frames [][]byte) error

// A Router is a ROUTER socket. Where several connections claim one identity,
// it belongs to the one that last connected or spoke.
type Router struct {
	socket

	mu     sync.Mutex
	routes map[string][]*peer // the owner is last
}

// NewRouter serves l until Close.
func NewRouter(l net.Listener, logger *log.Logger, handle Handler) *Router {
	r := &Router{routes: map[string][]*peer{}}
	r.start(l, logger, zmq4.Router, func(p *peer) error {
		if p.identity == "" {
			p.identity = "\x00" + rand.Text() // a peer's own may not start with zero
		}
		r.route(p, true)
		defer r.route(p, false)
		return p.read(MaxMessage, func(frames [][]byte) error {
			r.route(p, true)
			if err := handle(r, p.identity, frames); err != nil {
				return fmt.Errorf("%w: %w", ErrProtocol, err)
			}
			return nil
		})
	})
	return r
}

// route makes p the owner of its identity, or withdraws its claim.
func (r *Router) route(p *peer, owner bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	claims := slices.DeleteFunc(r.routes[p.identity], func(other *peer) bool { return other == p })
	if owner {
		claims = append(claims, p)
	}
	r.routes[p.identity] = claims
	if len(claims) == 0 {
		delete(r.routes, p.identity)
	}
}

// Send queues a message and reports whether a peer was there to take it.
func (r *Router) Send(identity string, frames [][]byte) bool {
	var p *peer
	r.mu.Lock()
	if claims := r.routes[identity]; len(claims) > 0 {
		p = claims[len(claims)-1]
	}
	r.mu.Unlock()
	if p == nil {
		return false
	}
	err := p.reply(encode(frames))
	if err != nil {
		r.hangUp(p, err)
	}
	return err == nil
}
