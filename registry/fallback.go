package registry

import (
	"context"
	"errors"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	goversion "github.com/hashicorp/go-version"
	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/flight"
)

// skipServerFor is how long a server that could not be reached is left alone, so
// that one run does not wait for it again and again.
const skipServerFor = time.Minute

// Fallback is a [Server] with the origins behind it. It goes to the origin,
// with a warning, when the server has an outage, and quietly for the hosts that
// the server does not serve. A refusal by the server is final: its rules would
// otherwise mean nothing.
type Fallback struct {
	server *Server
	origin *Origin
	// discovered has the origins' discovery documents, for when the server is passed over.
	discovered flight.Group[svchost.Hostname, Services]

	mu        sync.Mutex
	warned    bool
	skipUntil time.Time
	unserved  map[svchost.Hostname]bool
}

// Or returns the source that asks this server first, and origin if it must.
func (s *Server) Or(origin *Origin) *Fallback {
	f := &Fallback{server: s, origin: origin, unserved: map[svchost.Hostname]bool{}}
	f.discovered.Keep = flight.KeepSuccesses
	return f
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
	err = f.try(ctx, services, ProvidersService, func(ctx context.Context, p protocol, services Services) error {
		list, err = p.Versions(ctx, services, provider)
		return err
	})
	return list, err
}

// Evidence fetches a package's record, checksums and signature.
func (f *Fallback) Evidence(ctx context.Context, services Services, pkg Package) (evidence Evidence, err error) {
	err = f.try(ctx, services, ProvidersService, func(ctx context.Context, p protocol, services Services) error {
		evidence, err = p.Evidence(ctx, services, pkg)
		return err
	})
	return evidence, err
}

// Download writes the archive to sink. The caller checks its digest.
func (f *Fallback) Download(ctx context.Context, services Services, evidence Evidence, sink Sink) error {
	sink = &sizedOnce{Sink: sink}
	return f.try(ctx, services, ProvidersService, func(ctx context.Context, p protocol, services Services) error {
		return p.Download(ctx, services, evidence, sink)
	})
}

// ModuleVersions lists a module's versions.
func (f *Fallback) ModuleVersions(ctx context.Context, services Services, module tfaddr.ModulePackage) (list ModuleList, err error) {
	err = f.try(ctx, services, ModulesService, func(ctx context.Context, p protocol, services Services) error {
		list, err = p.ModuleVersions(ctx, services, module)
		return err
	})
	return list, err
}

// ModuleLocation asks where one version of a module is. Fetching it falls back too.
func (f *Fallback) ModuleLocation(ctx context.Context, services Services, module tfaddr.ModulePackage, version *goversion.Version) (location Location, err error) {
	err = f.try(ctx, services, ModulesService, func(ctx context.Context, p protocol, services Services) error {
		location, err = p.ModuleLocation(ctx, services, module, version)
		return err
	})
	if location.fromServer && !IsRedirect(services.Via) {
		location.fallback = func(ctx context.Context, failure error) (Location, error) {
			if ctx.Err() != nil || !f.allowsOrigin(module.Host, failure) {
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

// sourceCall is one call, to be put to the server or to the origin.
type sourceCall func(context.Context, protocol, Services) error

func (f *Fallback) try(ctx context.Context, atServer Services, service string, ask sourceCall) error {
	host := atServer.Host
	if f.server.isTargetOf(f.origin, host, service) {
		return ask(ctx, f.server.protocol, atServer) // the host block leaves no other way
	}
	if IsRedirect(atServer.Via) && f.ViaFor(host, service) == viaOrigin {
		// The server's host block leads to other packages than the origin has.
		err := f.askServer(ctx, atServer, ask)
		if _, unserved := errors.AsType[*unservedError](err); unserved {
			return &RedirectError{Route: atServer.URLs[service], Via: viaOrigin}
		}
		return err
	}
	if f.ViaFor(host, service) == viaOrigin && f.shouldAskServer(host) {
		if err := f.askServer(ctx, atServer, ask); err == nil || ctx.Err() != nil || !f.allowsOrigin(host, err) {
			return err
		}
	}
	services, err := f.discover(ctx, host)
	if err != nil {
		return err
	}
	return ask(ctx, f.origin.protocol, services)
}

var errNoConnection = errors.New("no connection could be made to it")

// askServer soon gives up on a server that no packet reaches, such as one behind a
// closed VPN: the origin must still answer within the ten seconds that a
// client waits. Once connected, the server has the usual time.
func (f *Fallback) askServer(ctx context.Context, services Services, ask sourceCall) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var connected atomic.Bool
	countDown := sync.OnceFunc(func() {
		time.AfterFunc(f.server.client.options.StallTimeout/3, func() {
			if !connected.Load() {
				cancel(errNoConnection)
			}
		})
	})
	err := ask(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GetConn: func(string) { countDown() },
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	}), f.server.protocol, services)
	if err != nil && errors.Is(context.Cause(ctx), errNoConnection) {
		return &OutageError{Host: f.server.server.Host, Cause: errNoConnection}
	}
	return err
}

func (f *Fallback) shouldAskServer(host svchost.Hostname) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.unserved[host] && time.Now().After(f.skipUntil)
}

// allowsOrigin reports whether the server's error allows going to the origin.
func (f *Fallback) allowsOrigin(host svchost.Hostname, err error) bool {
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
		f.skipUntil = time.Now().Add(skipServerFor)
	}
	if !f.warned {
		f.warned = true
		f.server.client.log.Warn("the server is unavailable; going to the origin", zap.String("server", f.server.server.Host), zap.Error(err))
	}
	return true
}

func (f *Fallback) discover(ctx context.Context, host svchost.Hostname) (Services, error) {
	return f.discovered.Do(ctx, host, func() (Services, error) { return f.origin.Discover(ctx, host) })
}
