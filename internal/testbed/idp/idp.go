// Package idp starts a real identity provider, oidc-provider, on loopback for a
// test, and plays a person who signs in there. Any name and password are taken.
// Like many providers, it gives addresses and groups only in its user info.
package idp

import (
	_ "embed" // for the script
	"encoding/json"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/standin"
	"github.com/tfcache/tfcache/internal/testbed/tools"
)

// The two clients that the provider knows. The public one has no secret.
const (
	ClientID       = "tfcache"
	ClientSecret   = "the-client-secret"
	PublicClientID = "tfcache-public"
)

// The accounts. Each has the address NAME@example.test.
const (
	Maintainer = "maintainer" // in the groups engineering and platform
	Developer  = "developer"  // in engineering
	Guest      = "guest"      // in none
)

//go:embed server.mjs
var script []byte

// Provider is a running identity provider.
type Provider struct {
	// URL is the issuer's.
	URL string

	t        testing.TB
	network  *standin.Registry
	settings io.WriteCloser
}

// Start runs a provider until the test ends, with a certificate from the stand-in's
// authority. It holds back its answers until [Provider.Register] is called.
func Start(t testing.TB, network *standin.Registry) *Provider {
	t.Helper()
	dir := testbed.TempDir(t)
	path := filepath.Join(dir, "server.mjs")
	testbed.Must(t, os.WriteFile(path, script, 0o600))
	cert, key := network.KeyPair()
	command := exec.Command(testbed.Tool(t, tools.Node), path, testbed.Tool(t, tools.OIDCProvider), cert, key)
	command.Dir, command.Env = dir, []string{"HOME=" + dir}
	settings, err := command.StdinPipe()
	testbed.Must(t, err)
	process, listening := testbed.Start(t, command), regexp.MustCompile(`listening at (\S+)/\n`)
	process.Until("the identity provider listens", func() bool { return listening.MatchString(process.Output()) })
	return &Provider{URL: listening.FindStringSubmatch(process.Output())[1], t: t, network: network, settings: settings}
}

// Register names the servers to which the provider may send people back. Call it once.
func (p *Provider) Register(serverURLs ...string) {
	p.t.Helper()
	type client struct {
		ID        string   `json:"client_id"`
		Secret    string   `json:"client_secret,omitempty"`
		Method    string   `json:"token_endpoint_auth_method"`
		Redirects []string `json:"redirect_uris"`
	}
	var redirects []string
	for _, server := range serverURLs {
		redirects = append(redirects, server+"/oauth/callback")
	}
	testbed.Must(p.t, json.NewEncoder(p.settings).Encode(struct {
		Clients []client            `json:"clients"`
		Groups  map[string][]string `json:"groups"`
	}{
		[]client{{ClientID, ClientSecret, "client_secret_basic", redirects}, {PublicClientID, "", "none", redirects}},
		map[string][]string{Maintainer: {"engineering", "platform"}, Developer: {"engineering"}},
	}))
	testbed.Must(p.t, p.settings.Close())
}

// Person has a browser that keeps cookies, and runs no script.
type Person struct {
	Browser *http.Client

	t              testing.TB
	name, provider string
}

// Person returns somebody who has yet to sign in.
func (p *Provider) Person(t testing.TB, name string) Person {
	t.Helper()
	jar, err := cookiejar.New(nil)
	testbed.Must(t, err)
	return Person{Browser: &http.Client{Transport: p.network.Transport(), Jar: jar}, t: t, name: name, provider: p.URL}
}

// Page is where a visit ended.
type Page struct {
	URL    *url.URL
	Status int
	Header http.Header
	Text   string
}

var formInPage = regexp.MustCompile(`(?s)<form[^>]* action="([^"]+)".*?name="prompt" value="(\w+)"`)

// Visit opens an address, and fills in each of the provider's forms that it leads to.
func (p Person) Visit(address string) Page {
	p.t.Helper()
	response, err := p.Browser.Get(address)
	for {
		testbed.Must(p.t, err)
		text, readErr := io.ReadAll(response.Body)
		response.Body.Close()
		testbed.Must(p.t, readErr)
		at, form := response.Request.URL, formInPage.FindSubmatch(text)
		if form == nil || !strings.HasPrefix(at.String(), p.provider+"/") {
			return Page{at, response.StatusCode, response.Header, string(text)}
		}
		target, badTarget := at.Parse(string(form[1]))
		testbed.Must(p.t, badTarget)
		response, err = p.Browser.PostForm(target.String(), url.Values{"prompt": {string(form[2])}, "login": {p.name}, "password": {"any"}})
	}
}
