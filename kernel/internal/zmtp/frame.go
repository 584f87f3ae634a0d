package zmtp

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// The bits of a frame's first byte, from https://rfc.zeromq.org/spec/23/.
const (
	flagMore    = 1 << 0
	flagLong    = 1 << 1
	flagCommand = 1 << 2
)

// ErrProtocol marks the errors for which a peer is to blame.
var ErrProtocol = errors.New("protocol violation")

func violation(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrProtocol, fmt.Sprintf(format, args...))
}

// readFrame reads one frame whose body is at most limit bytes.
func readFrame(r *bufio.Reader, limit int) (flags byte, body []byte, err error) {
	if flags, err = r.ReadByte(); err != nil {
		return 0, nil, err
	}
	if flags&^(flagMore|flagLong|flagCommand) != 0 || flags&(flagMore|flagCommand) == flagMore|flagCommand {
		return 0, nil, violation("frame flags %#x", flags)
	}
	var field [8]byte
	start := 7
	if flags&flagLong != 0 {
		start = 0
	}
	if _, err := io.ReadFull(r, field[start:]); err != nil {
		return 0, nil, err
	}
	declared := binary.BigEndian.Uint64(field[:])
	if declared > uint64(limit) {
		return 0, nil, violation("a frame of %d bytes, where the size limit leaves %d", declared, limit)
	}
	// Memory follows the bytes that arrive, not the size that the peer claims.
	for size := int(declared); len(body) < size; {
		have := len(body)
		step := min(size-have, max(have, 64<<10))
		body = slices.Grow(body, step)[:have+step]
		if _, err := io.ReadFull(r, body[have:]); err != nil {
			return 0, nil, err
		}
	}
	return flags, body, nil
}

func appendFrame(wire []byte, flags byte, body []byte) []byte {
	if len(body) > 255 {
		wire = binary.BigEndian.AppendUint64(append(wire, flags|flagLong), uint64(len(body)))
	} else {
		wire = append(wire, flags, byte(len(body)))
	}
	return append(wire, body...)
}

// encode returns a message as it goes on the wire.
func encode(frames [][]byte) []byte {
	size := 0
	for _, frame := range frames {
		size += 9 + len(frame)
	}
	wire := make([]byte, 0, size)
	for i, frame := range frames {
		flags := byte(flagMore)
		if i == len(frames)-1 {
			flags = 0
		}
		wire = appendFrame(wire, flags, frame)
	}
	return wire
}

func encodeCommand(name string, data []byte) []byte {
	return appendFrame(nil, flagCommand, slices.Concat([]byte{byte(len(name))}, []byte(name), data))
}

func decodeCommand(body []byte) (name string, data []byte, err error) {
	if len(body) == 0 || int(body[0]) >= len(body) {
		return "", nil, violation("a command with no name")
	}
	end := 1 + int(body[0])
	return string(body[1:end]), body[end:], nil
}
