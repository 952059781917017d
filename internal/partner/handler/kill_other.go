//go:build !unix

package handler

import "os/exec"

// killGroupOnCancel does nothing, since these systems have no process groups. Cancellation kills only the shell.
func killGroupOnCancel(*exec.Cmd) {}
