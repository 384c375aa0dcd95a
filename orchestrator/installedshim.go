package orchestrator

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/shimfolder"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/orchestrator/internal/shim"
)

// runInstalledShim does the work of a shim that "tfcache shims install" made. It
// differs from one of exec's only in where it gets its settings.
func runInstalledShim(ctx context.Context, name string, args []string, beneath bool, settings func(context.Context) (Options, error)) (exit int, err error) {
	if beneath {
		return passOn(name, args)
	}
	options, err := settings(ctx)
	if err != nil {
		// The settings may hold rules, so only a command that no rule bears on goes ahead.
		parsed, badArgs := client.ParseArgs(args, os.Environ())
		if badArgs != nil || !touchesNoUnit(parsed) {
			return 1, err
		}
		fmt.Fprintln(os.Stderr, "tfcache:", redact.Text(err.Error()))
		return passOn(name, args)
	}
	me := &shim.Shim{Client: name, Installed: true}
	named, err := options.standsBehind(ctx, name)
	if err != nil {
		return 1, err
	}
	if named && !shimfolder.IsShim(options.ClientPath) {
		me.Client = options.ClientPath
	} else {
		options.ClientPath = ""
	}
	return runAsShim(ctx, me, options, args)
}

// standsBehind reports whether ClientPath is the client of the given name. As
// beneath exec, it replaces that one only.
func (o Options) standsBehind(ctx context.Context, name string) (bool, error) {
	file := strings.ToLower(filepath.Base(o.ClientPath))
	if o.ClientPath == "" || strings.Contains(file, "tofu") != strings.Contains(file, "terraform") {
		return strings.Contains(file, name), nil
	}
	found, err := client.Find(ctx, o.ClientPath, atomicfile.Folder{})
	return err == nil && found.Name() == name, err
}

// passOn replaces this process with the next client on PATH.
func passOn(name string, args []string) (exit int, err error) {
	program, env, err := shim.Next(name, args, os.Environ())
	if err != nil {
		return 1, err
	}
	return shim.Become(program, args, env)
}
