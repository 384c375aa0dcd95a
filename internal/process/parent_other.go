//go:build !linux

package process

import "os/exec"

// tieToParent does nothing: only Linux tells a child that its parent was killed.
func tieToParent(*exec.Cmd) {}

func newShelter(*exec.Cmd) *shelter { return nil }

func canShelter() bool { return false }
