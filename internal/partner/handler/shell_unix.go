//go:build unix

package handler

import (
	"context"
	"os/exec"
	"syscall"
)

func shellCommand(ctx context.Context, line string) (*exec.Cmd, error) {
	return exec.CommandContext(ctx, "sh", "-c", line), nil
}

// runAsGroup makes cancellation kill the shell's children too, so that none keeps working on a cancelled call.
func runAsGroup(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd.Run()
}
