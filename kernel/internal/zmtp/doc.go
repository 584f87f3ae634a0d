// Package zmtp provides the three kinds of ZeroMQ socket that a Jupyter kernel
// binds. zmq4 does the handshake; accepting, framing, routing and queueing are
// done here, because zmq4's sockets let one peer stall or exhaust the process.
//
// Invariants:
//   - Each peer has its own reader and writer, so sending never blocks and a
//     silent or stalled peer holds up no other.
//   - Whatever a peer sends costs at most its own connection.
//   - What is held for a peer, coming in or going out, is bounded.
package zmtp

import "time"

// The limits on a peer. docs/jupyter.md states them.
const (
	// MaxMessage is the most bytes in all frames of an incoming message.
	MaxMessage = 64 << 20
	// MaxFrames is the most frames in an incoming message.
	MaxFrames = 1024

	maxSmallMessage  = 64 << 10 // a handshake, heartbeat or subscription
	maxTopics        = 256
	maxUnreadReplies = 64 << 20
	handshakeTimeout = 30 * time.Second
	closeTimeout     = time.Second // for queued messages to leave a closing socket
)
