package magic

import (
	"os/exec"
	"syscall"
)

// shellCommand sets the command line itself, because cmd.exe does not undo Go's quoting.
func shellCommand(line string) *exec.Cmd {
	cmd := exec.Command("cmd.exe")
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /S /C "` + line + `"`}
	return cmd
}
