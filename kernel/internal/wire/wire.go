// Package wire turns Jupyter messages into signed frames and back.
//
// Invariants:
//   - Nothing in a message is parsed before its signature has been checked.
//   - A signature is accepted once, among the latest ReplayWindow or more.
package wire

import (
	"bytes"
	"crypto/hmac"
	"crypto/md5"
	"crypto/rand"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// Version is the version of the messaging protocol.
	Version = "5.3"
	// ReplayWindow is how many signatures are remembered, at least.
	ReplayWindow = 1 << 16
)

// The errors for a well-formed message that must not be acted on.
var (
	ErrSignature = errors.New("wrong signature")
	ErrReplay    = errors.New("replayed message")
)

var (
	delimiter   = []byte("<IDS|MSG>")
	emptyObject = []byte("{}")
	schemes     = map[string]func() hash.Hash{
		"":            sha256.New,
		"hmac-md5":    md5.New,
		"hmac-sha1":   sha1.New,
		"hmac-sha224": sha256.New224,
		"hmac-sha256": sha256.New,
		"hmac-sha384": sha512.New384,
		"hmac-sha512": sha512.New,
	}
)

// A Message is one Jupyter message. Its parts stay as JSON text; nil means {}.
type Message struct {
	Route    [][]byte // the frames before the delimiter: identities, or a topic
	Type     string
	Header   []byte // set by Decode; Encode makes its own
	Parent   []byte
	Metadata []byte
	Content  []byte
}

type header struct {
	ID       string `json:"msg_id"`
	Type     string `json:"msg_type"`
	Session  string `json:"session"`
	Username string `json:"username"`
	Date     string `json:"date"`
	Version  string `json:"version"`
}

// ID returns the msg_id of a header, or "" if it has none.
func ID(headerText []byte) string {
	var h struct {
		ID string `json:"msg_id"`
	}
	if json.Unmarshal(headerText, &h) != nil {
		return ""
	}
	return h.ID
}

// A Codec signs and checks messages with one key. Any goroutine may use it.
type Codec struct {
	key     []byte // empty turns signing off, as the protocol says
	digest  func() hash.Hash
	session string
	sent    atomic.Uint64

	mu            sync.Mutex
	recent, older map[[16]byte]struct{}
}

// NewCodec takes the key and the signature_scheme of a connection file.
func NewCodec(scheme, key string) (*Codec, error) {
	digest, ok := schemes[scheme]
	if !ok {
		return nil, fmt.Errorf("unsupported signature_scheme %q; want hmac-sha256", scheme)
	}
	return &Codec{key: []byte(key), digest: digest, session: rand.Text(), recent: map[[16]byte]struct{}{}}, nil
}

func (c *Codec) sign(parts [][]byte) []byte {
	if len(c.key) == 0 {
		return nil
	}
	mac := hmac.New(c.digest, c.key)
	for _, part := range parts {
		mac.Write(part)
	}
	return mac.Sum(nil)
}

// Encode gives m a new header and returns its frames, and its msg_id.
func (c *Codec) Encode(m Message) (frames [][]byte, id string) {
	id = c.session + "_" + strconv.FormatUint(c.sent.Add(1), 10)
	head, _ := json.Marshal(header{ // strings always marshal
		ID:       id,
		Type:     m.Type,
		Session:  c.session,
		Username: "gox",
		Date:     time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"),
		Version:  Version,
	})
	parts := [][]byte{head, m.Parent, m.Metadata, m.Content}
	for i := range parts {
		if parts[i] == nil {
			parts[i] = emptyObject
		}
	}
	return slices.Concat(m.Route, [][]byte{delimiter, hex.AppendEncode(nil, c.sign(parts))}, parts), id
}

// Decode checks and parses a message. Binary buffers, which only comms use, are dropped.
func (c *Codec) Decode(frames [][]byte) (Message, error) {
	at := slices.IndexFunc(frames, func(frame []byte) bool { return bytes.Equal(frame, delimiter) })
	if at < 0 || len(frames) < at+6 {
		return Message{}, errors.New("malformed message: want a delimiter, a signature and four JSON parts")
	}
	signature, parts := frames[at+1], frames[at+2:at+6]
	if want := c.sign(parts); want != nil {
		if !hmac.Equal(signature, hex.AppendEncode(nil, want)) {
			return Message{}, ErrSignature
		}
		if !c.firstSight([16]byte(want)) {
			return Message{}, ErrReplay
		}
	}
	for i, part := range parts {
		if !json.Valid(part) || bytes.TrimSpace(part)[0] != '{' {
			return Message{}, fmt.Errorf("malformed message: part %d is not a JSON object", i+1)
		}
	}
	var h struct {
		Type string `json:"msg_type"`
	}
	if json.Unmarshal(parts[0], &h) != nil || h.Type == "" {
		return Message{}, errors.New("malformed message: the header has no msg_type")
	}
	// The header goes to every client as a parent, and bad UTF-8 would break them.
	head := bytes.ToValidUTF8(parts[0], []byte("\uFFFD"))
	return Message{Route: frames[:at], Type: h.Type, Header: head, Parent: parts[1], Metadata: parts[2], Content: parts[3]}, nil
}

func (c *Codec) firstSight(signature [16]byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, isRecent := c.recent[signature]
	_, isOlder := c.older[signature]
	if isRecent || isOlder {
		return false
	}
	if len(c.recent) == ReplayWindow {
		c.older, c.recent = c.recent, map[[16]byte]struct{}{}
	}
	c.recent[signature] = struct{}{}
	return true
}
