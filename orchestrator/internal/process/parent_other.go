//go:build !linux

package process

import "os/exec"

// tieToParent does nothing: only Linux tells a child that its parent was killed.
func tieToParent(*exec.Cmd) {}

func shelter(*exec.Cmd) (dismiss func()) { return func() {} }

func canShelter() bool { return false }
