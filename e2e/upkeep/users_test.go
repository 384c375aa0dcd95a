//go:build unix

package upkeep

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

func TestDoctorNamesWhoHasLockedAUserOutOfACache(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can act as two users")
	}
	const user = 54321
	bed := testbed.New(t)
	dir := testbed.TempDir(t)
	testbed.Must(t, os.Chmod(dir, 0o755))
	program := filepath.Join(dir, "tfcache") // where that user can reach it
	testbed.WriteProgram(t, program, bed.Read(testbed.Tfcache(t)))

	for name, c := range map[string]struct {
		owner int
		mode  os.FileMode
		want  string
	}{
		"own":    {user, 0o700, "sudo chown -R 54321"},
		"shared": {0, os.ModeSetgid | 0o775, "give each user a cache folder"},
	} {
		cache := filepath.Join(dir, name)
		testbed.Must(t, errors.Join(os.Mkdir(cache, 0o700), os.Chown(cache, c.owner, user), os.Chmod(cache, c.mode)))
		if result := bed.Run("tfcache", "doctor", "--cache-dir", cache); !strings.Contains(result.Stdout, "locked out") {
			t.Errorf("%s, as root: %s", name, result)
		}
		bed.OK("tfcache", "exec", "--cache-dir", cache, "--", "true")

		doctor := bed.Command(program, "doctor", "--cache-dir", cache)
		doctor.Dir, doctor.SysProcAttr = dir, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user}}
		result := testbed.Start(t, doctor).Wait()
		if result.Exit != 1 || !strings.Contains(result.Stdout, "root has used this cache") || !strings.Contains(result.Stdout, c.want) {
			t.Errorf("%s: %s", name, result)
		}
	}
}
