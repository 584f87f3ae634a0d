package kernel

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-zeromq/zmq4"
	"github.com/go-zeromq/zmq4/security/null"

	"github.com/gox-notebook/gox/kernel/internal/wire"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(err error) { must(0, err) }

// A client is connected to a kernel of its own, over ipc.
type client struct {
	t                            *testing.T
	dir                          string
	process                      *exec.Cmd
	log                          bytes.Buffer
	codec                        *wire.Codec
	shell, control, stdin, iopub *zmq4.Conn
}

func startKernel(t *testing.T) *client {
	t.Parallel()
	c := &client{t: t, dir: must(os.MkdirTemp("", "gox")), codec: must(wire.NewCodec("", "key"))} // t.TempDir is too long for a socket
	t.Cleanup(func() { os.RemoveAll(c.dir) })
	check(os.WriteFile(filepath.Join(c.dir, "kernel.json"), []byte(`{"transport": "ipc", "ip": "k", "key": "key",
		"shell_port": 1, "control_port": 2, "stdin_port": 3, "iopub_port": 4, "hb_port": 5}`), 0o600))
	c.launch()
	return c
}

func (c *client) launch() {
	process := exec.Command(must(os.Executable()))
	process.Dir, process.Stderr = c.dir, &c.log
	process.Env = append(os.Environ(), fakeKernelVariable+"=kernel.json", "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	check(process.Start())
	c.process = process
	c.t.Cleanup(func() {
		if process.Process.Kill() == nil {
			_ = process.Wait() // it was killed
		}
		if c.t.Failed() {
			c.t.Logf("the kernel's log:\n%s", &c.log)
		}
	})
	c.shell, c.control, c.stdin = c.connect(1, zmq4.Dealer), c.connect(2, zmq4.Dealer), c.connect(3, zmq4.Dealer)
	c.iopub = c.connect(4, zmq4.Sub)
	// The subscription comes after the first request, as a slow joiner's does.
	id := c.send(c.shell, "kernel_info_request", "{}")
	time.Sleep(10 * time.Millisecond)
	check(c.iopub.SendMsg(zmq4.NewMsgString("\x01")))
	c.equal(c.receive(c.iopub).Type, `"iopub_welcome"`)
	c.equal(c.receive(c.iopub).content, `{"execution_state": "starting"}`)
	c.reply(c.shell, id)
	c.outputs(id)
}

func (c *client) connect(port int, kind zmq4.SocketType) *zmq4.Conn {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(5 * time.Millisecond) {
		conn, err := net.Dial("unix", filepath.Join(c.dir, fmt.Sprint("k-", port)))
		if err == nil {
			c.t.Cleanup(func() { conn.Close() })
			check(conn.SetDeadline(deadline))
			return must(zmq4.Open(conn, null.Security(), kind, zmq4.SocketIdentity("client"), false, nil))
		}
		if time.Now().After(deadline) {
			c.t.Fatal(err)
		}
	}
}

func (c *client) send(on *zmq4.Conn, kind, content string) (id string) {
	frames, id := c.codec.Encode(wire.Message{Type: kind, Content: []byte(content)})
	check(on.SendMsg(zmq4.NewMsgFrom(frames...)))
	return id
}

type message struct {
	wire.Message
	content object
}

func (c *client) receive(on *zmq4.Conn) (m message) {
	c.t.Helper()
	received, err := on.RecvMsg()
	if err != nil {
		c.t.Fatal(err)
	}
	m.Message = must(c.codec.Decode(received.Frames))
	check(json.Unmarshal(m.Content, &m.content))
	return m
}

func (c *client) reply(on *zmq4.Conn, id string) object {
	c.t.Helper()
	m := c.receive(on)
	if wire.ID(m.Parent) != id {
		c.t.Fatalf("got a %s in reply to %s, want one to %s", m.Type, m.Parent, id)
	}
	return m.content
}

func (c *client) request(on *zmq4.Conn, kind, content string) object {
	c.t.Helper()
	return c.reply(on, c.send(on, kind, content))
}

// outputs returns, in brief, what a request published between its busy and its idle.
func (c *client) outputs(id string) (briefs []string) {
	c.t.Helper()
	for {
		m := c.receive(c.iopub)
		data, _ := m.content["data"].(object)
		switch {
		case wire.ID(m.Parent) != id, m.Type == "status" && m.content["execution_state"] == "busy", m.Type == "execute_input":
		case m.Type == "status":
			return briefs
		case m.Type == "stream":
			briefs = append(briefs, fmt.Sprint(m.content["name"], " ", m.content["text"]))
		case data["text/plain"] != nil:
			briefs = append(briefs, fmt.Sprint(m.Type, " ", data["text/plain"]))
		default:
			briefs = append(briefs, m.Type)
		}
	}
}

// submit sends a cell. Each option is a member of the request, such as `"silent": true`.
func (c *client) submit(code string, options ...string) (id string) {
	members := append(options, `"code": `+string(must(json.Marshal(code))))
	return c.send(c.shell, "execute_request", "{"+strings.Join(members, ",")+"}")
}

func (c *client) execute(code string, options ...string) (reply object, outputs []string) {
	c.t.Helper()
	id := c.submit(code, options...)
	outputs = c.outputs(id)
	return c.reply(c.shell, id), outputs
}

// awaitStream reads until the kernel has printed something.
func (c *client) awaitStream() {
	for c.receive(c.iopub).Type != "stream" {
	}
}

// equal compares a value with JSON text.
func (c *client) equal(got any, want string) {
	c.t.Helper()
	text := must(json.Marshal(got))
	var gotValue, wantValue any
	check(json.Unmarshal(text, &gotValue))
	check(json.Unmarshal([]byte(want), &wantValue))
	if !reflect.DeepEqual(gotValue, wantValue) {
		c.t.Errorf("got %s, want %s", text, want)
	}
}
