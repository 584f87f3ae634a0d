package zmtp

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"log"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/go-zeromq/zmq4"
	"github.com/go-zeromq/zmq4/security/null"
)

var quiet = log.New(io.Discard, "", 0)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func listen() net.Listener { return must(net.Listen("tcp", "127.0.0.1:0")) }

func dial(t *testing.T, l net.Listener) net.Conn {
	conn := must(net.Dial("tcp", l.Addr().String()))
	t.Cleanup(func() { conn.Close() })
	if err := conn.SetDeadline(time.Now().Add(30 * time.Second)); err != nil {
		t.Fatal(err)
	}
	return conn
}

// A client frames its messages with zmq4's code, not with ours.
type client struct {
	*zmq4.Conn
	t   *testing.T
	raw net.Conn
}

func connect(t *testing.T, l net.Listener, kind zmq4.SocketType, identity string) client {
	raw := dial(t, l)
	return client{must(zmq4.Open(raw, null.Security(), kind, zmq4.SocketIdentity(identity), false, nil)), t, raw}
}

func (c client) send(frames ...string) {
	c.t.Helper()
	if err := c.SendMsg(zmq4.NewMsgFromString(frames)); err != nil {
		c.t.Fatal(err)
	}
}

func (c client) receive() (frames []string) {
	for _, frame := range must(c.RecvMsg()).Frames {
		frames = append(frames, string(frame))
	}
	return frames
}

func (c client) expect(frames ...string) {
	c.t.Helper()
	if got := c.receive(); !slices.Equal(got, frames) {
		c.t.Fatalf("got %.40q, want %.40q", got, frames)
	}
}

func (c client) roundTrip(frames ...string) {
	c.t.Helper()
	c.send(frames...)
	c.expect(frames...)
}

func expectHangUp(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the connection stayed open")
	}
}

func echoRouter(t *testing.T) (*Router, net.Listener) {
	l := listen()
	r := NewRouter(l, quiet, func(r *Router, identity string, frames [][]byte) error {
		if string(frames[0]) == "malformed" {
			return errors.New("malformed")
		}
		r.Send(identity, frames)
		return nil
	})
	t.Cleanup(r.Close)
	return r, l
}

func TestRouterKeepsAnonymousPeersApart(t *testing.T) {
	_, l := echoRouter(t)
	a, b := connect(t, l, zmq4.Dealer, ""), connect(t, l, zmq4.Dealer, "")
	for _, size := range []int{0, 255, 256, 64 << 10, 1<<20 + 1} {
		a.send("a", string(make([]byte, size)))
		b.roundTrip("b")
		a.expect("a", string(make([]byte, size)))
	}
}

func TestIdentityGoesToTheLatestConnection(t *testing.T) {
	r, l := echoRouter(t)
	old := connect(t, l, zmq4.Dealer, "me")
	old.roundTrip("1")
	latest := connect(t, l, zmq4.Dealer, "me")
	latest.roundTrip("2")
	r.Send("me", [][]byte{[]byte("3")})
	latest.expect("3")
	old.roundTrip("4")
	old.Close()
	latest.roundTrip("5")
	if r.Send("nobody", [][]byte{nil}) {
		t.Error("Send found a peer for an unknown identity")
	}
}

func TestSilentConnectionsBlockNobody(t *testing.T) {
	_, l := echoRouter(t)
	dial(t, l)
	must(dial(t, l).Write([]byte{0xff, 0, 0}))
	connect(t, l, zmq4.Dealer, "").roundTrip("hello")
}

func TestPingIsAnsweredAndNotDelivered(t *testing.T) {
	_, l := echoRouter(t)
	c := connect(t, l, zmq4.Dealer, "")
	if err := c.SendCmd("PING", []byte("\x00\x00context")); err != nil {
		t.Fatal(err)
	}
	if pong := must(c.RecvCmd()); pong.Name != "PONG" || string(pong.Body) != "context" {
		t.Errorf("got %+v, want a PONG with the context", pong)
	}
	c.roundTrip("next")
}

func longFrame(flags byte, size uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{flags | flagLong}, size)
}

func TestBadInputCostsOnlyItsConnection(t *testing.T) {
	_, l := echoRouter(t)
	healthy := connect(t, l, zmq4.Dealer, "")
	greeting := make([]byte, 64)
	copy(greeting, "\xff\x00\x00\x00\x00\x00\x00\x00\x00\x7f\x03\x00NULL")
	ready := func(metadata string) []byte { return slices.Concat(greeting, encodeCommand("READY", []byte(metadata))) }
	opened := ready("\x0bSocket-Type\x00\x00\x00\x06DEALER")
	for name, input := range map[string][]byte{
		"not ZMTP":            bytes.Repeat([]byte("GET / HTTP/1.1\r\n"), 4),
		"huge READY":          slices.Concat(greeting, longFrame(flagCommand, 1<<40)),
		"truncated metadata":  ready("\x03ab"),
		"unknown socket type": ready("\x0bSocket-Type\x00\x00\x00\x03ODD"),
		"wrong socket type":   ready("\x0bSocket-Type\x00\x00\x00\x03SUB"),
		"huge frame":          slices.Concat(opened, longFrame(0, 1<<63)),
		"one byte too many":   slices.Concat(opened, appendFrame(nil, flagMore, []byte("x")), longFrame(0, MaxMessage)),
		"too many frames":     slices.Concat(opened, encode(make([][]byte, MaxFrames+1))),
		"reserved flags":      slices.Concat(opened, []byte{0x80, 0}),
		"nameless command":    slices.Concat(opened, appendFrame(nil, flagCommand, []byte{9})),
		"short PING":          slices.Concat(opened, encodeCommand("PING", nil)),
		"refused by handler":  slices.Concat(opened, encode([][]byte{[]byte("malformed")})),
	} {
		conn := dial(t, l)
		must(conn.Write(input))
		expectHangUp(t, conn)
		healthy.roundTrip(name)
	}
	healthy.roundTrip(make([]string, MaxFrames)...)
}

func TestADeclaredSizeIsNotAllocated(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, _, err := readFrame(bufio.NewReader(bytes.NewReader(longFrame(0, MaxMessage))), MaxMessage)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, io.EOF) || allocated > 1<<20 {
		t.Errorf("got %v after allocating %d bytes, want EOF and under 1 MiB", err, allocated)
	}
}

func TestAPeerThatReadsNoRepliesIsDisconnected(t *testing.T) {
	r, l := echoRouter(t)
	c := connect(t, l, zmq4.Dealer, "deaf")
	c.roundTrip("hello")
	reply := [][]byte{make([]byte, 4<<20)}
	for sent := 0; r.Send("deaf", reply); sent += len(reply[0]) {
		if sent > 2*maxUnreadReplies {
			t.Fatalf("still queueing after %d bytes", sent)
		}
	}
	expectHangUp(t, c.raw)
}

func TestCloseSendsWhatIsQueued(t *testing.T) {
	r, l := echoRouter(t)
	c := connect(t, l, zmq4.Dealer, "me")
	c.roundTrip("hello")
	r.Send("me", [][]byte{[]byte("goodbye")})
	r.Close()
	c.expect("goodbye")
	expectHangUp(t, c.raw)
}

func TestEcho(t *testing.T) {
	l := listen()
	defer NewEcho(l, quiet).Close()
	connect(t, l, zmq4.Req, "").roundTrip("", "ping")
}

func testPublisher(t *testing.T, patience time.Duration) (*Publisher, func(topic string) client) {
	l := listen()
	welcome := func(topic []byte) [][]byte { return [][]byte{topic, []byte("welcome")} }
	pub := newPublisher(l, quiet, welcome, flowControl{backlog: 1 << 20, reserve: 1 << 20, patienceShared: patience, patienceAlone: patience})
	t.Cleanup(pub.Close)
	return pub, func(topic string) client {
		c := connect(t, l, zmq4.Sub, "")
		c.send("\x01" + topic)
		c.expect(topic, "welcome")
		return c
	}
}

func gap() [][]byte { return [][]byte{[]byte("gap")} }

var filler = make([]byte, 64<<10)

// floodSize messages are more than a connection's buffers hold.
const floodSize = 400

func flood(pub *Publisher) {
	for i := range floodSize {
		pub.Wait(nil)
		pub.Publish([][]byte{[]byte(strconv.Itoa(i)), filler}, gap)
	}
	pub.Publish([][]byte{[]byte("idle")}, nil)
}

func (c client) expectFlood() {
	for i := range floodSize {
		c.expect(strconv.Itoa(i), string(filler))
	}
	c.expect("idle")
}

func (pub *Publisher) largestBacklog() (largest int) {
	pub.mu.Lock()
	defer pub.mu.Unlock()
	for _, s := range pub.subscribers {
		backlog, _ := s.load()
		largest = max(largest, backlog)
	}
	return largest
}

func TestTopicsArePrefixes(t *testing.T) {
	pub, subscribe := testPublisher(t, time.Hour)
	c := subscribe("ab")
	<-pub.Joined()
	for _, topic := range []string{"a", "abc", "b", "ab"} {
		pub.Publish([][]byte{[]byte(topic)}, gap)
	}
	c.expect("abc")
	c.expect("ab")
}

func TestASlowSubscriberSlowsTheProducerAndLosesNothing(t *testing.T) {
	pub, subscribe := testPublisher(t, time.Hour)
	c := subscribe("")
	go flood(pub)
	for !pub.congested() {
		time.Sleep(time.Millisecond)
	}
	cancelled := make(chan struct{})
	close(cancelled)
	pub.Wait(cancelled)
	time.Sleep(20 * time.Millisecond)
	if backlog := pub.largestBacklog(); backlog > pub.flow.backlog+2*len(filler) {
		t.Errorf("%d bytes are queued, over the limit of %d", backlog, pub.flow.backlog)
	}
	c.expectFlood()
}

func TestAStalledSubscriberHoldsUpNobodyAndIsToldOfTheGap(t *testing.T) {
	pub, subscribe := testPublisher(t, 500*time.Millisecond)
	stalled, healthy := subscribe(""), subscribe("")
	go flood(pub)
	healthy.expectFlood()
	if backlog := pub.largestBacklog(); backlog > pub.flow.backlog+2*len(filler) {
		t.Errorf("%d bytes are queued, over the limit of %d", backlog, pub.flow.backlog)
	}
	for i := 0; ; i++ {
		if topic := stalled.receive()[0]; topic == "gap" {
			break
		} else if topic != strconv.Itoa(i) {
			t.Fatalf("got message %s, want %d or the gap", topic, i)
		}
	}
	stalled.expect("idle")
	pub.Publish([][]byte{[]byte("caught up")}, gap)
	stalled.expect("caught up")
}

func TestEssentialMessagesAreBoundedToo(t *testing.T) {
	pub, subscribe := testPublisher(t, 0)
	stalled := subscribe("")
	for range floodSize {
		pub.Publish([][]byte{filler}, nil)
	}
	expectHangUp(t, stalled.raw)
}
