package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/staging"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/process"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/pick"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/orchestrator/internal/console"
	"github.com/tfcache/tfcache/orchestrator/internal/shim"
	"github.com/tfcache/tfcache/orchestrator/internal/usereport"
)

// Exec runs any command in options.Dir, so that each init beneath it uses the
// cache. The streams and the exit code are the command's; an error is tfcache's
// own, and goes with exit code 1. Signals are handled as by [Run].
//
// The command finds this very program on its PATH, under the names tofu and
// terraform. So a program that calls Exec must start by calling [Shim].
func Exec(ctx context.Context, options Options, args []string) (exit int, err error) {
	if len(args) == 0 {
		return 1, errors.New(`give a command after "--", as in "tfcache exec -- terragrunt run --all -- plan"`)
	}
	env := options.Env
	if env == nil {
		env = os.Environ()
	}
	if options, err = options.withDefaults(); err != nil {
		return 1, err
	}
	options.Env = env // a relative path in it is for each client to resolve, wherever that starts
	if _, _, err := options.Rules.parse(); err != nil {
		return 1, err
	}
	// What is wrong with the cache is said once here, and not by every shim.
	store, err := openCache(ctx, options)
	if err != nil {
		return 1, err
	}
	options.moveOldLogs(store)
	shimsDir().Sweep()
	exit, err = options.exec(ctx, store, args)
	return exitOrFailure(exit, err, store.Close())
}

func (o Options) exec(ctx context.Context, store *cache.Cache, args []string) (exit int, err error) {
	chosen, err := o.namedClient(ctx, store)
	if err != nil {
		return 1, err
	}
	settings, err := o.encodeForShims(store.Dir())
	if err != nil {
		return 1, err
	}
	temporary := shimsDir()
	defer temporary.Close() // what cannot be removed now goes at the next sweep
	dir, err := folderForShims(temporary, store)
	if err != nil {
		return 1, err
	}
	shims, err := shim.NewSet(dir, settings)
	if err != nil {
		return 1, err
	}
	shims.Installable = o.clientsToInstall(ctx, args[0])
	command, err := shims.Command(args, shim.WithBucketEnv(o.Env, o.Storage), o.Dir, chosen)
	if err != nil {
		return 1, err
	}
	command.Stdin, command.Stdout, command.Stderr = o.Stdin, o.Stdout, o.Stderr
	started, err := os.Stat(string(shims.Journal)) // by the clock that dates files
	if err != nil {
		return 1, err
	}

	processes := process.NewGroup(1)
	ctx, stop := processes.Listen(ctx)
	defer stop()
	defer o.startUseReports(ctx, o.Dir, func() []usereport.Unit { return notedByShims(shims.Journal) })()
	exit, err = processes.RunSheltered(ctx, command)
	if err == nil && ctx.Err() == nil {
		o.reportUse(args, exit, started.ModTime(), shims.Journal.Entries())
	}
	return exit, err
}

// shimsDir is outside the cache, which may be deleted while a command runs.
func shimsDir() *staging.Dir {
	parent, _ := filepath.Abs(os.TempDir()) // each shim starts in its own folder
	return staging.NewDir(filesys.FS{}, parent, parent)
}

// shimsRoom is enough for the shims' settings and their journal.
const shimsRoom = 64 << 10

// folderForShims falls back on the cache if the temporary folder is read-only, as
// it may be in a container, or is full, or has a name that cannot go on PATH.
func folderForShims(temporary *staging.Dir, store *cache.Cache) (string, error) {
	dir, err := temporary.Subfolder()
	if err != nil || strings.ContainsRune(dir, os.PathListSeparator) || temporary.Probe(shimsRoom) != nil {
		return store.Scratch()
	}
	return dir, nil
}

// namedClient returns the client of ClientPath, or nil if there is no such path.
// A version manager may answer only inside a unit. Its name then says which
// client it starts, and each shim asks for the version in its own unit.
func (o Options) namedClient(ctx context.Context, store *cache.Cache) (*client.Client, error) {
	if o.ClientPath == "" {
		return nil, nil
	}
	if o.InstallClient && pick.IsCommand(o.ClientPath) {
		return &client.Client{Path: o.ClientPath, OpenTofu: o.ClientPath == "tofu"}, nil
	}
	found, err := client.Find(ctx, o.ClientPath, store.Local("clients"))
	if path, missing := client.Locate(o.ClientPath); err != nil && missing == nil && client.IsWrapper(path) && shim.IsClient(path) {
		return &client.Client{Path: path, OpenTofu: strings.HasPrefix(strings.ToLower(filepath.Base(path)), "tofu")}, nil
	}
	return found, err
}

// reportUse says where the cache was not in use, and at a terminal what it did.
func (o Options) reportUse(args []string, exit int, started time.Time, entries []shim.Entry) {
	const notInUse = "the cache was not in use"
	const remedy = `A client that is started by its path, as by an absolute terraform_binary, bypasses it. Start it as tofu or terraform, or for Terragrunt give that path to "tfcache exec --tf-path"`
	var bypassed []string
	if !shim.IsClient(args[0]) {
		bypassed = shim.Bypassed(o.Dir, started, entries)
	}
	switch {
	case slices.ContainsFunc(entries, func(entry shim.Entry) bool { return entry.LeftToTerragrunt }):
		o.Log.Warn(notInUse + ": Terragrunt ran its own provider cache. Remove --provider-cache and TG_PROVIDER_CACHE")
	case len(bypassed) > 0:
		o.Log.Warn(fmt.Sprintf("%s in %s, such as %s. %s", notInUse, quantity.Count(len(bypassed), "folder"), usertext.Printable(bypassed[0]), remedy))
	case len(entries) == 0 && exit == 0 && shim.IsTerragrunt(args[0]) && slices.Contains(args, "init") && !slices.Contains(args, "--help"):
		o.Log.Warn(notInUse + ": no init reached it. " + remedy)
	}

	var inits int
	var downloaded, saved int64
	for _, entry := range entries {
		if entry.Init {
			inits++
		}
		downloaded, saved = downloaded+entry.Downloaded, saved+entry.Saved
	}
	summary := fmt.Sprintf("%s; downloaded %s, saved %s", quantity.Count(inits, "init"), quantity.Size(downloaded), quantity.Size(saved))
	o.Log.Debug(summary, zap.String("command", filepath.Base(args[0])))
	if inits > 0 && console.IsTerminal(o.Stderr) {
		fmt.Fprintln(o.Stderr, "tfcache:", summary)
	}
}
