//go:build !linux

package process

import (
	"os/exec"
	"syscall"
)

// tieToParent does nothing: only Linux tells a child that its parent was killed.
func tieToParent(*exec.Cmd, syscall.Signal) {}

func newShelter(*exec.Cmd) *shelter { return nil }

func canShelter() bool { return false }
