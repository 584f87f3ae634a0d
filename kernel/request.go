package kernel

import (
	"encoding/json"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/gox-notebook/gox/internal/shell/notebook"
	"github.com/gox-notebook/gox/kernel/internal/wire"
	"github.com/gox-notebook/gox/kernel/internal/zmtp"
)

// A request is a message and the way back to its sender.
type request struct {
	wire.Message
	router   *zmtp.Router
	identity string
	arrival  uint64 // its place in the order of the shell's requests
}

// An object is a JSON object on its way out.
type object = map[string]any

// A handler returns the content of its reply, if the request has one.
type handler func(s *server, r *request) (object, error)

// sessionHandlers run on the shell goroutine, whichever channel asked.
var sessionHandlers = map[string]handler{
	"execute_request":     withContent((*server).execute),
	"complete_request":    withContent((*server).complete),
	"inspect_request":     withContent((*server).inspect),
	"is_complete_request": withContent((*server).isComplete),
	"history_request":     withContent((*server).history),
}

// promptHandlers can run on any goroutine, even while a cell does.
var promptHandlers = map[string]handler{
	"kernel_info_request": (*server).kernelInfo,
	"connect_request":     (*server).connectInfo,
	"usage_request":       (*server).usage,
	"interrupt_request":   (*server).interruptRequest,
	"shutdown_request":    withContent((*server).shutdown),
	"comm_info_request":   (*server).commInfo,
	"comm_open":           withContent((*server).refuseComm),
	"comm_msg":            ignore,
	"comm_close":          ignore,
}

func ignore(*server, *request) (object, error) { return nil, nil }

// withContent makes a handler that parses the request's content first.
func withContent[Content any](handle func(*server, *request, Content) object) handler {
	return func(s *server, r *request) (object, error) {
		var content Content
		if err := json.Unmarshal(r.Content, &content); err != nil {
			return nil, fmt.Errorf("invalid %s: %w", r.Type, err)
		}
		return handle(s, r, content), nil
	}
}

func (s *server) dispatch(r *request) {
	s.iopub.status(r.Header, "busy")
	content, err := s.handle(r)
	if err != nil {
		s.log.Print(err)
		content = object{"status": "error", "ename": "KernelError", "evalue": err.Error(), "traceback": []string{err.Error()}}
	}
	if kind, ok := strings.CutSuffix(r.Type, "_request"); ok {
		reply := wire.Message{Route: r.Route, Type: kind + "_reply", Parent: r.Header, Content: notebook.Encode(content)}
		if kind == "execute" {
			reply.Metadata = notebook.Encode(object{"status": content["status"]})
		}
		frames, _ := s.codec.Encode(reply)
		r.router.Send(r.identity, frames) // a client that has left needs no reply
	}
	s.iopub.status(r.Header, "idle")
	if r.Type == "shutdown_request" && err == nil {
		s.stop()
	}
}

func (s *server) handle(r *request) (content object, err error) {
	defer func() {
		// A fault in, say, completion must not cost the user's variables.
		if fault := recover(); fault != nil {
			s.log.Printf("%s", debug.Stack())
			err = fmt.Errorf("internal error in %s: %v", r.Type, fault)
		}
	}()
	handle, ok := sessionHandlers[r.Type]
	if !ok {
		handle, ok = promptHandlers[r.Type]
	}
	if !ok {
		return nil, fmt.Errorf("unsupported message type %.100q", r.Type)
	}
	return handle(s, r)
}
