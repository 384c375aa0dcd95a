package mirror

import (
	"fmt"
	"net/http"

	"github.com/apparentlymart/go-versions/versions"

	"github.com/tfcache/tfcache/internal/protocol"
	"github.com/tfcache/tfcache/internal/published"
	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/registry"
)

// settlePublished ends the items of a new warm job that name the server's own host, since
// nothing has to be fetched for them. Only the request itself says which host that is.
func (s *server) settlePublished(r *http.Request, items []serverapi.Item) {
	p := s.policy.Load()
	for i, item := range items {
		address, spec, _ := parseWant(item.Want) // it was checked when the request was read
		if item.State != serverapi.Running || !s.isOwnHost(p, r, address.Hostname) {
			continue
		}
		wanted := versions.Released
		if len(spec) > 0 {
			wanted = versions.MeetingConstraints(spec)
		}
		items[i].State = serverapi.Done
		if err := s.findPublished(r, p, address.Namespace+"/"+address.Type, wanted, &items[i]); err != nil {
			items[i].State, items[i].Error = serverapi.Failed, err.Error()
		}
	}
}

// findPublished notes in an item the newest version that is wanted, and its size.
func (s *server) findPublished(r *http.Request, p *policy, address string, wanted versions.Set, item *serverapi.Item) error {
	name, err := published.ParseName(published.Provider, address)
	if err != nil {
		return err
	}
	list, err := s.hosting.Store.List(r.Context(), name, false)
	if err != nil {
		return err
	}
	ruled := rules.Provider(name.ProviderAt(protocol.AskedHost(r)))
	inForce := p.rulesInForce()
	for _, summary := range list.Versions {
		version := summary.Version.Semantic()
		if !wanted.Has(version) || summary.Withdrawn && !wanted.Requests(version) || inForce.Check(ruled, version.String()) != nil {
			continue
		}
		record, err := s.hosting.Store.Get(r.Context(), name, summary.Version)
		if err != nil {
			return err
		}
		archive, err := record.ArchiveFor(item.Platform)
		item.Chosen, item.Size = version.String(), archive.Size
		return err
	}
	return fmt.Errorf("a version of %s that meets %q was %w", name, item.Version, registry.ErrNotFound)
}
