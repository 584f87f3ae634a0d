package kernel

import (
	"log"
	"net"

	"github.com/gox-notebook/gox/internal/shell/notebook"
	"github.com/gox-notebook/gox/kernel/internal/wire"
	"github.com/gox-notebook/gox/kernel/internal/zmtp"
)

const gapNotice = "\n[gox: output is missing here, because this client stopped reading it]\n"

// iopub is the channel that every client hears.
type iopub struct {
	*zmtp.Publisher
	codec *wire.Codec
}

func newIOPub(l net.Listener, codec *wire.Codec, logger *log.Logger) *iopub {
	p := &iopub{codec: codec}
	p.Publisher = zmtp.NewPublisher(l, logger, func(topic []byte) [][]byte {
		return p.encode(string(topic), nil, "iopub_welcome", object{"subscription": string(topic)})
	})
	return p
}

func (p *iopub) encode(topic string, parent []byte, kind string, content object) [][]byte {
	frames, _ := p.codec.Encode(wire.Message{Route: [][]byte{[]byte(topic)}, Type: kind, Parent: parent, Content: notebook.Encode(content)})
	return frames
}

// publish sends a message whose parent is a request's header, or nil.
func (p *iopub) publish(parent []byte, kind string, content object) {
	frames := p.encode("kernel.gox."+kind, parent, kind, content)
	if kind == "status" || kind == "error" {
		// Without these a client cannot tell that a cell is over, or how it ended.
		p.Publish(frames, nil)
		return
	}
	p.Publish(frames, func() [][]byte {
		return p.encode("kernel.gox.stream", parent, "stream", object{"name": "stderr", "text": gapNotice})
	})
}

func (p *iopub) status(parent []byte, state string) {
	p.publish(parent, "status", object{"execution_state": state})
}
