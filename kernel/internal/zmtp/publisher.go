package zmtp

import (
	"bytes"
	"log"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/go-zeromq/zmq4"
)

// flowControl says how far a subscriber may fall behind.
type flowControl struct {
	backlog int // bytes queued for a subscriber before producers wait for it
	reserve int // further bytes of essential messages kept for a stalled one
	// How long a subscriber that is behind may take nothing before it counts as
	// stalled: when others are kept waiting, and when none is. libzmq reads in
	// bursts of 500 messages, so a slow but healthy client pauses for long.
	patienceShared, patienceAlone time.Duration
}

var defaultFlow = flowControl{
	backlog:        8 << 20,
	reserve:        8 << 20,
	patienceShared: 2 * time.Second,
	patienceAlone:  10 * time.Second,
}

// A Welcome makes the message that answers a subscription.
type Welcome func(topic []byte) [][]byte

// A Publisher is a PUB socket. A subscriber that keeps reading loses nothing,
// provided that producers call Wait; one that has stalled misses messages until
// it catches up.
type Publisher struct {
	socket
	welcome Welcome
	flow    flowControl
	joined  chan struct{}

	mu          sync.Mutex
	subscribers []*subscriber
}

type subscriber struct {
	*peer
	topics   [][]byte
	stalled  bool
	warned   bool // of the present gap
	reserved int  // bytes of essential messages queued during it
}

// NewPublisher serves l until Close.
func NewPublisher(l net.Listener, logger *log.Logger, welcome Welcome) *Publisher {
	return newPublisher(l, logger, welcome, defaultFlow)
}

func newPublisher(l net.Listener, logger *log.Logger, welcome Welcome, flow flowControl) *Publisher {
	pub := &Publisher{welcome: welcome, flow: flow, joined: make(chan struct{})}
	pub.start(l, logger, zmq4.Pub, func(p *peer) error {
		s := &subscriber{peer: p}
		defer pub.leave(s)
		return p.read(maxSmallMessage, func(frames [][]byte) error { return pub.subscribe(s, frames[0]) })
	})
	return pub
}

// Joined is closed once there has been a subscription.
func (pub *Publisher) Joined() <-chan struct{} { return pub.joined }

// subscribe applies a request: 1 to subscribe or 0 to cancel, then a topic.
func (pub *Publisher) subscribe(s *subscriber, request []byte) error {
	if len(request) == 0 || request[0] > 1 {
		return violation("a message that is not a subscription")
	}
	topic := request[1:]
	pub.mu.Lock()
	defer pub.mu.Unlock()
	if request[0] == 0 {
		s.topics = slices.DeleteFunc(s.topics, func(t []byte) bool { return bytes.Equal(t, topic) })
		return nil
	}
	if len(s.topics) == maxTopics {
		return violation("more than %d subscriptions", maxTopics)
	}
	s.topics = append(s.topics, topic)
	if !slices.Contains(pub.subscribers, s) {
		pub.subscribers = append(pub.subscribers, s)
	}
	select {
	case <-pub.joined:
	default:
		close(pub.joined)
	}
	return s.reply(encode(pub.welcome(topic)))
}

func (pub *Publisher) leave(s *subscriber) {
	pub.mu.Lock()
	defer pub.mu.Unlock()
	pub.subscribers = slices.DeleteFunc(pub.subscribers, func(other *subscriber) bool { return other == s })
}

func (s *subscriber) wants(topic []byte) bool {
	return slices.ContainsFunc(s.topics, func(prefix []byte) bool { return bytes.HasPrefix(topic, prefix) })
}

// holdsUp brings s.stalled up to date and reports whether s is behind but
// still worth waiting for.
func (pub *Publisher) holdsUp(s *subscriber, patience time.Duration) bool {
	backlog, progress := s.load()
	switch {
	case backlog <= pub.flow.backlog/2:
		s.stalled, s.warned, s.reserved = false, false, 0
	case backlog > pub.flow.backlog && time.Since(progress) > patience:
		s.stalled = true
	}
	return backlog > pub.flow.backlog && !s.stalled
}

// Publish queues a message, whose first frame is its topic, and never blocks.
// A stalled subscriber misses it, and gets gap's message in place of the first
// that it misses. With a nil gap the message is essential: it is kept even for
// a stalled subscriber, which is disconnected if too many pile up.
func (pub *Publisher) Publish(frames [][]byte, gap func() [][]byte) {
	essential := gap == nil
	wire := encode(frames)
	pub.mu.Lock()
	defer pub.mu.Unlock()
	for _, s := range pub.subscribers {
		if !s.wants(frames[0]) {
			continue
		}
		pub.holdsUp(s, pub.flow.patienceAlone)
		switch {
		case !s.stalled:
			s.enqueue(wire)
		case essential && s.reserved > pub.flow.reserve:
			s.topics = nil
			pub.hangUp(s.peer, violation("the subscriber has stopped reading"))
		case essential:
			s.reserved += len(wire)
			s.enqueue(wire)
		case !s.warned:
			s.warned = true
			s.enqueue(encode(gap()))
		}
	}
}

// Wait is the back-pressure: it returns when every subscriber either has room
// or has stalled, or when cancel is closed.
func (pub *Publisher) Wait(cancel <-chan struct{}) {
	for pub.congested() {
		select {
		case <-cancel:
			return
		case <-time.After(2 * time.Millisecond):
		}
	}
}

func (pub *Publisher) congested() bool {
	pub.mu.Lock()
	defer pub.mu.Unlock()
	patience := pub.flow.patienceAlone
	for _, s := range pub.subscribers {
		if backlog, _ := s.load(); backlog == 0 {
			patience = pub.flow.patienceShared
		}
	}
	return slices.ContainsFunc(pub.subscribers, func(s *subscriber) bool { return pub.holdsUp(s, patience) })
}
