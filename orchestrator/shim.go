package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/fastplan"
	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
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
	me, err := shim.Recognise(os.Args[0], os.Environ())
	if path := shim.WithoutShims(os.Getenv("PATH")); path != os.Getenv("PATH") {
		err = errors.Join(err, os.Setenv("PATH", path))
	}
	if me == nil && err == nil {
		return false, 0, nil
	}
	if err == nil {
		exit, err = runAsShim(ctx, me, os.Args[1:], log)
	}
	exit, err = exitOrFailure(exit, err)
	return true, exit, err
}

// runAsShim handles the commands that install, repairs links before any other,
// and then takes the fast plan or replaces this process with the real client.
func runAsShim(ctx context.Context, me *shim.Shim, args []string, log *zap.Logger) (exit int, err error) {
	options, err := decodeShimSettings(me.Settings)
	if err != nil {
		return 1, err
	}
	if options.ClientPath, err = exec.LookPath(me.Client); err != nil {
		return 1, remedy.Add(fmt.Errorf("cannot find the real %s behind tfcache's: %w", me.Client, errors.Unwrap(err)), "check PATH, or give --tf-path")
	}
	env, bucketEnv := shim.SplitBucketEnv(os.Environ())
	options.Env, options.Log = env, log
	call := client.Call{Dir: ".", Args: args, Env: env, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	become := func() (int, error) { return shim.Become(options.ClientPath, args, env) }

	// The client reports what is wrong with its arguments or its folder.
	parsed, err := client.ParseArgs(args, env)
	if err != nil || parsed.Help || parsed.Command == "version" || parsed.Command == "fmt" {
		return become()
	}
	root, dataDir, err := call.Folders(parsed)
	if info, missing := os.Stat(root); err != nil || missing != nil || !info.IsDir() {
		return become()
	}
	entry := shim.Entry{DataDir: dataDir, Init: parsed.Command == "init"}
	installs := entry.Init || slices.Contains([]string{"get", "providers lock", "providers mirror"}, parsed.Name())
	plans := !options.PlainPlan && fastplan.MayPay(call)
	links, dangling := shim.Links(dataDir)
	switch {
	case installs && shim.UnderTerragruntCache(env):
		// A client may unpack through a link, into the cache's tree.
		for _, link := range links {
			if err := os.Remove(link); err != nil {
				return 1, err
			}
		}
		_ = me.Journal.Add(shim.Entry{DataDir: dataDir, LeftToTerragrunt: true}) // only exec's last warning needs it
		return become()
	case !installs && len(links) == 0 && !plans:
		return become()
	case !installs && !dangling:
		options.Storage = storage.S3Options{} // links that lead somewhere are checked without the bucket
	}
	if options.Storage.URL != "" {
		if err := shim.UseBucketEnv(bucketEnv); err != nil {
			return 1, err
		}
	}

	ran := installs
	w, ctx, err := open(ctx, options)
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
	return become()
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
