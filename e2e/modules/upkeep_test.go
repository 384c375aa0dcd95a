package modules_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/githost"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func TestWorksOfflineFromABundle(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	w.fresh(call("m", "acme/files/null", "2.0.0")) // not the estate's
	w.git.Commit("thing", map[string]string{"main.tf": testbed.Requires("acme/widget") + "resource \"widget_thing\" \"a\" { name = \"a\" }\n"})
	calls := call("app", "git::https://"+githost.Name+"/app.git?ref=v1") + call("thing", "git::https://"+githost.Name+"/thing.git") + call("in_git", "acme/net/null//subnet")
	estate := w.unit("estate", calls)
	// What a plain init has installed must be exported all the same.
	estate.OK(w.client, "get")
	wantText(t, estate.OK("tfcache", "warm").Stdout, "acme/files/null", "thing.git")
	wantText(t, estate.OK("tfcache", "export", "../bundle.tar").Stderr, "1 package and 5 modules")
	estate.OK("tfcache", "export", "../again.tar")
	if w.Read("bundle.tar") != w.Read("again.tar") {
		t.Error("two exports of the same modules differ")
	}
	wantText(t, w.OK("tfcache", "export", "--all", "all.tar").Stderr, "6 modules")

	w.Registry.SetFault(standin.Down)
	w.Registry.Reset()
	w.Shell = w.With("TFCACHE_CACHE_DIR=" + w.Path("far"))
	w.Write("damaged.tar", strings.Replace(w.Read("bundle.tar"), "thing.git", "think.git", 1))
	if done := w.Run("tfcache", "import", "damaged.tar"); done.Exit == 0 || w.Exists("far/v1/modules") {
		t.Errorf("a damaged bundle gave %s", done)
	}
	wantText(t, w.OK("tfcache", "import", "bundle.tar").Stderr, "5 modules")
	far := w.unit("checkout", calls)
	far.OK("tfcache", "run", "--offline", "--", "apply", "-auto-approve")
	if wantText(t, far.Read("terraform.tfstate"), "widget_thing"); len(w.Registry.Requests()) > 0 {
		t.Errorf("offline, it asked for %+v", w.Registry.Requests())
	}
}

func TestWarmNamesAModuleThatItCannotCache(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	w.Registry.PublishModuleAt("acme/own/null", "1.0.0", "git::file://"+w.git.Dir("net"))
	unit := w.unit("u", call("on_disk", "acme/own/null")+call("plain", "acme/files/null"))
	if warned := unit.OK("tfcache", "warm").Stderr; strings.Count(warned, "cannot be cached") != 1 || !strings.Contains(warned, "on_disk") {
		t.Errorf("got %s", warned)
	}
}

func TestListVerifyAndPruneModules(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	calls := call("m", netRepo+"?ref=v1") + call("files", "acme/files/null", "1.0.0")
	w.fresh(calls)
	var listed []struct {
		Module, Version string
		Size            int64
	}
	testbed.Must(t, json.Unmarshal([]byte(w.OK("tfcache", "ls", "--json").Stdout), &listed))
	if len(listed) != 2 || listed[0].Module != netRepo+"?ref=v1" || listed[0].Version != w.first || listed[1].Version != "1.0.0" || listed[1].Size == 0 {
		t.Errorf("ls gave %+v", listed)
	}
	wantText(t, w.OK("tfcache", "verify").Stderr, "2 modules", "nothing is damaged")

	for _, path := range w.archives(2) {
		testbed.Must(t, os.Chmod(path, 0o600))
		w.Write(path, "damaged")
	}
	w.Registry.SetFault(standin.Down)
	done := w.Run("tfcache", "verify", "--repair")
	if wantText(t, done.Stdout, "module "+netRepo, "acme/files/null 1.0.0", "cannot repair"); done.Exit != 1 {
		t.Error(done)
	}
	w.Registry.SetFault(standin.Healthy)
	w.OK("tfcache", "verify", "--repair")
	w.OK("tfcache", "verify")
	w.fresh(calls, "--offline")

	wantText(t, w.OK("tfcache", "prune", "--max-size", "0", "--dry-run").Stdout, "module "+netRepo)
	w.archives(2)
	w.OK("tfcache", "prune", "--max-size", "0")
	w.archives(0)
	wantText(t, w.OK("tfcache", "ls").Stderr, "No packages")
	w.OK("tfcache", "verify")
	w.In("fresh").OK("tfcache", "run", "--offline", "--", "validate")
	w.fresh(calls)
}

func TestOnceForRunnersThatShareABucket(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	bucket := minio.Start(t).Bucket(t)
	w.Shell = w.With(bucket.Env()...)
	calls := call("m", netRepo+"?ref=main") + call("files", "acme/files/null", "~> 1.0")
	on := func(cacheDir string, args ...string) []string {
		return append(append(args, bucket.Flags()...), "--cache-dir", filepath.Join(w.Dir, cacheDir))
	}
	w.fresh(calls, on("first")...)
	w.fresh(calls, on("second")...)
	if w.wantClones(0); w.Registry.ModuleDownloads("acme/files/null", "1.1.0") != 0 {
		t.Error("the second runner downloaded a module")
	}
	w.fresh(calls, on("third", "--offline")...)

	wantText(t, w.OK("tfcache", on("fourth", "verify")...).Stderr, "2 modules")
	wantText(t, w.OK("tfcache", on("fourth", "prune", "--max-size", "0")...).Stdout, "acme/files/null 1.1.0")
	wantText(t, w.OK("tfcache", on("fifth", "ls")...).Stderr, "No packages")
}
