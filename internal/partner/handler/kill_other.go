//go:build !unix

package handler

import "os/exec"

// killTogether leaves the default, which ends the shell alone: there are no process groups here.
func killTogether(*exec.Cmd) {}
