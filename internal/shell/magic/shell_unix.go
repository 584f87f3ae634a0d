//go:build !windows

package magic

import (
	"os"
	"os/exec"
	"syscall"
)

// shellCommand gives the shell a process group, so that a signal reaches all that it starts.
func shellCommand(line string) (cmd *exec.Cmd, signal func(os.Signal) error) {
	cmd = exec.Command("/bin/sh", "-c", line)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd, func(s os.Signal) error { return syscall.Kill(-cmd.Process.Pid, s.(syscall.Signal)) }
}
