package install

import (
	"context"
	"os"

	"github.com/tfcache/tfcache/internal/install/fetch"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/hostalias"
	"github.com/tfcache/tfcache/internal/tf/modulelock"
)

// Resolver finds versions and packages where one unit's client would, for any
// platform, and installs nothing.
type Resolver struct {
	*fetch.Fetcher
	// ModuleLock, if set, holds and gathers the modules that [Resolver.Run] gets.
	ModuleLock *modulelock.Draft
	unit       *unit
}

// Resolver returns the resolver for a client in this call's folder and environment.
func (s *Session) Resolver(ctx context.Context, call client.Call) (Resolver, error) {
	u, err := s.newUnit(ctx, call)
	if err != nil {
		return Resolver{}, err
	}
	if _, redirected := u.fetcher.Config.Hosts()[u.fetcher.Alias.From]; redirected {
		u.fetcher.Alias = hostalias.Alias{} // only the token is then in doubt
	}
	return Resolver{Fetcher: u.fetcher, unit: u}, nil
}

// OutsideUnits returns the resolver for addresses and lock files that come with no backend.
func (s *Session) OutsideUnits(ctx context.Context, call client.Call) (Resolver, error) {
	r, err := s.Resolver(ctx, call)
	if err != nil {
		return r, err
	}
	r.Lock = nil
	if r.Config.Hosts()[hostalias.Generic] == nil {
		r.Alias = hostalias.Alias{From: hostalias.Generic, Doubt: "that depends on a unit's backend; name the unit's folder"}
	}
	return r, nil
}

// Run is [Session.Run] for a call that works on a copy of the unit, or in another
// data folder, and that must reach the same registries.
func (r Resolver) Run(ctx context.Context, call client.Call) (exit int, err error) {
	u, err := r.unit.newUnit(ctx, call)
	if err != nil {
		return 1, err
	}
	u.fetcher.Alias, u.fetcher.Profile, u.fetcher.Lock = r.Alias, r.Profile, r.Lock
	u.inScratch = true
	if u.args.Command == "get" {
		u.moduleLock = r.ModuleLock
	}
	u.gitDir = string(r.unit.data)
	if _, err := os.Stat(u.gitDir); err != nil { // the data folder is not made just to read git's settings
		u.gitDir = r.unit.root
	}
	return u.runDownloading(ctx)
}
