// Package init_test runs tfcache on real clients, for what a comparison with
// the client alone cannot show: links, downloads, repairs and unasked inits.
package init_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/internal/usertext"
)

const (
	lockName = ".terraform.lock.hcl"
	thing    = "resource \"widget_thing\" \"a\" {\n  name = \"a\"\n}\n"
)

// world is a bed whose tfcache drives one client.
type world struct {
	*testbed.Bed
	t      *testing.T
	client testbed.Client
}

func newWorld(t *testing.T, client testbed.Client) world {
	w := world{testbed.New(t), t, client}
	w.Shell = w.With("TFCACHE_TF_PATH="+client.Path, "TF_CLI_ARGS=-no-color")
	return w
}

// oneClient is for behaviour that is tfcache's own.
func oneClient(t *testing.T) world {
	t.Parallel()
	return newWorld(t, testbed.Clients(t)[0])
}

func eachClient(t *testing.T, test func(world)) {
	t.Parallel()
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) { test(newWorld(t, client)) })
}

// eachWay runs a test on each client: with the fast init, and with the ordinary one on both routes.
func eachWay(t *testing.T, test func(world)) {
	t.Parallel()
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		for name, env := range map[string][]string{
			"fast":     nil,
			"registry": {"TFCACHE_FAST_INIT=false"},
			"mirror":   {"TFCACHE_FAST_INIT=false", "TFCACHE_ROUTE=mirror"},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				w := newWorld(t, client)
				w.Shell = w.With(env...)
				test(w)
			})
		}
	})
}

func (w world) unit(dir string, providers ...string) {
	w.Write(dir+"/main.tf", testbed.LocalBackend+testbed.Requires(providers...))
}

// ok and fails take the words after "tfcache run".
func (w world) ok(args ...string) testbed.Result {
	w.t.Helper()
	return w.OK("tfcache", append([]string{"run"}, args...)...)
}

func (w world) fails(saying string, args ...string) testbed.Result {
	w.t.Helper()
	result := w.Run("tfcache", append([]string{"run"}, args...)...)
	if result.Exit != 1 || !strings.Contains(strings.Join(strings.Fields(result.Output()), " "), saying) {
		w.t.Fatalf("want exit 1 and %q: %s", saying, result)
	}
	return result
}

// slot is a unit's folder for a package like "acme/widget/1.2.0".
func (w world) slot(dir, pkg string) string {
	if strings.Count(pkg, "/") == 2 {
		pkg = w.client.Host + "/" + pkg
	}
	return w.Path(filepath.Join(dir, ".terraform/providers", pkg, standin.ThisPlatform))
}

// linked returns the file that a unit's link to the cache leads to.
func (w world) linked(dir, pkg string) string {
	w.t.Helper()
	target, err := os.Readlink(w.slot(dir, pkg))
	programs, _ := filepath.Glob(filepath.Join(target, "terraform-provider-*"))
	if err != nil || !strings.HasPrefix(target, w.CacheDir) || len(programs) != 1 {
		w.t.Fatalf("%s in %s is not linked to the cache: %q, %v", pkg, dir, target, err)
	}
	return programs[0]
}

func (w world) downloaded(times float64, address, version string) {
	w.t.Helper()
	if got := w.Registry.Downloads(address, version); got != times {
		w.t.Errorf("%s %s was downloaded %v times, want %v", address, version, got, times)
	}
}

func (w world) remove(paths ...string) {
	for _, path := range paths {
		testbed.Must(w.t, os.RemoveAll(w.Path(path)))
	}
}

// plainLock is the lock file that the client writes alone.
func (w world) plainLock(providers ...string) string {
	dir := testbed.TempDir(w.t)
	w.unit(dir, providers...)
	w.In(dir).OK(w.client.Path, "init")
	w.Registry.Reset()
	return w.Read(filepath.Join(dir, lockName))
}

// watch puts a script before the client. The function returns the commands
// that the client has been given since it was last called.
func (w *world) watch(before string) func() []string {
	dir := testbed.TempDir(w.t)
	log, script := filepath.Join(dir, "log"), filepath.Join(dir, filepath.Base(w.client.Path))
	w.Write(script, "#!/bin/sh\necho \"$1\" >> "+usertext.ShellLine(log)+"\n"+before+"\nexec "+usertext.ShellLine(w.client.Path)+" \"$@\"\n")
	testbed.Must(w.t, os.Chmod(script, 0o755))
	w.Shell = w.With("TFCACHE_TF_PATH=" + script)
	return func() []string {
		defer w.remove(log)
		return strings.Fields(w.Read(log))
	}
}

func (w world) ran(commands []string, want ...string) {
	w.t.Helper()
	if want = append([]string{"version"}, want...); !slices.Equal(commands, want) {
		w.t.Errorf("the client ran %q, want %q", commands, want)
	}
}

// filesWith lists the files below the folders that hold a text.
func (w world) filesWith(text string, dirs ...string) (found []string) {
	for _, dir := range dirs {
		testbed.Must(w.t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			if content, _ := os.ReadFile(path); strings.Contains(string(content), text) {
				found = append(found, path)
			}
			return err
		}))
	}
	return found
}
