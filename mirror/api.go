package mirror

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/rights"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/registry"
)

func nameOf(pkg registry.Package) serverapi.PackageName {
	return serverapi.PackageName{Provider: pkg.Provider.String(), Version: pkg.Version.String(), Platform: pkg.Platform}
}

// recentList is how old a list may be for a caller who asks again and again, as the page does.
const recentList = 15 * time.Second

// offers reports whether a caller may be told of something that is stored. The server's
// folder may also be somebody's own cache, with private providers and repositories in it.
func (p *policy) offers(r *http.Request, host svchost.Hostname, namespace, service, via string) bool {
	return p.serves(host) && rights.Of(r).MayRead(namespace) && (!registry.IsRedirect(via) || via == p.viewFor(service).Via(r.Context(), host, service))
}

func (s *server) packages(w *protocol.Response, r *http.Request) error {
	var maxAge time.Duration
	if r.URL.Query().Has("recent") {
		maxAge = recentList
	}
	stored, p := s.inventory.list(maxAge), s.policy.Load()
	list := serverapi.PackageList{Packages: []serverapi.ListedPackage{}, Modules: []serverapi.ListedModule{}, Clients: p.offeredClients(stored.clients)}
	if stored.err != nil {
		list.Warning = "the list is not whole: a part of the store cannot be read"
		if rights.Of(r).MayReadAll() {
			list.Warning = "the list is not whole: " + stored.err.Error()
		}
	}
	for _, e := range stored.providers {
		if p.offers(r, e.Package.Provider.Hostname, e.Package.Provider.Namespace, registry.ProvidersService, e.Via) {
			list.Packages = append(list.Packages, serverapi.ListedPackage{
				PackageName: nameOf(e.Package), Digest: e.Digest, Size: e.Size, Via: e.Via, LastUse: e.LastUse.UTC().Truncate(time.Second),
			})
		}
	}
	for _, m := range stored.modules {
		if source, err := hostname.Module(m.Address); err == nil && m.Version != "" && p.offers(r, source.Package.Host, source.Package.Namespace, registry.ModulesService, m.Via) {
			list.Modules = append(list.Modules, serverapi.ListedModule{
				Module: m.Address, Version: m.Version, Digest: m.Digest, Size: m.Size, LastUse: m.LastUse.UTC().Truncate(time.Second),
			})
		}
	}
	protocol.SendJSON(w, http.StatusOK, list)
	return nil
}

type serverStatus struct {
	Started      time.Time      `json:"started"`
	Hosts        []string       `json:"hosts"`
	Offline      bool           `json:"offline"`
	Hits         int64          `json:"hits"`
	Misses       int64          `json:"misses"`
	Downloads    int64          `json:"downloads"`
	BytesIn      int64          `json:"bytes_in"`
	BytesSaved   int64          `json:"bytes_saved"`
	OriginErrors int64          `json:"origin_errors"`
	Flights      []listedFlight `json:"flights"`
	// ClientConfig is for a client that reaches the server at the "server" in the
	// query. Behind a proxy, only the caller knows that address.
	ClientConfig string `json:"client_config,omitempty"`
	clientSetup
	serverapi.Condition
}

type listedFlight struct {
	serverapi.PackageName
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}

func (s *server) status(w *protocol.Response, r *http.Request) error {
	p, stats := s.policy.Load(), s.cache.Stats()
	status := serverStatus{
		Started: s.started.UTC().Truncate(time.Second), Offline: s.options.Offline, Flights: []listedFlight{},
		Hits: stats.Hits, Misses: stats.Misses, Downloads: stats.Downloads,
		BytesIn: stats.BytesIn, BytesSaved: stats.BytesSaved, OriginErrors: stats.OriginErrors, Condition: s.condition(r, p),
	}
	for _, host := range p.servedHosts() {
		status.Hosts = append(status.Hosts, host.ForDisplay())
	}
	for _, flight := range s.cache.Flights() {
		if rights.Of(r).MayRead(flight.Package.Provider.Namespace) {
			status.Flights = append(status.Flights, listedFlight{nameOf(flight.Package), flight.Done, flight.Total})
		}
	}
	if text := r.URL.Query().Get("server"); text != "" {
		address, err := url.Parse(text)
		if err != nil || address.Host == "" {
			return protocol.Malformed(errors.New("server must be this server's https URL"))
		}
		status.ClientConfig, status.clientSetup = p.clientConfig(address), s.setupFor(p, address)
	}
	protocol.SendJSON(w, http.StatusOK, status)
	return nil
}

// clientConfig is the text to paste, or a comment that says why there is none.
func (p *policy) clientConfig(address *url.URL) string {
	server := cliconfig.Server{URL: address}
	for _, host := range p.servedHosts() {
		if !strings.Contains(host.String(), ":") { // no mirror can serve a registry with a port
			server.Hosts = append(server.Hosts, host)
		}
	}
	text, err := server.Text()
	if err != nil {
		return "# " + err.Error() + "\n"
	}
	if !p.gate.Open() {
		text = fmt.Appendf(text, "\ncredentials %q {\n  token = \"YOUR TOKEN\"\n}\n", address.Host)
	}
	return string(text)
}
