//go:build linux

package faults

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

// The first request to an origin needs descriptors for a connection, and then for the
// system's certificates. Each limit in turn lets it get one step further.
func TestAServerGetsOverAMomentWithNoDescriptors(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.OK("tfcache", "warm", "registry.opentofu.org/acme/gadget@1.0.0")
	server := bed.Serve("--no-tls", "--cache-dir", bed.CacheDir)
	client := &http.Client{Transport: &http.Transport{}} // it keeps its one connection
	status := func(path string) int {
		response, err := client.Get(server.URL + path)
		testbed.Must(t, err)
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
		testbed.Must(t, err)
		return response.StatusCode
	}
	const mirror = "/v1/mirror/registry.opentofu.org/"
	cached := "/v1/files/providers/registry.opentofu.org/acme/gadget/1.0.0/" + standin.ThisPlatform + "/default/terraform-provider-gadget_1.0.0_" + standin.ThisPlatform + ".zip"
	if got := status(cached); got != http.StatusOK {
		t.Fatalf("a cached archive gave %d", got)
	}
	var usual unix.Rlimit
	testbed.Must(t, unix.Prlimit(server.Pid, unix.RLIMIT_NOFILE, nil, &usual))
	limit := func(descriptors uint64) {
		testbed.Must(t, unix.Prlimit(server.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: descriptors, Max: usual.Max}, nil))
	}

	limit(1)
	if got := status(cached); got != http.StatusServiceUnavailable {
		t.Errorf("with no descriptors, a cached archive gave %d", got)
	}
	server.Until("it is not ready", func() bool { return status("/readyz") == http.StatusServiceUnavailable })
	for descriptors, got := uint64(2), 0; got != http.StatusOK; descriptors++ {
		limit(descriptors)
		if got = status(mirror + "hashicorp/time/index.json"); got != http.StatusOK && (got != http.StatusServiceUnavailable || descriptors > 100) {
			t.Fatalf("with %d descriptors, a version list gave %d:\n%s", descriptors, got, server.Output())
		}
	}
	limit(usual.Cur)
	if archive, list := status(cached), status(mirror+"hashicorp/null/index.json"); archive != http.StatusOK || list != http.StatusOK {
		t.Errorf("afterwards, a cached archive gave %d and a version list %d", archive, list)
	}
	server.Until("it is ready", func() bool { return status("/readyz") == http.StatusOK })
}

func TestWhatAUnitLinksStillInstallsOfflineAfterAnEviction(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	for dir, provider := range map[string]string{"a": "acme/gadget", "b": "hashicorp/time", "new": "acme/gadget"} {
		bed.Write(dir+"/main.tf", testbed.LocalBackend+testbed.Requires(provider))
	}
	bed.In("a").OK("tfcache", "run", "--", "init")
	bed.In("b").OK("tfcache", "run", "--max-size", "1", "--", "init")
	bed.In("new").OK("tfcache", "run", "--offline", "--fast-init=false", "--", "init")
}

func TestARunGoesOnWhenItsCacheIsDeleted(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	for dir, provider := range map[string]string{"a": "acme/gadget", "b": "hashicorp/time", "c": "acme/gadget"} {
		bed.Write(dir+"/main.tf", testbed.LocalBackend+testbed.Requires(provider))
	}
	// Each unit's client deletes the cache as it ends.
	tofu := bed.Path("bin/tofu")
	testbed.Must(t, os.Mkdir(filepath.Dir(tofu), 0o755))
	testbed.WriteProgram(t, tofu, fmt.Sprintf("#!/bin/sh\n%q \"$@\" || exit\n[ \"$1\" != init ] || rm -rf %q\nexit 0\n", testbed.Clients(t)[0].Path, bed.CacheDir))
	bed.OK("tfcache", "run", "--tf-path", tofu, "--parallelism", "1", "--", "init")
	if downloads := bed.Registry.Downloads("acme/gadget", "1.10.0"); downloads < 2 || !bed.Exists("c/"+lockFile) {
		t.Errorf("the last unit has no lock file, or the cache was not deleted: %v downloads", downloads)
	}
}
