package install

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/tf/pick"
	"github.com/tfcache/tfcache/internal/userfile"
	"github.com/tfcache/tfcache/registry"
)

// Provider is one that a unit has locked and installed.
type Provider struct {
	Address tfaddr.Provider
	// Entry has the locked version and hashes.
	lockfile.Entry
	// Dir is its folder in the unit, which is usually a link into the cache.
	Dir string
}

// Prepare makes a unit ready for a command other than init: it repairs links,
// and initialises if the command needs that. initArgs are the unit's own flags
// for an init, whose output all goes to call.Stderr. Such an init asks nothing, and
// never migrates state, upgrades, changes client or leaves the selected workspace.
//
// With exit code 0 the command can run, and providers has those that it may
// start, in the lock file's order. Their files are not hashed here.
func (s *Session) Prepare(ctx context.Context, call client.Call, initArgs []string) (providers []Provider, exit int, err error) {
	u, err := s.newUnit(ctx, call)
	if err != nil {
		return nil, 1, err
	}
	if u.args.Help || u.args.Command == "version" {
		return nil, 0, nil
	}
	use := uses(u.args)
	defer u.takeTurn(ctx)()
	err = u.repair(ctx)
	if err != nil && use.providers {
		return nil, 1, cmp.Or(u.checkCommand(), err)
	} else if err != nil {
		u.log.Warn(err.Error())
	}
	if use == (usage{}) {
		return nil, 0, nil
	}
	exit, err = u.initIfNeeded(ctx, use, initArgs)
	if exit != 0 || !use.providers {
		return nil, exit, err
	}
	if err := u.checkCommand(); err != nil {
		return nil, 1, err
	}
	for _, provider := range u.lock.Providers() {
		if dir := u.lockedDir(provider); dir.Usable() {
			providers = append(providers, Provider{provider, u.lock[provider], dir.Path})
		}
	}
	return providers, 0, err
}

// initIfNeeded leaves u.lock as the lock file then is.
func (u *unit) initIfNeeded(ctx context.Context, use usage, initArgs []string) (exit int, err error) {
	var output bytes.Buffer
	setup, err := u.unaskedInit(ctx, initArgs, io.MultiWriter(u.call.Stderr, &output))
	if err != nil {
		return 1, err
	}
	if err := u.readWithinLimits(); err != nil {
		return 1, err
	}
	// This also gives the stamp to any place that has lost it, or never had it.
	u.writeStamp(u.stamp.Read().WithSavedBackend(u.needs.Root.Backend, u.data.Backend()))
	reason := u.needsInit(use, setup)
	if reason == "" {
		return 0, nil
	}
	if move, moves := u.wouldChangeClient(); moves {
		return 1, remedy.Add(fmt.Errorf("%s needs an init, and an init that you did not ask for never moves a unit to another client: %s is %s's, and the client is %s",
			u.root, move.File, move.From, u.client), fmt.Sprintf("give %s with --tf-path, or run init yourself to move the unit", move.From))
	}
	if setup.call.Args, err = u.fitToBackend(use, setup); err != nil {
		return 1, err
	}
	if setup, err = u.newUnit(ctx, setup.call); err != nil {
		return 1, err
	}
	u.log.Debug("initialising first", zap.String("reason", reason))
	selection, err := takeSnapshots(u.data.WorkspaceFile())
	if err != nil {
		return 1, err
	}
	exit, err = setup.init(ctx)
	u.lock, _, _ = lockfile.Read(u.root)
	if exit != 0 && err == nil && aboutMigration.Match(output.Bytes()) {
		u.call.Tell("the backend's settings changed, and an init that you did not ask for never moves state.\n" +
			"Run init yourself: with -migrate-state to move the state, or with -reconfigure to leave it where it is.")
	}
	if moved := u.keepWorkspace(selection[0]); moved != nil && err == nil {
		return 1, moved
	}
	return exit, err
}

// wouldChangeClient reports whether an init would take the unit from the other product's client to its own.
func (u *unit) wouldChangeClient() (pick.Move, bool) {
	var installed []tfaddr.Provider
	for _, dir := range u.data.Installed(u.client.Platform) {
		installed = append(installed, dir.Provider)
	}
	return pick.WouldMove(u.client, u.root, u.needs, installed)
}

// fitToBackend returns the arguments of setup, an unasked init, changed to suit
// what the unit has of its backend. It refuses an init that would have to guess.
func (u *unit) fitToBackend(use usage, setup *unit) ([]string, error) {
	args, backend := setup.call.Args, u.needs.Root.Backend
	notSetUp := backend != nil && u.data.Backend().Type == ""
	// A remote backend takes a network and credentials, which a job that only validates seldom has.
	if !use.backend && notSetUp && backend.Type != "local" && !setup.args.Has("backend") && !setup.args.Has("cloud") {
		return append(args, "-backend=false"), nil
	}
	// Without the values, a backend may well start on another state, and an empty one.
	last := u.stamp.Read()
	if notSetUp && !setup.args.SkipsBackend() && setup.lacksSettings(last) {
		return nil, remedy.Add(fmt.Errorf("%s needs an init, and its last one was given -backend-config or had another backend block. An init that you did not ask for "+
			"never moves state, or guesses where it is", u.root), "run init yourself with the same -backend-config, or put backend_config in tfcache.hcl")
	}
	// Given none, the client keeps all its saved settings, and so the typed ones.
	if last.Typed && last.Backend == u.stamp.BackendInputs(setup.args) {
		args = slices.DeleteFunc(args, func(word string) bool { return strings.HasPrefix(word, "-backend-config=") })
	}
	return args, nil
}

// keepWorkspace puts the user's selection back. When a backend has one workspace
// and another is selected, init switches to that one without a word, and the
// command would then work on its state.
func (u *unit) keepWorkspace(selection snapshot) error {
	now, _ := userfile.Read(selection.path, userfile.Settings)
	before, after := string(bytes.TrimSpace(selection.content)), string(bytes.TrimSpace(now))
	if before == "" || before == after {
		return nil
	}
	if err := selection.write(); err != nil {
		return err
	}
	if u.args.Command == "workspace" || u.env.Get("TF_WORKSPACE") != "" {
		return nil // the selection has no bearing on the command, or is its subject
	}
	return remedy.Add(fmt.Errorf("%s has workspace %q selected, and its backend has only %q", u.root, before, after), `run "workspace select" or "workspace new"`)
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
func (u *unit) unaskedInit(ctx context.Context, initArgs []string, output io.Writer) (*unit, error) {
	given, err := client.ParseArgs(append([]string{"init"}, initArgs...), u.call.Env)
	if err != nil {
		return nil, err
	}
	call := client.Call{Client: u.client, Dir: u.call.Dir, Env: u.env.WithoutArgs(), Stdout: output, Stderr: output, Notice: u.call.Notice}
	call.Args = slices.Concat(u.args.WithChdir("init", "-input=false"), u.args.Words("no-color", "ignore-remote-version"),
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
	return u.newUnit(ctx, call)
}

// needsInit returns the reason, or "". It goes by what is in the unit, so that
// an init without tfcache counts. setup is the init that would run.
func (u *unit) needsInit(use usage, setup *unit) string {
	if len(u.needs.Root.Files) == 0 {
		return ""
	}
	last := u.stamp.Read()
	if len(u.needs.Uninstalled) > 0 {
		installed := u.readNeeds(true)
		if len(installed.Uninstalled) > 0 || last.Modules != u.stamp.ModuleInputs(setup.call, setup.args, setup.readNeeds(true).Dirs) {
			return fmt.Sprintf("module %q is not installed", u.needs.Uninstalled[0])
		}
		u.needs = installed
	}
	if err := u.checkLockedModules(u.needs.RemoteCalls); err != nil {
		return err.Error() // the init mends that, or reports it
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
	case configured != u.data.Backend().Type:
		return "the backend is not initialised"
	// The client notices a changed block by itself, but not changed -backend-config.
	case configured != "" && setup.args.Has("backend-config") && last.Backend != u.stamp.BackendInputs(setup.args):
		return "the backend's settings may have changed"
	}
	return ""
}

func (u *unit) lacksProvider() string {
	if u.lockErr != nil {
		return "the lock file cannot be read"
	}
	if u.lockedForAnother() {
		return "another environment's init has changed the lock file"
	}
	attached := u.env.Get(client.ReattachVariable)
	for _, provider := range u.expectedProviders(nil) {
		if u.fetcher.Config.DevOverridden(provider) || strings.Contains(attached, provider.Namespace+"/"+provider.Type+`"`) {
			continue
		}
		entry, locked := u.lock[provider]
		if !locked {
			return fmt.Sprintf("%s is not locked", provider)
		}
		if constraints, required := u.needs.Providers[provider]; required && len(u.needs.Doubts) == 0 && !constraints.Allows(entry.Version) {
			return fmt.Sprintf("the locked %s does not meet %q", provider, constraints)
		}
		dir := u.lockedDir(provider)
		if !dir.Usable() {
			return fmt.Sprintf("%s is not installed", provider)
		}
		if !u.mayMatch(dir, entry) {
			return fmt.Sprintf("%s does not vouch for the installed %s", lockfile.Name, provider)
		}
	}
	if u.lockBytes == nil && u.needs.Root.Backend == nil && u.localStateNeedsProvider() {
		return "the state needs a provider"
	}
	return ""
}

func (u *unit) lockedDir(provider tfaddr.Provider) datadir.ProviderDir {
	return u.data.ProviderDir(registry.Package{Provider: provider, Version: u.lock[provider].Version, Platform: u.client.Platform})
}

// mayMatch is false if the client is sure to refuse a folder, as it does after a
// checkout brings a lock file from another platform. It reads no provider.
func (u *unit) mayMatch(dir datadir.ProviderDir, entry lockfile.Entry) bool {
	hashes := entry.Checkable()
	if tree, intact := u.linker.Tree(dir); intact {
		return len(hashes) == 0 || slices.Contains(hashes, tree.Hash)
	}
	return len(hashes) == 0 || slices.ContainsFunc(hashes, registry.Hash.OfTree)
}

var providerInState = regexp.MustCompile(`provider\[\\"[^"/]+/([^"/]+)/`)

// localStateNeedsProvider finds the unit whose last resource was deleted from
// its configuration, and which then has nothing else to show that it needs an init.
func (u *unit) localStateNeedsProvider() bool {
	state, err := userfile.ReadRegular(filepath.Join(u.root, "terraform.tfstate"), userfile.State)
	if errors.Is(err, userfile.ErrOverLimit) {
		return true
	}
	return slices.ContainsFunc(providerInState.FindAllSubmatch(state, -1), func(match [][]byte) bool { return string(match[1]) != "builtin" })
}
