package registry

import (
	"context"
	"net/http"

	"github.com/apparentlymart/go-versions/versions"
)

// freshness says how new a version list must be. It travels in the context
// because only a source that is itself a cache has any use for it.
type freshness struct {
	refresh bool
	need    versions.Version
}

type freshnessKey struct{}

// WithFreshness has a [Server] ask the origin for a new version list if refresh is
// set, or if the server's own list lacks the version need, which may be unspecified.
func WithFreshness(ctx context.Context, refresh bool, need versions.Version) context.Context {
	return context.WithValue(ctx, freshnessKey{}, freshness{refresh, need})
}

// listWithFreshness calls ask, and adds no-cache to its header if a server's list will not do.
func (p protocol) listWithFreshness(ctx context.Context, header http.Header, ask func() (VersionList, error)) (VersionList, error) {
	wanted, _ := ctx.Value(freshnessKey{}).(freshness)
	if p.server == nil || !wanted.refresh {
		list, err := ask()
		if err != nil || p.server == nil || wanted.need == versions.Unspecified || list.Has(wanted.need) {
			return list, err
		}
	}
	header.Set("Cache-Control", "no-cache")
	return ask()
}
