//go:build unix

package postgres

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

// nobody is the user and group that run PostgreSQL for root, whom it refuses.
const nobody = 65534

// handOver gives dir to the user who will run PostgreSQL, and returns an
// installation that this user can reach. One in root's home has to be copied.
func handOver(t testing.TB, dir, installed string) string {
	t.Helper()
	if os.Geteuid() != 0 {
		return installed
	}
	testbed.Must(t, os.Chown(dir, nobody, nobody))
	probe := exec.Command(filepath.Join(installed, "bin", "postgres"), "--version")
	dropRoot(probe)
	if probe.Run() == nil {
		return installed
	}
	copied := filepath.Join(dir, "postgresql")
	run(t, exec.Command("cp", "-R", installed, copied))
	return copied
}

func dropRoot(command *exec.Cmd) {
	if os.Geteuid() == 0 {
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	}
}
