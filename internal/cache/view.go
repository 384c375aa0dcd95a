package cache

import (
	"context"
	"errors"
	"net/http"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/registry"
)

// Source is where packages come from: their registries, a network mirror, or a
// tfcache server. Its methods bound their own time, and retry as they see fit.
type Source interface {
	// ViaFor names the way in of a host's providers or modules. What came by one
	// way never passes for another's.
	ViaFor(host svchost.Hostname, service string) string
	// Fixed gives a host's services where they need no discovery, and may not be stored.
	Fixed(svchost.Hostname) (registry.Services, bool)
	Discover(context.Context, svchost.Hostname) (registry.Services, error)
	Versions(context.Context, registry.Services, tfaddr.Provider) (registry.VersionList, error)
	// Evidence is not yet judged.
	Evidence(context.Context, registry.Services, registry.Package) (registry.Evidence, error)
	// Download writes the archive, which is not yet checked.
	Download(context.Context, registry.Services, registry.Evidence, registry.Sink) error
}

// View is the cache in front of one source. What the source cannot give, it takes
// from what was imported, so any View may yield [registry.Evidence.Mirrored].
type View struct {
	cache  *Cache
	source Source
	via    string // set by [View.at]
}

// From returns the cache in front of a source. It is cheap: all state is the cache's.
func (c *Cache) From(source Source) *View { return &View{cache: c, source: source} }

// vias lists where the view looks, in order.
func (v *View) vias() []string { return []string{v.via, ViaImport} }

// excusable reports whether what is stored may stand in for an answer that failed
// so. A refused token is the user's to mend; 403s come and go at the public registries.
func excusable(ctx context.Context, err error) bool {
	var denied *registry.DeniedError
	var unverified *registry.VerifyError
	var redirect *registry.RedirectError
	return ctx.Err() == nil && !errors.Is(err, errClosed) && !errors.As(err, &redirect) && !errors.As(err, &unverified) &&
		(!errors.As(err, &denied) || denied.Status != http.StatusUnauthorized)
}

// tally counts a source's failure, and returns it.
func (c *Cache) tally(ctx context.Context, err error) error {
	_, redirected := errors.AsType[*registry.RedirectError](err)
	if err != nil && ctx.Err() == nil && !redirected && !errors.Is(err, registry.ErrNotFound) && !diskFull(err) {
		c.counters.originErrors.Add(1)
	}
	return err
}
