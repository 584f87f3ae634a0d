package kernel

import (
	"context"
	"encoding/json"
	"sync"
	"time"

	"github.com/gox-notebook/gox/internal/shell/notebook"
	"github.com/gox-notebook/gox/kernel/internal/wire"
	"github.com/gox-notebook/gox/kernel/internal/zmtp"
)

// A prompter asks for input on the stdin channel.
type prompter struct {
	codec  *wire.Codec
	router *zmtp.Router

	mu   sync.Mutex
	open *prompt // nil when nothing is being asked
}

type prompt struct {
	id, identity string
	answer       chan string
}

// ask gets one line from the client that sent cell, or false for end of file.
func (p *prompter) ask(ctx context.Context, cell *request) (line string, ok bool) {
	frames, id := p.codec.Encode(wire.Message{
		Route:   cell.Route,
		Type:    "input_request",
		Parent:  cell.Header,
		Content: notebook.Encode(object{"prompt": "", "password": false}),
	})
	asked := &prompt{id: id, identity: cell.identity, answer: make(chan string, 1)}
	p.mu.Lock()
	if ctx.Err() == nil { // a later cell's prompt may be open already
		p.open = asked
	}
	p.mu.Unlock()

	for deadline := time.Now().Add(joinTimeout); ctx.Err() == nil && !p.router.Send(cell.identity, frames); {
		if time.Now().After(deadline) {
			return "", false // the client has no stdin socket
		}
		time.Sleep(5 * time.Millisecond)
	}
	select {
	case <-ctx.Done():
		return "", false
	case line = <-asked.answer:
		// Consoles send Ctrl-D as its character. A browser's text box cannot.
		return line + "\n", line != "\x04" && line != "^D"
	}
}

// receive takes the answer to the open prompt, and drops anything else.
func (p *prompter) receive(r *request) {
	var content struct {
		Value string `json:"value"`
	}
	if r.Type != "input_reply" || json.Unmarshal(r.Content, &content) != nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// JupyterLab names the prompt that it answers; jupyter_client does not.
	if id := wire.ID(r.Parent); p.open != nil && p.open.identity == r.identity && (id == "" || id == p.open.id) {
		p.open.answer <- content.Value
		p.open = nil
	}
}
