//go:build release

// Package release tests what "make release" has built into dist, and the other
// way to install: each must do the main job away from the checkout.
package release

import (
	"debug/buildinfo"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

func artefact(t *testing.T, pattern string) string {
	t.Helper()
	found, _ := filepath.Glob(filepath.Join(testbed.Checkout(t), "dist", pattern))
	if len(found) != 1 {
		t.Fatalf("dist holds %d files like %s; run make release", len(found), pattern)
	}
	return found[0]
}

func doesTheMainJob(t *testing.T, bed *testbed.Bed, program string) {
	t.Helper()
	commit := bed.OK("git", "-C", testbed.Checkout(t), "rev-parse", "HEAD").Stdout[:12]
	if got := bed.OK(program, "version").Stdout; !strings.Contains(got, "commit "+commit) {
		t.Errorf("built from %s, it says %s", commit, got)
	}
	for _, unit := range []string{"a", "b"} {
		bed.Write("estate/"+unit+"/main.tf", testbed.LocalBackend+testbed.Requires("acme/widget 1.2.0")+`resource "widget_thing" "x" { name = "x" }`)
	}
	plan := bed.In("estate").OK(program, "run", "--", "plan")
	if got := strings.Count(plan.Stdout, "widget_thing.x"); got < 2 {
		t.Errorf("want two plans: %s", plan)
	}
	if got := bed.Registry.Downloads("acme/widget", "1.2.0"); got != 1 {
		t.Errorf("%v downloads", got)
	}
}

// hasNotices checks a notices file against the modules that Go has recorded in the program.
func hasNotices(t *testing.T, notices, program string) {
	t.Helper()
	info, err := buildinfo.ReadFile(program)
	testbed.Must(t, err)
	for _, module := range info.Deps {
		if !strings.Contains(notices, "\n"+module.Path+" "+module.Version+": ") {
			t.Errorf("there is no notice for %s", module.Path)
		}
	}
}

func TestEveryPlatformHasAnArchiveAndAChecksum(t *testing.T) {
	checked := testbed.New(t).In(filepath.Dir(artefact(t, "checksums.txt"))).OK("sha256sum", "--check", "checksums.txt").Stdout
	for _, arch := range []string{"amd64", "arm64"} {
		for _, suffix := range []string{"linux_*.tar.gz", "linux_*.deb", "darwin_*.tar.gz", "windows_*.zip"} {
			if name := filepath.Base(artefact(t, "*_"+strings.Replace(suffix, "*", arch, 1))); !strings.Contains(checked, name+": OK") {
				t.Errorf("%s has no checksum", name)
			}
		}
	}
}

func TestArchive(t *testing.T) {
	bed := testbed.New(t)
	bed.OK("tar", "-xf", artefact(t, "*_"+runtime.GOOS+"_"+runtime.GOARCH+".tar.gz"))
	bed.OK("bash", "-n", "completions/tfcache.bash")
	hasNotices(t, bed.Read("THIRD-PARTY-NOTICES.txt"), bed.Path("tfcache"))
	doesTheMainJob(t, bed, bed.Path("tfcache"))
}

func TestDebianPackage(t *testing.T) {
	if _, err := exec.LookPath("dpkg"); err != nil {
		testbed.Missing(t, err)
	}
	bed := testbed.New(t)
	bed.Write("root/var/lib/dpkg/status", "")
	bed.OK("dpkg", "--root", bed.Path("root"), "--log", bed.Path("dpkg.log"), "--force-not-root", "--force-bad-path", "--install", artefact(t, "*_"+runtime.GOARCH+".deb"))
	bed.OK("bash", "-n", "root/usr/share/bash-completion/completions/tfcache")
	hasNotices(t, bed.Read("root/usr/share/doc/tfcache/THIRD-PARTY-NOTICES.txt"), bed.Path("root/usr/bin/tfcache"))
	doesTheMainJob(t, bed, bed.Path("root/usr/bin/tfcache"))
}

// Git is pointed at the checkout, and the libraries come from the module cache,
// so nothing leaves the machine.
func TestGoInstall(t *testing.T) {
	const module = "github.com/tfcache/tfcache"
	goEnv := func(name string) string {
		value, err := exec.Command("go", "env", name).Output()
		testbed.Must(t, err)
		return strings.TrimSpace(string(value))
	}
	bed := testbed.New(t)
	bed.OK("git", "init", "--bare", "--initial-branch=main", "tfcache.git")
	bed.OK("git", "-C", testbed.Checkout(t), "push", bed.Path("tfcache.git"), "HEAD:refs/heads/main")
	bed.OK("git", "config", "--global", "url.file://"+bed.Path("tfcache.git")+".insteadOf", "https://"+module)
	bed.With(
		"GOPRIVATE="+module, "GOPROXY=file://"+goEnv("GOMODCACHE")+"/cache/download", "GOSUMDB=off",
		"GOCACHE="+goEnv("GOCACHE"), "GOBIN="+bed.Path("bin"), "CGO_ENABLED=0",
	).OK("go", "install", "-trimpath", module+"/cmd/tfcache@main")
	testbed.Must(t, os.RemoveAll(bed.Path("tfcache.git")))
	doesTheMainJob(t, bed, bed.Path("bin/tfcache"))
}
