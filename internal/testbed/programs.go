package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
	"testing"

	"github.com/gofrs/flock"

	"github.com/tfcache/tfcache/internal/testbed/tools"
)

// Tool returns the path of a pinned program. See [Missing].
func Tool(t testing.TB, tool tools.Tool) string {
	t.Helper()
	skipIfShort(t, tool.Name)
	path, err := tool.Path(Checkout(t))
	if err != nil {
		Missing(t, err)
	}
	return path
}

// WriteProgram makes an executable file. No process is started meanwhile: one
// that was would inherit the open file, and the system would refuse to run it.
func WriteProgram(t testing.TB, path, content string) {
	t.Helper()
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	Must(t, os.WriteFile(path, []byte(content), 0o755))
}

// skipIfShort is how "make check" chooses its tests. A test can get a client, a
// server or tfcache itself only from this package, so no list has to be kept.
func skipIfShort(t testing.TB, program string) {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs " + program)
	}
}

// Missing ends a test that lacks a tool: a skip, except that with CI=true it fails.
func Missing(t testing.TB, err error) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(err)
	}
	t.Skip(err)
}

// Checkout returns the top of the checkout.
func Checkout(t testing.TB) string {
	t.Helper()
	dir, err := checkout()
	Must(t, err)
	return dir
}

// Tfcache returns the built binary. It has the race detector if the test does.
func Tfcache(t testing.TB) string {
	t.Helper()
	skipIfShort(t, "a built tfcache")
	path, err := tfcache()
	Must(t, err)
	return path
}

var (
	checkout = sync.OnceValues(tools.Checkout)
	tfcache  = sync.OnceValues(func() (string, error) {
		info, _ := debug.ReadBuildInfo()
		return build("cmd/tfcache", "tfcache", slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}))
	})
)

func searchPath(t testing.TB) []string {
	t.Helper()
	return []string{
		filepath.Dir(Tfcache(t)), filepath.Dir(Tool(t, tools.OpenTofu)), filepath.Dir(Tool(t, tools.Terraform)),
		filepath.Join(tools.Terragrunt.Dir(Checkout(t)), "bin"),
	}
}

// build brings a program in bin/test up to date. With TESTBED_PREBUILT set it
// takes what is there, for a user who cannot write to the checkout.
func build(pkg, name string, race bool) (string, error) {
	top, err := checkout()
	if err != nil {
		return "", err
	}
	dir, args, cgo := filepath.Join(top, "bin", "test"), []string{"build", "-tags=disable_grpc_modules", "-ldflags=-s -w " + trustStandIn}, "CGO_ENABLED=0"
	if race {
		dir, args, cgo = filepath.Join(dir, "race"), append(args, "-race"), "CGO_ENABLED=1"
	}
	path := filepath.Join(dir, name)
	if os.Getenv("TESTBED_PREBUILT") != "" {
		return path, nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	lock := flock.New(filepath.Join(dir, "."+name+".lock")) // packages are tested side by side
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	before, _ := os.Stat(path)
	command := exec.Command("go", append(args, "-o", path, "./"+pkg)...)
	command.Dir, command.Env = top, append(os.Environ(), cgo)
	if output, err := command.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building %s: %w\n%s", pkg, err, output)
	}
	// The go command touches a program that it finds up to date, which would
	// make LoadProgram compress it again.
	if after, err := os.Stat(path); err == nil && before != nil && os.SameFile(before, after) && before.Size() == after.Size() {
		return path, os.Chtimes(path, before.ModTime(), before.ModTime())
	}
	return path, nil
}
