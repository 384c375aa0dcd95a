package install

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/tf/pick"
	"github.com/tfcache/tfcache/registry"
)

// Prepare makes a unit ready for a command other than init: it repairs links,
// and initialises if the command needs that. initArgs are the unit's own flags
// for an init, whose output all goes to call.Stderr. With exit code 0, the
// command can run.
//
// Such an init asks nothing, and never migrates state, upgrades, changes client
// or leaves the selected workspace.
func (s *Session) Prepare(ctx context.Context, call client.Call, initArgs []string) (exit int, err error) {
	u, err := s.unit(ctx, call)
	if err != nil {
		return 1, err
	}
	use := uses(u.args)
	if u.args.Help || u.args.Command == "version" {
		return 0, nil
	}
	defer u.hold(ctx)()
	if err := u.repair(ctx); err != nil && use.providers {
		return 1, err
	} else if err != nil {
		u.log.Warn(err.Error())
	}
	if use == (usage{}) {
		return 0, nil
	}

	var output bytes.Buffer
	initCall, err := u.unaskedInit(initArgs, io.MultiWriter(u.call.Stderr, &output))
	if err != nil {
		return 1, err
	}
	setup, err := s.unit(ctx, initCall)
	if err != nil {
		return 1, err
	}
	u.read()
	// This also gives the stamp to any place that has lost it, or never had it.
	u.writeStamp(u.withSavedBackend(u.readStamp()))
	reason := u.needsInit(use, setup)
	if reason == "" {
		return 0, nil
	}
	if move, moves := u.wouldMove(); moves {
		return 1, fmt.Errorf("%s needs an init, and an init that you did not ask for never moves a unit to another client: %s is %s's, and the client is %s; "+
			"give %s with --tf-path, or run init yourself to move the unit", u.root, move.File, move.From, u.client, move.From)
	}
	if initCall.Args, err = u.fitToBackend(initCall.Args, use, setup); err != nil {
		return 1, err
	}
	if setup, err = s.unit(ctx, initCall); err != nil {
		return 1, err
	}
	u.log.Debug("initialising first", zap.String("reason", reason))
	selection, err := save(u.workspaceFile())
	if err != nil {
		return 1, err
	}
	if exit, err = setup.init(ctx); exit != 0 && err == nil && aboutMigration.Match(output.Bytes()) {
		_, err = fmt.Fprintf(u.call.Stderr, "tfcache: the backend's settings changed, and an init that you did not ask for never moves state.\n"+
			"Run init yourself: with -migrate-state to move the state, or with -reconfigure to leave it where it is.\n")
	}
	if moved := u.keepWorkspace(selection[0]); moved != nil && err == nil {
		return 1, moved
	}
	return exit, err
}

// wouldMove reports whether an init would take the unit from the other product's client to its own.
func (u *unit) wouldMove() (pick.Move, bool) {
	var installed []tfaddr.Provider
	for _, s := range u.slots() {
		installed = append(installed, s.provider)
	}
	return pick.WouldMove(u.client, u.root, u.needs, installed)
}

// fitToBackend changes the arguments of setup, an unasked init, to suit what the
// unit has of its backend. It refuses one that would have to guess.
func (u *unit) fitToBackend(args []string, use usage, setup *unit) ([]string, error) {
	if !use.backend && u.awaitsRemoteBackend() && !setup.args.Has("backend") && !setup.args.Has("cloud") {
		return append(args, "-backend=false"), nil
	}
	// Without the values, a backend may well start on another state, and an empty one.
	last := u.readStamp()
	if u.needs.Root.Backend != nil && u.savedBackend() == "" && !setup.skipsBackend() && setup.lacksSettings(last) {
		return nil, fmt.Errorf("%s needs an init, and its last one was given -backend-config or had another backend block. An init that you did not ask for "+
			"never moves state, or guesses where it is; run init yourself, or put backend_config in tfcache.hcl", u.root)
	}
	// Given none, the client keeps all its saved settings, and so the typed ones.
	if last.typed && last.backend == setup.backendInputs() {
		args = slices.DeleteFunc(args, func(word string) bool { return strings.HasPrefix(word, "-backend-config=") })
	}
	return args, nil
}

// awaitsRemoteBackend reports whether an init would set up a backend that takes
// a network and credentials, which a job that only validates seldom has.
func (u *unit) awaitsRemoteBackend() bool {
	backend := u.needs.Root.Backend
	return backend != nil && backend.Type != "local" && u.savedBackend() == ""
}

// keepWorkspace puts the user's selection back. When a backend has one workspace
// and another is selected, init switches to that one without a word, and the
// command would then work on its state.
func (u *unit) keepWorkspace(selection fileState) error {
	now, _ := os.ReadFile(selection.path)
	before, after := string(bytes.TrimSpace(selection.content)), string(bytes.TrimSpace(now))
	if before == "" || before == after {
		return nil
	}
	if err := selection.put(); err != nil {
		return err
	}
	if u.args.Command == "workspace" || client.Env(u.call.Env).Get("TF_WORKSPACE") != "" {
		return nil // the selection has no bearing on the command, or is its subject
	}
	return fmt.Errorf("%s has workspace %q selected, and its backend has only %q; run \"workspace select\" or \"workspace new\"", u.root, before, after)
}

var aboutMigration = regexp.MustCompile(`(?i)backend configuration changed|-migrate-state|state\s+migration|migrating\s+from`)

// usage is what a command takes from an init.
type usage struct{ modules, providers, backend bool }

func uses(args client.Args) usage {
	switch args.Name() {
	case "providers lock", "providers mirror", "modules":
		return usage{modules: true}
	case "validate", "test":
		return usage{modules: true, providers: true}
	}
	switch args.Command {
	case "apply", "console", "destroy", "env", "force-unlock", "graph", "import", "output", "plan", "providers",
		"query", "refresh", "show", "state", "taint", "untaint", "workspace":
		return usage{modules: true, providers: true, backend: true}
	}
	return usage{}
}

// unaskedInit is the init that tfcache runs by itself. Of TF_CLI_ARGS and
// initArgs it keeps only the flags that can neither move state nor upgrade.
func (u *unit) unaskedInit(initArgs []string, output io.Writer) (client.Call, error) {
	given, err := client.ParseArgs(append([]string{"init"}, initArgs...), u.call.Env)
	if err != nil {
		return client.Call{}, err
	}
	call := client.Call{Client: u.client, Dir: u.call.Dir, Env: client.Env(u.call.Env).WithoutArgs(), Stdout: output, Stderr: output}
	if u.args.Chdir != "" {
		call.Args = []string{"-chdir=" + u.args.Chdir}
	}
	call.Args = slices.Concat(call.Args, []string{"init", "-input=false"}, u.args.Words("no-color", "ignore-remote-version"),
		given.Words("backend", "backend-config", "cloud", "compact-warnings", "get", "ignore-remote-version", "lock", "lock-timeout", "lockfile", "no-color", "plugin-dir"))
	// The command's own flags come last, and so win.
	for _, args := range []client.Args{given, u.args} {
		call.Args = append(call.Args, args.Words("test-directory")...)
		if u.client.Quirks.InitTakesVariables {
			_, args = args.Pipes(u.root) // those are for the command itself
			// Each is given once, so that the stamp is the same whichever command comes first.
			variables := args.Words("var", "var-file")
			call.Args = slices.DeleteFunc(call.Args, func(word string) bool { return slices.Contains(variables, word) })
			call.Args = append(call.Args, variables...)
		}
	}
	return call, nil
}

// needsInit returns the reason, or "". It goes by what is in the unit, so that
// an init without tfcache counts. setup is the init that would run.
func (u *unit) needsInit(use usage, setup *unit) string {
	if len(u.needs.Root.Files) == 0 {
		return ""
	}
	last := u.readStamp()
	if len(u.needs.Uninstalled) > 0 {
		installed := u.readNeeds(true)
		if len(installed.Uninstalled) > 0 || last.modules != setup.moduleInputs(setup.readNeeds(true)) {
			return fmt.Sprintf("module %q is not installed", u.needs.Uninstalled[0])
		}
		u.needs = installed
	}
	if use.providers {
		if reason := u.lacksProvider(); reason != "" {
			return reason
		}
	}
	if !use.backend {
		return ""
	}
	configured := ""
	if u.needs.Root.Backend != nil {
		configured = u.needs.Root.Backend.Type
	}
	switch {
	case configured != u.savedBackend():
		return "the backend is not initialised"
	// The client notices a changed block by itself, but not changed -backend-config.
	case configured != "" && setup.args.Has("backend-config") && last.backend != setup.backendInputs():
		return "the backend's settings may have changed"
	}
	return ""
}

func (u *unit) lacksProvider() string {
	if u.lockErr != nil {
		return "the lock file cannot be read"
	}
	attached := client.Env(u.call.Env).Get(reattachVariable)
	for _, provider := range u.foreseen(nil) {
		if u.config.DevOverridden(provider) || strings.Contains(attached, provider.Namespace+"/"+provider.Type+`"`) {
			continue
		}
		entry, locked := u.lock[provider]
		if !locked {
			return fmt.Sprintf("%s is not locked", provider)
		}
		if constraints, required := u.needs.Providers[provider]; required && len(u.needs.Doubts) == 0 && !constraints.Allows(entry.Version) {
			return fmt.Sprintf("the locked %s does not meet %q", provider, constraints)
		}
		s := u.slotOf(registry.Package{Provider: provider, Version: entry.Version, Platform: u.client.Platform})
		if !s.leadsSomewhere() {
			return fmt.Sprintf("%s is not installed", provider)
		}
		if !u.mayMatch(s, entry) {
			return fmt.Sprintf("%s does not vouch for the installed %s", lockfile.Name, provider)
		}
	}
	if u.lockBytes == nil && u.needs.Root.Backend == nil && u.localStateNeedsProvider() {
		return "the state needs a provider"
	}
	return ""
}

// mayMatch is false if the client is sure to refuse a slot, as it does after a
// checkout brings a lock file from another platform. It reads no provider.
func (u *unit) mayMatch(s slot, entry lockfile.Entry) bool {
	hashes := entry.Checkable()
	if tree, intact := u.linkedTree(s); intact {
		return len(hashes) == 0 || slices.Contains(hashes, tree.Hash)
	}
	return len(hashes) == 0 || slices.ContainsFunc(hashes, registry.Hash.OfTree)
}

var providerInState = regexp.MustCompile(`provider\[\\"[^"/]+/([^"/]+)/`)

// localStateNeedsProvider finds the unit whose last resource was deleted from
// its configuration, and which then has nothing else to show that it needs an init.
func (u *unit) localStateNeedsProvider() bool {
	state, _ := os.ReadFile(filepath.Join(u.root, "terraform.tfstate"))
	return slices.ContainsFunc(providerInState.FindAllSubmatch(state, -1), func(match [][]byte) bool { return string(match[1]) != "builtin" })
}
