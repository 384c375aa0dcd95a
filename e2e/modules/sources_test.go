package modules_test

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	miniogo "github.com/minio/minio-go/v7"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/fakegcs"
	"github.com/tfcache/tfcache/internal/testbed/minio"
	"github.com/tfcache/tfcache/internal/testbed/relay"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

// eachNewestClient runs test as a parallel subtest for the newest OpenTofu and Terraform.
func eachNewestClient(t *testing.T, test func(*testing.T, testbed.Client)) {
	for _, tool := range []tools.Tool{tools.OpenTofu, tools.Terraform} {
		client := testbed.PinnedClient(t, tool)
		t.Run(client.Name, func(t *testing.T) {
			t.Parallel()
			test(t, client)
		})
	}
}

// computed is a call whose source is a template.
func computed(name, source string) string {
	return fmt.Sprintf("module %q {\n  source = \"%s\"\n}\n", name, source)
}

func zipped(t *testing.T, value string) []byte {
	var archive bytes.Buffer
	writer := zip.NewWriter(&archive)
	for _, name := range []string{"main.tf", "sub/main.tf"} {
		file, err := writer.Create(name)
		testbed.Must(t, err)
		_, err = file.Write([]byte(output(value)))
		testbed.Must(t, err)
	}
	testbed.Must(t, writer.Close())
	return archive.Bytes()
}

// origin is a source that is no git host and no registry.
type origin struct {
	// calls has one that is named m, whose module has the output "first".
	calls string
	// change makes that "second".
	change func()
	// downloads counts the requests for content.
	downloads *atomic.Int32
	// holdsOld is set if the first content can still be had after the change.
	holdsOld bool
}

// countRequests counts those that isDownload chooses.
func countRequests(r *relay.Relay, isDownload func(*http.Request) bool) *atomic.Int32 {
	count := new(atomic.Int32)
	r.Use(func(reply http.ResponseWriter, request *http.Request, next http.Handler) {
		if isDownload(request) {
			count.Add(1)
		}
		next.ServeHTTP(reply, request)
	})
	return count
}

// compareCached is compare, and demands that the client fetches no module itself.
func (w *world) compareCached(args ...string) {
	w.t.Helper()
	if cached := w.compare(args...); cached.Exit != 0 || strings.Contains(cached.Output(), "Downloading") {
		w.t.Fatalf("the client fetched a module: %s", cached)
	}
}

// tryOrigin checks that a source is installed as by the client, fetched once, bundled, followed and locked.
func (w *world) tryOrigin(o origin) {
	t := w.t
	w.twins("main.tf", testbed.LocalBackend+o.calls)
	w.compareCached("init")

	o.downloads.Store(0)
	unit := w.unit("u", o.calls)
	unit.OK("tfcache", "export", "../bundle.tar")
	unit.OK("tfcache", "lock", "--modules")
	inside := w.unit("inside", o.calls).With("TFCACHE_CACHE_DIR=" + w.Path("far"))
	inside.OK("tfcache", "import", "../bundle.tar")
	inside.OK("tfcache", "run", "--offline", "--", "init")
	if wantText(t, inside.Read(".terraform/modules/m/main.tf"), "first"); o.downloads.Load() != 0 {
		t.Errorf("%d more downloads", o.downloads.Load())
	}

	o.change()
	_, main := w.fresh(o.calls)
	wantText(t, main, "second")
	locked := w.checkout("locked")
	if !o.holdsOld {
		wantFailure(t, locked.Run("tfcache", "run", "--", "init"), "not what "+moduleLock+" holds")
		return
	}
	locked.OK("tfcache", "run", "--", "init")
	wantText(t, locked.Read(".terraform/modules/m/main.tf"), "first")
}

func TestSourcesInS3(t *testing.T) {
	t.Parallel()
	w, server := newWorld(t, tofu(t)), minio.Start(t)
	bucket := server.Bucket(t)
	put := func(name string, content []byte) {
		_, err := server.Client.PutObject(t.Context(), bucket.Name, name, bytes.NewReader(content), int64(len(content)), miniogo.PutObjectOptions{})
		testbed.Must(t, err)
	}
	put("net.zip", zipped(t, "first"))
	put("folder/main.tf", []byte(output("folder")))
	put("folder/deep/note.txt", []byte("note"))
	w.Registry.Handle("s3.example.test", bucket.Relay)
	address := "s3::https://s3.example.test/" + bucket.Name
	put("listed.zip", zipped(t, "listed"))
	w.Registry.PublishModuleAt("acme/stored/null", "1.0.0", address+"/listed.zip//sub")
	w.Shell = w.With(bucket.Env()...)
	w.tryOrigin(origin{
		calls:  call("m", address+"/net.zip") + call("sub", address+"/net.zip//sub") + call("folder", address+"/folder") + call("listed", "acme/stored/null"),
		change: func() { put("net.zip", zipped(t, "second")) },
		downloads: countRequests(bucket.Relay, func(r *http.Request) bool {
			return r.Method == http.MethodGet && !r.URL.Query().Has("list-type")
		}),
	})

	// Each unit shows its own key, whatever tfcache was started with and whatever is cached.
	estate := w.In("estate").With("AWS_SECRET_ACCESS_KEY=wrong", "TFCACHE_TF_PATH=terraform")
	w.unit("estate/allowed", call("m", address+"/net.zip"))
	w.unit("estate/barred", call("m", address+"/net.zip"))
	estate.Write("tfcache.hcl", fmt.Sprintf("unit \"allowed\" {\n  env = { AWS_SECRET_ACCESS_KEY = %q }\n}\n", minio.SecretKey))
	done := estate.Run("tfcache", "run", "--log-level=debug", "--", "init")
	if !estate.Exists("allowed/.terraform/modules/m/main.tf") || estate.Exists("barred/.terraform/modules/m/main.tf") ||
		strings.Count(done.Output(), "Downloading") != 1 || strings.Contains(done.Output(), minio.SecretKey) {
		t.Error(done)
	}

	// A server passes such a location on, although it has keys that would open it.
	bucket.Use(func(reply http.ResponseWriter, r *http.Request, _ http.Handler) {
		t.Errorf("the server asked for %s", r.URL)
		reply.WriteHeader(http.StatusForbidden)
	})
	done = w.OK("curl", "--silent", "--include", "--noproxy", "*", "--cacert", w.Registry.CAFile(), w.Serve().URL+"/v1/modules/registry.opentofu.org/acme/stored/null/1.0.0/download")
	wantText(t, done.Stdout, address+"/listed.zip")

	bucket.SetDown(true)
	w.Shell = w.With("AWS_MAX_ATTEMPTS=1")
	printed, main := w.fresh(call("m", address+"/net.zip"))
	wantText(t, printed+main, "last known", "second")
}

func TestSourcesInGCS(t *testing.T) {
	t.Parallel()
	w, bucket := newWorld(t, testbed.PinnedClient(t, tools.Terraform)), fakegcs.Start(t).Bucket(t)
	bucket.Put(t, "net.zip", zipped(t, "first"))
	bucket.Put(t, "folder/main.tf", []byte(output("folder")))
	address := "www.googleapis.com/storage/v1/" + bucket.Name
	// Google's libraries would otherwise ask the network whether this machine is one of theirs.
	w.Shell = w.With(bucket.Env()...).With("GCE_METADATA_HOST=" + strings.TrimPrefix(bucket.Endpoint, "http://"))
	w.tryOrigin(origin{
		calls:     call("m", "gcs::https://"+address+"/net.zip") + call("folder", address+"/folder"),
		change:    func() { bucket.Put(t, "net.zip", zipped(t, "second")) },
		downloads: countRequests(bucket.Relay, func(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/"+bucket.Name+"/") }),
	})
}

func TestSourcesInMercurial(t *testing.T) {
	t.Parallel()
	w := newWorld(t, tofu(t))
	if _, err := exec.LookPath("hg"); err != nil {
		testbed.Missing(t, err)
	}
	w.OK("hg", "init", "repo")
	commit := func(value string) {
		w.Write("repo/main.tf", output(value))
		w.In("repo").OK("hg", "commit", "--addremove", "--user=test", "--message="+value)
	}
	testbed.WriteProgram(t, w.Path("repo/hook.sh"), "#!/bin/sh\n")
	commit("first")
	front := relay.Start(t, testbed.StartListener(t, func(at *url.URL) *exec.Cmd {
		return w.In("repo").Command("hg", "serve", "--address", at.Hostname(), "--port", at.Port())
	}))
	w.tryOrigin(origin{
		calls: call("m", "hg::"+front.Endpoint+"/"), change: func() { commit("second") }, holdsOld: true,
		downloads: countRequests(front, func(r *http.Request) bool { return r.URL.Query().Get("cmd") == "getbundle" }),
	})
}

// ociRegistry serves the repository acme/net to one login.
type ociRegistry struct {
	content   sync.Map // the bytes at each path
	downloads atomic.Int32
}

func digestOf(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

const ociManifestType = "application/vnd.oci.image.manifest.v1+json"

// push gives a tag to a module, and returns its manifest's digest.
func (o *ociRegistry) push(tag string, archive []byte) string {
	manifest := fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":%q,"artifactType":"application/vnd.opentofu.modulepkg",
"config":{"mediaType":"application/vnd.oci.empty.v1+json","digest":%q,"size":2},"layers":[{"mediaType":"archive/zip","digest":%q,"size":%d}]}`,
		ociManifestType, digestOf([]byte("{}")), digestOf(archive), len(archive))
	o.content.Store("/v2/acme/net/blobs/"+digestOf(archive), archive)
	o.content.Store("/v2/acme/net/manifests/"+digestOf(manifest), manifest)
	o.content.Store("/v2/acme/net/manifests/"+tag, manifest)
	return digestOf(manifest)
}

func (o *ociRegistry) ServeHTTP(reply http.ResponseWriter, r *http.Request) {
	if user, password, _ := r.BasicAuth(); user != "me" || password != "s3cret" {
		reply.Header().Set("WWW-Authenticate", `Basic realm="modules"`)
		reply.WriteHeader(http.StatusUnauthorized)
		return
	}
	stored, found := o.content.Load(r.URL.Path)
	if !found {
		if r.URL.Path != "/v2/" {
			http.NotFound(reply, r)
		}
		return
	}
	if strings.Contains(r.URL.Path, "/blobs/") {
		o.downloads.Add(1)
	}
	content := stored.([]byte)
	reply.Header().Set("Content-Type", ociManifestType)
	reply.Header().Set("Content-Length", fmt.Sprint(len(content)))
	reply.Header().Set("Docker-Content-Digest", digestOf(content))
	_, _ = reply.Write(content) // a client may hang up
}

func TestSourcesInAnOCIRegistry(t *testing.T) {
	t.Parallel()
	const address = "oci://oci.example.test/acme/net"
	w, registry := newWorld(t, tofu(t)), new(ociRegistry)
	w.Registry.Handle("oci.example.test", registry)
	registry.push("latest", zipped(t, "latest"))
	digest := registry.push("v1", zipped(t, "first"))
	config := w.Write(w.Home+"/.tofurc", "oci_credentials \"oci.example.test/acme\" {\n  username = \"me\"\n  password = \"s3cret\"\n}\n")
	w.tryOrigin(origin{
		calls:  call("m", address+"?tag=v1") + call("latest", address+"//sub") + call("pinned", address+"?digest="+digest),
		change: func() { registry.push("v1", zipped(t, "second")) }, downloads: &registry.downloads, holdsOld: true,
	})

	testbed.Must(t, os.Remove(config))
	wantFailure(t, w.unit("anonymous", call("m", address+"?tag=v1")).Run("tfcache", "run", "--", "init"), "Failed to download module")
	w.Write(w.Home+"/.docker/config.json", `{"auths": {"oci.example.test": {"auth": "bWU6czNjcmV0"}}}`)
	if printed, _ := w.fresh(call("m", address+"?tag=v1")); strings.Contains(printed, "Downloading") {
		t.Errorf("Docker's login was not used: %s", printed)
	}
	// A client that knows no such source fails as it would alone.
	wantFailure(t, w.In("anonymous").Run("tfcache", "run", "--tf-path=terraform", "--", "init"), "oci")
}

func TestSourcesThatUseVariables(t *testing.T) {
	eachNewestClient(t, func(t *testing.T, client testbed.Client) {
		w := newWorld(t, client)
		constant := ""
		if !client.OpenTofu {
			constant = "  const = true\n"
		}
		variable := func(name string) string { return "variable \"" + name + "\" {\n  type = string\n" + constant + "}\n" }
		w.git.Commit("outer", map[string]string{"main.tf": variable("ref") + computed("inner", netRepo+"?ref=${var.ref}")}, "v1")
		calls := variable("at") + "locals { host = \"git::https://git.example.test\" }\n" +
			"module \"outer\" {\n  source = \"${local.host}/outer.git?ref=${var.at}\"\n  ref = var.at\n}\n"
		w.twins("main.tf", testbed.LocalBackend+calls)
		w.compareCached("init", "-var=at=v1")

		w.In("cached").With("TF_VAR_at=v1").OK("tfcache", "export", "../bundle.tar")
		w.Registry.SetFault(standin.Down)
		inside := w.unit("inside", calls).With("TFCACHE_CACHE_DIR=" + w.Path("far"))
		inside.Write("terraform.tfvars", `at = "v1"`)
		inside.OK("tfcache", "import", "../bundle.tar")
		inside.OK("tfcache", "run", "--offline", "--", "plan")
		wantText(t, inside.Read(".terraform/modules/outer.inner/main.tf"), `"v1"`)
	})
}
