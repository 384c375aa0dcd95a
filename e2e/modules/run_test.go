package modules_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/githost"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

func TestInvisibleForEveryKindOfSource(t *testing.T) {
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		w := newWorld(t, client)
		w.Registry.Handle("github.com", http.StripPrefix("/acme", w.git))
		w.twins("main.tf", testbed.LocalBackend+
			call("commit", netRepo+"?ref="+w.first)+
			call("branch", netRepo+"//modules/./alias")+
			call("short", "github.com/acme/net//modules/subnet?ref=v1&depth=1")+
			call("nested", "git::https://"+githost.Name+"/app.git?ref=v1")+
			call("archive", petArchive+"//*/sub")+
			call("newest", "acme/files/null")+
			call("candidate", "acme/files/null//top/sub", "1.2.0-rc1")+
			call("in_git", "acme/net/null//subnet", "1.0.0")+
			call("needy", "acme/pet/null")+
			call("local", "./linked/inner"))
		w.twins("tests/a.tftest.hcl", "run \"r\" {\n  module {\n    source = \"./shared/inner\"\n  }\n}\n")
		w.twins("shared/inner/main.tf", call("deep", netRepo+"?ref=main"))
		for _, unit := range []string{"plain", "cached"} {
			testbed.Must(t, os.Symlink("shared", w.Path(unit+"/linked")))
		}
		if cached := w.compare("init"); strings.Contains(cached.Output(), "Downloading") || strings.Contains(cached.Output(), "left to the client") {
			t.Errorf("the client fetched a module: %s", cached)
		}
		if plain, cached := w.Read("plain/.terraform.lock.hcl"), w.Read("cached/.terraform.lock.hcl"); plain != cached {
			t.Errorf("the lock files differ:\n%s\n%s", plain, cached)
		}
	})
}

func TestInvisibleAfterEditsAndUpgrades(t *testing.T) {
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		w := newWorld(t, client)
		root := func(source, version string) {
			w.twins("main.tf", testbed.LocalBackend+call("a", source)+call("b", netRepo)+call("c", netRepo+"//modules/subnet")+call("files", "acme/files/null", version))
		}
		root(netRepo+"?ref=v1", "1.0.0")
		w.compare("init")

		// What is installed stays, the user's own changes too.
		w.git.Commit("net", map[string]string{"main.tf": output("v2")}, "v2")
		w.twins(".terraform/modules/b/edited.txt", "mine")
		w.twins(".terraform/modules/c/edited.txt", "mine") // Terraform gives .git to either of them, and its status shows the edit.
		root(netRepo+"?ref=v1", "~> 1.0")
		if w.compare("init"); len(w.Registry.Requests()) > 0 {
			t.Errorf("an installed unit asked for %+v", w.Registry.Requests())
		}

		root(netRepo+"?ref=v2", "~> 1.1")
		w.compare("init")

		w.publish("acme/files/null", "1.5.0")
		if cached := w.compare("init", "-upgrade"); strings.Contains(cached.Output(), "Downloading") {
			t.Errorf("the client fetched a module: %s", cached)
		}
		wantText(t, w.Read("cached/.terraform/modules/files/main.tf"), "1.5.0")

		for _, unit := range []string{"plain", "cached"} {
			testbed.Must(t, os.RemoveAll(w.Path(unit+"/.terraform/modules/b")))
		}
		w.compare("get")
		w.wantClones(0)
	})
}

func TestInvisibleWithAnotherDataFolder(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	w.data = "my données"
	w.Shell = w.With("TF_DATA_DIR=./" + w.data + "/")
	w.twins("main.tf", testbed.LocalBackend+call("net", netRepo))
	w.compare("init")
}

func TestInvisibleInFailure(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	for _, text := range []string{
		call("a", netRepo+"?ref=absent"),
		call("a", netRepo+"//absent"),
		call("a", netRepo, "1.0.0"),
		call("a", netRepo+"?depth=1&ref="+w.first),
		call("a", "acme/absent/null"),
		call("a", "acme/files/null", "9.0.0"),
		call("a", "acme/files/null", "not a constraint"),
		call("../../escape", netRepo),
	} {
		w.twins("main.tf", testbed.LocalBackend+text)
		if cached := w.compare("init"); cached.Exit == 0 || w.Exists("cached/escape") {
			t.Errorf("%s passed", text)
		}
	}
	w.twins("main.tf", testbed.LocalBackend+call("a", netRepo))
	if w.compare("init", "-get=false"); w.git.LookUps() > 0 {
		t.Error("-get=false fetched a module")
	}
}

func TestInvisibleWhereOnlyTheClientKnows(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	w.twins("main.tf", testbed.LocalBackend+`
locals { at = urldecode("1.1.0") }
module "computed" {
  source  = "acme/files/null"
  version = local.at
}
`+call("net", netRepo))
	w.compare("init")
	w.In("cached").OK("tfcache", "run", "--", "plan")
	if w.compare("init", "-upgrade"); w.Registry.ModuleDownloads("acme/files/null", "1.1.0") != 0 {
		t.Error("a registry module with a computed version was not cached")
	}
}

func TestOnceFiftyUnitsCauseOneClone(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	for i := range 50 {
		w.unit(fmt.Sprint("u", i), call("net", netRepo+"?ref=v1")+call("files", "acme/files/null", "1.0.0"))
	}
	w.OK("tfcache", "run", "--", "init")
	if w.wantClones(1); w.Registry.ModuleDownloads("acme/files/null", "1.0.0") != 1 {
		t.Errorf("%v downloads", w.Registry.ModuleDownloads("acme/files/null", "1.0.0"))
	}
	w.Write("u0/.terraform/modules/net/main.tf", "changed")
	wantText(t, w.Read("u49/.terraform/modules/net/main.tf"), "v1")
}

func TestOnceBeneathExec(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	for _, name := range []string{"a", "b", "c", "d"} {
		w.unit(name, call("net", netRepo+"?ref=main"))
	}
	w.OK("tfcache", "exec", "--", "sh", "-c", "tofu -chdir=a init & tofu -chdir=b init & tofu -chdir=c init & wait; tofu -chdir=d init")
	if w.wantClones(1); w.git.LookUps() != 1 {
		t.Errorf("%d conversations with the git host; want only the clone", w.git.LookUps())
	}
	for _, name := range []string{"a", "b", "c", "d"} {
		wantText(t, w.Read(name+"/.terraform/modules/net/main.tf"), "v1")
	}
}

// fresh initialises a new unit that has one call, and returns what tfcache
// printed and the module's main.tf.
func (w *world) fresh(block string, flags ...string) (printed, main string) {
	w.t.Helper()
	testbed.Must(w.t, os.RemoveAll(w.Path("fresh")))
	w.git.Reset()
	w.Registry.Reset()
	unit := w.unit("fresh", block)
	done := unit.OK("tfcache", append(append([]string{"run"}, flags...), "--", "init")...)
	return done.Output(), unit.Read(".terraform/modules/m/main.tf")
}

func TestACommitIsForGoodAndABranchIsResolvedEachRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	for _, ref := range []string{w.first, w.first[:10]} {
		w.fresh(call("m", netRepo+"?ref="+ref))
		if w.fresh(call("m", netRepo+"?ref="+ref)); len(w.Registry.Requests()) > 0 {
			t.Errorf("a cached commit asked for %+v", w.Registry.Requests())
		}
	}
	w.fresh(call("m", netRepo+"?ref=main"))
	if w.fresh(call("m", netRepo+"?ref=main")); w.git.LookUps() != 1 || w.git.Clones() != 0 {
		t.Errorf("an unmoved branch took %d look-ups and %d clones", w.git.LookUps(), w.git.Clones())
	}
	w.git.Commit("net", map[string]string{"main.tf": output("moved")})
	_, main := w.fresh(call("m", netRepo+"?ref=main"))
	wantText(t, main, "moved")
}

func TestWorksOfflineWithTheLastKnownCommit(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	calls := call("m", netRepo+"?ref=main") + call("files", "acme/files/null", "~> 1.0") + call("archive", petArchive)
	w.fresh(calls)
	w.git.Commit("net", map[string]string{"main.tf": output("moved")})
	w.publish("acme/files/null", "1.5.0")

	printed, main := w.fresh(calls, "--offline")
	if wantText(t, printed+main, "last known", w.first, `"v1"`); len(w.Registry.Requests()) > 0 {
		t.Errorf("offline, it asked for %+v", w.Registry.Requests())
	}
	for _, block := range []string{call("m", netRepo+"?ref=v9"), call("m", "acme/files/null", "2.0.0"), call("m", "acme/pet/null")} {
		done := w.unit("uncached", block).Run("tfcache", "run", "--offline", "--", "init")
		if wantText(t, done.Output(), "offline", "main.tf"); done.Exit == 0 || len(w.Registry.Requests()) > 0 {
			t.Errorf("%s after %+v", done, w.Registry.Requests())
		}
	}

	w.Registry.SetFault(standin.Down)
	printed, main = w.fresh(calls)
	wantText(t, printed+main, "last known", "503", `"v1"`)
}

func TestInvisibleWhatAWorkingOriginRefusesIsNotInstalled(t *testing.T) {
	t.Parallel()
	answer := func(status int) func(*world) {
		return func(w *world) {
			w.Registry.Use(func(reply http.ResponseWriter, _ *http.Request, _ http.Handler) { reply.WriteHeader(status) })
		}
	}
	for name, c := range map[string]struct {
		source string
		change func(*world)
	}{
		"deleted tag":        {netRepo + "?ref=v1", func(w *world) { w.git.Git("net", "tag", "--delete", "v1") }},
		"deleted repository": {netRepo + "?ref=v1", answer(http.StatusNotFound)},
		"closed repository":  {netRepo + "?ref=v1", answer(http.StatusForbidden)},
		"deleted archive":    {petArchive, answer(http.StatusNotFound)},
		"closed archive":     {petArchive, answer(http.StatusUnauthorized)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t, tofu(t))
			w.fresh(call("m", c.source))
			c.change(w)
			want := w.unit("plain", call("m", c.source)).Run(w.client, "init")
			if got := w.unit("cached", call("m", c.source)).Run("tfcache", "run", "--", "init"); got.Exit != want.Exit || got.Exit == 0 {
				t.Errorf("got %s\nwant %s", got, want)
			}
		})
	}
}

func TestNeverStuckOnADamagedArchive(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	calls := call("m", netRepo+"?ref=v1") + call("files", "acme/files/null", "1.0.0")
	w.fresh(calls)
	for _, damage := range []func(string) error{os.Remove, func(path string) error { return os.Truncate(path, 20) }} {
		for _, path := range w.archives(2) {
			testbed.Must(t, os.Chmod(path, 0o600))
			testbed.Must(t, damage(path))
		}
		printed, main := w.fresh(calls)
		if wantText(t, main, `"v1"`); strings.Contains(printed, "Downloading") {
			t.Errorf("the client fetched a module: %s", printed)
		}
	}
}

// archives lists the cache's module archives, of which there must be so many.
func (w *world) archives(count int) []string {
	w.t.Helper()
	paths, err := filepath.Glob(filepath.Join(w.CacheDir, "v1/modules/archives/*.tar.gz"))
	if err != nil || len(paths) != count {
		w.t.Fatalf("the cache has the archives %v; want %d", paths, count)
	}
	return paths
}

func TestTheUsersCredentialsAreUsedAndNotStored(t *testing.T) {
	t.Parallel()
	const secret = "s3cret"
	w := newWorld(t, tofu(t))
	w.Registry.Use(func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, password, _ := r.BasicAuth(); r.Host == githost.Name && password != secret {
			out.Header().Set("WWW-Authenticate", "Basic")
			out.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(out, r)
	})
	w.Registry.Handle("web.example.test", http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != secret {
			out.WriteHeader(http.StatusUnauthorized)
			return
		}
		http.Redirect(out, r, petArchive, http.StatusFound)
	}))
	w.Write(w.Home+"/.netrc", "# modules\r\nmachine web.example.test\r\n  login me password "+secret+" \r\n")
	w.Write(w.Home+"/.gitconfig", "[credential]\n\thelper = \"!f() { echo username=me; echo password="+secret+"; }; f\"\n")
	w.Shell = w.With("TF_TOKEN_private_example_test=" + standin.PrivateToken)
	printed, _ := w.fresh(call("m", netRepo)+call("inline", "git::https://me:"+secret+"@"+githost.Name+"/app.git")+
		call("web", "https://web.example.test/a.tar.gz")+call("private", standin.PrivateHost+"/acme/files/null"), "--log-level=debug")
	if strings.Contains(printed, "Downloading") || strings.Contains(printed, secret) {
		t.Errorf("got %s", printed)
	}
	testbed.Must(t, filepath.WalkDir(w.CacheDir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if text := w.Read(path); strings.Contains(text, secret) || strings.Contains(text, standin.PrivateToken) {
				t.Errorf("%s holds a credential", path)
			}
		}
		return err
	}))
}

func TestAModuleThatCallsItselfIsRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	loop := call("m", "git::https://"+githost.Name+"/loop.git")
	w.git.Commit("loop", map[string]string{"main.tf": loop})
	done := w.unit("u", loop).Run("tfcache", "run", "--", "init")
	if wantText(t, done.Output(), "more than 64 deep"); done.Exit != 1 {
		t.Error(done)
	}
}
