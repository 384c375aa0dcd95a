package orchestrator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/shimfolder"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/pick"
	"github.com/tfcache/tfcache/orchestrator/internal/shim"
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
