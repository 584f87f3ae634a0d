//go:build unix

package prebind

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
)

func TestOnlyAKernelsFreePortsAreBound(t *testing.T) {
	var listeners [2]net.Listener
	var ports [2]int
	for i := range listeners {
		l, err := net.Listen("tcp", loopback+":0")
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		listeners[i], ports[i] = l, l.Addr().(*net.TCPAddr).Port
	}
	free, taken := ports[0], ports[1]
	listeners[0].Close()
	file := filepath.Join(t.TempDir(), "kernel.json")
	text := fmt.Appendf(nil, `{"transport": "tcp", "ip": %q, "shell_port": %d, "hb_port": %d, "iopub_port": 0}`, loopback, free, taken)
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}
	if sockets := listenFor([]string{"gox", "run", "-f", file}); len(sockets) != 0 {
		t.Fatalf("another command bound %v", sockets)
	}

	bound = listenFor([]string{"gox", "kernel", "-f", file})
	socket := Take(loopback, free)
	if socket == nil || len(bound) != 0 {
		t.Fatalf("got %v and left %v, want only the free port", socket, bound)
	}
	defer socket.Close()
	conn, err := net.Dial("tcp", listeners[0].Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	conn.Close()
}
