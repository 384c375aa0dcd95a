//go:build unix

package doctor

import (
	"os"
	"regexp"
	"testing"

	"github.com/tfcache/tfcache/internal/install/link"
	"github.com/tfcache/tfcache/internal/testbed"
)

func TestACacheOnANoexecMountIsAProblemUnlessProvidersAreCopied(t *testing.T) {
	mounts, _ := os.ReadFile("/proc/mounts")
	if !regexp.MustCompile(`(?m) /dev/shm tmpfs rw\S*noexec`).Match(mounts) {
		t.Skip("/dev/shm is not mounted noexec here")
	}
	dir, err := os.MkdirTemp("/dev/shm", "tfcache-test-")
	testbed.Must(t, err)
	defer os.RemoveAll(dir)
	e := &examination{Options: Options{CacheDir: dir}}
	e.checkCache(t.Context())
	concludes(t, e, Problem, "noexec")
	e.Link = link.Copy
	e.checkCache(t.Context())
	concludes(t, e, OK, "")
}
