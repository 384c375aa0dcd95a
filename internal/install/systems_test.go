package install

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/install/link"
	"github.com/tfcache/tfcache/internal/process"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/datadir"
)

// These tests give a session the limits of another system.

type fixture struct {
	*Session
	t        *testing.T
	registry *standin.Registry
	warnings *observer.ObservedLogs
}

func newFixture(t *testing.T, tool testbed.Client, options Options) fixture {
	t.Helper()
	registry, home := testbed.Registry(t), testbed.TempDir(t)
	var err error
	options.Cache, err = cache.Open(t.Context(), cache.Options{Dir: filepath.Join(home, "cache")})
	testbed.Must(t, err)
	options.Client, err = client.Find(t.Context(), tool.Path, atomicfile.Folder{})
	testbed.Must(t, err)
	core, warnings := observer.New(zap.WarnLevel)
	options.Processes, options.Env, options.Log = process.NewGroup(2), testbed.SealedEnv(registry, home, home, nil), zap.New(core)
	options.Transport = registry.Transport()
	session, err := Open(t.Context(), options)
	testbed.Must(t, err)
	t.Cleanup(func() { testbed.Must(t, errors.Join(session.Close(), options.Cache.Close())) })
	return fixture{session, t, registry, warnings}
}

// initGadget initialises a new unit, and returns the folder of its provider.
func (f fixture) initGadget() (datadir.ProviderDir, error) {
	var output bytes.Buffer
	call := client.Call{Dir: testbed.TempDir(f.t), Args: []string{"init"}, Stdout: &output, Stderr: &output}
	testbed.Must(f.t, os.WriteFile(filepath.Join(call.Dir, "main.tf"), []byte(testbed.Requires("acme/gadget")), 0o644))
	exit, err := f.Init(f.t.Context(), call)
	if err != nil {
		return datadir.ProviderDir{}, err
	}
	installed := datadir.Dir(filepath.Join(call.Dir, datadir.DefaultName)).Installed(f.options.Client.Platform)
	if exit != 0 || len(installed) != 1 {
		f.t.Fatalf("exit %d:\n%s", exit, &output)
	}
	return installed[0], nil
}

func TestPreparingAUnitReturnsItsProviders(t *testing.T) {
	f := newFixture(t, testbed.Clients(t)[0], Options{FastInit: true})
	call := client.Call{Dir: testbed.TempDir(t), Args: []string{"plan"}}
	testbed.Must(t, os.WriteFile(filepath.Join(call.Dir, "main.tf"), []byte(testbed.Requires("acme/gadget")), 0o644))
	for _, when := range []string{"with an init", "without one"} {
		providers, exit, err := f.Prepare(t.Context(), call, nil)
		if exit != 0 || err != nil || len(providers) != 1 {
			t.Fatalf("%s: %v, exit %d, %v", when, providers, exit, err)
		}
		p := providers[0]
		hash, err := datadir.ProviderDir{Path: p.Dir}.Hash()
		if p.Address.Type != "gadget" || p.Version.String() != "1.10.0" || err != nil || !slices.Contains(p.Hashes, hash) {
			t.Errorf("%s: %+v, whose files have %s, %v", when, p, hash, err)
		}
	}
}

func refuseLinks(target, path string) error {
	return &os.LinkError{Op: "symlink", Old: target, New: path, Err: errors.New("a required privilege is not held")}
}

func TestWithNoRightToLinkAUnitGetsACopy(t *testing.T) {
	for _, fast := range []bool{true, false} {
		f := newFixture(t, testbed.Clients(t)[0], Options{FastInit: fast})
		f.linker.Symlink = refuseLinks
		for range 2 {
			s, err := f.initGadget()
			if files, _ := os.ReadDir(s.Path); err != nil || s.Target() != "" || len(files) == 0 {
				t.Fatalf("link %q, files %v, %v", s.Target(), files, err)
			}
		}
		if said := f.warnings.All(); len(said) != 1 || !strings.Contains(said[0].Message, "Developer Mode") {
			t.Errorf("warnings: %v", said)
		}
		f.linker.Mode = link.Symlink
		if _, err := f.initGadget(); err == nil || !strings.Contains(err.Error(), "not held; use --link auto") {
			t.Errorf("with --link symlink: %v", err)
		}
	}
}

func TestOnceByAFolderWhereTheClientTakesNoCertificate(t *testing.T) {
	testbed.EachClient(t, func(t *testing.T, tool testbed.Client) {
		f := newFixture(t, tool, Options{Route: RouteMirror})
		f.takesCertificate = false
		for range 2 {
			s, err := f.initGadget()
			lock, _ := os.ReadFile(strings.Split(s.Path, ".terraform")[0] + ".terraform.lock.hcl")
			if _, linked := link.Digest(s); err != nil || !linked || bytes.Contains(lock, []byte("zh:")) {
				t.Fatalf("link %q, %v:\n%s", s.Target(), err, lock)
			}
		}
		if times := f.registry.Downloads("acme/gadget", "1.10.0"); times != 1 {
			t.Errorf("%v downloads", times)
		}
	})
}
