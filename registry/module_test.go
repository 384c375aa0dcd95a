package registry

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/modulearchive"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/githost"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

const repoURL = "https://" + githost.Name + "/net.git"

func TestLocationsAreReadAsClientsReadThem(t *testing.T) {
	for source, want := range map[string]string{
		"github.com/acme/net//a/./b?ref=x/y":        "git::https://github.com/acme/net.git//a/b?ref=x/y",
		"github.com/acme/net/sub":                   "git::https://github.com/acme/net.git//sub",
		"git@example.test:acme/net.git//a?ref=v1":   "git::ssh://git@example.test/acme/net.git//a?ref=v1",
		"git::git@example.test:acme/net.git":        "git::ssh://git@example.test/acme/net.git",
		"https://example.test/a.zip//*?archive=zip": "https://example.test/a.zip//*?archive=zip",
		"git::file:///srv/net":                      "git::file:///srv/net",
		"s3::https://example.test/a.zip":            "",
		"oci://example.test/a":                      "",
		"bitbucket.org/acme/net":                    "",
		"/srv/net":                                  "",
		"git::ext::sh":                              "",
		"git::https://example.test/a//../b":         "",
	} {
		location, err := NewClient(Options{}).Location(source)
		if fetchable := err == nil && location.Fetchable(); fetchable != (want != "") || fetchable && location.Address() != want {
			t.Errorf("%s gave %q, fetchable %t, %v", source, location.Address(), fetchable, err)
		}
	}
}

// fetch returns a package's files as "name=text name=text".
func (w *world) fetch(location Location, known string) (string, Revision, error) {
	var archive bytes.Buffer
	env := testbed.SealedEnv(w.Registry, w.t.TempDir(), w.t.TempDir(), nil)
	revision, err := location.Fetch(w.t.Context(), FetchOptions{WorkDir: w.t.TempDir(), Env: env, Known: known}, &archive)
	if err != nil || revision.Unchanged {
		return "", revision, err
	}
	var files []string
	err = modulearchive.Walk(&archive, func(name string, header *tar.Header, content io.Reader) error {
		if header.Typeflag == tar.TypeReg && name != ".gitmodules" {
			files = append(files, name+"="+string(must(io.ReadAll(content))))
		}
		return nil
	})
	return strings.Join(files, " "), revision, err
}

// listed is the location of a module that the registry puts at source.
func (w *world) listed(source string) Location {
	w.PublishModuleAt("acme/net/aws", "1.0.0", source)
	module := tfaddr.MustParseModuleSource("registry.opentofu.org/acme/net/aws").Package
	return must(w.origin.ModuleLocation(w.t.Context(), must(w.origin.Discover(w.t.Context(), OpenTofuHost)), module, must(goversion.NewVersion("1.0.0"))))
}

func TestGitRefs(t *testing.T) {
	w := newWorld(t, Options{})
	git := testbed.NewGit(t, w.Registry)
	first := git.Commit("net", map[string]string{"v": "1"}, "v1", "both", "20240101")
	git.Commit("net", map[string]string{"v": "2"})
	git.Git("net", "branch", "feature/x")
	git.Git("net", "branch", "both")
	git.Commit("net", map[string]string{"v": "3"})
	for query, want := range map[string]string{
		"": "v=3 false", "ref=v1": "v=1 false", "ref=feature/x": "v=2 false", "ref=refs/tags/v1": "v=1 false",
		"ref=both": "v=1 false", "ref=both&depth=1": "v=2 false", "ref=20240101": "v=1 false",
		"ref=" + first: "v=1 true", "ref=" + first[:8]: "v=1 true",
		"ref=absent": "", "ref=--help": "", "depth=1&ref=" + first: "",
	} {
		files, revision, err := w.fetch(must(w.client.Location(strings.TrimSuffix("git::"+repoURL+"?"+query, "?"))), "")
		if got := fmt.Sprint(files, " ", revision.Pinned); want == "" && !errors.Is(err, ErrNotFound) || want != "" && got != want {
			t.Errorf("?%s gave %q, %v; want %q", query, got, err, want)
		}
	}
	git.Reset()
	if _, revision, err := w.fetch(must(w.client.Location("git::"+repoURL+"?ref=v1")), first); !revision.Unchanged || git.Clones() != 0 {
		t.Errorf("a known tag gave %+v, %v and %d clones", revision, err, git.Clones())
	}
}

func TestAGitFailureIsAnOutageAndShowsNoPassword(t *testing.T) {
	w := newWorld(t, Options{})
	w.SetFault(standin.Down)
	_, _, err := w.fetch(must(w.client.Location("git::https://me:s3cret@"+githost.Name+"/net.git?key=s3cret")), "")
	if wantError[*OutageError](t, err, githost.Name, "503"); strings.Contains(err.Error(), "s3cret") {
		t.Errorf("got %v", err)
	}
}

func TestAHostThatHangsIsAnOutageForACommitTooIfACopyIsKnown(t *testing.T) {
	w := newWorld(t, Options{StallTimeout: 50 * time.Millisecond})
	w.Handle(githost.Name, http.HandlerFunc(func(_ http.ResponseWriter, _ *http.Request) { <-t.Context().Done() }))
	_, _, err := w.fetch(must(w.client.Location("git::"+repoURL+"?ref="+strings.Repeat("a", 40))), "outdated")
	wantError[*OutageError](t, err, githost.Name)
}

func addSubmodule(git testbed.Git, repo, url, commit string) {
	git.Commit(repo, map[string]string{"v": "top"})
	git.Git(repo, "update-index", "--add", "--cacheinfo", "160000,"+commit+",sub")
	git.Commit(repo, map[string]string{".gitmodules": "[submodule \"sub\"]\npath = sub\nurl = " + url + "\n"})
}

func TestASubmoduleIsAtItsCommitWhateverItsNameAndWayOfUpdating(t *testing.T) {
	w := newWorld(t, Options{})
	git := testbed.NewGit(t, w.Registry)
	commit := git.Commit("net", map[string]string{"v": "1"})
	git.Commit("net", map[string]string{"v": "2"})
	git.Commit("top", map[string]string{"v": "top"})
	var declared strings.Builder
	for _, sub := range []struct{ name, path, update string }{
		{"a", "a", "checkout"}, {"a.update=b", "b", "checkout"}, {"c", "c", "merge"}, {"d", "d", "rebase"}, {"e", "e", "none"},
	} {
		git.Git("top", "update-index", "--add", "--cacheinfo", "160000,"+commit+","+sub.path)
		fmt.Fprintf(&declared, "[submodule %q]\npath = %s\nurl = %s\nupdate = %s\n", sub.name, sub.path, repoURL, sub.update)
	}
	git.Commit("top", map[string]string{".gitmodules": declared.String()})
	if files, _, err := w.fetch(must(w.client.Location("git::https://"+githost.Name+"/top.git")), ""); files != "a/v=1 b/v=1 c/v=1 d/v=1 v=top" {
		t.Errorf("got %q, %v", files, err)
	}
}

func TestGuardedGitFollowsRedirectsAndSubmodulesButNotInward(t *testing.T) {
	w := newWorld(t, Options{Guard: &Guard{}})
	git := testbed.NewGit(t, w.Registry)
	var reached atomic.Int32
	inside := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Add(1) }))
	defer inside.Close()
	for host, target := range map[string]string{"moved.example.test": "https://" + githost.Name, "inward.example.test": inside.URL} {
		w.on(host, "", func(out http.ResponseWriter, r *http.Request, _ http.Handler) {
			http.Redirect(out, r, target+r.URL.RequestURI(), http.StatusFound)
		})
	}
	commit := git.Commit("net", map[string]string{"v": "1"})
	addSubmodule(git, "good", repoURL, commit)
	addSubmodule(git, "inward", inside.URL+"/net.git", commit)
	addSubmodule(git, "local", "file://"+git.Dir("net"), commit)

	if files, _, err := w.fetch(w.listed("git::https://moved.example.test/good.git"), ""); files != "sub/v=1 v=top" {
		t.Errorf("got %q, %v", files, err)
	}
	for _, source := range []string{
		"git::https://" + inside.Listener.Addr().String() + "/net.git", "git::https://inward.example.test/net.git",
		"git::https://" + githost.Name + "/inward.git", inside.URL + "/a.zip", "https://inward.example.test/a.zip",
	} {
		_, _, err := w.fetch(w.listed(source), "")
		wantError[*GuardError](t, err)
	}
	if _, _, err := w.fetch(w.listed("git::https://"+githost.Name+"/local.git"), ""); err == nil || reached.Load() != 0 {
		t.Errorf("a local submodule gave %v, and the private address had %d requests", err, reached.Load())
	}
	for _, source := range []string{"file:///srv/a", "git::file:///srv/a", "git::ssh://example.test/a", "s3::https://example.test/a.zip", "gcs::https://example.test/a.zip"} {
		if w.listed(source).Fetchable() {
			t.Errorf("%s would be fetched for an origin", source)
		}
	}
}

func TestACommitPastTheLimitsIsNotCheckedOut(t *testing.T) {
	w := newWorld(t, Options{})
	git := testbed.NewGit(t, w.Registry)
	git.Commit("net", map[string]string{"v": "1"})
	// Each round puts ten copies of the tree in the index, and no file on the disk.
	for range 5 {
		tree := must(git.Host.Git("net", "write-tree"))
		git.Git("net", "read-tree", "--empty")
		for i := range 10 {
			git.Git("net", "read-tree", fmt.Sprintf("--prefix=%d/", i), tree)
		}
	}
	git.Git("net", "update-ref", "HEAD", must(git.Host.Git("net", "commit-tree", "-m", "large", must(git.Host.Git("net", "write-tree")))))
	addSubmodule(git, "above", repoURL, must(git.Host.Git("net", "rev-parse", "HEAD")))
	for _, url := range []string{repoURL, "https://" + githost.Name + "/above.git"} {
		if _, _, err := w.fetch(must(w.client.Location("git::"+url)), ""); !errors.Is(err, ErrTooLarge) {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

func TestWebLocations(t *testing.T) {
	w := newWorld(t, Options{})
	tarball := must(standin.Tarball(map[string]string{"top/v": "1"}))
	w.Handle("web.example.test", http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		switch r.URL.RequestURI() {
		case "/header?terraform-get=1":
			out.Header().Set("X-Terraform-Get", "https://web.example.test/a.tgz//top")
		case "/meta?terraform-get=1":
			_, _ = io.WriteString(out, `<head><meta name="terraform-get" content="https://web.example.test/header"/>`)
		case "/loop?terraform-get=1":
			out.Header().Set("X-Terraform-Get", "https://web.example.test/loop")
		case "/local?terraform-get=1":
			out.Header().Set("X-Terraform-Get", "file://"+os.TempDir()+"/absent")
		case "/a.tgz", "/get":
			out.Header().Set("ETag", `"1"`)
			_, _ = out.Write(tarball)
		case "/escape.tgz":
			_, _ = out.Write(must(standin.Tarball(map[string]string{"../v": "1"})))
		}
	}))
	for path, want := range map[string]string{
		"a.tgz": "top/v=1 false", "get?archive=tar.gz": "top/v=1 false", "header": "v=1 false", "meta": "v=1 false",
		fmt.Sprintf("a.tgz?checksum=sha256:%x", sha256.Sum256(tarball)): "top/v=1 true",
		"a.tgz?checksum=sha256:" + Digest{}.String():                    "its address asks for 0000",
		"loop": "pages lead to one another", "local": "does not fetch", "blank": "names no other address", "escape.tgz": "..",
	} {
		files, revision, err := w.fetch(must(w.client.Location("https://web.example.test/"+path)), "")
		if got := fmt.Sprint(files, " ", revision.Pinned); got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s gave %q, %v; want %q", path, got, err, want)
		}
	}
	for known, unchanged := range map[string]bool{`"1"`: true, `"0"`: false} {
		if _, revision, err := w.fetch(must(w.client.Location("https://web.example.test/a.tgz")), known); revision.Unchanged != unchanged || revision.ID != `"1"` {
			t.Errorf("knowing %s gave %+v, %v", known, revision, err)
		}
	}
}

func TestAModulesLocationGetsTheTokenOnlyIfTheRegistrySaysSo(t *testing.T) {
	for body, want := range map[string]string{
		`{"location":"/a.tgz"}`:                                  "",
		`{"location":"/a.tgz","use_registry_credentials":false}`: "",
		`{"location":"/a.tgz","use_registry_credentials":true}`:  "Bearer t",
	} {
		w := newWorld(t, Options{Token: tokens(map[svchost.Hostname]string{OpenTofuHost: "t"})})
		w.answer("/download", 200, body)
		w.answer("/a.tgz", 200, string(must(standin.Tarball(map[string]string{"v": "1"}))))
		files, _, err := w.fetch(w.listed(""), "")
		if last := w.Requests()[2]; files != "v=1" || last.Authorization != want {
			t.Errorf("%s gave %q, %v after %+v", body, files, err, last)
		}
	}
}

func FuzzLocation(f *testing.F) {
	for _, seed := range []string{"github.com/a/b//c?ref=d", "git::git@a:b//../c", "https://u:p@a/b.zip//*", "//", "a::", "git::%zz", "<meta name=terraform-get content=x>"} {
		f.Add(seed)
	}
	client := NewClient(Options{})
	f.Fuzz(func(t *testing.T, source string) {
		location, err := client.Location(source + metaSource([]byte(source)))
		if err != nil {
			return
		}
		if strings.HasPrefix(location.Subdir+"/", "../") || strings.HasPrefix(location.Subdir, "/") {
			t.Errorf("the sub-folder is %q", location.Subdir)
		}
		if location.ID() == (Digest{}) || location.String() == "" && location.Fetchable() {
			t.Error("the location has no name")
		}
	})
}

func TestInvisibleAModulesServiceNeedsNoFinalSlash(t *testing.T) {
	w := newWorld(t, Options{})
	w.PublishModuleAt("acme/net/aws", "1.0.0", "git::"+repoURL)
	services := must(w.origin.Discover(t.Context(), OpenTofuHost))
	services.URLs[ModulesService] = strings.TrimSuffix(services.URLs[ModulesService], "/")
	list, err := w.origin.ModuleVersions(t.Context(), services, tfaddr.MustParseModuleSource("registry.opentofu.org/acme/net/aws").Package)
	if err != nil || len(list.Versions()) != 1 {
		t.Errorf("got %v, %v", list.Versions(), err)
	}
}

func TestACompressedListOfChecksumsIsReadOnlyToTheLimit(t *testing.T) {
	archive := must(standin.Tarball(map[string]string{"v": "1"}))
	for _, padding := range []int{0, maxSums} {
		var sums bytes.Buffer
		packer := gzip.NewWriter(&sums)
		must(fmt.Fprintf(packer, "%s%x  a.tgz\n", strings.Repeat("\n", padding), sha256.Sum256(archive)))
		testbed.Must(t, packer.Close())
		w := newWorld(t, Options{})
		w.answer("/a.tgz", 200, string(archive))
		w.answer("/sums.gz", 200, sums.String())
		files, _, err := w.fetch(w.listed("https://files.example.test/a.tgz?checksum=file:https://files.example.test/sums.gz"), "")
		if (files == "v=1") != (padding == 0) {
			t.Errorf("after %d blank lines: %q, %v", padding, files, err)
		}
	}
}
