// Package testbed gives a test a small world of its own: a folder, a home, a
// stand-in registry, the real clients and a built tfcache. Programs that run
// there can reach nothing but loopback.
package testbed

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/statedir"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

// Bed is one test's world. Its own [Shell] runs programs in Dir.
type Bed struct {
	Shell
	Home     string // HOME
	CacheDir string // TFCACHE_CACHE_DIR
	StateDir string // tfcache's state folder, which is below Home
	Registry *standin.Registry
}

// New makes a bed whose registry holds the [Catalogue]. On its PATH are
// tfcache, tofu (the newer one), terraform and terragrunt.
func New(t testing.TB) *Bed {
	t.Helper()
	skipIfShort(t, "the clients") // before the registry is filled, which takes time
	root := TempDir(t)
	b := &Bed{Home: filepath.Join(root, "home"), CacheDir: filepath.Join(root, "cache"), Registry: Registry(t)}
	b.Shell = Shell{t: t, Dir: filepath.Join(root, "work")}
	for _, dir := range []string{b.Home, b.Dir, filepath.Join(root, "tmp")} {
		Must(t, os.Mkdir(dir, 0o755))
	}
	b.Env = append(SealedEnv(b.Registry, b.Home, filepath.Join(root, "tmp"), searchPath(t)), "TFCACHE_CACHE_DIR="+b.CacheDir)
	b.StateDir = statedir.Locate(func(name string) string { return map[string]string{"HOME": b.Home}[name] })
	return b
}

// SealedEnv is the whole environment for a program that may reach only the stand-in.
func SealedEnv(registry *standin.Registry, home, tmp string, path []string) []string {
	return append(registry.Env(),
		"PATH="+strings.Join(append(path, os.Getenv("PATH")), string(os.PathListSeparator)),
		"HOME="+home, "TMPDIR="+tmp,
		"CHECKPOINT_DISABLE=1", "AWS_EC2_METADATA_DISABLED=true", "GIT_CONFIG_NOSYSTEM=1",
		"GORACE=atexit_sleep_ms=0 halt_on_error=1")
}

// TempDir is a folder that goes when the test ends. Unlike the testing
// package's, its path is short enough for a provider's socket, and holds no link.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "bed")
	Must(t, err)
	t.Cleanup(func() {
		_ = filepath.WalkDir(dir, func(path string, entry os.DirEntry, _ error) error {
			if entry != nil && entry.IsDir() {
				_ = os.Chmod(path, 0o700)
			}
			return nil
		})
		Must(t, os.RemoveAll(dir))
	})
	dir, err = filepath.EvalSymlinks(dir)
	Must(t, err)
	return dir
}

// FreeAddress is a port on loopback that was free a moment ago, for a server that cannot pick its own.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Requires returns a terraform block from entries like "acme/widget ~> 1.0".
// Each provider's local name is its type.
func Requires(providers ...string) string {
	var block strings.Builder
	for _, provider := range providers {
		source, constraint, constrained := strings.Cut(provider, " ")
		fmt.Fprintf(&block, "    %s = { source = %q", filepath.Base(source), source)
		if constrained {
			fmt.Fprintf(&block, ", version = %q", constraint)
		}
		block.WriteString(" }\n")
	}
	return "terraform {\n  required_providers {\n" + block.String() + "  }\n}\n"
}

// LocalBackend is a block that makes its folder a unit.
const LocalBackend = "terraform {\n  backend \"local\" {}\n}\n"
