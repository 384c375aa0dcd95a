package mirror

import (
	"net/url"
	"strings"
	"testing"

	"github.com/apparentlymart/go-versions/versions"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/source"
	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/serverapi/route"
	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/registry"
)

// runnersView opens a cache of its own in front of a source.
func (f *fixture) runnersView(source func(*registry.Client) source.Source) *cache.View {
	c, err := cache.Open(f.Context(), cache.Options{Dir: testbed.TempDir(f)})
	testbed.Must(f, err)
	f.Cleanup(func() { testbed.Must(f, c.Close()) })
	return c.From(source(registry.NewClient(registry.Options{Transport: f.origin.Transport()})))
}

func fromOrigin(client *registry.Client) source.Source {
	return client.Origin(registry.OriginOptions{})
}

func (f *fixture) embed(view *cache.View, options protocol.EmbedOptions) protocol.Embedded {
	options.Log = f.options.Log
	options.Provider = func(address tfaddr.Provider) (protocol.Provider, error) {
		return protocol.Provider{Address: address, View: view, Check: func(versions.Version) error { return nil }}, nil
	}
	if options.Choose == nil {
		options.Choose = func(registry.Package) cache.Choice { return cache.Choice{} }
	}
	e, err := Embed(options)
	testbed.Must(f, err)
	f.Cleanup(func() { testbed.Must(f, e.Close()) })
	return e
}

func TestTheEmbeddedServerAnswersOnlyBehindItsPrefix(t *testing.T) {
	f := prepare(t)
	e := f.embed(f.runnersView(fromOrigin), protocol.EmbedOptions{})
	r := f.get(route.ForHost(e.URL, route.Providers, registry.OpenTofuHost) + "acme/gadget/1.0.0/download/darwin/arm64").is(200)
	f.get(r.resolve(decode[struct {
		URL string `json:"download_url"`
	}](r).URL)).is(200, string(f.origin.Archive("acme/gadget", "1.0.0", "darwin_arm64")))

	root, prefix := "http://"+e.URL.Host, e.URL.Path
	for _, wrong := range []string{"", prefix[:len(prefix)-1], prefix + "X"} {
		f.get(root + wrong + gadgetRegistry + "versions").is(404)
	}
	if other := f.embed(nil, protocol.EmbedOptions{}); other.URL.Path == prefix {
		t.Error("two servers have one prefix")
	}
}

func TestInvisibleAnUpstreamMirrorsHashesReachTheClientAsTheyWere(t *testing.T) {
	f := prepare(t)
	upstream := &url.URL{Scheme: "https", Host: standin.MirrorHost, Path: "/"}
	view := f.runnersView(func(client *registry.Client) source.Source { return client.Mirror(upstream) })
	e := f.embed(view, protocol.EmbedOptions{TLS: true, Platform: registry.Platform{OS: "darwin", Arch: "amd64"}})
	const version = "registry.opentofu.org/acme/gadget/1.0.0.json"
	want := f.get(upstream.String() + version).archives()["darwin_amd64"].Hashes

	f.trust(f.write("cert.pem", string(e.CertificatePEM)))
	r := f.get(e.URL.String()+route.Mirror+"/"+version).is(200, `["`+string(want[0])+`","`+string(want[1])+`"]`)
	f.get(r.resolve(r.archives()["darwin_amd64"].URL)).is(200, string(f.origin.Archive("acme/gadget", "1.0.0", "darwin_amd64")))
	f.get(route.ForHost(e.URL, route.Providers, registry.OpenTofuHost)+"acme/gadget/1.0.0/download/darwin/amd64").is(404, "came from a mirror")
}

func TestTheEmbeddedServerFailsAsTheOriginWouldAndLogsWhy(t *testing.T) {
	f := prepare(t)
	terraform := func(registry.Package) cache.Choice { return cache.Choice{Policy: registry.Policy{Terraform: true}} }
	e := f.embed(f.runnersView(fromOrigin), protocol.EmbedOptions{Choose: terraform})
	f.get(route.ForHost(e.URL, route.Providers, standin.PrivateHost) + "acme/gadget/versions").is(401)
	f.get(route.ForHost(e.URL, route.Providers, registry.OpenTofuHost) + "acme/nothing/versions").is(404)
	f.get(route.ForHost(e.URL, route.Providers, registry.OpenTofuHost) + "unsigned/null/1.0.0/download/linux/amd64").is(422)
	if got := f.logs.FilterLevelExact(zap.ErrorLevel).Len(); got != 2 || !strings.Contains(f.logged(), "failed verification") {
		t.Errorf("it logged %d errors:\n%s", got, f.logged())
	}
}

func TestARunnerGetsANewVersionThroughAServerAtOnce(t *testing.T) {
	f := prepare(t).start()
	server, err := url.Parse(f.url + "/")
	testbed.Must(t, err)
	gadget := tfaddr.NewProvider(registry.OpenTofuHost, "acme", "gadget")
	lists := func(want cache.Freshness, version string) bool {
		list, err := f.runnersView(func(client *registry.Client) source.Source { return client.Server(server) }).Versions(t.Context(), gadget, want)
		testbed.Must(t, err)
		return list.Has(versions.MustParseVersion(version))
	}
	publish := func(version string) {
		testbed.Must(t, f.origin.Publish(standin.Provider{Address: "acme/gadget", Version: version}))
	}
	f.get(gadgetRegistry + "versions").is(200)
	publish("3.0.0")
	if lists(cache.Freshness{Need: versions.MustParseVersion("1.0.0")}, "3.0.0") {
		t.Error("a version that the server knew cost the origin a request")
	}
	if !lists(cache.Freshness{Need: versions.MustParseVersion("3.0.0")}, "3.0.0") {
		t.Error("a locked version is missing")
	}
	publish("4.0.0")
	if !lists(cache.Freshness{Refresh: true}, "4.0.0") {
		t.Error("an upgrade got the old list")
	}
}
