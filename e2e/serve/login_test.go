package serve

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/tfcache/tfcache/internal/testbed"
	"github.com/tfcache/tfcache/internal/testbed/idp"
)

// serveWithLogin lets engineering sign in, and the platform group read acme.
func serveWithLogin(t *testing.T, bed *testbed.Bed) (*testbed.Server, *idp.Provider) {
	provider := idp.Start(t, bed.Registry)
	server := bed.Serve("--login-issuer", provider.URL, "--login-client-id", idp.ClientID, "--login-secret-file", bed.Write("secret", idp.ClientSecret),
		"--login-claim", "groups=engineering", "--oidc-grant", "read:acme if groups=platform", "--restrict", "acme")
	provider.Register(server.URL)
	return server, provider
}

// signIn follows a client's link, and takes the code back to the client.
func signIn(t *testing.T, person idp.Person, link string) {
	t.Helper()
	person.Browser.CheckRedirect = func(next *http.Request, _ []*http.Request) error {
		if next.URL.Scheme == "http" && next.URL.Path == "/login" {
			return http.ErrUseLastResponse
		}
		return nil
	}
	page := person.Visit(link)
	back := page.Header.Get("Location")
	if !strings.Contains(back, "code=") {
		t.Fatalf("the sign-in ended with %+v", page)
	}
	// A client that has its code may close its listener before it has answered.
	if response, err := person.Browser.Get(back); err == nil {
		response.Body.Close()
	}
}

func TestTheClientsLogInThroughAnIdentityProvider(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	server, provider := serveWithLogin(t, bed)
	host, link := strings.TrimPrefix(server.URL, "https://"), regexp.MustCompile(`(https://\S+/oauth/authorize\S+)\s`)
	// The client then prints its link and waits, whatever browsers this machine has.
	browsers := testbed.TempDir(t)
	testbed.WriteProgram(t, browsers+"/xdg-open", "#!/bin/sh\n")
	testbed.WriteProgram(t, browsers+"/open", "#!/bin/sh\n")
	config := bed.OK("tfcache", "config", "--server", server.URL).Stdout

	for _, client := range testbed.Clients(t) {
		t.Run(client.Name, func(t *testing.T) {
			home := testbed.TempDir(t)
			shell := bed.For(t).With("HOME=" + home)
			shell.Write(home+"/.terraformrc", config)
			testbed.Must(t, os.Mkdir(home+"/.terraform.d", 0o700)) // only Terraform's check for updates would make it
			logIn := func(name string) {
				login := shell.With("PATH="+browsers).Typing("yes\n").Start(client.Path, "login", "-no-color", host)
				login.Until("it shows its link", func() bool { return link.MatchString(login.Output()) })
				signIn(t, provider.Person(t, name), link.FindStringSubmatch(login.Output())[1])
				succeeds(t, login)
			}
			open, restricted := unit(shell, client.Name+"/open", "hashicorp/null"), unit(shell, client.Name+"/restricted", "acme/gadget")
			if result := open.Run(client.Path, "init"); result.Exit == 0 {
				t.Errorf("it got in with no token: %s", result)
			}

			logIn(idp.Developer)
			open.OK(client.Path, "init")
			if result := restricted.Run(client.Path, "init"); result.Exit == 0 {
				t.Errorf("it got a restricted provider: %s", result)
			}

			logIn(idp.Maintainer)
			restricted.OK(client.Path, "init")
			shell.Write(home+"/.terraformrc", "")
			run := unit(shell, client.Name+"/run", "acme/gadget").With("TFCACHE_CACHE_DIR=" + home + "/cache")
			run.OK("tfcache", "exec", "--server", server.URL, "--server-only", "--", client.Path, "init")
		})
	}
	has(t, server.Stop().Stderr, "login:developer@example.test", "login:maintainer@example.test")
}
