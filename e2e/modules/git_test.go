//go:build unix

package modules_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/githost"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

const hostURL = "https://" + githost.Name + "/"

func repo(name string) string { return "git::" + hostURL + name + ".git" }

// gitSettings replaces the user's git settings.
func (w *world) gitSettings(text string) { w.Write(w.Home+"/.gitconfig", text) }

// compareAfresh compares two units that have installed nothing yet.
func (w *world) compareAfresh() {
	w.t.Helper()
	testbed.Must(w.t, os.RemoveAll(w.Path("plain/.terraform")))
	testbed.Must(w.t, os.RemoveAll(w.Path("cached/.terraform")))
	if cached := w.compare("get"); cached.Exit != 0 || strings.Contains(cached.Output(), "Downloading") {
		w.t.Fatalf("tfcache did not install the modules: %s", cached)
	}
}

// compareWithUmask is compareAfresh for a user with another umask.
func (w *world) compareWithUmask(umask string) {
	w.t.Helper()
	script := `rm -rf .terraform; umask ` + umask + `; exec "$@" get`
	w.In("plain").OK("sh", "-c", script, "sh", w.client)
	cached := w.In("cached").OK("sh", "-c", script, "sh", "tfcache", "run", "--")
	if diff := cmp.Diff(w.comparable("plain"), w.comparable("cached")); diff != "" || strings.Contains(cached.Output(), "Downloading") {
		w.t.Errorf("-plain +cached:\n%s\n%s", diff, cached)
	}
}

func TestEachUserGetsTheCloneThatTheirGitSettingsGive(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	// A .tf file must not be a link for the user whose git makes none.
	w.git.Git("net", "rm", "--quiet", "modules/subnet/terms.tf")
	w.git.Commit("net", map[string]string{"alias": "-> notes.txt", "notes.txt": "quiet\n", "same.md": "in both\n", ".gitattributes": "*.txt filter=loud\n*.sh text\n"}, "v2")
	// The client checks the default branch out first, so this marks the tag's file too.
	w.git.Commit("net", map[string]string{".gitattributes": "*.md text eol=crlf\n", "notes.txt": "later\n"})
	w.Registry.PublishModuleAt("acme/net/null", "2.0.0", netRepo+"?ref=main")
	w.twins("main.tf", call("direct", netRepo+"?ref=v2")+call("registered", "acme/net/null"))
	w.Write(w.Home+"/attributes", "*.tf text eol=crlf\n")
	w.Write(w.Home+"/by-folder", "[core]\nautocrlf = true\n")
	testbed.Must(t, os.Chmod(w.Write(w.Home+"/hooks/post-checkout", "#!/bin/sh\necho hooked >hooked\n"), 0o700))

	for i, c := range []struct{ settings, file, want string }{
		{"[core]\nautocrlf = true\n", "versions.tf", "terraform {}\r\n"},
		{"", "versions.tf", "terraform {}\n"},
		{"[core]\neol = crlf\nattributesFile = ~/attributes\n[filter \"loud\"]\nsmudge = tr a-z A-Z\n", "notes.txt", "QUIET\n"},
		{"[core]\nsymlinks = false\n", "alias", "notes.txt"},
		{"[core]\nhooksPath = ~/hooks\n[protocol \"file\"]\nallow = never\n", "hooked", "hooked\n"},
		{"[includeIf \"gitdir:**/.terraform/modules/direct/\"]\npath = by-folder\n", "versions.tf", "terraform {}\r\n"},
		{"[includeIf \"hasconfig:remote.*.url:" + hostURL + "**\"]\npath = by-folder\n", "versions.tf", "terraform {}\r\n"},
	} {
		w.gitSettings(c.settings)
		w.compareAfresh()
		if got := w.Read("cached/.terraform/modules/direct/" + c.file); got != c.want {
			t.Errorf("with %q, %s is %q", c.settings, c.file, got)
		}
		if i > 0 {
			w.wantClones(0)
		}
	}
	w.gitSettings("")
	w.compareWithUmask("077")
	w.compareWithUmask("002")
}

func TestLaterUnitsOfARunGetTheSameCloneAsTheFirst(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	w.git.Commit("net", map[string]string{"main.tf": output("later")})
	w.git.Commit("marked", map[string]string{"main.tf": output("v1")}, "v1")
	w.git.Commit("marked", map[string]string{".gitattributes": "*.tf text eol=crlf\n"})
	calls := call("tag", netRepo+"?ref=v1") + call("branch", netRepo+"?ref=main&depth=1") + call("marked", repo("marked")+"?ref=v1")
	w.unit("plain", calls).OK(w.client, "get")
	for _, name := range []string{"a", "b"} {
		w.unit("estate/"+name, calls)
	}
	w.In("estate").OK("tfcache", "run", "--", "get")
	for _, unit := range []string{"estate/a", "estate/b"} {
		// This does not refresh the index, and so fails if that is another clone's.
		w.In(unit+"/.terraform/modules/tag").OK("git", "diff-index", "--quiet", "HEAD")
		if diff := cmp.Diff(w.comparable("plain"), w.comparable(unit)); diff != "" {
			t.Errorf("-plain +%s:\n%s", unit, diff)
		}
	}
}

func TestARefIsCheckedOutByTheClientsOwnRule(t *testing.T) {
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		w := newWorld(t, client)
		w.git.Git("net", "tag", "main")
		w.git.Git("net", "tag", "both")
		w.git.Commit("net", map[string]string{"main.tf": output("branch")})
		for _, branch := range []string{"both", "feature/x", "modules"} {
			w.git.Git("net", "branch", branch, "refs/heads/main")
		}
		w.git.Commit("net", map[string]string{"main.tf": output("default")})
		var calls string
		for i, query := range []string{"main", "both", "feature/x", "origin/both", "both&depth=1", "&depth=2"} {
			calls += call(fmt.Sprint("m", i), netRepo+"?ref="+query)
		}
		w.twins("main.tf", calls)
		w.compareAfresh()

		// Older clients cannot tell this branch from the folder of the same name.
		w.twins("main.tf", call("m", netRepo+"?ref=modules"))
		w.compare("get")
	})
}

func TestAModulesScriptFindsTheModulesOwnCommit(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	commit := w.git.Commit("net", map[string]string{"stamp.sh": "#!/bin/sh\ngit -C \"$(dirname \"$0\")\" rev-parse HEAD\n"}, "v2")
	w.Registry.PublishModuleAt("acme/net/null", "2.0.0", netRepo+"?ref="+commit)
	w.OK("sh", "-c", "git init --quiet && git -c user.name=a -c user.email=a@example.test commit --quiet --allow-empty --message=estate")
	for _, block := range []string{call("m", netRepo+"?ref=v2"), call("m", "acme/net/null"), computedCall} {
		w.fresh(block)
		w.fresh(block, "--offline")
		wantText(t, w.OK("sh", "fresh/.terraform/modules/m/stamp.sh").Stdout, commit)
	}
}

func (w *world) addSubmodule(repo, path, url, commit string) string {
	w.git.Commit(repo, map[string]string{"main.tf": output(repo)})
	w.git.Git(repo, "update-index", "--add", "--cacheinfo", "160000,"+commit+","+path)
	return w.git.Commit(repo, map[string]string{".gitmodules": fmt.Sprintf("[submodule %q]\npath = %s\nurl = %s\n", "the/"+repo, path, url)})
}

func TestSubmodulesAreClonedOnceAndFollowEachUsersSettings(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	w.git.Commit("net", map[string]string{"main.tf": output("later")})
	middle := w.addSubmodule("middle", "inner", "../net.git", w.first)
	w.addSubmodule("top", "vendor/middle", "../middle.git", middle)
	w.twins("main.tf", call("m", repo("top"))+call("shallow", repo("top")+"?depth=1"))
	w.compareAfresh()
	for _, settings := range []string{"[core]\nautocrlf = true\n", "[submodule \"the/middle\"]\nupdate = none\n"} {
		w.gitSettings(settings)
		w.compareAfresh()
		w.wantClones(0)
	}
}

func TestAModuleWhoseSubmoduleOneUserTurnsOffIsWholeForTheNext(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	w.Registry.PublishModuleAt("acme/net/null", "2.0.0", repo("top")+"?ref="+w.addSubmodule("top", "inner", "../net.git", w.first))
	const inner = "fresh/.terraform/modules/m/inner/main.tf"
	w.gitSettings("[submodule \"the/top\"]\nupdate = none\n")
	if w.fresh(call("m", "acme/net/null")); w.Exists(inner) {
		t.Error("the submodule that is turned off was installed")
	}
	w.gitSettings("")
	w.fresh(call("m", "acme/net/null"))
	w.fresh(call("m", "acme/net/null"), "--offline")
	wantText(t, w.Read(inner), output("v1"))
}

func TestAClientThatMustCloneFromTheOriginGetsItsLoginOrTheCachedFiles(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	commit := w.addSubmodule("top", "inner", "../net.git", w.first)
	w.needLogin()
	w.Registry.PublishModuleAt("acme/net/null", "2.0.0", "git::https://me:"+password+"@"+githost.Name+"/top.git")
	w.fresh(computedCall)
	wantText(t, w.OK("git", "-C", "fresh/.terraform/modules/m", "rev-parse", "HEAD").Stdout, commit)

	w.Registry.Handle(githost.Name, http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) { out.WriteHeader(http.StatusBadGateway) }))
	printed, _ := w.fresh(computedCall)
	wantText(t, printed+w.Read("fresh/.terraform/modules/m/inner/main.tf"), "plain files", output("v1"))
}

func TestLFSFilesAreDownloadedOnceAndOnlyForUsersOfLFS(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	const content = "a large file"
	id := fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
	var downloads atomic.Int32
	w.Registry.Use(func(out http.ResponseWriter, r *http.Request, next http.Handler) {
		switch r.URL.Path {
		case "/large.git/info/lfs/objects/batch":
			out.Header().Set("Content-Type", "application/vnd.git-lfs+json")
			fmt.Fprintf(out, `{"objects":[{"oid":%q,"size":%d,"actions":{"download":{"href":%q}}}]}`, id, len(content), hostURL+"content")
		case "/content":
			downloads.Add(1)
			_, _ = io.WriteString(out, content)
		default:
			next.ServeHTTP(out, r)
		}
	})
	pointer := fmt.Sprintf("version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %d\n", id, len(content))
	w.git.Commit("large", map[string]string{"main.tf": output("v1"), "data.bin": pointer, ".gitattributes": "*.bin filter=lfs -text\n"})
	path := w.OK("sh", "-c", `printf %s "$PATH"`).Stdout
	w.Shell = w.With("PATH=" + filepath.Dir(testbed.Tool(t, tools.GitLFS)) + ":" + path)
	const withLFS = "[filter \"lfs\"]\nprocess = git-lfs filter-process\nrequired = true\n"
	for _, c := range []struct{ settings, flag, want string }{{withLFS, "--offline=false", content}, {"", "--offline=false", pointer}, {withLFS, "--offline", content}} {
		w.gitSettings(c.settings)
		w.fresh(call("m", repo("large")), c.flag)
		if got := w.Read("fresh/.terraform/modules/m/data.bin"); got != c.want || downloads.Load() != 1 {
			t.Errorf("with %q the file is %q, after %d downloads", c.settings, got, downloads.Load())
		}
	}
}

func TestWhatInsteadOfLeadsToIsOnlyForThoseWithThatRule(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	w.git.Commit("fork", map[string]string{"main.tf": output("fork")}, "v1")
	w.Registry.PublishModuleAt("acme/net/null", "2.0.0", netRepo+"?ref=v1")
	toFork := fmt.Sprintf("[url %q]\ninsteadOf = %snet.git\n", hostURL+"fork.git", hostURL)
	unrelated := fmt.Sprintf("[url %q]\ninsteadOf = https://other.example.test/\n", hostURL)
	onlyLogin := fmt.Sprintf("[url \"https://me:token@%s/\"]\ninsteadOf = %s\n", githost.Name, hostURL)
	for _, c := range []struct{ settings, flag, want string }{
		{toFork, "--offline=false", "fork"}, {"", "--offline=false", "v1"}, {unrelated + toFork, "--offline", "fork"}, {onlyLogin, "--offline", "v1"},
	} {
		w.gitSettings(c.settings)
		_, direct := w.fresh(call("m", netRepo+"?ref=v1")+call("registered", "acme/net/null"), c.flag)
		wantText(t, direct, output(c.want))
		wantText(t, w.Read("fresh/.terraform/modules/registered/main.tf"), output(c.want))
	}
	wantText(t, w.OK("tfcache", "verify").Stderr, "4 modules", "nothing is damaged")
}

// computedCall is a call of acme/net/null 2.0.0 that only the client can work out, as tfcache lacks the function.
const computedCall = "locals { at = urldecode(\"2.0.0\") }\nmodule \"m\" {\n  source = \"acme/net/null\"\n  version = local.at\n}\n"

func TestWorksOfflineWithWhatWasFetchedUnderAnInsteadOf(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	w.Registry.PublishModuleAt("acme/net/null", "2.0.0", netRepo+"?ref=v1")
	estate := w.unit("estate", call("m", netRepo+"?ref=main"))
	estate.OK("tfcache", "export", "../first.tar")

	w.Registry.Handle("alias.example.test", w.git)
	w.gitSettings("[url \"https://alias.example.test/\"]\ninsteadOf = " + hostURL + "\n")
	w.git.Commit("net", map[string]string{"main.tf": output("moved")})
	estate.OK("tfcache", "export", "../second.tar")
	w.fresh(call("m", "acme/net/null"))
	w.fresh(computedCall, "--offline")

	// The later bundle moves the branch, although its exporter had other rules.
	w.Shell = w.With("TFCACHE_CACHE_DIR=" + w.Path("far"))
	w.gitSettings("")
	w.OK("tfcache", "import", "first.tar")
	w.OK("tfcache", "import", "second.tar")
	_, main := w.fresh(call("m", netRepo+"?ref=main"), "--offline")
	wantText(t, main, "moved")
}

func TestLockWarmAndExportUseTheGitSettingsOfTheUnitsFolder(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	w.git.Commit("fork", map[string]string{"main.tf": testbed.Requires("acme/widget")}, "v1")
	w.Write(w.Home+"/work", fmt.Sprintf("[url %q]\ninsteadOf = %snet.git\n", hostURL+"fork.git", hostURL))
	w.gitSettings(fmt.Sprintf("[includeIf \"gitdir:%s/\"]\npath = work\n", w.Path("estate/work")))
	calls := call("m", netRepo+"?ref=v1")
	work, other := w.unit("estate/work", calls), w.unit("estate/other", calls)

	w.In("estate").OK("tfcache", "lock")
	wantText(t, work.Read(".terraform.lock.hcl"), "acme/widget")
	if lock, _ := os.ReadFile(other.Path(".terraform.lock.hcl")); bytes.Contains(lock, []byte("acme/widget")) {
		t.Error("the unit outside the folder locked the fork's provider")
	}
	if left, _ := filepath.Glob(work.Path(".t*")); len(left) != 1 {
		t.Errorf("lock left %q", left)
	}
	w.In("estate").OK("tfcache", "warm")
	work.OK("tfcache", "export", w.Path("bundle.tar"))
	w.wantClones(2)
	w.In("estate").OK("tfcache", "run", "--offline", "--", "init")
	wantText(t, work.Read(".terraform/modules/m/main.tf"), "acme/widget")
	wantText(t, other.Read(".terraform/modules/m/main.tf"), output("v1"))

	// Behind the air gap the bundle is all there is, and the user's settings are others.
	w.Shell = w.With("TFCACHE_CACHE_DIR=" + w.Path("far"))
	w.gitSettings("[core]\nautocrlf = true\n")
	w.OK("tfcache", "import", "bundle.tar")
	_, main := w.fresh(calls, "--offline")
	wantText(t, main, "acme/widget", "\r\n")
}

func TestAnArchivesFilesKeepTheClientsModes(t *testing.T) {
	testbed.EachClient(t, func(t *testing.T, client testbed.Client) {
		w := newWorld(t, client)
		var tarball, zipped bytes.Buffer
		compressor := gzip.NewWriter(&tarball)
		tarOut, zipOut := tar.NewWriter(compressor), zip.NewWriter(&zipped)
		testbed.Must(t, tarOut.WriteHeader(&tar.Header{Name: "closed/", Typeflag: tar.TypeDir, Mode: 0o750}))
		for name, mode := range map[string]fs.FileMode{"main.tf": 0o664, "closed/key": 0o600, "implied/run": 0o775, "fixed": 0o444} {
			testbed.Must(t, tarOut.WriteHeader(&tar.Header{Name: name, Mode: int64(mode)}))
			header := &zip.FileHeader{Name: name}
			header.SetMode(mode)
			_, err := zipOut.CreateHeader(header)
			testbed.Must(t, err)
		}
		for _, out := range []io.Closer{tarOut, compressor, zipOut} {
			testbed.Must(t, out.Close())
		}
		const site = "https://web.example.test/"
		w.Registry.Handle("web.example.test", http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
			out.Header().Set("X-Terraform-Get", site+"a.tar.gz//closed")
			_, _ = out.Write(map[string][]byte{"/a.tar.gz": tarball.Bytes(), "/a.zip": zipped.Bytes()}[r.URL.Path])
		}))
		w.twins("main.tf", call("tar", site+"a.tar.gz")+call("zip", site+"a.zip")+call("zip_again", site+"a.zip")+call("page", site+"page"))
		w.compareWithUmask("077")
		w.compareWithUmask("022")
		wantText(t, w.comparable("cached")["/tar/main.tf"], "-rw-rw-r--")
	})
}

// storeWithoutSource rewrites the cache's modules as format v1 first had them:
// only the files, as one user's git had checked them out.
func (w *world) storeWithoutSource(main string) {
	var archive bytes.Buffer
	testbed.Must(w.t, modulearchive.Pack(&archive, filepath.Dir(w.Write("old/main.tf", main))))
	digest := fmt.Sprintf("%x", sha256.Sum256(archive.Bytes()))
	w.Write(w.CacheDir+"/v1/modules/archives/"+digest+".tar.gz", archive.String())
	testbed.Must(w.t, filepath.WalkDir(w.CacheDir+"/v1/modules", func(path string, _ fs.DirEntry, err error) error {
		if filepath.Base(path) != "module.json" {
			return err
		}
		var record map[string]any
		testbed.Must(w.t, json.Unmarshal([]byte(w.Read(path)), &record))
		delete(record, "has_source")
		delete(record, "remote")
		record["digest"] = digest
		raw, err := json.Marshal(record)
		w.Write(path, string(raw))
		return err
	}))
}

func TestAModuleStoredWithoutItsSourceWorksOfflineAndIsReplacedOnline(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	w.Registry.PublishModuleAt("acme/net/null", "2.0.0", netRepo+"?ref="+w.first)
	calls := call("m", netRepo+"?ref=v1") + call("registered", "acme/net/null")
	install := func(want string, flags ...string) {
		t.Helper()
		_, main := w.fresh(calls, flags...)
		wantText(t, main, want)
		wantText(t, w.Read("fresh/.terraform/modules/registered/main.tf"), want)
	}
	install(output("v1"))
	w.storeWithoutSource("# old\r\n")
	install("# old", "--offline")
	w.Registry.SetFault(standin.Down)
	install("# old")
	w.Registry.SetFault(standin.Healthy)
	install(output("v1"))
	install(output("v1"))
	w.wantClones(0)
}
