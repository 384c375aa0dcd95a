//go:build !unix

package postgres

import (
	"os/exec"
	"testing"
)

func handOver(_ testing.TB, _, installed string) string { return installed }

func dropRoot(*exec.Cmd) {}
