//go:build !windows

package waits

import (
	"os"
	"os/exec"
	"syscall"
)

// RunGroup is Run in a new process group, so that an interrupt reaches all that the command starts.
func RunGroup(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return err
	}
	return ProcessWith(cmd, func(s os.Signal) error { return syscall.Kill(-cmd.Process.Pid, s.(syscall.Signal)) })
}
