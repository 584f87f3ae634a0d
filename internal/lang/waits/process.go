package waits

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"time"
)

// grace is how long an interrupted process has to end by itself.
const grace = 60 * time.Millisecond

// Process is cmd.Wait.
func Process(cmd *exec.Cmd) error {
	if cmd.Process == nil {
		return cmd.Wait()
	}
	return ProcessWith(cmd, cmd.Process.Signal)
}

// ProcessWith is Process with another way to send signals, such as to a whole
// process group.
func ProcessWith(cmd *exec.Cmd, signal func(os.Signal) error) error {
	finished := make(chan error, 1)
	go func() { finished <- cmd.Wait() }()
	return await(finished, func() {
		if signal(os.Interrupt) == nil {
			select {
			case <-finished:
			case <-time.After(grace):
			}
		}
		_ = signal(os.Kill) // fails only if nothing is left to kill
	})
}

// Run is cmd.Run.
func Run(cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	return Process(cmd)
}

// Output is cmd.Output.
func Output(cmd *exec.Cmd) ([]byte, error) {
	if cmd.Stdout != nil {
		return cmd.Output() // for its error
	}
	var stdout, stderr bytes.Buffer
	cmd.Stdout = &stdout
	if cmd.Stderr == nil {
		cmd.Stderr = &stderr
	}
	err := Run(cmd)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && stderr.Len() > 0 {
		exit.Stderr = stderr.Bytes()
	}
	return stdout.Bytes(), err
}

// CombinedOutput is cmd.CombinedOutput.
func CombinedOutput(cmd *exec.Cmd) ([]byte, error) {
	if cmd.Stdout != nil || cmd.Stderr != nil {
		return cmd.CombinedOutput() // for its error
	}
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	err := Run(cmd)
	return output.Bytes(), err
}
