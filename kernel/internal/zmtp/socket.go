package zmtp

import (
	"context"
	"errors"
	"log"
	"net"
	"sync"
	"time"

	"github.com/go-zeromq/zmq4"
)

// A socket accepts peers and runs each on goroutines of its own.
type socket struct {
	listener net.Listener
	log      *log.Logger
	cancel   context.CancelFunc
	running  sync.WaitGroup // the goroutine that accepts, and each peer's writer
}

// start calls talk for each peer that completes the handshake. The peer is
// disconnected when talk returns.
func (s *socket) start(l net.Listener, logger *log.Logger, kind zmq4.SocketType, talk func(*peer) error) {
	ctx, cancel := context.WithCancel(context.Background())
	s.listener, s.log, s.cancel = l, logger, cancel
	s.running.Go(func() {
		for {
			conn, err := l.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil {
				// Out of descriptors, most likely; some will come free.
				time.Sleep(50 * time.Millisecond)
				continue
			}
			s.running.Go(func() { s.serve(ctx, newPeer(conn), kind, talk) })
		}
	})
}

// serve runs a peer. When ctx is done it is cut off, if it has yet to finish its
// handshake, and else gets what is queued for it first.
func (s *socket) serve(ctx context.Context, p *peer, kind zmq4.SocketType, talk func(*peer) error) {
	stopAbort := context.AfterFunc(ctx, p.abort)
	if err := p.handshake(kind); !stopAbort() || err != nil {
		s.hangUp(p, err)
		return
	}
	defer context.AfterFunc(ctx, p.finish)()
	go func() { s.hangUp(p, talk(p)) }()
	p.write()
}

// hangUp logs why, if the peer is to blame.
func (s *socket) hangUp(p *peer, why error) {
	if p.abort(); errors.Is(why, ErrProtocol) {
		s.log.Printf("closed a connection to %s: %v", s.listener.Addr(), why)
	}
}

// Close stops accepting, gives queued messages a moment to leave, and
// disconnects every peer.
func (s *socket) Close() {
	s.listener.Close()
	s.cancel()
	s.running.Wait()
}

// An Echo is a REP socket that returns every message to its sender.
type Echo struct{ socket }

// NewEcho serves l until Close.
func NewEcho(l net.Listener, logger *log.Logger) *Echo {
	e := new(Echo)
	e.start(l, logger, zmq4.Rep, func(p *peer) error {
		return p.read(maxSmallMessage, func(frames [][]byte) error { return p.reply(encode(frames)) })
	})
	return e
}
