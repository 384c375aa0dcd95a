package clients

import (
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	goversion "github.com/hashicorp/go-version"
	"github.com/hashicorp/hc-install/product"
	"github.com/hashicorp/hc-install/releases"
	"github.com/opentofu/tofudl"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
)

const token = "a-token-for-the-clients-tests"

// serve starts a server that takes the stand-in for the makers.
func serve(bed *testbed.Bed, user testbed.Shell, args ...string) *testbed.Server {
	cert, key := bed.Registry.KeyPair()
	return user.Serve(append([]string{"--tls-cert", cert, "--tls-key", key}, args...)...)
}

func TestTheServerIsAMirrorForOtherInstallers(t *testing.T) {
	bed, user := withFakeClients(t)
	server := serve(bed, user, "--token-file", bed.Write("tokens", token+"\n"))
	web, site := &http.Client{Transport: bed.Registry.Transport()}, server.URL+"/v1/clients"
	withLogin := strings.Replace(site, "://", "://anybody:"+token+"@", 1)

	t.Run("hc-install, as Atlantis calls it", func(t *testing.T) {
		listing := releases.Versions{
			Product: product.Terraform, Constraints: goversion.MustConstraints(goversion.NewConstraint("< 1.6")), ApiBaseURL: withLogin, HTTPClient: web,
			Install: releases.InstallationOptions{Dir: t.TempDir(), ArmoredPublicKey: bed.Registry.ClientKey()},
		}
		found, err := listing.List(t.Context())
		if err != nil || len(found) != 1 {
			t.Fatalf("listed %v, %v", found, err)
		}
		path, err := found[0].(*releases.ExactVersion).Install(t.Context())
		testbed.Must(t, err)
		if program, _ := os.ReadFile(path); !strings.Contains(string(program), "Terraform v1.5.7") {
			t.Errorf("installed %q", program)
		}
	})
	t.Run("tofudl", func(t *testing.T) {
		downloader, err := tofudl.New(tofudl.ConfigHTTPClient(web), tofudl.ConfigGPGKey(bed.Registry.ClientKey()),
			tofudl.ConfigAPIURL(site+"/tofu/api.json"), tofudl.ConfigAPIAuthorization("Bearer "+token),
			tofudl.ConfigDownloadMirrorURLTemplate(site+"/opentofu/opentofu/releases/download/v{{ .Version }}/{{ .Artifact }}"),
			tofudl.ConfigDownloadMirrorAuthorization("Bearer "+token))
		testbed.Must(t, err)
		if program, err := downloader.Download(t.Context()); err != nil || !strings.Contains(string(program), "OpenTofu v1.11.5") {
			t.Errorf("downloaded %q, %v", program, err)
		}
	})
	t.Run("what tenv asks for, and what nobody should", func(t *testing.T) {
		const tofu = "/opentofu/opentofu/releases/download"
		for url, want := range map[string]string{
			withLogin + "/terraform":                                       `200 OK <!DOCTYPE html>` + "\n" + `<a href="1.14.9/">`,
			withLogin + tofu:                                               `href="v1.9.1/"`,
			withLogin + "/terraform/1.5.7/index.json":                      `"url":"https://releases.hashicorp.com/terraform/1.5.7/terraform_1.5.7_`,
			withLogin + tofu + "/v1.9.1/tofu_1.9.1_SHA256SUMS.pem":         "200 OK cosign's certificate",
			withLogin + "/terraform/1.2.3/index.json":                      "404",
			withLogin + "/terraform/latest/index.json":                     "404",
			withLogin + "/terraform/1.5.7/terraform_1.5.7_plan9_arm.zip":   "404",
			withLogin + "/terraform/1.5.7/tofu_1.9.1_solaris_amd64.tar.gz": "404",
			site + "/terraform/index.json":                                 "401",
		} {
			reply, err := web.Get(url)
			testbed.Must(t, err)
			body, err := io.ReadAll(reply.Body)
			reply.Body.Close()
			if got := reply.Status + " " + string(body); err != nil || !strings.Contains(got, want) {
				t.Errorf("%s gave %s, %v; want %s", url, got, err, want)
			}
		}
	})
}

func TestRunnersGetClientsThroughATier(t *testing.T) {
	bed, user := withFakeClients(t)
	head := serve(bed, user, "--token-file", bed.Write("tokens", token+"\n"))
	login := bed.Write("login.tfrc", `credentials "`+strings.TrimPrefix(head.URL, "https://")+`" { token = "`+token+`" }`)
	fresh := func() testbed.Shell { return user.With("TFCACHE_CACHE_DIR=" + testbed.TempDir(t)) }
	const both = "Using OpenTofu 1.9.1 in 1 unit, Terraform 1.5.7 in 1 unit"

	says(t, fresh().Run("tfcache", "run", "--server", head.URL, "--", "fmt"), "401")
	askedNothing(t, bed)
	says(t, fresh().With("TF_CLI_CONFIG_FILE="+login).OK("tfcache", "run", "--server", head.URL, "--", "fmt"), both)

	bed.Registry.Reset()
	branch := serve(bed, user, "--upstream", head.URL, "--origin-config", login)
	says(t, fresh().OK("tfcache", "run", "--server", branch.URL, "--server-only", "--", "fmt"), both)
	askedNothing(t, bed)
	says(t, user.OK("tfcache", "ls", "--server", branch.URL), "terraform (client)", "2 clients")

	// A server that does not answer for the maker's registry sends its runners to the maker.
	narrow := serve(bed, user, "--allow-host", "registry.opentofu.org")
	says(t, fresh().Run("tfcache", "run", "--server", narrow.URL, "--server-only", "--filter", "a", "--", "fmt"), "--allow-host")
	fresh().OK("tfcache", "run", "--server", narrow.URL, "--filter", "a", "--", "fmt")
	if times := bed.Registry.ClientDownloads("terraform", "1.5.7", standin.ThisPlatform); times != 1 {
		t.Errorf("the maker sent it %v times", times)
	}
}
