package registry

import (
	"context"
	"net/http"

	"github.com/apparentlymart/go-versions/versions"
)

// freshness is what a caller hopes of a version list. It travels in the context
// because only a source that is itself a cache has any use for it.
type freshness struct {
	refresh bool
	need    versions.Version
}

type freshnessKey struct{}

// WithFreshness makes a [Server] get a new version list from the origin: always
// with refresh, and else if its own lacks need, which may be unspecified.
func WithFreshness(ctx context.Context, refresh bool, need versions.Version) context.Context {
	return context.WithValue(ctx, freshnessKey{}, freshness{refresh, need})
}

// freshEnough calls ask, which sends header, as often as the context's freshness takes.
func (p protocol) freshEnough(ctx context.Context, header http.Header, ask func() (VersionList, error)) (VersionList, error) {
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
