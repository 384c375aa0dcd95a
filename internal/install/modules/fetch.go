package modules

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/gitclone"
	"github.com/tfcache/tfcache/internal/modulegetter"
	"github.com/tfcache/tfcache/internal/tf/modulelock"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/registry"
)

// download is one package on its way from the cache, shared by the whole run.
type download = flight.Call[*modules.Archive]

// pendingCall is a remote call whose fetch has begun.
type pendingCall struct {
	*download
	subdir string // the call's own, below any that a registry names
	// fromRegistry is set for a registry's module, whose sub-folder is no pattern.
	fromRegistry bool
	// remote is the git or Mercurial repository that the call names, as a clone records it.
	remote string
}

// startFetch starts the fetch for a remote call, or for the entry that it is locked to.
// The error says why it is left to the client.
func (in *Installer) startFetch(unit Unit, call tfconfig.Call, locked *modulelock.Entry) (pendingCall, error) {
	if err := checkRules(unit, call); err != nil {
		return pendingCall{}, err
	}
	user, err := unit.Git()
	if err != nil {
		return pendingCall{}, err
	}
	if module, ok := unit.Dialect.RegistryModule(call.Source); ok {
		versions, err := parseConstraint(call.Version)
		if err == nil && locked == nil {
			err = versions.checkUnambiguous()
		}
		if err == nil {
			module.Package.Host, err = unit.Alias.Resolve(module.Package.Host)
		}
		if err == nil && locked != nil {
			err = checkLockedVersion(unit, call, module.Package, *locked)
		}
		if err != nil {
			return pendingCall{}, err
		}
		// Units with different CLI configs may find different modules under one name.
		key := fmt.Sprintln(unit.Registries.Via(in.tasks.Context(), module.Package.Host, registry.ModulesService), module.Package, call.Version, unit.Upgrade)
		if unit.Screen != nil {
			key += fmt.Sprint(unit.lockedVersions(module.Package), unit.Forced)
		}
		f := in.start(key, user, locked, func(ctx context.Context) (*modules.Archive, error) {
			if locked != nil {
				return in.lockedFromRegistry(ctx, unit, user, module.Package, *locked)
			}
			return in.fromRegistry(ctx, unit, user, module.Package, versions)
		})
		return pendingCall{download: f, subdir: module.Subdir, fromRegistry: true}, nil
	}
	if call.Version != "" {
		return pendingCall{}, errors.New("it has a version, and is not from a registry")
	}
	location, err := unit.Client.Location(call.Source)
	if err != nil {
		return pendingCall{}, err
	}
	if !location.Fetchable() || modulegetter.KindOf(location.Address()) == modulegetter.OCI && !unit.TakesOCI {
		return pendingCall{}, errors.New("its source is of a kind that is not cached")
	}
	whole := location
	whole.Subdir = ""
	key := fmt.Sprint(location.ID(), location.GitRemote())
	if modulegetter.KindOf(whole.Address()) != "" {
		// This has any credentials, as each must be shown to work.
		key = whole.Address() + modulegetter.Redirection(whole.Address(), user.Git.Dir, user.Git.Env)
	}
	f := in.start(key, user, locked, func(ctx context.Context) (*modules.Archive, error) {
		if locked != nil {
			return in.lockedAt(ctx, location, user, *locked)
		}
		return in.Cache.Modules.OpenAt(ctx, location, user, in.Started)
	})
	return pendingCall{download: f, subdir: location.Subdir, remote: cmp.Or(location.GitRemote(), modulegetter.MercurialRemote(whole.Address()))}, nil
}

// start shares a download between the units whose git has the same settings.
func (in *Installer) start(key string, user *gitclone.User, locked *modulelock.Entry, get func(context.Context) (*modules.Archive, error)) *download {
	if locked != nil {
		key = fmt.Sprint(key, *locked)
	}
	call, _ := in.fetches.Start(in.tasks, fmt.Sprint(key, user.Fingerprint()), func(ctx context.Context) (*modules.Archive, error) {
		archive, err := get(ctx)
		if err != nil && ctx.Err() == nil && !mustFail(err) && !errors.Is(err, errors.ErrUnsupported) && !errors.Is(err, registry.ErrNotFound) {
			in.Log.Warn("a module could not be cached, and is left to the client", zap.Error(err))
		}
		return archive, err
	})
	return call
}

// mustFail reports a failure that ends the init. Any other leaves the module to the client.
func mustFail(err error) bool {
	_, heldBack := errors.AsType[heldBackError](err)
	return heldBack || errors.Is(err, cache.ErrNotCached) || errors.Is(err, registry.ErrTooLarge) || errors.Is(err, gitclone.ErrLoginSpent) || errors.Is(err, errNotAsLocked)
}

func (in *Installer) fromRegistry(ctx context.Context, unit Unit, user *gitclone.User, module tfaddr.ModulePackage, versions constraint) (*modules.Archive, error) {
	view := unit.Registries
	known, err := in.versionsFor(ctx, unit, module, versions, unit.Upgrade)
	if err == nil && !unit.Upgrade && versions.newest(known.Listed.Versions()) == nil {
		known, err = in.versionsFor(ctx, unit, module, versions, true)
	}
	if err == nil {
		known, err = in.offered(ctx, unit, module, known, versions)
	}
	if err != nil {
		return nil, err
	}
	// No lock file holds a module's version, so a cached one that the registry
	// would not lead to is taken only when the registry's cannot be had.
	err = known.Failure
	if version := versions.newest(known.Listed.Versions()); version != nil {
		var archive *modules.Archive
		archive, err = view.Modules.Open(ctx, module, version, user)
		if _, outage := errors.AsType[*registry.OutageError](err); !outage {
			return archive, err
		}
	}
	if version := versions.newest(known.Cached); version != nil {
		if !in.Cache.Offline() {
			in.Log.Warn("the registry gives no version of a module that fits; using a cached one",
				zap.Stringer("module", module), zap.Stringer("version", version), zap.Error(err))
		}
		return view.Modules.Open(ctx, module, version, user)
	}
	return nil, fmt.Errorf("no version of module %s fits %q: %w", module, versions.terms, cmp.Or(err, registry.ErrNotFound))
}
