// Package modules installs a unit's modules from the cache before the client
// runs. It leaves the files and the modules.json that the client would have,
// and the client, finding them, fetches nothing. A call that it does not fully
// understand is left for the client to install.
package modules

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/modules"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/internal/gitclone"
	"github.com/tfcache/tfcache/internal/rules/screen"
	"github.com/tfcache/tfcache/internal/tf/evaluate"
	"github.com/tfcache/tfcache/internal/tf/hostalias"
	"github.com/tfcache/tfcache/internal/tf/modulelock"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/registry"
)

// Options configures an [Installer].
type Options struct {
	Cache *cache.Cache
	Memo  *tfconfig.Memo
	// Started is when the run began. A tag or branch that was resolved since is
	// not resolved again.
	Started time.Time
	Log     *zap.Logger
}

// Installer installs the modules of one run's units. It is safe for concurrent use.
type Installer struct {
	Options
	// tasks holds the fetches. They belong to the run, not to the first unit that asks.
	tasks *flight.Tasks
	// fetches keeps failures too: fifty units should not each wait for a host that is down.
	fetches flight.Group[string, *modules.Archive]
	sources flight.Group[sourceKey, *source]
	// contents has the packed files of each locked module's archive, and neutralContents those of its git source.
	contents, neutralContents flight.Group[registry.Digest, modulelock.Contents]
}

// New makes an installer, whose fetches end with ctx or at Close.
func New(ctx context.Context, options Options) *Installer {
	options.Log = cmp.Or(options.Log, zap.NewNop())
	in := &Installer{Options: options, tasks: flight.NewTasks(ctx)}
	in.fetches.Keep, in.sources.Keep = flight.KeepAll, flight.KeepAll
	in.contents.Keep, in.neutralContents.Keep = flight.KeepSuccesses, flight.KeepSuccesses
	return in
}

// Close ends the fetches, and releases their archives and unpacked sources.
func (in *Installer) Close() (err error) {
	in.tasks.Stop()
	for _, archive := range in.fetches.Values() {
		err = errors.Join(err, archive.Close())
	}
	for _, unpacked := range in.sources.Values() {
		if unpacked != nil {
			_ = os.RemoveAll(unpacked.Dir) // what is left goes when the cache is closed
		}
	}
	return err
}

// Unit is a root module, and how its client is being asked to install modules.
type Unit struct {
	// Dir is the root module's folder.
	Dir string
	// DataDir is TF_DATA_DIR as the client gets it. The default is .terraform.
	DataDir       string
	TestDirectory string
	// Dialect is that of the unit's client.
	Dialect tfconfig.Dialect
	// RefRule is that of the unit's client.
	RefRule gitclone.RefRule
	// Git returns the user's git, with the settings that hold in this unit.
	Git func() (*gitclone.User, error)
	// Registries leads to the registries' modules, and Client to the sources
	// that are named directly. Both have the user's credentials.
	Registries *cache.View
	Client     *registry.Client
	// Alias is what localterraform.com stands for.
	Alias hostalias.Alias
	// Screen has the rules and the waiting time. It may be nil.
	Screen *screen.Screen
	// Forced is set for a destroy, in which a call gets a refused module if no other will do.
	Forced bool
	// Calls are the remote calls that are in sight before the client runs.
	Calls []tfconfig.RemoteCall
	// Upgrade replaces what is installed, as -upgrade and -update do.
	Upgrade bool
	// TakesOCI is set if the unit's client knows "oci://" sources.
	TakesOCI bool
	// Variables returns the values that the client is given. It is nil if the client takes none in a source.
	Variables func() evaluate.Inputs

	// Lock is nil unless the unit has a module lock file. It takes the place of Upgrade.
	Lock *modulelock.Draft
	// ClientInstalled has the keys of an earlier [Result.Left], which the client has since installed.
	ClientInstalled []string
}

// Result says what is left for the client.
type Result struct {
	// Placed counts the packages that were copied into the unit.
	Placed int
	// Complete is set if every call in the tree is installed and recorded.
	Complete bool
	// Left has the keys of the calls that only the client can install, if the unit is locked.
	Left []string
}

// Install brings a unit's modules up to date. What cannot be fetched is left to
// the client, which fails in its own words, unless the cache is offline, a limit
// was passed, a login was refused or a module is not as locked.
func (in *Installer) Install(ctx context.Context, unit Unit) (Result, error) {
	w, err := in.newWalk(ctx, unit)
	if err != nil {
		in.Log.Debug("modules are left to the client", zap.String("unit", unit.Dir), zap.Error(err))
		return Result{}, nil
	}
	err = w.root()
	// The user may be typing a login for another of the unit's modules.
	for _, download := range w.started {
		_, _ = download.Wait(ctx)
	}
	// What was placed before an error is whole, and the next run keeps it.
	if w.Placed > 0 {
		err = cmp.Or(err, w.manifest.save())
	}
	if unit.Lock != nil {
		unit.Lock.Partial = !w.Complete
		w.hashes.save()
	}
	return w.Result, err
}
