package upkeep

import (
	"encoding/json"
	"io"
	"io/fs"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

// twoRegistries has the usual registry, and a staging one with hashicorp/null
// 99.0.0 and other files for the module acme/net/null 1.0.0.
type twoRegistries struct {
	*testbed.Bed
	t       *testing.T
	staging *standin.Registry
	block   string        // the CLI config that redirects to staging
	staged  testbed.Shell // a user who has it
	units   int
}

func newTwoRegistries(t *testing.T) *twoRegistries {
	w := &twoRegistries{Bed: testbed.New(t), t: t}
	var err error
	w.staging, err = standin.Start(testbed.TempDir(t))
	testbed.Must(t, err)
	t.Cleanup(w.staging.Close)
	testbed.Must(t, w.staging.Publish(standin.Provider{Address: "hashicorp/null", Version: "99.0.0"}))
	testbed.Must(t, w.staging.PublishModule("acme/net/null", "1.0.0", map[string]string{"main.tf": "# staging"}))
	testbed.Must(t, w.Registry.PublishModule("acme/net/null", "1.0.0", map[string]string{"main.tf": "# origin"}))
	// Both stand-ins name the same host for their files, so staging's get a host of their own.
	w.Registry.Handle("staging.example.test", stagingProxy(w.staging, "staging.example.test"))
	w.Registry.Handle("files.example.test", stagingProxy(w.staging, standin.CDNHost))
	w.block = w.Write("staging.tfrc", `host "registry.opentofu.org" {
  services = {
    "providers.v1" = "https://staging.example.test/v1/providers/"
    "modules.v1"   = "https://staging.example.test/v1/modules/"
  }
}`)
	w.staged = w.With("TF_CLI_CONFIG_FILE=" + w.block)
	return w
}

func stagingProxy(staging *standin.Registry, host string) *httputil.ReverseProxy {
	const theirs, ours = standin.ReleasesHost + "/files", "files.example.test"
	return &httputil.ReverseProxy{
		Transport: staging.Transport(),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.Host = "https", host, host
			r.Out.Header.Del("Accept-Encoding")
		},
		ModifyResponse: func(reply *http.Response) error {
			if host == standin.CDNHost {
				return nil
			}
			body, err := io.ReadAll(reply.Body)
			reply.Body = io.NopCloser(strings.NewReader(strings.ReplaceAll(string(body), theirs, ours)))
			reply.Header.Del("Content-Length")
			reply.Header.Set("X-Terraform-Get", strings.ReplaceAll(reply.Header.Get("X-Terraform-Get"), theirs, ours))
			return err
		},
	}
}

var versionAt = map[string]string{"origin": "3.3.0", "staging": "99.0.0"}

// newUnit has no lock file, so it takes the newest version on offer.
func (w *twoRegistries) newUnit(user testbed.Shell) testbed.Shell {
	w.units++
	dir := user.In("u" + strconv.Itoa(w.units))
	dir.Write("main.tf", unit("hashicorp/null")+"module \"net\" {\n  source = \"acme/net/null\"\n}\n")
	return dir
}

// gets checks which registry a new unit's provider and module come from.
func (w *twoRegistries) gets(registry string, user testbed.Shell, flags ...string) testbed.Result {
	w.t.Helper()
	dir := w.newUnit(user)
	result := dir.OK("tfcache", append(append([]string{"run"}, flags...), "--", "init")...)
	lock, module := dir.Read(".terraform.lock.hcl"), dir.Read(".terraform/modules/net/main.tf")
	if !strings.Contains(lock, strconv.Quote(versionAt[registry])) || module != "# "+registry {
		w.t.Fatalf("want all from %s; got the module %q and\n%s", registry, module, lock)
	}
	return result
}

func (w *twoRegistries) getsNothing(user testbed.Shell) {
	w.t.Helper()
	says(w.t, w.newUnit(user).Run("tfcache", "run", "--offline", "--", "init"), 1, "not in the cache")
}

func TestInvisibleARedirectedHostsPackagesAreOnlyForThoseWhoRedirectIt(t *testing.T) {
	t.Parallel()
	w := newTwoRegistries(t)
	w.gets("staging", w.staged)
	w.getsNothing(w.Shell)
	w.gets("origin", w.Shell)
	w.gets("staging", w.staged)
	w.gets("origin", w.Shell, "--offline")
	w.gets("staging", w.staged, "--offline")
	says(t, w.OK("tfcache", "ls"), 0, "hashicorp/null (redirected)", "acme/net/null (redirected)")

	rot(t, find(t, w.CacheDir, "providers/host-", ".zip"))
	says(t, w.staged.OK("tfcache", "verify", "--repair"), 0, "1 of 1 fault repaired")

	other := elsewhere(t, w.Shell)
	w.gets("origin", other)
	w.getsNothing(other.With("TF_CLI_CONFIG_FILE=" + w.block))
}

func TestInvisibleUnitsOfOneRunKeepTheirOwnRedirects(t *testing.T) {
	t.Parallel()
	w := newTwoRegistries(t)
	plain, staged := w.newUnit(w.Shell), w.newUnit(w.Shell)
	plain.Write("cli.tfrc", "")
	staged.Write("cli.tfrc", w.Read("staging.tfrc"))
	w.Write("tfcache.hcl", "unit \"*\" {\n  env = { TF_CLI_CONFIG_FILE = \"cli.tfrc\" }\n}\n")
	w.OK("tfcache", "lock", "--platform", standin.ThisPlatform)
	w.OK("tfcache", "run", "--", "init")
	for registry, dir := range map[string]testbed.Shell{"origin": plain, "staging": staged} {
		if dir.Read(".terraform/modules/net/main.tf") != "# "+registry || !strings.Contains(dir.Read(".terraform.lock.hcl"), versionAt[registry]) {
			t.Errorf("the unit that uses %s got something else", registry)
		}
	}
}

func TestInvisibleABucketKeepsRedirectsApart(t *testing.T) {
	t.Parallel()
	w := newTwoRegistries(t)
	bucket := minio.Start(t).Bucket(t)
	env := append(bucket.Env(), "TFCACHE_STORAGE="+bucket.URL, "TFCACHE_S3_ENDPOINT="+bucket.Endpoint)
	w.gets("staging", w.staged.With(env...))
	w.gets("origin", elsewhere(t, w.With(env...)))
	w.gets("staging", elsewhere(t, w.staged.With(env...)), "--offline")

	w.With(env...).OK("tfcache", "prune", "hashicorp/null", "acme/net/null")
	holds(t, elsewhere(t, w.With(env...)))
}

func TestInvisibleAServerDoesNotHideOrSpreadARedirect(t *testing.T) {
	t.Parallel()
	w := newTwoRegistries(t)
	plain := w.Serve().URL
	w.gets("staging", w.staged, "--server", plain)
	w.gets("origin", w.Shell, "--server", plain)
	says(t, w.gets("origin", w.staged, "--server", plain, "--server-only"), 0, "in place of the registry that your host block names")

	redirecting := w.Serve("--origin-config", w.block).URL
	runner := elsewhere(t, w.Shell)
	w.gets("staging", runner, "--server", redirecting, "--server-only")
	w.gets("origin", runner)
	w.gets("staging", runner, "--server", redirecting, "--offline")
}

func TestTheHostBlocksThatConfigWritesShareTheOriginsProviders(t *testing.T) {
	t.Parallel()
	w := newTwoRegistries(t)
	w.gets("origin", w.Shell)
	server := w.Serve().URL
	_, blocks, _ := strings.Cut(w.OK("tfcache", "config", "--server", server, "--modules").Stdout, "\nhost ")
	user := w.With("TF_CLI_CONFIG_FILE=" + w.Write("server.tfrc", "host "+blocks))
	w.gets("origin", user, "--server", server, "--offline")
	w.gets("origin", user)
	w.gets("origin", user, "--offline")
	if downloads := w.Registry.Downloads("hashicorp/null", "3.3.0"); downloads != 1 {
		t.Errorf("the provider was downloaded %v times", downloads)
	}
}

func TestWorksOfflineFromABundleOfARedirectedHost(t *testing.T) {
	t.Parallel()
	w := newTwoRegistries(t)
	staged, all := w.Path("staged.tar"), w.Path("all.tar")
	w.newUnit(w.staged).OK("tfcache", "export", staged)
	w.gets("origin", w.Shell)
	w.OK("tfcache", "export", "--all", all)
	says(t, w.OK("tfcache", "export", "--all", "--format", "mirror", w.Path("mirror")), 0, "Skipped registry.opentofu.org/hashicorp/null 99.0.0")

	inside := elsewhere(t, w.Shell)
	inside.OK("tfcache", "import", all)
	w.gets("origin", inside, "--offline")
	w.gets("staging", inside.With("TF_CLI_CONFIG_FILE="+w.block), "--offline")

	inside = elsewhere(t, w.Shell)
	inside.OK("tfcache", "import", staged)
	says(t, w.gets("staging", inside, "--offline"), 0, "a host block which your CLI config lacks")
	w.gets("origin", inside)
}

// asTheReleaseStoredIt moves what was redirected to where the origin's is, and
// takes the via out of its records.
func asTheReleaseStoredIt(t *testing.T, cacheDir string) {
	move := func(pattern, to string) {
		from, _ := filepath.Glob(filepath.Join(cacheDir, "v1", pattern))
		to = filepath.Join(cacheDir, "v1", to)
		testbed.Must(t, os.MkdirAll(filepath.Dir(to), 0o700))
		testbed.Must(t, os.Rename(from[0], to))
		testbed.Must(t, filepath.WalkDir(to, func(path string, _ fs.DirEntry, err error) error {
			var record map[string]json.RawMessage
			if raw, _ := os.ReadFile(path); err != nil || json.Unmarshal(raw, &record) != nil {
				return err
			}
			delete(record, "via")
			raw, _ := json.Marshal(record)
			return os.WriteFile(path, raw, 0o600)
		}))
	}
	move("providers/host-*", "providers/origin")
	move("modules/redirected/*/acme/net/null/host-*", "modules/registry/registry.opentofu.org/acme/net/null")
}

func TestWorksOfflineFromAWrongEntryOfTheReleaseUntilItIsPruned(t *testing.T) {
	t.Parallel()
	w := newTwoRegistries(t)
	w.gets("staging", w.staged)
	asTheReleaseStoredIt(t, w.CacheDir)
	w.gets("staging", w.staged, "--offline")
	w.staging.SetFault(standin.Down)
	w.gets("staging", w.staged)
	w.gets("staging", w.Shell)

	says(t, w.OK("tfcache", "prune", "hashicorp/null@99.0.0", "acme/net/null@1.0.0"), 0, "Removed 1 package and 1 module", "linked by units")
	w.gets("origin", w.Shell)
}
