package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/fastplan"
	"github.com/tfcache/tfcache/internal/install"
	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/shimfolder"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/modulelock"
	"github.com/tfcache/tfcache/internal/tf/pick"
	"github.com/tfcache/tfcache/orchestrator/internal/shim"
	"github.com/tfcache/tfcache/storage"
)

// Shim does a client's work if this process was started as one by a command
// beneath [Exec]. The process must then end with the exit code, and for most
// commands Shim does not return at all. The log may be nil.
//
// Either way it takes all shims off this process's PATH, so that the clients
// which it finds there are the real ones.
func Shim(ctx context.Context, log *zap.Logger) (isShim bool, exit int, err error) {
	return ShimWithSettings(ctx, log, nil)
}

// ShimWithSettings is [Shim] for a program that may also be started as tofu or
// terraform with no [Exec] above it. It then calls settings for its options.
func ShimWithSettings(ctx context.Context, log *zap.Logger, settings func(context.Context) (Options, error)) (isShim bool, exit int, err error) {
	name, args := shim.Started(os.Args)
	beneath := shim.HasTrail(os.Environ())
	me, err := shim.Recognise(args[0], os.Environ())
	ofExec := me != nil && !me.Installed
	installed := name != "" && !ofExec && settings != nil
	if installed && shim.IsClient(os.Args[0]) {
		self, _ := os.Executable()
		if successor := shimfolder.Successor(self); successor != "" {
			exit, err = shim.Become(successor, append([]string{self}, args[1:]...), os.Environ())
			return true, exit, err
		}
	}
	if name != "" || len(shimfolder.Installed(os.Getenv("PATH"))) > 0 {
		err = errors.Join(err, shim.StartTrail())
	}
	if path := shim.WithoutShims(os.Getenv("PATH")); path != os.Getenv("PATH") {
		err = errors.Join(err, os.Setenv("PATH", path))
	}
	switch {
	case err != nil:
	case ofExec:
		var options Options
		if options, err = decodeShimSettings(me.Settings); err == nil {
			options.Log = log
			exit, err = runAsShim(ctx, me, options, args[1:])
		}
	case installed:
		exit, err = runInstalledShim(ctx, name, args[1:], beneath, settings)
	default:
		return false, 0, nil
	}
	exit, err = exitOrFailure(exit, err)
	return true, exit, err
}

// touchesNoUnit reports whether a command installs nothing, and starts no provider, wherever it runs.
func touchesNoUnit(args client.Args) bool {
	return args.Help || slices.Contains([]string{"", "version", "fmt", "login", "logout"}, args.Command)
}

// programBehind returns the real client that a shim stands for in the current folder.
func (o Options) programBehind(ctx context.Context, me *shim.Shim, args []string) (string, error) {
	found, err := client.LookPath(me.Client)
	switch {
	case o.InstallClient && pick.IsCommand(me.Client):
		if err != nil {
			found = "" // one in a relative folder comes with an error
		}
		return o.clientForShim(ctx, me.Client, found, args)
	case err == nil:
		return found, nil
	case me.Installed && me.Client == filepath.Base(me.Client):
		return "", shim.NoClient(me.Client)
	}
	return "", remedy.Add(fmt.Errorf("cannot find the real %s behind tfcache's: %w", me.Client, errors.Unwrap(err)), "check PATH, or give --tf-path")
}

// runAsShim handles the commands that install, repairs links before any other,
// and then takes the fast plan or replaces this process with the real client.
func runAsShim(ctx context.Context, me *shim.Shim, options Options, args []string) (exit int, err error) {
	env, bucketEnv := shim.SplitBucketEnv(os.Environ())
	options.Env = env
	if options.ClientPath, err = options.programBehind(ctx, me, args); err != nil {
		return 1, err
	}
	call := client.Call{Dir: ".", Args: args, Env: env, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	become := func() (int, error) { return shim.Become(options.ClientPath, args, env) }

	// The client reports what is wrong with its arguments or its folder.
	parsed, err := client.ParseArgs(args, env)
	if err != nil || touchesNoUnit(parsed) {
		return become()
	}
	root, dataDir, err := call.Folders(parsed)
	if info, missing := os.Stat(root); err != nil || missing != nil || !info.IsDir() {
		return become()
	}
	entry := shim.Entry{DataDir: dataDir, Init: parsed.Command == "init"}
	installs := entry.Init || slices.Contains([]string{"get", "providers lock", "providers mirror"}, parsed.Name())
	plans := !options.PlainPlan && fastplan.MayPay(call)
	ruled := options.mayRefuse() && install.MayStartProviders(parsed)
	locked := install.UsesLockedModules(parsed, root)
	links, dangling := shim.Links(dataDir)
	placesOnly := false // Terragrunt's cache has no modules, so the locked ones are still for tfcache to install
	switch {
	case installs && shim.UnderTerragruntCache(env):
		// A client may unpack through a link, into the cache's tree.
		for _, link := range links {
			if err := os.Remove(link); err != nil {
				return 1, err
			}
		}
		_ = me.Journal.Add(shim.Entry{DataDir: dataDir, LeftToTerragrunt: true}) // only exec's last warning needs it
		if !modulelock.Exists(root) {
			return become()
		}
		placesOnly = true
	case !installs && len(links) == 0 && !plans && !ruled && !locked:
		return become()
	case me.Installed && !installs && !dangling && !install.MayStartProviders(parsed):
		return become() // prompts and editors call these often; the next plan checks the links' trees
	case !installs && !dangling:
		options.Storage = storage.S3Options{} // links that lead somewhere are checked without the bucket
		options.Rules.NoServerRules = options.Rules.NoServerRules || !ruled
	}
	if options.Storage.URL != "" && !me.Installed {
		if err := shim.UseBucketEnv(options.Storage, bucketEnv); err != nil {
			return 1, err
		}
	}

	if placesOnly {
		if err := options.placeLockedModules(ctx, call); err != nil {
			return 1, err
		}
		return become()
	}

	finishReport := options.startShimReport(ctx, me, root, dataDir)
	defer finishReport()
	ran := installs
	w, ctx, err := open(ctx, options)
	if (ruled || locked) && err == nil {
		if err = w.checkAsShim(ctx, call, ruled, locked); err != nil {
			err = errors.Join(err, w.Close())
		}
	}
	if (ruled || locked) && err != nil {
		return 1, err
	}
	if err == nil {
		withDefaults := call
		withDefaults.Env = w.Env
		exit, err = w.serveShim(ctx, withDefaults, entry.Init, installs)
		if plans && err == nil {
			ran, exit, err = w.planAsShim(ctx, call)
		}
		traffic := w.traffic()
		entry.Downloaded, entry.Saved = traffic.Downloaded, traffic.Saved
		_ = me.Journal.Add(entry)
		ran = ran || w.processes.Interrupted() // then nothing new may start
		err = errors.Join(err, w.Close())
	}
	if ran {
		return exit, err
	}
	if err != nil {
		// The command may need no provider. If it does, the client fails.
		fmt.Fprintln(os.Stderr, "tfcache:", redact.Text(err.Error()))
	}
	finishReport()
	return become()
}

func (o Options) placeLockedModules(ctx context.Context, call client.Call) error {
	w, ctx, err := open(ctx, o)
	if err != nil {
		return err
	}
	if call.Client, err = w.clientFor(ctx, call); err == nil {
		call.Env = w.Env
		err = w.session.PlaceLockedModules(ctx, call)
	}
	return errors.Join(err, context.Cause(ctx), w.Close())
}

// serveShim runs a command that installs, and readies the unit for any other.
func (w *workbench) serveShim(ctx context.Context, call client.Call, isInit, installs bool) (exit int, err error) {
	if call.Client, err = w.clientFor(ctx, call); err != nil {
		return 1, err
	}
	switch {
	case isInit:
		return w.session.Init(ctx, call)
	case installs:
		return w.session.Run(ctx, call)
	}
	return 1, w.session.Repair(ctx, call)
}

// checkAsShim returns an error if the call would use what a rule refuses, or a module that is not as locked.
func (w *workbench) checkAsShim(ctx context.Context, call client.Call, ruled, locked bool) (err error) {
	if ruled {
		err = w.checkRulesAsShim(ctx, call)
	}
	if !locked || err != nil {
		return err
	}
	if call.Client, err = w.clientFor(ctx, call); err != nil {
		return err
	}
	call.Env = w.Env
	return w.session.CheckModules(ctx, call)
}
