package kernel

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gox-notebook/gox/kernel/internal/prebind"
)

// ports has the fields that a connection file and a connect_reply share.
type ports struct {
	Shell     int `json:"shell_port"`
	Control   int `json:"control_port"`
	Stdin     int `json:"stdin_port"`
	IOPub     int `json:"iopub_port"`
	Heartbeat int `json:"hb_port"`
}

// A connection is the content of a connection file.
type connection struct {
	ports
	Transport string  `json:"transport"`
	IP        string  `json:"ip"`
	Key       *string `json:"key"`
	Scheme    string  `json:"signature_scheme"`
	CurveKey  string  `json:"curve_publickey"`
}

func readConnection(path string) (connection, error) {
	c := connection{Transport: "tcp"}
	text, err := os.ReadFile(path)
	if err != nil {
		return c, fmt.Errorf("connection file: %w", err)
	}
	if err = json.Unmarshal(text, &c); err == nil {
		err = c.check()
	}
	if err != nil {
		return c, fmt.Errorf("connection file %s: %w", path, err)
	}
	return c, nil
}

func (c connection) check() error {
	switch {
	case c.Transport != "tcp" && c.Transport != "ipc":
		return fmt.Errorf("unsupported transport %q; want tcp or ipc", c.Transport)
	case c.IP == "":
		return errors.New(`"ip" is missing`)
	case c.Key == nil:
		return errors.New(`"key" is missing; an empty one turns signing off`)
	case c.CurveKey != "":
		return errors.New("CurveZMQ encryption is not supported; use the ipc transport or a tunnel")
	case min(c.Shell, c.Control, c.Stdin, c.IOPub, c.Heartbeat) <= 0:
		return errors.New("shell_port, control_port, stdin_port, iopub_port and hb_port must all be positive")
	}
	return nil
}

func (c connection) listen(port int) (net.Listener, error) {
	if c.Transport == "ipc" {
		return listenIPC(fmt.Sprintf("%s-%d", c.IP, port))
	}
	if socket := prebind.Take(c.IP, port); socket != nil {
		defer socket.Close()
		return net.FileListener(socket)
	}
	host := strings.Trim(c.IP, "[]")
	if host == "*" {
		host = "0.0.0.0"
	}
	return net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(port)))
}

// An ipcListener removes its file by absolute path: a cell may change directory.
type ipcListener struct {
	net.Listener
	path string
}

func (l ipcListener) Close() error {
	err := l.Listener.Close()
	if err == nil {
		os.Remove(l.path)
	}
	return err
}

func listenIPC(path string) (net.Listener, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	// A kernel that was killed leaves its sockets behind, for its successor to find.
	if info, err := os.Lstat(path); err == nil && info.Mode()&os.ModeSocket != 0 {
		if live, err := net.Dial("unix", path); err == nil {
			live.Close()
		} else {
			os.Remove(path)
		}
	}
	l, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	if err != nil {
		return nil, err
	}
	l.SetUnlinkOnClose(false)
	return ipcListener{l, absolute}, nil
}
