package modules_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/githost"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

const (
	moduleLock = "tfcache.lock.hcl"
	appRepo    = "git::https://" + githost.Name + "/app.git"
)

// checkout is a new copy of the unit "u" and its lock files, on a machine with an empty cache.
func (w *world) checkout(dir string) testbed.Shell {
	for _, name := range []string{"/main.tf", "/.terraform.lock.hcl", "/" + moduleLock} {
		w.Write(dir+name, w.Read("u"+name))
	}
	return w.In(dir).With("TFCACHE_CACHE_DIR=" + w.Path(dir+"-cache"))
}

// moveTag gives net's tag v1 to a new commit, which it returns.
func (w *world) moveTag() string {
	commit := w.git.Commit("net", map[string]string{"main.tf": output("moved")})
	w.git.Git("net", "tag", "--force", "v1")
	return commit
}

func wantFailure(t *testing.T, done testbed.Result, parts ...string) {
	t.Helper()
	if wantText(t, done.Output(), parts...); done.Exit == 0 {
		t.Errorf("it passed: %s", done)
	}
}

func TestLockedModulesStayUntilAnUpgrade(t *testing.T) {
	eachNewestClient(t, func(t *testing.T, client testbed.Client) {
		w := newWorld(t, client)
		unit := w.unit("u", call("app", appRepo+"?ref=v1")+call("in_git", "acme/net/null//subnet"))
		wantFailure(t, unit.Run("tfcache", "lock", "--modules", "--check"), "module.app.net")
		unit.OK("tfcache", "lock", "--modules")
		locked := unit.Read(moduleLock)
		wantText(t, locked, `module "app.files"`, `"1.1.0"`, `module "app.net"`, `module "in_git"`, w.first)

		moved := w.moveTag()
		w.publish("acme/files/null", "1.5.0")
		other := w.checkout("other")
		other.OK("tfcache", "run", "--", "init")
		wantText(t, other.Read(".terraform/modules/app.net/main.tf")+other.Read(".terraform/modules/app.files/main.tf"), `"v1"`, "1.1.0")
		wantText(t, other.Read(".terraform/modules/in_git/main.tf"), `"v1"`)
		other.OK("tfcache", "lock", "--check")

		// The plain client takes the new ones, and the next run puts that right.
		unit.OK(client.Path, "init")
		wantText(t, unit.Read(".terraform/modules/app.net/main.tf"), "moved")
		wantFailure(t, unit.Run("tfcache", "exec", "--", filepath.Base(client.Path), "plan"), "not what "+moduleLock+" holds", "run init")
		unit.OK("tfcache", "run", "--", "plan")
		if wantText(t, unit.Read(".terraform/modules/app.net/main.tf"), `"v1"`); unit.Read(moduleLock) != locked || other.Read(moduleLock) != locked {
			t.Error("the lock file changed with no upgrade")
		}

		unit.OK("tfcache", "run", "--", "init", "-upgrade")
		wantText(t, unit.Read(moduleLock)+unit.Read(".terraform/modules/app.net/main.tf"), moved, "1.5.0", "moved")
	})
}

func TestLockFollowsEditsAndUpgradesByName(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	calls := call("net", netRepo+"?ref=v1") + call("files", "acme/files/null", "~> 1.0")
	unit := w.unit("u", calls)
	if unit.OK("tfcache", "lock"); unit.Exists(moduleLock) {
		t.Fatal("modules were locked unasked")
	}
	unit.OK("tfcache", "lock", "--modules")
	locked := unit.Read(moduleLock)

	// The other client, with a git that writes CRLF, arrives at the same file.
	w.Write("crlf.gitconfig", "[core]\n\tautocrlf = true\n")
	windows := w.unit("windows", calls).With("GIT_CONFIG_GLOBAL="+w.Path("crlf.gitconfig"), "TFCACHE_TF_PATH=terraform", "TFCACHE_CACHE_DIR="+w.Path("cache2"))
	windows.OK("tfcache", "lock", "--modules")
	windows.OK("tfcache", "run", "--", "init")
	if wantText(t, windows.Read(".terraform/modules/net/main.tf"), "\r\n"); windows.Read(moduleLock) != locked {
		t.Errorf("the files differ:\n%s\n%s", windows.Read(moduleLock), locked)
	}

	moved := w.moveTag()
	w.publish("acme/files/null", "1.5.0")
	wantFailure(t, unit.Run("tfcache", "lock", "--upgrade", "module.nett"), "module.nett")
	wantText(t, unit.OK("tfcache", "lock", "--upgrade", "module.files").Stdout, "1.1.0 -> 1.5.0")
	wantText(t, unit.Read(moduleLock), w.first)
	unit.OK("tfcache", "lock", "--upgrade")
	wantText(t, unit.Read(moduleLock), moved)

	w.unit("u", call("files", "acme/files/null", "~> 1.0")+call("archive", petArchive))
	wantFailure(t, unit.Run("tfcache", "lock", "--check"), "(new)", "(dropped)")
	wantFailure(t, unit.Run("tfcache", "run", "--", "init", "-lockfile=readonly"), `module "archive"`, "read-only")
	wantText(t, unit.OK("tfcache", "exec", "--", "tofu", "get").Stderr, "made 2 changes")
	unit.OK("tfcache", "lock", "--check")
}

func TestOtherContentIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	unit := w.unit("u", call("files", "acme/files/null", "1.0.0")+call("net", netRepo+"?ref=v1"))
	unit.OK("tfcache", "lock", "--modules")
	unit.OK("tfcache", "run", "--", "init")

	unit.Write(".terraform/modules/net/built.txt", "a module may write beside its files")
	unit.OK("tfcache", "exec", "--", "tofu", "validate")
	unit.Write(".terraform/modules/net/hook.sh", "#!/bin/sh\necho edited\n")
	wantFailure(t, unit.Run("tfcache", "exec", "--", "tofu", "validate"), `module "net" is not what`)

	testbed.Must(t, w.Registry.PublishModule("acme/files/null", "1.0.0", map[string]string{"main.tf": output("replaced")}))
	other := w.checkout("other")
	wantFailure(t, other.Run("tfcache", "run", "--", "init"), "main.tf:", "its files have the hash", "lock --upgrade module.files")
	if other.Exists(".terraform/modules/files") {
		t.Error("the refused module was installed")
	}
	wantFailure(t, other.Run("tfcache", "lock", "--check"), "its files have the hash")

	unit.Write(moduleLock, "<<<<<<< ours\n"+unit.Read(moduleLock))
	wantFailure(t, unit.Run("tfcache", "run", "--", "plan"), moduleLock+":1", "merge conflict")
}

func TestAModuleThatOnlyTheClientFetchesIsLockedToo(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	// The registry leads to a folder on this machine, which tfcache does not open for it.
	w.git.Commit("own", map[string]string{"main.tf": call("files", "acme/files/null", "~> 1.0")})
	w.Registry.PublishModuleAt("acme/own/null", "1.0.0", "git::file://"+w.git.Dir("own"))
	unit := w.unit("u", call("own", "acme/own/null"))
	unit.OK("tfcache", "lock", "--modules")

	w.publish("acme/files/null", "1.5.0")
	other := w.checkout("other")
	other.OK("tfcache", "run", "--", "init")
	wantText(t, other.Read(".terraform/modules/own.files/main.tf"), "1.1.0")

	w.git.Commit("own", map[string]string{"more.tf": output("more")})
	wantFailure(t, w.checkout("late").Run("tfcache", "run", "--", "init"), "as the client fetched it")
}

func TestALockedCommitGoesIntoABundleWhenItsTagIsGone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	w.unit("u", call("net", netRepo+"?ref=v1")).OK("tfcache", "lock", "--modules")
	w.git.Commit("net", map[string]string{"main.tf": output("later")})
	w.git.Git("net", "tag", "--delete", "v1")
	if said := w.checkout("outside").OK("tfcache", "export", "../bundle.tar").Stderr; strings.Contains(said, "cannot be cached") {
		t.Error(said)
	}

	w.Registry.SetFault(standin.Down)
	inside := w.checkout("inside")
	inside.OK("tfcache", "import", "../bundle.tar")
	inside.OK("tfcache", "run", "--offline", "--", "init")
	wantText(t, inside.Read(".terraform/modules/net/main.tf"), `"v1"`)
}

func TestEachEnvironmentsSourceIsLocked(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	second := w.git.Commit("net", map[string]string{"main.tf": output("v2")}, "v2")
	unit := w.unit("u", "variable \"at\" {}\n"+computed("net", netRepo+"?ref=${var.at}"))
	unit.Write("dev.tfvars", `at = "v2"`)
	unit.Write("prod.tfvars", `at = "v1"`)
	unit.Write("tfcache.hcl", "unit \".\" {\n  environments = [\"dev\", \"prod\"]\n  var_files = [\"${unit.path}/${unit.environment}.tfvars\"]\n}\n")
	unit.OK("tfcache", "lock", "--modules")
	locked := unit.Read(moduleLock)
	wantText(t, locked, w.first, second)

	w.moveTag()
	testbed.Must(t, os.RemoveAll(w.CacheDir))
	unit.OK("tfcache", "run", "--", "init")
	if wantText(t, unit.Read(".terraform/environments/prod/modules/net/main.tf"), `"v1"`); unit.Read(moduleLock) != locked {
		t.Errorf("one environment's init changed the file:\n%s", unit.Read(moduleLock))
	}
}

func TestABundleHasTheProvidersOfEachEnvironmentsSource(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	w.git.Commit("net", map[string]string{"main.tf": testbed.Requires("acme/gadget 1.9.0")}, "v2")
	unit := w.unit("u", "variable \"at\" {}\n"+computed("net", netRepo+"?ref=${var.at}"))
	unit.Write("tfcache.hcl", "unit \".\" {\n  environments = [\"v1\", \"v2\"]\n  vars = { at = unit.environment }\n}\n")
	unit.OK("tfcache", "export", w.Path("bundle.tar"))

	inside := unit.With("TFCACHE_CACHE_DIR=" + w.Path("inside"))
	wantText(t, inside.OK("tfcache", "import", w.Path("bundle.tar")).Stdout, "acme/gadget")
	inside.OK("tfcache", "run", "--offline", "--", "init")
}

func TestALockedVersionThatIsDeniedStopsTheUnit(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	w.unit("u", call("files", "acme/files/null", "~> 1.0")).OK("tfcache", "lock", "--modules")
	unit := w.checkout("denied").With("TFCACHE_DENY_MODULE=acme/files/null 1.1.0 # it leaks")
	wantFailure(t, unit.Run("tfcache", "run", "--", "init"), "it leaks", "lock --upgrade module.files")
	wantText(t, unit.OK("tfcache", "lock", "--upgrade", "module.files").Stdout, "1.1.0 -> 1.0.0")
}

func TestALockHoldsBehindAServerThatHasTheMovedTag(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	calls := call("in_git", "acme/net/null//subnet") + call("files", "acme/files/null")
	w.unit("u", calls).OK("tfcache", "lock", "--modules")
	served := w.unit("served", calls).With("TFCACHE_SERVER="+w.Serve().URL, "TFCACHE_CACHE_DIR="+w.Path("cache2"))
	if served.OK("tfcache", "lock", "--modules"); served.Read(moduleLock) != w.Read("u/"+moduleLock) {
		t.Errorf("the files differ:\n%s\n%s", served.Read(moduleLock), w.Read("u/"+moduleLock))
	}

	w.moveTag()
	late := w.checkout("late").With("TFCACHE_SERVER=" + w.Serve("--cache-dir", w.Path("cache3")).URL)
	late.OK("tfcache", "run", "--", "init")
	wantText(t, late.Read(".terraform/modules/in_git/main.tf"), `"v1"`)
}

func TestALockHoldsUnderTerragrunt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	w.Write("source/main.tf", call("net", netRepo+"?ref=v1")+"output \"is\" { value = module.net.is }\n")
	w.Write("live/app/terragrunt.hcl", `terraform { source = "../../source" }`)
	w.In("live").OK("tfcache", "lock", "--modules")
	wantText(t, w.Read("live/app/"+moduleLock), w.first)
	w.moveTag()
	wantText(t, w.In("live/app").OK("tfcache", "exec", "--", "terragrunt", "plan").Output(), `"v1"`)

	testbed.Must(t, os.RemoveAll(w.Path("live/app/.terragrunt-cache")))
	withItsCache := w.In("live/app").OK("tfcache", "exec", "--", "terragrunt", "run", "--provider-cache", "--", "plan")
	wantText(t, withItsCache.Output(), `"v1"`, "--provider-cache")
}
