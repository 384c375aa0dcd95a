package init_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
)

// claimingNewRelease is the start of a script for [world.watch].
const claimingNewRelease = `case $* in *version) echo OpenTofu v1.99.0; exit;; esac; `

// proved is what the debug log says at the end of each proof.
const proved = "checked a new client"

// useRenumberedClient drives a copy of the client that claims another version.
// Both must be written with as many characters.
func (w *world) useRenumberedClient(from, to string) {
	program, err := os.ReadFile(w.client.Path)
	testbed.Must(w.t, err)
	path := filepath.Join(testbed.TempDir(w.t), filepath.Base(w.client.Path))
	testbed.WriteProgram(w.t, path, strings.ReplaceAll(string(program), from+"\n", to+"\n"))
	if banner := w.OK(path, "version").Stdout; !strings.Contains(banner, " v"+to) {
		w.t.Fatalf("the copy says %q", banner)
	}
	w.Shell = w.With("TFCACHE_TF_PATH=" + path)
}

func (w world) logged(result testbed.Result, times int, text string) {
	w.t.Helper()
	if got := strings.Count(result.Output(), text); got != times {
		w.t.Errorf("want %q %d times, got %d: %s", text, times, got, result)
	}
}

// The copy claims to follow 1.12, and still has the lock rules of 1.9.
func TestANewReleaseGetsTheFastInitWithItsMeasuredQuirks(t *testing.T) {
	t.Parallel()
	w := newWorld(t, testbed.Clients(t)[1])
	lock := w.plainLock("acme/gadget")
	w.Registry.SendPackages(true)
	w.useRenumberedClient("1.9.1", "2.0.0")
	for _, dir := range []string{"a", "b", "c"} {
		w.unit(dir, "acme/gadget")
	}
	first := w.ok("--log-level", "debug", "--", "init")
	w.logged(first, 1, proved)
	w.logged(first, 3, "fast init")
	w.linked("c", "acme/gadget/1.10.0")
	if got := w.Read("c/" + lockName); got != lock {
		t.Errorf("the lock file is\n%s\nand the client's own is\n%s", got, lock)
	}

	w.remove("a/" + lockName)
	locked := w.OK("tfcache", "lock", "--log-level", "debug")
	w.logged(locked, 0, proved)
	w.logged(locked, 0, "the client writes the lock file")
	if got := w.Read("a/" + lockName); got != lock {
		t.Errorf("lock wrote\n%s\nand the client's own file is\n%s", got, lock)
	}
	w.logged(w.OK("tfcache", "doctor"), 1, "OpenTofu 2.0.0 is new to tfcache, and passed its checks")
}

func TestANewReleaseThatMisbehavesGetsTheOrdinaryInit(t *testing.T) {
	w := oneClient(t)
	w.unit(".", "acme/gadget")
	lock := w.plainLock("acme/gadget")
	w.watch(claimingNewRelease + "unset TF_REATTACH_PROVIDERS")
	const failure = `OpenTofu 1.99.0 failed the check "skips attached providers"`
	for _, proofs := range []int{1, 0} {
		result := w.ok("--log-level", "debug", "--", "init")
		w.logged(result, proofs, proved)
		w.logged(result, 1, failure)
		w.logged(result, 1, "has not passed its checks")
	}
	if w.linked(".", "acme/gadget/1.10.0"); w.Read(lockName) != lock {
		t.Errorf("the lock file is not the client's:\n%s", w.Read(lockName))
	}
	w.logged(w.OK("tfcache", "doctor"), 1, failure)
}

func TestShimsThatStartTogetherProveANewReleaseOnceAndWithoutTheUsersSettings(t *testing.T) {
	w := oneClient(t)
	for _, dir := range []string{"a", "b", "c"} {
		w.unit(dir, "acme/gadget")
	}
	seen := filepath.Join(w.Home, "seen")
	w.watch(claimingNewRelease + `case $PWD in "$TFCACHE_CACHE_DIR"/*) { env; cat "$TF_CLI_CONFIG_FILE"; } >> ` + seen + ";; esac")
	config := w.Write(w.Home+"/.tofurc", "credentials \"users.example.test\" {\n  token = \"users-own\"\n}\n")
	testbed.Must(t, os.Mkdir(w.Home+"/users-own", 0o755))
	w.Shell = w.With("TF_CLI_CONFIG_FILE="+config, "TF_TOKEN_a_example_test=users-own", "TF_VAR_name=users-own",
		"TF_PLUGIN_CACHE_DIR="+w.Home+"/users-own", "TF_DATA_DIR=users-own", "TF_CLI_ARGS_init=-backend-config=path=users-own.tfstate", "all_proxy=users-own")

	result := w.With("TFCACHE_LOG_LEVEL=debug").OK("tfcache", "exec", "--", "sh", "-c", "for unit in a b c; do tofu -chdir=$unit init & done; wait")
	w.logged(result, 1, proved)
	w.logged(result, 3, "fast init")
	if text := w.Read(seen); strings.Contains(text, "users-own") || !strings.Contains(text, "TF_CLI_CONFIG_FILE=") {
		t.Errorf("the checks ran with:\n%s", text)
	}
	if entries, _ := os.ReadDir(w.Home + "/users-own"); len(entries) > 0 {
		t.Errorf("the plugin cache holds %v", entries)
	}
}

func TestWithTheFastInitOffANewReleaseIsNotProved(t *testing.T) {
	w := oneClient(t)
	w.unit(".", "acme/gadget")
	commands := w.watch(claimingNewRelease)
	w.ok("--fast-init=false", "--", "init")
	w.ran(commands(), "init")
}

// By its number it would take variables in "get", and this release does not.
func TestCommandsAreGivenVariablesByANewReleasesMeasuredQuirks(t *testing.T) {
	w := oneClient(t)
	w.Write("main.tf", testbed.LocalBackend+"variable \"name\" {}\n")
	w.Write("name.tfvars", "name = \"x\"\n")
	w.Write("tfcache.hcl", "unit \".\" {\n  var_files = [\"name.tfvars\"]\n}\n")
	w.watch(claimingNewRelease + `case $* in "get "*-var*) echo "flag provided but not defined" >&2; exit 1;; esac`)
	w.ok("--", "get")
}
