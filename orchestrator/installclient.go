package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/tfcache/tfcache/cliconfig"
	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/clients"
	"github.com/tfcache/tfcache/internal/clientrelease"
	"github.com/tfcache/tfcache/internal/process"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/pick"
	"github.com/tfcache/tfcache/internal/upstream"
	"github.com/tfcache/tfcache/orchestrator/internal/doctor"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/shim"
	"github.com/tfcache/tfcache/registry"
	"github.com/tfcache/tfcache/storage"
)

// clientInstaller gets clients into a cache, from where the options lead.
type clientInstaller struct {
	cache   *cache.Cache
	upgrade bool
	sources map[clientrelease.Product]func() (clientrelease.Source, error)
}

// newClientInstaller reads and asks nothing before a client has to be fetched.
func (o Options) newClientInstaller(c *cache.Cache) clientInstaller {
	installer := clientInstaller{c, o.derived.UpgradeClients, map[clientrelease.Product]func() (clientrelease.Source, error){}}
	for _, product := range []clientrelease.Product{clientrelease.OpenTofu, clientrelease.Terraform} {
		installer.sources[product] = sync.OnceValues(func() (clientrelease.Source, error) {
			// The product's CLI config has the token for the server.
			config, err := cliconfig.Load(cliconfig.Options{Terraform: product == clientrelease.Terraform, Env: o.Env, WorkDir: o.Dir})
			if err != nil {
				return nil, err
			}
			return upstream.New(config, upstream.Options{Client: registry.Options{UserAgent: o.UserAgent, Log: o.Log}, Server: o.Server, ServerOnly: o.ServerOnly}).Clients, nil
		})
	}
	return installer
}

// FetchFile makes the installer a [clientrelease.Source] for both products.
func (i clientInstaller) FetchFile(ctx context.Context, file registry.File) ([]byte, error) {
	from, err := i.sourceOf(file)
	if err != nil {
		return nil, err
	}
	return from.FetchFile(ctx, file)
}

// DownloadFile is the other half of [clientrelease.Source].
func (i clientInstaller) DownloadFile(ctx context.Context, file registry.File, sink registry.Sink) error {
	from, err := i.sourceOf(file)
	if err != nil {
		return err
	}
	return from.DownloadFile(ctx, file, sink)
}

func (i clientInstaller) sourceOf(file registry.File) (clientrelease.Source, error) {
	if file.Registry == clientrelease.OpenTofu.Registry() {
		return i.sources[clientrelease.OpenTofu]()
	}
	return i.sources[clientrelease.Terraform]()
}

func (i clientInstaller) install(ctx context.Context, wants []clientrelease.Want) (clients.Program, error) {
	return i.cache.Clients.Install(ctx, i, clients.Request{Wants: wants, Upgrade: i.upgrade})
}

// newInstallingPicker returns the workbench's picker, which installs clients if the options say so.
func (w *workbench) newInstallingPicker() *pick.Picker {
	options := pick.Options{Path: w.ClientPath, Env: w.Env, Memos: w.cache.Local("clients"), Configs: w.configs}
	if w.InstallClient {
		installer := w.newClientInstaller(w.cache)
		options.Install = func(ctx context.Context, wants []clientrelease.Want) (string, error) {
			program, err := installer.install(ctx, wants)
			return program.Path, err
		}
	}
	return pick.New(options)
}

// withoutBucket returns options that open the cache folder alone, which takes no request.
func (o Options) withoutBucket() Options {
	o.Storage, o.MaxSize = storage.S3Options{}, 0
	return o
}

// clientForShim returns the program that a shim of this name stands for in the current
// folder: the found one, which may be empty, if the unit allows its version, and else one
// from the cache. That is safe from prunes until this process, or what it becomes, ends.
func (o Options) clientForShim(ctx context.Context, name, found string, args []string) (path string, err error) {
	if o, err = o.withDefaults(); err != nil {
		return "", err
	}
	// With a cache that does not open, a client on PATH that will do must still run.
	folder, unusable := openCache(ctx, o.withoutBucket())
	var memos atomicfile.Folder
	if unusable == nil {
		memos = folder.Local("clients")
		defer func() { err = errors.Join(err, folder.Close()) }()
	}
	install := func(ctx context.Context, wants []clientrelease.Want) (string, error) {
		if unusable != nil {
			return "", unusable
		}
		return o.installAndHold(ctx, folder, wants)
	}
	picker := pick.New(pick.Options{Path: o.ClientPath, Env: o.Env, Memos: memos, Install: install})
	return picker.Named(ctx, client.Call{Dir: ".", Args: args, Env: o.Env}, name, found)
}

// installAndHold opens the bucket only for a client that the folder lacks.
func (o Options) installAndHold(ctx context.Context, folder *cache.Cache, wants []clientrelease.Want) (path string, err error) {
	program, installed := folder.Clients.Installed(ctx, clients.Request{Wants: wants})
	if !installed {
		whole, openErr := o.openCacheAsShim(ctx)
		if openErr != nil {
			return "", openErr
		}
		defer func() { err = errors.Join(err, whole.Close()) }()
		if program, err = o.newClientInstaller(whole).install(ctx, wants); err != nil {
			return "", err
		}
	}
	folder.Store.Locks.HoldUntilExit(program.Digest)
	return program.Path, nil
}

// openCacheAsShim opens the bucket too. Beneath exec, it has the credentials that exec was given.
func (o Options) openCacheAsShim(ctx context.Context) (*cache.Cache, error) {
	if o.Storage.URL != "" && !o.derived.ExecStarted.IsZero() {
		_, bucketEnv := shim.SplitBucketEnv(os.Environ())
		if err := shim.UseBucketEnv(o.Storage, bucketEnv); err != nil {
			return nil, err
		}
	}
	return openCache(ctx, o)
}

// clientsToInstall names the clients that get a shim beneath exec even if they are not on PATH.
func (o Options) clientsToInstall(ctx context.Context, program string) []string {
	switch {
	case !o.InstallClient:
		return nil
	case o.ClientPath != "":
		return []string{program}
	}
	names := o.newPicker().Commands(ctx, client.Call{Dir: o.Dir, Env: client.Env(o.Env).WithoutArgs()})
	return append(names, program)
}

// putClientsOnPath has each target's program find the unit's client under its usual name.
func (w *workbench) putClientsOnPath(ctx context.Context, targets []*estate.Target) error {
	picked, err := w.pickClients(ctx, targets, []string{"version"}, "")
	if err != nil {
		return err
	}
	for _, target := range targets {
		found, err := picked.of(target)
		if err != nil {
			return err
		}
		w.putOnPath(target, found)
	}
	return nil
}

// giveHooksTheirClients does the same for the hooks of a run, which often call the client.
func (w *workbench) giveHooksTheirClients(picked unitClients) {
	for target, one := range picked {
		if w.InstallClient && one.err == nil && len(target.Supervision.Hooks) > 0 {
			w.putOnPath(target, one.Client)
		}
	}
}

func (w *workbench) putOnPath(target *estate.Target, c *client.Client) {
	path := client.Env(slices.Concat(w.Env, target.Env)).Get("PATH")
	if first, _ := process.LookPath(c.Name(), path, target.Unit.Dir); first != c.Path {
		target.Env = append(slices.Clip(target.Env), "PATH="+filepath.Dir(c.Path)+string(os.PathListSeparator)+path)
	}
}

// WarmedClient is one archive of OpenTofu or Terraform.
type WarmedClient struct {
	// Name is "opentofu" or "terraform".
	Name, Version string
	Platform      registry.Platform
	Digest        registry.Digest
	Size          int64
}

// warmClients fetches the release of each client that a unit was given, also one that
// is on PATH here: the machines that share this cache or its bundle may not have it.
func (w *workbench) warmClients(ctx context.Context, platforms []registry.Platform) (warmed []WarmedClient, failures error) {
	if len(platforms) == 0 {
		platforms = []registry.Platform{registry.ThisPlatform()}
	}
	var archives []clientrelease.Archive
	for _, release := range w.picker.Chosen() {
		for _, platform := range platforms {
			archives = append(archives, release.Zip(platform))
		}
	}
	slices.SortFunc(archives, clientrelease.Compare)
	from := w.newClientInstaller(w.cache)
	for _, a := range archives {
		opened, err := w.cache.Clients.Open(ctx, from, a)
		if err == nil {
			warmed = append(warmed, WarmedClient{string(a.Product), a.Version.String(), a.Platform, opened.Digest, opened.Size})
			err = opened.Close()
		}
		failures = errors.Join(failures, err)
	}
	return warmed, failures
}

// installedForDoctor finds the clients that are in the cache folder already, and
// installs none. It is nil unless the options say to install.
func (o Options) installedForDoctor() pick.Install {
	if !o.InstallClient {
		return nil
	}
	return func(ctx context.Context, wants []clientrelease.Want) (string, error) {
		request := clients.Request{Wants: wants}
		absent := doctor.NotYetInstalled(request.String())
		if _, err := os.Stat(o.CacheDir); err != nil {
			return "", absent
		}
		folder, err := openCache(ctx, o.withoutBucket())
		if err != nil {
			return "", fmt.Errorf("looking for %s: %w", request, err)
		}
		defer folder.Close()
		if program, installed := folder.Clients.Installed(ctx, request); installed {
			return program.Path, nil
		}
		return "", absent
	}
}
