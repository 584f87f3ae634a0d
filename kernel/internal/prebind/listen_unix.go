//go:build unix

package prebind

import (
	"encoding/json"
	"os"
	"syscall"
)

// loopback is the address that Jupyter gives a local kernel.
const loopback = "127.0.0.1"

func listenFor(args []string) map[endpoint]*os.File {
	if len(args) != 4 || args[1] != "kernel" || args[2] != "-f" {
		return nil
	}
	// Reading a pipe would leave nothing for the kernel.
	if info, err := os.Stat(args[3]); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	var file map[string]any
	text, err := os.ReadFile(args[3])
	if err != nil || json.Unmarshal(text, &file) != nil || file["transport"] != "tcp" || file["ip"] != loopback {
		return nil
	}
	sockets := map[endpoint]*os.File{}
	for _, field := range []string{"iopub_port", "shell_port", "stdin_port", "control_port", "hb_port"} {
		if port, _ := file[field].(float64); port >= 1 {
			if socket := listen(int(port)); socket != nil {
				sockets[endpoint{loopback, int(port)}] = socket
			}
		}
	}
	return sockets
}

func listen(port int) *os.File {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil
	}
	syscall.CloseOnExec(fd)
	if syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1) != nil ||
		syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}) != nil ||
		syscall.Listen(fd, syscall.SOMAXCONN) != nil {
		syscall.Close(fd)
		return nil
	}
	return os.NewFile(uintptr(fd), "listener")
}
