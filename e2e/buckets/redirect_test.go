package buckets

import (
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	goversion "github.com/hashicorp/go-version"
	"github.com/hashicorp/hc-install/product"
	"github.com/hashicorp/hc-install/releases"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/clouds"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

const (
	host    = "tf.example.test"
	address = "https://" + host
	// archives is how many a unit needs: a provider and a module, each cached and published.
	archives = 4
)

var signature = regexp.MustCompile(`(?i)signature=|[?&]sig=`)

// fleet has a balancer at address, in front of the replica that was started last.
type fleet struct {
	*testbed.Bed
	t       *testing.T
	bucket  *clouds.Bucket
	replica atomic.Pointer[testbed.Server]
	units   int
	// fromBucket counts the downloads by signed URL that are not a replica's own checks.
	fromBucket atomic.Int32
	// blocked makes those fail, as a firewall would.
	blocked atomic.Bool
}

func newFleet(t *testing.T, bucket *clouds.Bucket) *fleet {
	f := &fleet{Bed: testbed.New(t), t: t, bucket: bucket}
	f.Shell = f.With("TF_TOKEN_tf_example_test=secret", "TF_TOKEN_registry_opentofu_org=secret")
	f.Write("tokens", "secret publish:corp read:corp\nother\n")
	transport := f.Registry.Transport()
	f.Registry.Handle(host, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		target, _ := url.Parse(f.replica.Load().URL)
		// With no X-Forwarded-For, a replica takes its callers to be able to reach a bucket on loopback.
		(&httputil.ReverseProxy{Transport: transport, Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			r.Out.Host = host
		}}).ServeHTTP(w, r)
	}))
	f.watchBucket()
	f.Write("cli.tfrc", f.OK("tfcache", "config", "--modules", "--server", address).Stdout)
	testbed.Must(t, f.Registry.PublishModule("acme/plain/null", "1.0.0", map[string]string{"main.tf": "# cached\n"}))

	testbed.Must(t, f.Registry.PublishClient(testbed.FakeClient("terraform", "1.5.7")))

	f.start()
	f.installTerraform()
	f.Write("network/main.tf", "# published\n")
	f.OK("tfcache", "publish", "module", "corp/network/aws", "1.0.0", "network", "--server", address)
	f.OK("tfcache", append(f.WriteDist("dist", standin.Provider{Address: "corp/db", Version: "1.0.0"}), "--server", address)...)
	f.install(f.Shell, "tofu", "init")
	f.stop() // which waits for the uploads
	return f
}

func (f *fleet) watchBucket() {
	f.bucket.Use(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if signature.MatchString("?"+r.URL.RawQuery) && r.UserAgent() != "tfcache-check" {
			if f.blocked.Load() {
				w.WriteHeader(http.StatusForbidden)
				return
			}
			f.fromBucket.Add(1)
		}
		next.ServeHTTP(w, r)
	})
}

func (f *fleet) start(flags ...string) {
	f.replica.Store(f.WithNoClient().With(f.bucket.Env...).Serve(append([]string{"--no-tls", "--token-file", "tokens", "--storage", f.bucket.URL, "--redirect"}, flags...)...))
}

func (f *fleet) stop() {
	f.t.Helper()
	if log := f.replica.Load().Stop().Output(); signature.MatchString(log) {
		f.t.Errorf("a signed URL is in the log:\n%s", log)
	}
}

// install runs a program in a new unit, and returns how many archives it got from the bucket.
func (f *fleet) install(shell testbed.Shell, program string, args ...string) (fromBucket int32, output string) {
	f.t.Helper()
	f.units++
	dir := fmt.Sprint("unit", f.units)
	f.Write(dir+"/main.tf", testbed.LocalBackend+testbed.Requires("registry.opentofu.org/acme/gadget 1.0.0", host+"/corp/db 1.0.0")+
		"module \"cached\" { source = \"registry.opentofu.org/acme/plain/null\" }\n"+
		"module \"published\" { source = \""+host+"/corp/network/aws\" }\n")
	unit := shell.In(dir).With("TFCACHE_CACHE_DIR=" + f.Path(dir+"-cache"))
	if program != "tfcache" {
		unit = unit.With("TF_CLI_CONFIG_FILE=" + f.Path("cli.tfrc"))
	}
	f.fromBucket.Store(0)
	output = unit.OK(program, args...).Output()
	has(f.t, unit.Read(".terraform/modules/cached/main.tf")+unit.Read(".terraform/modules/published/main.tf"), "# cached", "# published")
	if signature.MatchString(output) {
		f.t.Errorf("a signed URL is in the output:\n%s", output)
	}
	return f.fromBucket.Load(), output
}

func (f *fleet) wantFromBucket(want int32, shell testbed.Shell, program string, args ...string) string {
	f.t.Helper()
	got, output := f.install(shell, program, args...)
	if got != want {
		f.t.Errorf("%s got %d archives from the bucket; want %d", program, got, want)
	}
	return output
}

// installTerraform uses HashiCorp's installer, as Atlantis does. That takes only a zip file's own content type.
func (f *fleet) installTerraform() (fromBucket int32) {
	f.t.Helper()
	f.fromBucket.Store(0)
	_, err := (&releases.ExactVersion{
		Product: product.Terraform, Version: goversion.Must(goversion.NewVersion("1.5.7")), InstallDir: f.t.TempDir(), ArmoredPublicKey: f.Registry.ClientKey(),
		ApiBaseURL: "https://anybody:secret@" + host + "/v1/clients", HTTPClient: &http.Client{Transport: f.Registry.Transport()},
	}).Install(f.t.Context())
	testbed.Must(f.t, err)
	return f.fromBucket.Load()
}

var runInit = []string{"run", "--server", address, "--server-only", "--", "init"}

func redirects(f *fleet) {
	f.start("--offline")
	defer f.stop()
	for _, client := range testbed.Clients(f.t) {
		f.wantFromBucket(archives, f.Shell, client.Path, "init")
	}
	f.wantFromBucket(archives, f.Shell, "tfcache", runInit...)
	if f.installTerraform() != 1 {
		f.t.Error("a client's archive did not come from the bucket")
	}
	f.bucket.SetDown(true)
	f.wantFromBucket(0, f.Shell, "tofu", "init")
	f.watchBucket()
}

func fallbacks(f *fleet) {
	f.start()
	f.Write("wrapped/main.tf", testbed.Requires("acme/gadget 1.0.0"))
	f.Write("wrapped/terragrunt.hcl", "")
	f.fromBucket.Store(0)
	f.In("wrapped").With("TF_CLI_CONFIG_FILE="+f.Path("cli.tfrc"), "TG_NON_INTERACTIVE=true").OK("terragrunt", "run", "--provider-cache", "--", "init")
	if f.fromBucket.Load() == 0 {
		f.t.Error("Terragrunt's own cache did not follow")
	}

	f.blocked.Store(true)
	has(f.t, f.wantFromBucket(0, f.Shell, "tfcache", runInit...), "downloading from the server instead")
	for _, program := range []string{"tofu", "terraform"} {
		f.wantFromBucket(0, f.With("TF_APPEND_USER_AGENT=no-redirect"), program, "init")
	}
	// A tier's guard keeps it from a bucket on a private network.
	tier := f.Serve("--upstream", address, "--token-file", "tokens")
	if got := f.status(tier.URL+"/v1/files/modules/registry.opentofu.org/acme/plain/null/1.0.0/module.tar.gz", "secret"); got != http.StatusOK {
		f.t.Errorf("the tier answered %d", got)
	}
	if log := tier.Stop().Output(); !strings.Contains(log, "downloading from the server instead") || signature.MatchString(log) {
		f.t.Errorf("the tier logged:\n%s", log)
	}
	f.stop()

	f.start("--restrict", "corp")
	defer f.stop()
	const restricted = address + "/v1/files/published/modules/corp/network/aws/1.0.0/module.tar.gz"
	if reader, other, stranger := f.status(restricted, "secret"), f.status(restricted, "other"), f.status(restricted, "wrong"); reader != http.StatusTemporaryRedirect || other/100 != 4 || stranger != http.StatusUnauthorized {
		f.t.Errorf("a reader got %d, another caller %d, and a stranger %d", reader, other, stranger)
	}
	if result := f.Run("tfcache", "serve", "--listen", "127.0.0.1:0", "--token-file", "tokens", "--redirect"); !strings.Contains(result.Stderr, "give --storage") {
		f.t.Error(result)
	}
}

func (f *fleet) status(target, token string) int {
	request, err := http.NewRequest(http.MethodGet, target, nil)
	testbed.Must(f.t, err)
	request.Header.Set("Authorization", "Bearer "+token)
	reply, err := f.Registry.Transport().RoundTrip(request)
	testbed.Must(f.t, err)
	defer reply.Body.Close()
	return reply.StatusCode
}
