package install

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/gitclone"
	"github.com/tfcache/tfcache/internal/install/fetch"
	"github.com/tfcache/tfcache/internal/install/resolve"
	"github.com/tfcache/tfcache/internal/process"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/tf/transcript"
)

// lockFileMode is the client's, whatever the umask.
const lockFileMode = 0o644

// attempt is one try at the fast init.
type attempt struct {
	*unit
	resolve.ClientRun
	output transcript.Recording

	// What decide found.
	packages   map[tfaddr.Provider]*fetch.Package
	selections map[tfaddr.Provider]resolve.Selection
	newLock    lockfile.File
	writesLock bool
}

// fastInit initialises the unit without the client unpacking or hashing a provider.
// If it returns a [resolve.FallbackReason], all but the modules are as they were.
func (u *unit) fastInit(ctx context.Context, predicted *prediction) (exit int, err error) {
	a := &attempt{unit: u, ClientRun: resolve.ClientRun{Attached: u.expectedProviders(predicted.hinted), Before: u.lock}}
	if err := a.eligible(); err != nil {
		return 1, err
	}
	before := u.data.Installed(u.client.Platform)
	// Terraform sets the backend up only after the providers, which may yet fail.
	saved, err := takeSnapshots(filepath.Join(u.root, lockfile.Name), u.data.BackendFile(), u.data.WorkspaceFile())
	if err != nil {
		return 1, resolve.Fallback("%v", err)
	}
	hidden, err := datadir.HideLinks(before, func(dir datadir.ProviderDir) bool { return !slices.Contains(a.Attached, dir.Provider) })
	defer hidden.Restore()
	if err != nil {
		return 1, err
	}
	exit, err = a.runClient(ctx)
	if err == nil && exit != 0 {
		err = resolve.Fallback("init exited with %d", exit)
	} else if err == nil {
		err = a.decide(ctx)
	}
	if err != nil {
		if undoErr := a.undo(before, saved); undoErr != nil {
			return 1, undoErr
		}
		if ctx.Err() != nil || u.options.Processes.Interrupted() {
			return 1, process.ErrInterrupted
		}
		// The ordinary init would only try the same login again.
		if exit != 0 && a.output.Says(gitclone.ClientWasRejected) {
			return exit, errors.Join(predicted.showGetOutput(u), a.output.Replay(u.call.Stdout, u.call.Stderr, ""))
		}
		return 1, err
	}
	if err := a.apply(ctx, before); err != nil {
		return 1, err
	}
	a.output.DropAttachedWarning()
	return 0, errors.Join(predicted.showGetOutput(u), a.output.Replay(u.call.Stdout, u.call.Stderr, a.report()))
}

// eligible returns any reason to fall back that shows before anything runs.
func (a *attempt) eligible() error {
	switch info, _ := os.Lstat(filepath.Join(a.root, lockfile.Name)); {
	case !a.options.FastInit:
		return resolve.Fallback("the fast init is turned off")
	case !a.client.Quirks.SkipsAttached:
		return resolve.Fallback(`%s is new to tfcache, and has not passed its checks; see "tfcache doctor"`, a.client)
	case a.env.Get(client.ReattachVariable) != "":
		return resolve.Fallback("%s is set", client.ReattachVariable)
	case a.fetcher.Config.HasDevOverrides():
		return resolve.Fallback("the CLI config has dev_overrides")
	case a.lockErr != nil:
		return resolve.Fallback("the lock file cannot be read: %v", a.lockErr)
	case info != nil && !info.Mode().IsRegular():
		return resolve.Fallback("the lock file is a link")
	case len(a.piped) > 0:
		return resolve.Fallback("%s can be read only once", a.piped[0])
	case len(a.args.Positional) > 0:
		return resolve.Fallback("init is given an argument that is no flag")
	}
	for _, flag := range a.args.Flags {
		if !understood(flag) {
			return resolve.Fallback("init is given -%s", flag.Name)
		}
	}
	for _, provider := range a.Attached {
		switch _, err := a.fetcher.Sources(provider); {
		case err != nil:
			return resolve.Fallback("%v", err)
		case a.client.OpenTofu && lockfile.Inherited(provider):
			return resolve.Fallback("OpenTofu may move %s to its own registry", provider)
		case !a.lock.Has(provider) && a.args.ReadOnlyLock():
			return resolve.Fallback("the lock file is read-only, and lacks %s", provider)
		case !a.lock.Has(provider) && !a.client.Quirks.PredictableLocks:
			return resolve.Fallback("the lock file lacks %s, and %s writes its own", provider, a.client)
		}
	}
	return nil
}

// understood lists the flags that have no bearing on providers, or that the
// fast init follows. It leaves out -from-module, -plugin-dir, -migrate-state
// and -force-copy, and any that a later client adds.
func understood(flag client.Flag) bool {
	switch flag.Name {
	case "backend", "cloud", "compact-warnings", "consolidate-errors", "consolidate-warnings", "get",
		"ignore-remote-version", "input", "json", "lock", "no-color", "reconfigure", "upgrade":
		return true
	case "backend-config", "lock-timeout", "lockfile", "test-directory", "var", "var-file":
		return flag.HasValue
	}
	return false
}

// runClient runs the user's init with nobody to answer it, so that any question fails it.
func (a *attempt) runClient(ctx context.Context) (exit int, err error) {
	g := a.newGateway(ctx, directHosts(a.fetcher.Config, nil, a.client.DefaultHost()))
	defer g.Close()
	call := client.Call{Dir: a.call.Dir, Args: append(slices.Clone(a.call.Args), "-input=false"), Env: withLessGC(a.env).WithAttached(a.Attached)}
	call.Stdout, call.Stderr = a.output.Streams()
	return a.runThrough(ctx, g, call)
}

// decide finds what a plain init would have installed and locked. It changes
// nothing in the unit.
func (a *attempt) decide(ctx context.Context) (err error) {
	if a.After, _, err = lockfile.Read(a.root); err != nil {
		return resolve.Fallback("%v", err)
	}
	all, stateOnly, err := a.requiredProviders(ctx)
	if err != nil {
		return err
	}
	required := map[tfaddr.Provider]resolve.Requirement{}
	for _, provider := range a.Attached {
		if constraints, ok := all[provider]; ok {
			upgrade := a.args.Bool("upgrade") && (!stateOnly[provider] || a.client.Quirks.UpgradesStateProviders)
			required[provider] = resolve.Require(provider, constraints, a.lock, upgrade)
		}
	}
	if a.packages, err = a.fetcher.FetchAll(ctx, required); err != nil {
		return resolve.Fallback("%v", err)
	}
	a.selections = map[tfaddr.Provider]resolve.Selection{}
	for provider, p := range a.packages {
		if a.selections[provider], err = a.selection(required[provider], p); err != nil {
			return err
		}
	}
	a.newLock, a.writesLock, err = a.rules().LockFile(a.ClientRun, a.selections)
	return err
}

// requiredProviders takes tfcache's own reading of the configuration, if that is
// certain and explains what the client did. Otherwise it asks the client.
func (a *attempt) requiredProviders(ctx context.Context) (_ map[tfaddr.Provider]lockfile.Constraints, stateOnly map[tfaddr.Provider]bool, _ error) {
	if needs := a.readNeeds(true); len(needs.Doubts) == 0 && a.ExplainedBy(needs.Providers, false) {
		return needs.Providers, nil, nil
	}
	var listing transcript.Recording
	call := a.extraCall("providers", &listing)
	call.Env = client.Env(call.Env).WithAttached(a.Attached)
	exit, err := a.run(ctx, call)
	if err != nil {
		return nil, nil, err
	}
	required, stateOnly, err := transcript.ReadProviders(string(listing.Stdout()))
	switch {
	case exit != 0:
		err = resolve.Fallback("providers exited with %d", exit)
	case err != nil:
		err = resolve.Fallback("%v", err)
	case !a.ExplainedBy(required, true):
		err = resolve.Fallback("providers lists other providers than init used")
	}
	return required, stateOnly, err
}

// apply writes the lock file and links. A kill in between leaves a unit that
// merely needs an init.
func (a *attempt) apply(ctx context.Context, before []datadir.ProviderDir) error {
	if a.writesLock {
		lock := snapshot{filepath.Join(a.root, lockfile.Name), a.newLock.Bytes(a.client.OpenTofu), lockFileMode}
		if err := lock.write(); err != nil {
			return err
		}
	}
	for provider, p := range a.packages {
		if err := a.linker.Place(a.data.ProviderDir(p.Package), p.Tree, a.selections[provider].Present); err != nil {
			return err
		}
	}
	return a.swapForLinks(ctx, before, a.packages, true)
}

// undo takes back what the client did to the providers and the saved files.
func (a *attempt) undo(before []datadir.ProviderDir, saved []snapshot) (err error) {
	for _, dir := range a.data.Installed(a.client.Platform) {
		if !slices.Contains(before, dir) {
			err = errors.Join(err, dir.Remove())
		}
	}
	for _, file := range saved {
		err = errors.Join(err, file.write())
	}
	return err
}

// report stands in for the client's lines on providers. Output for programs gets none.
func (a *attempt) report() string {
	if a.args.Bool("json") {
		return ""
	}
	var lines strings.Builder
	onePlatform := false
	for _, provider := range slices.SortedFunc(maps.Keys(a.packages), lockfile.CompareProviders) {
		p := a.packages[provider]
		trust := "not signed"
		if p.Verdict.Signer != "" {
			trust = "signed, key ID " + p.Verdict.Signer
		}
		name := strings.TrimPrefix(provider.String(), a.client.DefaultHost().ForDisplay()+"/")
		fmt.Fprintf(&lines, "- Using %s v%s from tfcache (%s)\n", name, p.Version, trust)
		onePlatform = onePlatform || a.fetcher.ByMirror(provider, p.Source, p.Evidence.Mirrored) && len(a.selections[provider].LockedHashes(p.Version)) == 0
	}
	if a.writesLock {
		fmt.Fprintf(&lines, "- Recorded the selections in %s; review it and commit it\n", lockfile.Name)
	}
	if a.writesLock && onePlatform {
		fmt.Fprintf(&lines, "- A mirror gives checksums for %s only; \"tfcache lock\" adds other platforms\n", a.client.Platform)
	}
	return lines.String()
}
