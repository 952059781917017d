package handler

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/windows"
)

func shellCommand(ctx context.Context, line string) (*exec.Cmd, error) {
	// cmd.exe would run only the first line, and so accept what a later one rejects.
	line = strings.TrimRight(line, "\r\n")
	if strings.Contains(line, "\n") {
		return nil, errors.New("on Windows a command must be one line: put several into a .cmd file, and name that")
	}
	system, err := windows.GetSystemDirectory()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, filepath.Join(system, "cmd.exe"))
	// cmd.exe does not understand Go's quoting of arguments. /s removes only our quotes, and /d skips AutoRun commands.
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /d /s /c "` + line + `"`}
	return cmd, nil
}

// runAsGroup makes cancellation kill the shell's children too, so that none keeps working on a cancelled call.
func runAsGroup(cmd *exec.Cmd) error {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseHandle(job) }()
	// The shell starts suspended, so that it has no child before it is in the job. Its own group keeps Ctrl+C from it.
	cmd.SysProcAttr.CreationFlags = windows.CREATE_SUSPENDED | windows.CREATE_NEW_PROCESS_GROUP
	cmd.Cancel = func() error {
		_ = cmd.Process.Kill() // it may not be in the job yet
		return windows.TerminateJobObject(job, 1)
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	if err := resumeInJob(cmd.Process.Pid, job); err != nil {
		return errors.Join(err, cmd.Process.Kill(), cmd.Wait())
	}
	return cmd.Wait()
}

// ResumeThread would need the thread's handle, which os/exec has closed.
var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

func resumeInJob(pid int, job windows.Handle) error {
	const access = windows.PROCESS_SET_QUOTA | windows.PROCESS_TERMINATE | windows.PROCESS_SUSPEND_RESUME
	process, err := windows.OpenProcess(access, false, uint32(pid))
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseHandle(process) }()
	if err := windows.AssignProcessToJobObject(job, process); err != nil {
		return err
	}
	if status, _, _ := resumeProcess.Call(uintptr(process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}
