// Package modules_test runs real clients and real git against tfcache's module cache.
package modules_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/githost"
)

const (
	netRepo    = "git::https://" + githost.Name + "/net.git"
	petArchive = "https://releases.example.test/files/modules/acme/files/null/1.0.0.tar.gz"
)

// world is a bed with a git host, and modules on it and in the registry.
type world struct {
	*testbed.Bed
	t      *testing.T
	git    testbed.Git
	client string
	data   string // the units' data folder
	first  string // the commit of net's tag v1
}

func newWorld(t *testing.T, client testbed.Client) *world {
	bed := testbed.New(t)
	bed.Shell = bed.With("TFCACHE_TF_PATH=" + client.Path)
	w := &world{Bed: bed, t: t, git: testbed.NewGit(t, bed.Registry), client: client.Path, data: ".terraform"}
	w.first = w.git.Commit("net", map[string]string{
		"main.tf":                 output("v1") + call("subnet", "./modules/subnet"),
		"versions.tf":             "terraform {}\n",
		"modules/subnet/main.tf":  output("subnet"),
		"modules/subnet/terms.tf": "-> ../../versions.tf",
		"modules/alias":           "-> subnet",
		"hook.sh":                 "#!/bin/sh\n",
		".hidden/café.txt":        "hidden",
	}, "v1")
	w.git.Commit("app", map[string]string{"main.tf": call("net", netRepo+"?ref=v1") + call("files", "acme/files/null", "~> 1.0")}, "v1")
	for _, version := range []string{"1.0.0", "1.1.0", "1.2.0-rc1", "2.0.0"} {
		w.publish("acme/files/null", version)
	}
	w.Registry.PublishModuleAt("acme/net/null", "1.0.0", netRepo+"//modules?ref=v1")
	return w
}

func tofu(t *testing.T) testbed.Client { return testbed.Clients(t)[0] }

func (w *world) publish(address, version string) {
	testbed.Must(w.t, w.Registry.PublishModule(address, version, map[string]string{"main.tf": output(version), "top/sub/main.tf": output("sub")}))
}

func output(value string) string { return fmt.Sprintf("output \"is\" { value = %q }\n", value) }

func call(name, source string, version ...string) string {
	block := fmt.Sprintf("module %q {\n  source = %q\n", name, source)
	for _, constraint := range version {
		block += fmt.Sprintf("  version = %q\n", constraint)
	}
	return block + "}\n"
}

// unit writes a root module.
func (w *world) unit(dir, text string) testbed.Shell {
	w.Write(dir+"/main.tf", testbed.LocalBackend+text)
	return w.In(dir)
}

// askGit is what a module's script could learn from its repository.
//
// Git trusts a file's time unless the index was written in the same moment. A copy of
// the index that is older than every file makes it compare the contents, on every run.
const askGit = `git log -1 --format='%H %D'; git describe --tags --always; git rev-list --count HEAD
index=$(mktemp); cp "$(git rev-parse --git-path index)" "$index"; touch -t 198001010000 "$index"
GIT_INDEX_FILE=$index git status --short --branch; rm "$index"
git config --get-regexp '^(remote|branch|submodule)\.'; true`

// installed describes a modules folder: each entry's mode and content, and what
// git says of each clone. It puts the manifest in order, which some clients do not.
func (w *world) installed(dir string) map[string]string {
	t := w.t
	t.Helper()
	found := map[string]string{}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(path, dir)
		if err != nil || name == "" {
			return nil
		}
		info, err := entry.Info()
		switch {
		case err != nil:
			return err
		case entry.Name() == ".git" && entry.IsDir():
			found[name] = w.In(filepath.Dir(path)).OK("sh", "-c", askGit).Output()
			return filepath.SkipDir
		case entry.Name() == ".hg":
			found[name] = w.In(filepath.Dir(path)).OK("hg", "identify", "--template={id} {branch} {tags} {peerurls}").Output()
			return filepath.SkipDir
		case entry.IsDir():
			found[name] = info.Mode().String()
		case entry.Type() == fs.ModeSymlink:
			found[name], err = os.Readlink(path)
		default:
			var raw []byte
			if raw, err = os.ReadFile(path); entry.Name() == "modules.json" {
				raw = sortedManifest(t, raw)
			}
			found[name] = fmt.Sprintf("%s %s", info.Mode(), raw)
		}
		return err
	})
	testbed.Must(t, err)
	return found
}

func sortedManifest(t *testing.T, raw []byte) []byte {
	var manifest struct{ Modules []json.RawMessage }
	testbed.Must(t, json.Unmarshal(raw, &manifest))
	slices.SortFunc(manifest.Modules, slices.Compare)
	raw, err := json.MarshalIndent(manifest, "", " ")
	testbed.Must(t, err)
	return raw
}

// twins writes the same file into the units "plain" and "cached".
func (w *world) twins(name, text string) {
	w.Write("plain/"+name, text)
	w.Write("cached/"+name, text)
}

// compare runs the client in "plain" and tfcache in "cached", and demands the
// same outcome. It returns what tfcache printed.
func (w *world) compare(args ...string) testbed.Result {
	w.t.Helper()
	plain := w.In("plain").Run(w.client, args...)
	w.git.Reset()
	w.Registry.Reset()
	cached := w.In("cached").Run("tfcache", append([]string{"run", "--log-level=debug", "--"}, args...)...)
	if plain.Exit != cached.Exit {
		w.t.Fatalf("plain: %s\ncached: %s", plain, cached)
	}
	if plain.Exit != 0 {
		return cached
	}
	if diff := cmp.Diff(w.comparable("plain"), w.comparable("cached")); diff != "" {
		w.t.Fatalf("%v: -plain +cached:\n%s\n%s", args, diff, cached)
	}
	return cached
}

// comparable is what a unit has installed. Of several calls to one package, only
// the first gets its hidden files. Terraform takes the calls in a random order,
// so for it, such a file counts in whichever module it is.
func (w *world) comparable(unit string) map[string]string {
	files := w.installed(w.Path(unit + "/" + w.data + "/modules"))
	if filepath.Base(w.client) != "terraform" {
		return files
	}
	merged := map[string]string{}
	for name, content := range files {
		if at := strings.Index(name, "/."); at > 0 {
			name = "any module: " + name[at:] + " " + content
		}
		merged[name] = content
	}
	return merged
}

func (w *world) wantClones(clones int) {
	w.t.Helper()
	if got := w.git.Clones(); got != clones {
		w.t.Errorf("%d clones; want %d", got, clones)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}
