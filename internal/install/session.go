// Package install initialises one unit as its client would, with the providers
// coming from the cache.
//
// There are two ways. The ordinary init (ordinary.go) lets the client install
// through a server on loopback, and then swaps what it unpacked for links. The
// fast init (fast.go) attaches the providers, so that the client skips them, and
// then writes the lock file and links. If it is unsure, it falls back to the first.
package install

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"runtime"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/install/fetch"
	"github.com/tfcache/tfcache/internal/install/link"
	"github.com/tfcache/tfcache/internal/install/modules"
	"github.com/tfcache/tfcache/internal/process"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/internal/rules/screen"
	"github.com/tfcache/tfcache/internal/statedir"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/upstream"
	"github.com/tfcache/tfcache/registry"
)

// Route is the protocol by which the client reaches the cache.
type Route string

// The routes. The zero Route is RouteRegistry.
const (
	RouteRegistry Route = "registry" // host blocks; the usual lock file
	RouteMirror   Route = "mirror"   // a network mirror; a lock file for one platform
)

// Options are what all of a session's units share.
type Options struct {
	Cache *cache.Cache
	// Client runs a call that names none. It may be nil if every call names one.
	Client    *client.Client
	Processes *process.Group
	// Notes is the user's state folder.
	Notes statedir.Notes
	// Env is the environment of a call that has none. Default: this process's.
	Env      []string
	Route    Route
	Link     link.Mode // default: link.Auto
	FastInit bool
	// Prover tries out clients of unknown releases. With none, they get the ordinary init.
	Prover Prover
	// Server is a tfcache server that stands in for the origins. Unless
	// ServerOnly is set, they are asked when it is down.
	Server     *url.URL
	ServerOnly bool
	UserAgent  string
	// Transport carries tfcache's own requests. Default: see [registry.Options].
	Transport http.RoundTripper
	// Started is when the run began, if that was before this session: a git
	// branch or tag is resolved once a run.
	Started time.Time
	// Screen has the rules and the waiting time. It may be nil.
	Screen  *screen.Screen
	Signers rules.Signers
	// ForceDestroy lets a destroy use the versions that a unit has, whatever the rules say.
	ForceDestroy bool
	// Configs holds parsed files, to share with other readers. It may be nil.
	Configs *tfconfig.Memo
	Log     *zap.Logger
}

// Session initialises any number of units, at once or in turn.
type Session struct {
	options Options
	// logOnce logs each distinct message one time, however many units meet it.
	logOnce  *zap.Logger
	modules  *modules.Installer
	fetching *fetch.Shared
	linker   *link.Linker
	// background runs the downloads that start ahead of need, until Close.
	background *flight.Tasks

	takesCertificate bool       // the client obeys SSL_CERT_FILE on this system
	folderLocks      sync.Map   // of a folder to its *sync.Mutex
	pluginCache      sync.Mutex // held by the one client that may use the user's
}

// Open returns a session. It starts nothing.
func Open(ctx context.Context, options Options) (*Session, error) {
	options.Route, options.Link = cmp.Or(options.Route, RouteRegistry), cmp.Or(options.Link, link.Auto)
	if options.Route != RouteRegistry && options.Route != RouteMirror {
		return nil, remedy.Add(fmt.Errorf("there is no route %q", options.Route), "use registry or mirror")
	}
	if options.Link != link.Auto && options.Link != link.Symlink && options.Link != link.Copy {
		return nil, remedy.Add(fmt.Errorf("there is no way to link called %q", options.Link), "use auto, symlink or copy")
	}
	if options.Env == nil {
		options.Env = os.Environ()
	}
	options.Configs, options.Log = cmp.Or(options.Configs, new(tfconfig.Memo)), cmp.Or(options.Log, zap.NewNop())
	s := &Session{
		options: options,
		logOnce: options.Log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
			return zapcore.NewSamplerWithOptions(core, 24*time.Hour, 1, 0)
		})),
		background:       flight.NewTasks(ctx),
		takesCertificate: runtime.GOOS != "darwin" && runtime.GOOS != "windows",
	}
	s.linker = &link.Linker{Cache: options.Cache, Mode: options.Link, Symlink: os.Symlink, Log: s.logOnce}
	s.fetching = fetch.NewShared(fetch.Options{
		Cache: options.Cache, MirrorRoute: options.Route == RouteMirror, Background: s.background, Log: s.logOnce,
		Screen: options.Screen, Signers: options.Signers,
		Upstream: upstream.Options{
			Client: registry.Options{Transport: options.Transport, UserAgent: options.UserAgent, Log: options.Log},
			Server: options.Server, ServerOnly: options.ServerOnly,
		},
	})
	s.modules = modules.New(ctx, modules.Options{
		Cache: options.Cache, Memo: options.Configs,
		Started: cmp.Or(options.Started, time.Now()), Log: options.Log,
	})
	return s, nil
}

// Close ends what the session still has running. Calls must have returned.
func (s *Session) Close() error {
	s.background.Stop()
	return s.modules.Close()
}

// Init runs the user's own init. The streams and the exit code are the
// client's; an error is a failure of tfcache's own, and goes with exit code 1.
// initArgs are those of its flags that [Session.Prepare] will be given.
func (s *Session) Init(ctx context.Context, call client.Call, initArgs ...string) (exit int, err error) {
	u, err := s.newUnit(ctx, call)
	if err != nil {
		return 1, err
	}
	if u.args.Help {
		return u.run(ctx, u.call)
	}
	defer u.takeTurn(ctx)()
	u.sweep()
	exit, err = u.init(ctx)
	if exit == 0 && err == nil {
		err = u.stampTypedValues(ctx, initArgs)
	}
	return exit, err
}

// Run runs a command other than init that downloads, such as get or
// "providers lock", with the registries behind the cache.
func (s *Session) Run(ctx context.Context, call client.Call) (exit int, err error) {
	u, err := s.newUnit(ctx, call)
	if err != nil {
		return 1, err
	}
	return u.runDownloading(ctx)
}

func (u *unit) runDownloading(ctx context.Context) (exit int, err error) {
	if err := u.readWithinLimits(); err != nil {
		return 1, err
	}
	if err := u.installModules(ctx); err != nil {
		return 1, err
	}
	g := u.newGateway(ctx, u.everyHost())
	defer g.Close()
	exit, err = u.runThrough(ctx, g, u.call)
	if exit != 0 && err == nil && u.args.Command == "providers" {
		u.explainRefusedLock()
	}
	if exit == 0 && err == nil && u.args.Command == "get" {
		if err := u.checkModules(); err != nil {
			return 1, err
		}
		if err := u.closeModuleLock(); err != nil {
			return 1, err
		}
	}
	return exit, err
}

// UnusedBytes is the size of the packages that the session asked the cache for and
// then did not install. The cache counts them as saved downloads, and they are not.
func (s *Session) UnusedBytes() int64 {
	return s.fetching.FetchedBytes.Load() - s.linker.PlacedBytes.Load()
}
