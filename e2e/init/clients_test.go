package init_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

// mixedWorld has both clients on PATH, and gives tfcache neither.
func mixedWorld(t *testing.T) (w world, tofu, oldTofu, terraform testbed.Client) {
	w = oneClient(t)
	w.Shell = w.With("TFCACHE_TF_PATH=")
	clients := testbed.Clients(t)
	return w, clients[0], clients[1], clients[2]
}

func versionOf(client testbed.Client) string {
	_, version, _ := strings.Cut(client.Name, "-")
	return version
}

func (w world) says(result testbed.Result, texts ...string) {
	w.t.Helper()
	for _, text := range texts {
		if !strings.Contains(result.Output(), text) {
			w.t.Errorf("want %q: %s", text, result)
		}
	}
}

func (w world) onPath(dirs ...string) world {
	w.Shell = w.With("PATH=" + strings.Join(append(dirs, filepath.Dir(testbed.Tfcache(w.t)), "/usr/bin", "/bin"), ":"))
	return w
}

func TestEachUnitKeepsTheClientThatLockedIt(t *testing.T) {
	w, tofu, _, terraform := mixedWorld(t)
	locks := map[string]string{}
	for dir, client := range map[string]testbed.Client{"a": terraform, "b": tofu} {
		w.unit(dir, "acme/gadget < 1.9")
		w.In(dir).OK(client.Path, "init")
		w.unit(dir, "acme/gadget")
		w.remove(dir + "/.terraform")
		locks[dir] = w.Read(dir + "/" + lockName)
	}
	w.Write("c/main.tofu", testbed.LocalBackend)
	using := fmt.Sprintf("Using OpenTofu %s in 2 units, Terraform %s in 1 unit", versionOf(tofu), versionOf(terraform))

	w.says(w.OK("tfcache", "warm"), using, terraform.Host+"/acme/gadget", tofu.Host+"/acme/gadget")
	w.OK("tfcache", "export", w.Home+"/mirror", "--format", "mirror")
	w.says(w.ok("--offline", "--report-file", "report.json", "--", "providers"), using, "[a] ", terraform.Host+"/acme/gadget", tofu.Host+"/acme/gadget")
	w.says(w.OK("tfcache", "doctor"), terraform.Path+", for 1 unit, such as a", tofu.Path+", for 2 units, such as b")
	for dir, client := range map[string]testbed.Client{"a": terraform, "b": tofu} {
		if lock := w.Read(dir + "/" + lockName); lock != locks[dir] || !w.Exists(filepath.Join(w.Home, "mirror", client.Host, "acme/gadget")) {
			t.Errorf("%s is not exported, or now has:\n%s", dir, lock)
		}
	}
	if report := w.Read("report.json"); !strings.Contains(report, `"client": "Terraform `+versionOf(terraform)) {
		t.Error(report)
	}

	w.says(w.OK("tfcache", "lock", "--upgrade"), using)
	if lock := w.Read("a/" + lockName); strings.Contains(lock, "tofu") || !strings.Contains(lock, "1.10.0") {
		t.Errorf("lock gave Terraform's unit:\n%s", lock)
	}
	w.says(w.ok("--dir", "a", "--", "providers"), "Using Terraform "+versionOf(terraform))
}

func TestAnUnaskedInitNeverMovesAUnitToAnotherClient(t *testing.T) {
	const refusal = "never moves a unit to another client"
	w, tofu, _, terraform := mixedWorld(t)
	w.Write("main.tf", testbed.Requires("acme/widget")+thing)
	w.ok("--tf-path", terraform.Path, "--", "apply", "-auto-approve")
	lock := w.Read(lockName)

	w.fails(refusal, "--tf-path", tofu.Path, "--", "plan")
	w.onPath(filepath.Dir(tofu.Path)).fails("is for Terraform, which is not on PATH", "--", "plan")
	if w.Read(lockName) != lock {
		t.Fatalf("the lock file is now:\n%s", w.Read(lockName))
	}
	// With no lock file, the data folder and then the state show whose unit it is.
	w.remove(lockName)
	w.fails("its data folder is Terraform's", "--", "plan")
	w.remove(".terraform")
	w.fails("terraform.tfstate is Terraform's", "--", "plan")

	w.Write("terraform.tfstate.d/prod/terraform.tfstate", w.Read("terraform.tfstate"))
	w.remove("terraform.tfstate")
	w.fails("prod/terraform.tfstate is Terraform's", "--", "plan")

	w.says(w.ok("--", "init"), "moves the unit from Terraform to OpenTofu")
	w.fails(refusal, "--tf-path", terraform.Path, "--", "plan")
}

func TestUnitsBehindAVersionManagerGetTheirOwnVersionsAndTheFastInit(t *testing.T) {
	w, tofu, oldTofu, _ := mixedWorld(t)
	// Like asdf's, this shim fails in a folder that pins no version.
	shim := w.Write(w.Home+"/shims/tofu", fmt.Sprintf(`#!/bin/sh
read tool version < .tool-versions || exit 126
echo "$version $1" >> %s/ran
case $version in %s) exec %s "$@";; %s) exec %s "$@";; esac
echo "$version is not installed" >&2; exit 126
`, w.Home, versionOf(tofu), tofu.Path, versionOf(oldTofu), oldTofu.Path))
	testbed.Must(t, os.Chmod(shim, 0o755))
	w = w.onPath(filepath.Dir(shim))
	for dir, client := range map[string]testbed.Client{"a": tofu, "b": oldTofu, "c": oldTofu} {
		w.unit(dir, "acme/gadget")
		w.Write(dir+"/.tool-versions", "opentofu "+versionOf(client)+"\n")
	}

	result := w.ok("--", "init")
	w.says(result, fmt.Sprintf("Using OpenTofu %s in 1 unit, OpenTofu %s in 2 units", versionOf(tofu), versionOf(oldTofu)))
	if ran := w.Read(w.Home + "/ran"); strings.Count(result.Stdout, "from tfcache") != 3 || strings.Count(ran, " version") != 2 || strings.Count(ran, versionOf(oldTofu)+" init") != 2 {
		t.Errorf("want three fast inits and two questions; the shim ran:\n%s%s", ran, result)
	}
	w.OK("tfcache", "lock", "--tf-path", shim)
	w.OK("tfcache", "doctor")
	w.remove("b/.terraform")
	w.says(w.OK("tfcache", "exec", "--", "sh", "-c", "cd b && tofu init"), "from tfcache")
	w.says(w.OK("tfcache", "exec", "--tf-path", shim, "--", "sh", "-c", "cd a && tofu init"), "from tfcache")

	w.Write("c/.tool-versions", "opentofu 1.6.0\n")
	w.says(w.fails("1.6.0 is not installed", "--", "providers"), "2 succeeded, 1 failed")
}

func TestAPinnedVersionIsFoundAnywhereOnPath(t *testing.T) {
	w, tofu, oldTofu, _ := mixedWorld(t)
	w.unit(".")
	w.Write("mise.toml", fmt.Sprintf("[tools]\nopentofu = %q\n", versionOf(oldTofu)))
	w.says(w.onPath(filepath.Dir(tofu.Path), filepath.Dir(oldTofu.Path)).ok("--", "version"), "OpenTofu v"+versionOf(oldTofu))
	w.says(w.onPath(filepath.Dir(tofu.Path)).ok("--", "validate"), "mise.toml asks for OpenTofu "+versionOf(oldTofu))
}
