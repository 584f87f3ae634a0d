package zmtp

import (
	"bufio"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/go-zeromq/zmq4"
	"github.com/go-zeromq/zmq4/security/null"
)

// writeStep is the most that one write takes, so that progress through a large
// message can be seen.
const writeStep = 64 << 10

// A peer is one connection.
type peer struct {
	conn     net.Conn
	in       *bufio.Reader
	identity string // as the peer announced it; may be empty

	mu       sync.Mutex
	changed  sync.Cond // on queue or closed
	queue    net.Buffers
	backlog  int       // bytes queued or being written
	progress time.Time // when the backlog last began or shrank
	closed   bool
}

func newPeer(conn net.Conn) *peer {
	p := &peer{conn: conn, in: bufio.NewReader(conn)}
	p.changed.L = &p.mu
	return p
}

// boundedNull is the NULL mechanism with a cap on the peer's READY command.
type boundedNull struct {
	zmq4.Security
	in *bufio.Reader
}

func (s boundedNull) Handshake(conn *zmq4.Conn, _ bool) error {
	ours, err := conn.Meta.MarshalZMTP()
	if err != nil {
		return err
	}
	if err := conn.SendCmd(zmq4.CmdReady, ours); err != nil {
		return err
	}
	flags, body, err := readFrame(s.in, maxSmallMessage)
	if err != nil {
		return err
	}
	name, theirs, err := decodeCommand(body)
	if err != nil || flags&flagCommand == 0 || name != zmq4.CmdReady {
		return violation("the handshake has no READY command")
	}
	return conn.Peer.Meta.UnmarshalZMTP(theirs)
}

func (p *peer) handshake(kind zmq4.SocketType) (err error) {
	defer func() {
		// zmq4 panics on truncated metadata and on an unknown socket type.
		if r := recover(); r != nil {
			err = violation("bad handshake: %v", r)
		}
	}()
	if err := p.conn.SetDeadline(time.Now().Add(handshakeTimeout)); err != nil {
		return err
	}
	opened, err := zmq4.Open(p.conn, boundedNull{null.Security(), p.in}, kind, nil, true, nil)
	if err != nil {
		return fmt.Errorf("handshake: %w", err)
	}
	p.identity = opened.Peer.Meta["Identity"]
	return p.conn.SetDeadline(time.Time{})
}

// read passes each message, of at most limit bytes, to handle, and answers commands.
// It returns the first error.
func (p *peer) read(limit int, handle func(frames [][]byte) error) error {
	var frames [][]byte
	for left := limit; ; {
		flags, body, err := readFrame(p.in, left)
		switch {
		case err != nil:
		case flags&flagCommand != 0:
			err = p.answerCommand(body)
		case flags&flagMore == 0:
			err = handle(append(frames, body))
			frames, left = nil, limit
		case len(frames)+1 == MaxFrames:
			err = violation("a message of more than %d frames", MaxFrames)
		default:
			frames, left = append(frames, body), left-len(body)
		}
		if err != nil {
			return err
		}
	}
}

func (p *peer) answerCommand(body []byte) error {
	name, data, err := decodeCommand(body)
	if err != nil || name != zmq4.CmdPing {
		return err
	}
	// A PING holds a two-byte time to live and up to 16 bytes to echo.
	if len(data) < 2 || len(data) > 18 {
		return violation("a PING of %d bytes", len(data))
	}
	return p.reply(encodeCommand(zmq4.CmdPong, data[2:]))
}

// reply queues wire, unless the peer has left too many replies unread.
func (p *peer) reply(wire []byte) error {
	if backlog, _ := p.load(); backlog > maxUnreadReplies {
		return violation("%d bytes of replies left unread", backlog)
	}
	p.enqueue(wire)
	return nil
}

func (p *peer) enqueue(wire []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return
	}
	if p.backlog == 0 {
		p.progress = time.Now()
	}
	p.queue = append(p.queue, wire)
	p.backlog += len(wire)
	p.changed.Signal()
}

// load returns the bytes that wait for the peer, and when it last took any.
func (p *peer) load() (backlog int, progress time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.backlog, p.progress
}

// write sends what is queued until the peer is finished, then hangs up.
func (p *peer) write() {
	defer p.abort()
	for step := make([]byte, writeStep); ; {
		n := p.take(step)
		if _, err := p.conn.Write(step[:n]); n == 0 || err != nil {
			return
		}
		p.mu.Lock()
		p.backlog -= n
		p.progress = time.Now()
		p.mu.Unlock()
	}
}

// take waits for queued bytes, and moves some to step. It returns 0 when there will be no more.
func (p *peer) take(step []byte) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.queue) == 0 && !p.closed {
		p.changed.Wait()
	}
	n, _ := p.queue.Read(step) // its one error is that the queue is now empty
	return n
}

// finish gives the writer a moment to send what is already queued, and no more.
func (p *peer) finish() {
	_ = p.conn.SetWriteDeadline(time.Now().Add(closeTimeout)) // fails only if writes do too
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.changed.Signal()
}

// abort hangs up at once.
func (p *peer) abort() {
	p.finish()
	p.conn.Close()
}
