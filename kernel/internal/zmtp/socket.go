package zmtp

import (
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

	peersMu sync.Mutex
	peers   map[*peer]bool // true once the handshake is done; nil after Close
	writers sync.WaitGroup
}

// start calls talk for each peer that completes the handshake. The peer is
// disconnected when talk returns.
func (s *socket) start(l net.Listener, logger *log.Logger, kind zmq4.SocketType, talk func(*peer) error) {
	s.listener, s.log, s.peers = l, logger, map[*peer]bool{}
	go func() {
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
			go s.serve(newPeer(conn), kind, talk)
		}
	}()
}

func (s *socket) serve(p *peer, kind zmq4.SocketType, talk func(*peer) error) {
	defer s.remove(p)
	if !s.admit(p, false) {
		return
	}
	err := p.handshake(kind)
	if err == nil && s.admit(p, true) {
		err = talk(p)
	}
	if errors.Is(err, ErrProtocol) {
		s.hangUp(p, err)
	}
}

func (s *socket) admit(p *peer, greeted bool) bool {
	s.peersMu.Lock()
	defer s.peersMu.Unlock()
	if s.peers == nil {
		return false
	}
	s.peers[p] = greeted
	if greeted {
		s.writers.Go(p.write)
	}
	return true
}

func (s *socket) remove(p *peer) {
	p.abort()
	s.peersMu.Lock()
	defer s.peersMu.Unlock()
	delete(s.peers, p)
}

func (s *socket) hangUp(p *peer, why error) {
	p.abort()
	s.log.Printf("closed a connection to %s: %v", s.listener.Addr(), why)
}

// Close stops accepting, gives queued messages a moment to leave, and
// disconnects every peer.
func (s *socket) Close() {
	s.listener.Close()
	s.peersMu.Lock()
	peers := s.peers
	s.peers = nil
	s.peersMu.Unlock()
	for p, greeted := range peers {
		if greeted && p.conn.SetWriteDeadline(time.Now().Add(closeTimeout)) == nil {
			p.finish()
		} else {
			p.abort()
		}
	}
	s.writers.Wait()
}

// An Echo is a REP socket that returns every message to its sender.
type Echo struct{ socket }

// NewEcho serves l until Close.
func NewEcho(l net.Listener, logger *log.Logger) *Echo {
	e := new(Echo)
	e.start(l, logger, zmq4.Rep, func(p *peer) error {
		for {
			frames, err := p.receive(maxSmallMessage)
			if err == nil {
				err = p.reply(encode(frames))
			}
			if err != nil {
				return err
			}
		}
	})
	return e
}
