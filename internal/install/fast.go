package install

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"

	"github.com/tfcache/tfcache/internal/process"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
)

const reattachVariable = "TF_REATTACH_PROVIDERS"

// attempt is one try at the fast init.
type attempt struct {
	*unit
	passedOver []tfaddr.Provider
	output     *transcript

	// What the client left, and what is to be made of it.
	left     lockfile.File
	wishes   map[tfaddr.Provider]wish
	packages map[tfaddr.Provider]*fetched
	offers   map[tfaddr.Provider]offer
	final    lockfile.File
	write    bool
}

// fastInit initialises the unit without the client unpacking or hashing a
// provider. After a doubt, all but the modules are as they were.
func (u *unit) fastInit(ctx context.Context, ahead *foresight) (exit int, err error) {
	a := &attempt{unit: u, passedOver: u.foreseen(ahead.hinted), output: &transcript{}}
	if err := a.eligible(); err != nil {
		return 1, err
	}
	before := u.slots()
	// Terraform sets the backend up only after the providers, which may yet fail.
	saved, err := save(filepath.Join(u.root, lockfile.Name), u.backendFile(), u.workspaceFile())
	if err != nil {
		return 1, doubt(err.Error())
	}
	// Should the client install a provider after all, it would write through a link.
	hidden, err := hide(before, func(s slot) bool { return !slices.Contains(a.passedOver, s.provider) })
	defer hidden.restore()
	if err != nil {
		return 1, err
	}
	if exit, err = a.runClient(ctx); err == nil && exit != 0 {
		err = doubtf("init exited with %d", exit)
	}
	if err == nil {
		err = a.work(ctx)
	}
	if err != nil {
		if undoErr := a.undo(before, saved); undoErr != nil {
			return 1, undoErr
		}
		if ctx.Err() != nil || u.options.Processes.Interrupted() {
			return 1, process.ErrInterrupted
		}
		// The ordinary init would only try the same login again.
		if exit != 0 && a.output.loginRejected() {
			return exit, errors.Join(u.showScouting(ahead), a.output.replay(u.call, ""))
		}
		return 1, err
	}
	if err := a.apply(ctx, before); err != nil {
		return 1, err
	}
	a.output.dropAttachedWarning()
	return 0, errors.Join(u.showScouting(ahead), a.output.replay(u.call, a.report()))
}

// eligible returns the doubts that show before anything runs.
func (a *attempt) eligible() error {
	switch info, _ := os.Lstat(filepath.Join(a.root, lockfile.Name)); {
	case !a.options.FastInit:
		return doubt("the fast init is turned off")
	case !a.client.Quirks.SkipsAttached:
		return doubtf(`%s is new to tfcache, and has not passed its checks; see "tfcache doctor"`, a.client)
	case client.Env(a.call.Env).Get(reattachVariable) != "":
		return doubt(reattachVariable + " is set")
	case a.config.HasDevOverrides():
		return doubt("the CLI config has dev_overrides")
	case a.lockErr != nil:
		return doubtf("the lock file cannot be read: %v", a.lockErr)
	case info != nil && !info.Mode().IsRegular():
		return doubt("the lock file is a link")
	case len(a.piped) > 0:
		return doubtf("%s can be read only once", a.piped[0])
	case len(a.args.Positional) > 0:
		return doubt("init is given an argument that is no flag")
	}
	for _, flag := range a.args.Flags {
		if !understood(flag) {
			return doubtf("init is given -%s", flag.Name)
		}
	}
	for _, provider := range a.passedOver {
		_, locked := a.lock[provider]
		switch _, err := a.sources(provider); {
		case err != nil:
			return doubt(err.Error())
		case a.client.OpenTofu && lockfile.Inherited(provider):
			return doubtf("OpenTofu may move %s to its own registry", provider)
		case !locked && a.readOnly():
			return doubtf("the lock file is read-only, and lacks %s", provider)
		case !locked && !a.client.Quirks.PredictableLocks:
			return doubtf("the lock file lacks %s, and %s writes its own", provider, a.client)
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
	way := a.newGateway(nil)
	defer way.close()
	way.addRegistries(ctx, append(a.moduleHosts(), a.directHosts([]svchost.Hostname{a.client.DefaultHost()}, nil)...))
	return way.run(ctx, client.Call{
		Dir: a.call.Dir, Args: append(slices.Clone(a.call.Args), "-input=false"), Env: PassingOver(brisk(a.call.Env), a.passedOver),
		Stdout: a.output.stdout(), Stderr: a.output.stderr(),
	})
}

// PassingOver tells the client that the providers are running already. Neither
// init nor "providers" connects to the address.
func PassingOver(env client.Env, providers []tfaddr.Provider) client.Env {
	const nowhere = `{"Protocol":"grpc","ProtocolVersion":6,"Pid":1,"Test":true,"Addr":{"Network":"unix","String":"/dev/null/tfcache"}}`
	attached := map[string]json.RawMessage{}
	for _, provider := range providers {
		attached[provider.String()] = json.RawMessage(nowhere)
	}
	text, _ := json.Marshal(attached) // it cannot fail on these types
	return env.With(reattachVariable, string(text))
}

// work finds what a plain init would have installed and locked. It changes
// nothing in the unit.
func (a *attempt) work(ctx context.Context) (err error) {
	if a.left, _, err = lockfile.Read(a.root); err != nil {
		return doubt(err.Error())
	}
	required, err := a.requirements(ctx)
	if err != nil {
		return err
	}
	a.wishes = map[tfaddr.Provider]wish{}
	for _, provider := range a.passedOver {
		if r, ok := required[provider]; ok {
			w := wish{constraints: r.constraints, upgrade: a.upgrading() && (!r.stateOnly || a.client.Quirks.UpgradesStateProviders)}
			w.entry, w.locked = a.lock[provider]
			a.wishes[provider] = w
		}
	}
	if a.packages, err = a.fetchAll(ctx, a.wishes); err != nil {
		return doubt(err.Error())
	}
	a.offers = map[tfaddr.Provider]offer{}
	for provider, f := range a.packages {
		if a.offers[provider], err = a.offer(f); err != nil {
			return err
		}
	}
	a.final, a.write, err = decide(situation{rules: a.rules(), saved: a.lock, left: a.left, wishes: a.wishes, offers: a.offers})
	return err
}

// requirements takes tfcache's own reading of the configuration if that has no
// doubt and explains what the client did. Otherwise it asks the client.
func (a *attempt) requirements(ctx context.Context) (map[tfaddr.Provider]requirement, error) {
	needs := a.readNeeds(true)
	required := map[tfaddr.Provider]requirement{}
	for provider, constraints := range needs.Providers {
		required[provider] = requirement{constraints: constraints}
	}
	if len(needs.Doubts) == 0 && agrees(required, false, a.passedOver, a.lock, a.left) {
		return required, nil
	}
	var listing transcript
	call := a.aside("providers", &listing)
	call.Env = PassingOver(call.Env, a.passedOver)
	if exit, err := a.run(ctx, call); err != nil {
		return nil, err
	} else if exit != 0 {
		return nil, doubtf("providers exited with %d", exit)
	}
	required, err := parseListing(listing.text())
	if err != nil {
		return nil, doubt(err.Error())
	}
	if !agrees(required, true, a.passedOver, a.lock, a.left) {
		return nil, doubt("providers lists other providers than init used")
	}
	return required, nil
}

// apply writes the lock file and links. A kill in between leaves a unit that
// merely needs an init.
func (a *attempt) apply(ctx context.Context, before []slot) error {
	if a.write {
		const mode = 0o644 // the client's, whatever the umask
		if err := (fileState{filepath.Join(a.root, lockfile.Name), a.final.Bytes(a.client.OpenTofu), mode}).put(); err != nil {
			return err
		}
	}
	for provider, f := range a.packages {
		if err := a.place(a.slotOf(f.pkg), f.tree, a.offers[provider].present); err != nil {
			return err
		}
	}
	return a.adopt(ctx, before, a.packages, true)
}

// undo takes back what the client did to the providers and the saved files.
func (a *attempt) undo(before []slot, saved []fileState) (err error) {
	for _, s := range a.slots() {
		if !slices.Contains(before, s) {
			err = errors.Join(err, s.remove())
		}
	}
	for _, file := range saved {
		err = errors.Join(err, file.put())
	}
	return err
}

// report stands in for the client's lines on providers. Output for programs gets none.
func (a *attempt) report() string {
	if a.args.Bool("json") {
		return ""
	}
	var lines strings.Builder
	narrow := false
	for _, provider := range slices.SortedFunc(maps.Keys(a.packages), lockfile.CompareProviders) {
		f := a.packages[provider]
		trust := "not signed"
		if f.verdict.Signer != "" {
			trust = "signed, key ID " + f.verdict.Signer
		}
		name := strings.TrimPrefix(provider.String(), a.client.DefaultHost().ForDisplay()+"/")
		fmt.Fprintf(&lines, "- Using %s v%s from tfcache (%s)\n", name, f.evidence.Package.Version, trust)
		narrow = narrow || a.byMirror(provider, f.source, f.evidence.Mirrored) && len(a.wishes[provider].lockedHashes(f.evidence.Package.Version)) == 0
	}
	if a.write {
		fmt.Fprintf(&lines, "- Recorded the selections in %s; review it and commit it\n", lockfile.Name)
	}
	if a.write && narrow {
		fmt.Fprintf(&lines, "- A mirror gives checksums for %s only; \"tfcache lock\" adds other platforms\n", a.client.Platform)
	}
	return lines.String()
}

// showScouting prints what the client said while it fetched modules ahead of init.
func (u *unit) showScouting(ahead *foresight) error {
	if u.args.Bool("json") {
		return nil
	}
	return ahead.scouting.replay(u.call, "")
}
