//go:build unix

package handler

import (
	"os/exec"
	"syscall"
)

// killTogether makes a cancellation end the shell's children too, so that nothing works on an order that has died.
func killTogether(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
