// Package upkeep tests the commands that look after a cache and carry it
// elsewhere: ls, prune, verify, export, import, doctor and config.
package upkeep

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/testbed"
)

func TestScripts(t *testing.T) { testbed.Scripts(t, "testdata/scripts") }

const thing = "resource \"widget_thing\" \"it\" {\n  name = \"it\"\n}\n"

func unit(providers ...string) string { return testbed.LocalBackend + testbed.Requires(providers...) }

// listed is one entry of "ls --json".
type listed struct {
	Provider, Version, Platform, Via, SHA256 string
	Size                                     int64
	LastUsed                                 time.Time `json:"last_used"`
	Units                                    []string
}

func list(t *testing.T, sh testbed.Shell, args ...string) (entries []listed) {
	t.Helper()
	testbed.Must(t, json.Unmarshal([]byte(sh.OK("tfcache", append([]string{"ls", "--json"}, args...)...).Stdout), &entries))
	return entries
}

// holds checks what a cache has, given as "type version".
func holds(t *testing.T, sh testbed.Shell, want ...string) {
	t.Helper()
	var got []string
	for _, entry := range list(t, sh) {
		got = append(got, filepath.Base(entry.Provider)+" "+entry.Version)
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the cache holds %q, want %q", got, want)
	}
}

func says(t *testing.T, result testbed.Result, exit int, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if result.Exit != exit || !strings.Contains(result.Output(), part) {
			t.Fatalf("want exit %d and %q: %s", exit, part, result)
		}
	}
}

// find returns the one file below dir whose path ends in suffix and holds part.
func find(t *testing.T, dir, part, suffix string) string {
	t.Helper()
	var paths []string
	testbed.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && strings.Contains(path, part) && strings.HasSuffix(path, suffix) {
			paths = append(paths, path)
		}
		return err
	}))
	if len(paths) != 1 {
		t.Fatalf("want one file like *%s*%s, got %q", part, suffix, paths)
	}
	return paths[0]
}

// rot flips a bit in the middle of a file, as a failing disk would: its size,
// mode and time stay.
func rot(t *testing.T, path string) {
	t.Helper()
	info, err := os.Stat(path)
	testbed.Must(t, err)
	content, err := os.ReadFile(path)
	testbed.Must(t, err)
	content[len(content)/2] ^= 1
	testbed.Must(t, os.Chmod(path, 0o600))
	testbed.Must(t, os.WriteFile(path, content, 0o600))
	testbed.Must(t, os.Chmod(path, info.Mode()))
	testbed.Must(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
}

// elsewhere is the shell with another, empty cache.
func elsewhere(t *testing.T, sh testbed.Shell) testbed.Shell {
	return sh.With("TFCACHE_CACHE_DIR=" + filepath.Join(testbed.TempDir(t), "the càche"))
}

func noRequests(t *testing.T, bed *testbed.Bed) {
	t.Helper()
	if requests := bed.Registry.Requests(); len(requests) > 0 {
		t.Fatalf("requests were made: %v", requests)
	}
}
