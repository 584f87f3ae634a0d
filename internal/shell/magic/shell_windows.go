package magic

import (
	"os"
	"os/exec"
	"syscall"
)

// shellCommand sets the command line itself, because cmd.exe does not undo Go's quoting.
func shellCommand(line string) (cmd *exec.Cmd, signal func(os.Signal) error) {
	cmd = exec.Command("cmd.exe")
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /S /C "` + line + `"`}
	return cmd, func(s os.Signal) error { return cmd.Process.Signal(s) }
}
