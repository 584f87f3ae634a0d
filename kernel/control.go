package kernel

import (
	"encoding/json"
	"runtime"

	"github.com/gox-notebook/gox/internal/shell/notebook"
	"github.com/gox-notebook/gox/kernel/internal/wire"
)

func (s *server) kernelInfo(*request) (object, error) {
	return object{
		"status":                 "ok",
		"protocol_version":       wire.Version,
		"implementation":         kernelName,
		"implementation_version": s.version,
		"banner":                 "gox " + s.version + " on " + runtime.Version() + ". Type %help for help.",
		"debugger":               false,
		"supported_features":     []string{},
		"language_info":          notebook.LanguageInfo(),
		"help_links": []object{
			{"text": "Go language specification", "url": "https://go.dev/ref/spec"},
			{"text": "Go standard library", "url": "https://pkg.go.dev/std"},
		},
	}, nil
}

// okWith returns a successful reply that has the fields of a struct.
func okWith(fields any) (object, error) {
	reply := object{"status": "ok"}
	err := json.Unmarshal(notebook.Encode(fields), &reply)
	return reply, err
}

func (s *server) connectInfo(*request) (object, error) { return okWith(s.ports) }

func (s *server) usage(*request) (object, error) { return okWith(s.meter.Read()) }

type shutdownRequest struct {
	Restart bool `json:"restart"`
}

// shutdown only answers; dispatch stops the kernel once the answer is sent. To
// restart it is Jupyter's job.
func (s *server) shutdown(r *request, content shutdownRequest) object {
	reply := object{"status": "ok", "restart": content.Restart}
	s.iopub.publish(r.Header, "shutdown_reply", reply)
	return reply
}

func (s *server) commInfo(*request) (object, error) {
	return object{"status": "ok", "comms": object{}}, nil
}

type commOpen struct {
	ID string `json:"comm_id"`
}

// refuseComm closes the comm, as the protocol asks for an unknown target: gox has none.
func (s *server) refuseComm(r *request, content commOpen) object {
	s.iopub.publish(r.Header, "comm_close", object{"comm_id": content.ID, "data": object{}})
	return nil
}
