package orchestrator

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"path/filepath"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/hostname"
	"github.com/tfcache/tfcache/internal/install"
	"github.com/tfcache/tfcache/internal/install/survey"
	"github.com/tfcache/tfcache/internal/install/warm"
	"github.com/tfcache/tfcache/internal/serverapi"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/registry"
)

// WarmOptions say what [Warm] fetches, and into which cache.
type WarmOptions struct {
	// Targets are folders of units, lock files, and addresses like
	// "hashicorp/aws@~> 6.0". With none, it is the units in Options.Dir.
	Targets []string
	// Platforms defaults to the client's own.
	Platforms []registry.Platform
	// ArchivesOnly leaves the packages for the client's own platform packed, like the others.
	ArchivesOnly bool
	// OnServer has Options.Server fetch the providers into its own cache.
	OnServer bool
	// NoWait returns as soon as that server has taken the job.
	NoWait bool
}

// Warmed is what the targets need, and the cache now holds.
type Warmed struct {
	// Packages are sorted by address, version and platform.
	Packages []WarmedPackage
	// Modules are sorted by address and version.
	Modules []WarmedModule
	// Clients are those of the units, with Options.InstallClient. They are sorted like Packages.
	Clients []WarmedClient
	// Job is where a server reports on work that was not waited for.
	Job *url.URL
	// Lacks says what the targets need and the cache cannot hold, such as a module that only the client can fetch.
	Lacks []string
}

// WarmedPackage is one archive.
type WarmedPackage struct {
	Package registry.Package
	// Digest is zero for a package on a server.
	Digest registry.Digest
	Size   int64
}

// WarmedModule is one module's package.
type WarmedModule struct {
	// Address is a registry's, or a source with no credential in it.
	Address string
	// Version is empty unless the module is from a registry.
	Version string
	Digest  registry.Digest
	Size    int64
}

// Warm fills the cache ahead of need, and changes nothing in any unit. One
// failure does not stop the rest: the result goes with the error.
func Warm(ctx context.Context, options Options, asked WarmOptions) (Warmed, error) {
	switch {
	case asked.OnServer && (options.Server == nil || options.Offline):
		return Warmed{}, errors.New("warming a server takes --server, and cannot be done --offline")
	case asked.NoWait && !asked.OnServer:
		return Warmed{}, errors.New("--no-wait needs --server: only a server can go on by itself")
	}
	targets, err := warm.Classify(asked.Targets)
	if err != nil {
		return Warmed{}, err
	}
	if len(asked.Targets) == 0 {
		targets.Folders = []string{options.Dir}
	}
	options.derived.ClientOptional = len(targets.Folders) == 0
	options.derived.UpgradeClients = true
	w, ctx, err := open(ctx, options)
	if err != nil {
		return Warmed{}, err
	}
	stop := w.console.Animate(w.downloading)
	warmed, err := w.warm(ctx, targets, asked)
	stop()
	if ctx.Err() != nil {
		err = errors.New("interrupted; what was fetched whole stays in the cache")
	}
	return warmed, errors.Join(err, w.Close())
}

func (w *workbench) warm(ctx context.Context, targets warm.Targets, asked WarmOptions) (warmed Warmed, err error) {
	list := &warm.List{Log: w.Log, OwnRules: w.Rules.limitsVersions() || w.Rules.MinReleaseAge > 0}
	for _, address := range targets.Addresses {
		resolver, err := w.resolverIn(ctx, w.Dir)
		if err == nil {
			err = list.AddAddress(address, resolver)
		}
		if err != nil {
			return warmed, err
		}
	}
	for _, path := range targets.LockFiles {
		resolver, err := w.resolverIn(ctx, filepath.Dir(path))
		if err == nil {
			err = list.AddLockFile(path, resolver)
		}
		if err != nil {
			return warmed, err
		}
	}
	var unread error
	for _, dir := range targets.Folders {
		unread = errors.Join(unread, w.listEstate(ctx, dir, list))
	}

	var fetched []warm.Fetched
	platforms := distinct(asked.Platforms)
	if platforms == nil {
		platforms = list.Platforms()
	}
	if asked.OnServer {
		var server serverapi.Client
		server, err = w.jobClient(ctx, list.ForTerraform())
		if err == nil {
			fetched, warmed.Job, err = list.Send(ctx, server, platforms, !asked.NoWait)
		}
	} else {
		fetched, err = list.Fetch(ctx, platforms, !asked.ArchivesOnly)
	}
	if w.InstallClient {
		var failures error
		warmed.Clients, failures = w.warmClients(ctx, distinct(asked.Platforms))
		err = errors.Join(err, failures)
	}
	for _, one := range fetched {
		warmed.Packages = append(warmed.Packages, WarmedPackage(one))
	}
	for _, module := range w.cache.Modules.Used() {
		warmed.Modules = append(warmed.Modules, WarmedModule{module.Address, module.Version, module.Digest, module.Size})
	}
	warmed.Lacks = list.Lacks()
	return warmed, errors.Join(unread, err)
}

// resolverIn finds packages for an address, or for a lock file in dir. No client
// runs for those, so none need be installed.
func (w *workbench) resolverIn(ctx context.Context, dir string) (install.Resolver, error) {
	env := client.Env(w.Env).WithoutArgs()
	choice, err := w.picker.OnPath(ctx, client.Call{Dir: dir, Args: []string{"version"}, Env: env})
	if err != nil && w.ClientPath != "" {
		return install.Resolver{}, err
	}
	return w.session.OutsideUnits(ctx, client.Call{Client: cmp.Or(choice.Client, client.NewestOpenTofu()), Dir: w.Dir, Env: env})
}

// listEstate adds what the chosen units in a folder need.
func (w *workbench) listEstate(ctx context.Context, dir string, list *warm.List) error {
	here := w.Options
	here.Dir = dir
	e, err := here.loadEstate(ctx, w.picker, w.configs, "")
	if err != nil {
		return err
	}
	units, err := w.unitsToSurvey(ctx, e)
	if err != nil {
		return err
	}
	surveyor, err := w.surveyor()
	if err != nil {
		return err
	}
	surveyor.Fresh = true
	add := func(_ int, unit *survey.Survey) error {
		for _, environment := range append([]*survey.Survey{unit}, unit.Others...) {
			w.noteLacks(environment, list)
			if err := list.AddUnit(environment); err != nil {
				return err
			}
		}
		return nil
	}
	for i, failure := range surveyor.Each(ctx, units, add) {
		if failure != nil {
			err = errors.Join(err, w.listFailed(ctx, units[i], failure, list))
		}
	}
	return err
}

// jobClient calls the server with the client's credentials for its host.
func (o Options) jobClient(ctx context.Context, terraform bool) (serverapi.Client, error) {
	config, err := cliconfig.Load(cliconfig.Options{Terraform: terraform, Env: o.Env, WorkDir: o.Dir})
	if err != nil {
		return serverapi.Client{}, err
	}
	server := serverapi.Client{Server: o.Server}
	// A CLI config can hold no token for a host that has no such name.
	if host, invalid := hostname.Parse(o.Server.Host); invalid == nil {
		server.Token, err = config.Token(ctx, host)
	}
	return server, err
}
