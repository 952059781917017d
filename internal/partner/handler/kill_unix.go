//go:build unix

package handler

import (
	"os/exec"
	"syscall"
)

// killGroupOnCancel makes cancellation kill the shell's children too, so that none keeps working on a cancelled call.
func killGroupOnCancel(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
