package waits

import "os/exec"

// RunGroup is Run, since no signal reaches a group.
func RunGroup(cmd *exec.Cmd) error { return Run(cmd) }
