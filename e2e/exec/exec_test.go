//go:build unix

// Package exec tests "tfcache exec" around a bare client, make and Terragrunt.
package exec

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

const lockFile = ".terraform.lock.hcl"

var (
	gadgetUnit = testbed.Requires("acme/gadget ~> 1.0") + testbed.LocalBackend
	widgetUnit = testbed.Requires("acme/widget 1.2.0") + testbed.LocalBackend + `resource "widget_thing" "a" { name = "a" }` + "\n"
)

func TestScripts(t *testing.T) { testbed.Scripts(t, "testdata") }

// installed counts the provider folders below a folder: those that are links
// into the cache, and all others.
func installed(t *testing.T, bed *testbed.Bed, dir string) (linked, other int) {
	t.Helper()
	testbed.Must(t, filepath.WalkDir(bed.Path(dir), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() != standin.ThisPlatform {
			return err
		}
		if target, _ := filepath.EvalSymlinks(path); strings.HasPrefix(target, bed.CacheDir) {
			linked++
		} else {
			other++
		}
		return nil
	}))
	return linked, other
}

func wantLinks(t *testing.T, bed *testbed.Bed, dir string, want int) {
	t.Helper()
	if linked, other := installed(t, bed, dir); linked != want || other != 0 {
		t.Errorf("%s has %d linked providers and %d others; want %d and 0", dir, linked, other, want)
	}
}

func wantDownloads(t *testing.T, bed *testbed.Bed, address, version string, want float64) {
	t.Helper()
	if got := bed.Registry.Downloads(address, version); got != want {
		t.Errorf("%s %s was downloaded %v times; want %v", address, version, got, want)
	}
}

func TestInvisibleAroundABareClient(t *testing.T) {
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		bed := testbed.New(t)
		for _, dir := range []string{"plain", "by path", "by name", "chdir"} {
			bed.Write(dir+"/main.tf", gadgetUnit)
		}
		bed.In("plain").OK(client.Path, "init")
		bed.Registry.Reset()

		name := filepath.Base(client.Path)
		bed.In("by path").OK("tfcache", "exec", "--", client.Path, "init")
		bed.In("by name").OK("tfcache", "exec", "--tf-path", client.Path, "--", name, "init")
		warm := bed.OK("tfcache", "exec", "--log-level=debug", "--", client.Path, "-chdir=chdir", "init")
		if !strings.Contains(warm.Stderr, "fast init") || !strings.Contains(warm.Stdout, "successfully initialized") {
			t.Errorf("want a fast init with the client's output: %s", warm)
		}
		for _, dir := range []string{"by path", "by name", "chdir"} {
			if got, want := bed.Read(dir+"/"+lockFile), bed.Read("plain/"+lockFile); got != want {
				t.Errorf("%s has the lock file\n%s\nwant\n%s", dir, got, want)
			}
			wantLinks(t, bed, dir, 1)
		}
		wantDownloads(t, bed, "acme/gadget", "1.10.0", 1)

		// Other commands are the client's own, and get no init.
		bed.Write("fresh/main.tf", gadgetUnit)
		for _, args := range [][]string{{"version"}, {"plan", "-no-color"}, {"init", "-no-such-flag"}, {"nonsense"}} {
			want := bed.In("fresh").Run(client.Path, args...)
			got := bed.In("fresh").Run("tfcache", append([]string{"exec", "--", client.Path}, args...)...)
			if got.Exit != want.Exit || got.Stdout != want.Stdout || got.Stderr != want.Stderr {
				t.Errorf("got %s\nwant %s", got, want)
			}
		}
	})
}

func TestOnceBeneathMake(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("make"); err != nil {
		testbed.Missing(t, err)
	}
	bed := testbed.New(t)
	for _, dir := range []string{"a", "b", "c", "d"} {
		bed.Write(dir+"/main.tf", widgetUnit)
	}
	bed.Write("Makefile", ".PHONY: all a b c d\nall: a b c d\na b c d:\n\tcd $@ && tofu init\n\ttofu -chdir=$@ apply -auto-approve\n")
	if result := bed.OK("tfcache", "exec", "--", "make", "-j4"); result.Stderr != "" || strings.Count(result.Stdout, "Apply complete") != 4 {
		t.Error(result)
	}
	wantDownloads(t, bed, "acme/widget", "1.2.0", 1)
	wantLinks(t, bed, ".", 4)
}

func TestWorksOfflineBeneathExec(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	for _, dir := range []string{"a", "b"} {
		bed.Write(dir+"/main.tf", gadgetUnit)
	}
	bed.In("a").OK("tfcache", "exec", "--", "tofu", "init")
	bed.Registry.SetFault(standin.Down)
	bed.Registry.Reset()
	bed.In("b").OK("tfcache", "exec", "--offline", "--", "sh", "-c", "tofu init")
	if requests := bed.Registry.Requests(); len(requests) > 0 {
		t.Errorf("made requests: %v", requests)
	}
	wantLinks(t, bed, "b", 1)
}

func TestVerifiedBeneathExec(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Write("main.tf", gadgetUnit)
	bed.Registry.SetFault(standin.BadSignature)
	if result := bed.Run("tfcache", "exec", "--", "sh", "-c", "tofu init"); result.Exit != 1 || !strings.Contains(result.Stderr, "signature") {
		t.Error(result)
	}
	wantLinks(t, bed, ".", 0)
}

func TestAnInterruptReachesTheClientOnce(t *testing.T) {
	t.Parallel()
	for name, toGroup := range map[string]bool{"to tfcache": false, "to the group": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			bed := testbed.New(t)
			bed.Write("main.tf", strings.Replace(widgetUnit, `{ name = "a" }`, "{\nname = \"a\"\nhold = \"${path.cwd}/go\"\n}", 1))
			bed.OK("tfcache", "exec", "--", "tofu", "init")
			command := bed.Command("tfcache", "exec", "--", "tofu", "apply", "-auto-approve")
			command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
			apply := testbed.Start(t, command)
			apply.Until("the apply is under way", func() bool { return strings.Contains(apply.Output(), "Creating...") })
			pid := apply.Pid
			if toGroup {
				pid = -pid
			}
			testbed.Must(t, syscall.Kill(pid, syscall.SIGINT))
			apply.Until("the client is interrupted", func() bool { return strings.Contains(apply.Output(), "Interrupt received") })
			bed.Write("go", "")
			if result := apply.Wait(); strings.Contains(result.Output(), "Two interrupts") || result.Exit < 0 || bed.Exists(".terraform.tfstate.lock.info") {
				t.Error(result)
			}
		})
	}
}

func TestNeverStuckWhenTheCacheIsDeletedBeneathExec(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Write("a/main.tf", gadgetUnit)
	bed.Write("b/main.tf", gadgetUnit)
	// The shell remembers where it found tofu, as Terragrunt does.
	result := bed.OK("tfcache", "exec", "--", "sh", "-ec", `tofu -chdir=a init; rm -r "$TFCACHE_CACHE_DIR"; tofu -chdir=b init; tofu -chdir=a providers`)
	if result.Stderr != "" {
		t.Error(result)
	}
	wantDownloads(t, bed, "acme/gadget", "1.10.0", 2)
	wantLinks(t, bed, ".", 2)
}

func TestShimsGoInTheCacheIfTheTemporaryFolderCannotTakeThem(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	bed.Write("file", "")
	bed.Write("a:b/file", "")
	for _, temporary := range []string{"file", "a:b"} {
		result := bed.OK("env", "TMPDIR="+bed.Path(temporary), "tfcache", "exec", "--", "sh", "-c", "command -v tofu")
		if !strings.HasPrefix(result.Stdout, bed.CacheDir) {
			t.Errorf("with TMPDIR=%s: %s", temporary, result)
		}
	}
}

func TestNeverStuckAfterExecIsKilled(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	killed := bed.Start("tfcache", "exec", "--", "sh", "-c", "command -v tofu > shim.tmp; mv shim.tmp shim; exec sleep 300")
	killed.Until("the command runs", func() bool { return bed.Exists("shim") })
	testbed.Must(t, killed.Kill())
	killed.Wait()
	own := bed.OK("tfcache", "exec", "--", "sh", "-c", "command -v tofu").Stdout
	for _, shim := range []string{bed.Read("shim"), own} {
		if _, err := os.Lstat(strings.TrimSpace(shim)); !os.IsNotExist(err) || !strings.Contains(shim, "shims") {
			t.Errorf("the shim %s is left (%v), or was none", shim, err)
		}
	}
}
