package registry

import (
	"context"
	"errors"
	"sync"
	"time"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
	"go.uber.org/zap"
)

// shunFor is how long a server that could not be reached is left alone, so
// that one run does not wait for it again and again.
const shunFor = time.Minute

// Fallback is a [Server] with the origins behind it. It goes to the origin,
// with a warning, when the server has an outage, and quietly for the hosts that
// the server does not serve. A refusal by the server is final: its rules would
// otherwise mean nothing.
type Fallback struct {
	server *Server
	origin *Origin

	mu         sync.Mutex
	warned     bool
	shunUntil  time.Time
	unserved   map[svchost.Hostname]bool
	discovered map[svchost.Hostname]Services
}

// Or returns the source that asks this server first, and origin if it must.
func (s *Server) Or(origin *Origin) *Fallback {
	return &Fallback{server: s, origin: origin, unserved: map[svchost.Hostname]bool{}, discovered: map[svchost.Hostname]Services{}}
}

// Via names the source in the cache's keys.
func (f *Fallback) Via() string { return f.server.Via() }

// Fixed is [Server.Fixed].
func (f *Fallback) Fixed(host svchost.Hostname) (Services, bool) { return f.server.Fixed(host) }

// Discover is [Server.Discover].
func (f *Fallback) Discover(ctx context.Context, host svchost.Hostname) (Services, error) {
	return f.server.Discover(ctx, host)
}

// Versions lists a provider's versions.
func (f *Fallback) Versions(ctx context.Context, services Services, provider tfaddr.Provider) (list VersionList, err error) {
	err = f.try(ctx, services, func(p protocol, services Services) error {
		list, err = p.Versions(ctx, services, provider)
		return err
	})
	return list, err
}

// Evidence fetches a package's record, checksums and signature.
func (f *Fallback) Evidence(ctx context.Context, services Services, pkg Package) (evidence Evidence, err error) {
	err = f.try(ctx, services, func(p protocol, services Services) error {
		evidence, err = p.Evidence(ctx, services, pkg)
		return err
	})
	return evidence, err
}

// Download writes the archive to sink. The caller checks its digest.
func (f *Fallback) Download(ctx context.Context, services Services, evidence Evidence, sink Sink) error {
	sink = &sizedOnce{Sink: sink}
	return f.try(ctx, services, func(p protocol, services Services) error {
		return p.Download(ctx, services, evidence, sink)
	})
}

// ModuleVersions lists a module's versions.
func (f *Fallback) ModuleVersions(ctx context.Context, services Services, module tfaddr.ModulePackage) (list ModuleList, err error) {
	err = f.try(ctx, services, func(p protocol, services Services) error {
		list, err = p.ModuleVersions(ctx, services, module)
		return err
	})
	return list, err
}

// ModuleLocation asks where one version of a module is. Fetching it falls back too.
func (f *Fallback) ModuleLocation(ctx context.Context, services Services, module tfaddr.ModulePackage, version *goversion.Version) (location Location, err error) {
	err = f.try(ctx, services, func(p protocol, services Services) error {
		location, err = p.ModuleLocation(ctx, services, module, version)
		return err
	})
	if location.packed {
		location.otherwise = func(ctx context.Context, failure error) (Location, error) {
			if ctx.Err() != nil || !f.excuses(module.Host, failure) {
				return Location{}, failure
			}
			services, err := f.discover(ctx, module.Host)
			if err != nil {
				return Location{}, err
			}
			return f.origin.ModuleLocation(ctx, services, module, version)
		}
	}
	return location, err
}

func (f *Fallback) try(ctx context.Context, atServer Services, ask func(protocol, Services) error) error {
	host := atServer.Host
	if f.worthAsking(host) {
		if err := ask(f.server.protocol, atServer); err == nil || ctx.Err() != nil || !f.excuses(host, err) {
			return err
		}
	}
	services, err := f.discover(ctx, host)
	if err != nil {
		return err
	}
	return ask(f.origin.protocol, services)
}

func (f *Fallback) worthAsking(host svchost.Hostname) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.unserved[host] && time.Now().After(f.shunUntil)
}

// excuses reports whether the server's error allows going to the origin.
func (f *Fallback) excuses(host svchost.Hostname, err error) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, ok := errors.AsType[*unservedError](err); ok {
		f.unserved[host] = true
		return true
	}
	outage, ok := errors.AsType[*OutageError](err)
	if !ok {
		return false
	}
	if outage.Status == 0 {
		f.shunUntil = time.Now().Add(shunFor)
	}
	if !f.warned {
		f.warned = true
		f.server.client.log.Warn("the server is unavailable; going to the origin", zap.String("server", f.server.server.Host), zap.Error(err))
	}
	return true
}

func (f *Fallback) discover(ctx context.Context, host svchost.Hostname) (Services, error) {
	f.mu.Lock()
	services, ok := f.discovered[host]
	f.mu.Unlock()
	if ok {
		return services, nil
	}
	services, err := f.origin.Discover(ctx, host)
	if err == nil {
		f.mu.Lock()
		f.discovered[host] = services
		f.mu.Unlock()
	}
	return services, err
}
