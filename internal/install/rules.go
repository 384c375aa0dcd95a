package install

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	tfaddr "github.com/hashicorp/terraform-registry-address"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/rules"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/datadir"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/tf/planfile"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/userpath"
)

// MayStartProviders reports whether a rule can stop a command in some unit.
func MayStartProviders(args client.Args) bool { return startsProviders(args) || editsState(args) }

// editsState is true of the commands that start providers only with a cloud block, where
// they need the schemas to upload the state as JSON too.
func editsState(args client.Args) bool {
	return args.Command == "taint" || args.Command == "untaint" ||
		slices.Contains([]string{"state mv", "state push", "state replace-provider", "state rm"}, args.Name())
}

// startsProviders reports whether a command starts a unit's providers, and so is stopped
// by a rule. The others, such as output and "state list", help a stopped unit to move on.
func startsProviders(args client.Args) bool {
	return slices.Contains([]string{"apply", "console", "destroy", "graph", "import", "plan", "query", "refresh", "show", "test", "validate"}, args.Command) ||
		slices.Contains([]string{"providers schema", "state show"}, args.Name())
}

// CheckRules returns an error if a command would start a provider, or evaluate a module, that a
// rule refuses. It is for a command that does not pass through [Session.Prepare].
func (s *Session) CheckRules(ctx context.Context, call client.Call) error {
	u, err := s.newUnit(ctx, call)
	if err != nil {
		return err
	}
	return u.checkCommand()
}

func (u *unit) checkCommand() error {
	if len(u.options.Screen.Policy()) == 0 {
		return nil
	}
	if !startsProviders(u.args) && (!editsState(u.args) || u.data.Backend().Type != "cloud") {
		return nil
	}
	lock, _, _ := lockfile.Read(u.root) // the client starts no provider with a broken one
	return errors.Join(u.checkProviders(lock, lock.Providers()), u.checkModules())
}

// isForced reports whether the command is part of a destroy that the user forces past the
// rules. An init and a show are, since Terragrunt and reviewers run them on the way.
func (u *unit) isForced() bool {
	if upgrade, _ := u.moduleFlags(); !u.options.ForceDestroy || u.args.Bool(upgrade) {
		return false
	}
	switch u.args.Command {
	case "apply":
		savedPlan := u.call.SavedPlan
		if len(u.args.Positional) == 1 {
			savedPlan = u.args.Positional[0]
		}
		if savedPlan != "" {
			return planfile.Destroys(userpath.From(u.root, savedPlan))
		}
		return u.args.Bool("destroy")
	case "plan":
		return u.args.Bool("destroy")
	}
	return u.args.Command == "destroy" || u.args.Command == "show" || !startsProviders(u.args)
}

// CheckLocked returns an error, with the way on, if a rule refuses the locked version of one of these providers.
func (r Resolver) CheckLocked(lock lockfile.File, providers []tfaddr.Provider) error {
	return r.unit.checkProviders(lock, providers)
}

// checkProviders judges the locked versions of some providers.
func (u *unit) checkProviders(lock lockfile.File, providers []tfaddr.Provider) (refused error) {
	for _, provider := range providers {
		if err := u.fetcher.CheckRules(provider, lock[provider].Version); err != nil {
			refused = errors.Join(refused, stopped(err, fmt.Sprintf(`"tfcache lock --upgrade %s/%s" or an init with -upgrade`, provider.Namespace, provider.Type)))
		}
	}
	return refused
}

// checkModules judges the installed modules. The manifest also keeps records of calls that are
// gone, so the configuration has the last word, but is read only if some record is refused.
func (u *unit) checkModules() (refused error) {
	policy := u.options.Screen.Policy()
	if len(policy) == 0 || u.fetcher.Forced {
		return nil
	}
	records, _ := u.data.ReadManifest() // the client loads no module with a broken one
	refusals := map[string]error{}
	for key, record := range records {
		if err := u.checkModule(policy, record); err != nil {
			refusals[key] = err
		}
	}
	if len(refusals) == 0 {
		return nil
	}
	for _, call := range u.readNeeds(true).RemoteCalls {
		if err := refusals[call.Key]; err != nil && call.Installed != nil {
			refused = errors.Join(refused, stopped(fmt.Errorf("%s: %w", call.Position, err), `"tfcache run -- init -upgrade"`))
		}
	}
	return refused
}

func (u *unit) checkModule(policy rules.Policy, record datadir.ModuleRecord) error {
	if record.Source == "" || (tfconfig.Call{Source: record.Source}).Local() {
		return nil
	}
	module, fromRegistry := u.client.Dialect().RegistryModule(record.Source)
	if !fromRegistry {
		return policy.Check(rules.Module(record.Source), "")
	}
	if host, err := u.fetcher.Alias.Resolve(module.Package.Host); err == nil {
		module.Package.Host = host
	}
	return policy.Check(rules.RegistryModule(module.Package), record.Version)
}

// stopped adds to a refusal the ways on. upgrade says what to run to pick another version.
func stopped(err error, upgrade string) error {
	const destroy = "; to destroy the unit as it is, give tfcache --force-destroy"
	if refusal, _ := errors.AsType[*rules.Refusal](err); refusal.AllVersions {
		return remedy.Add(err, `take it out of the configuration and run "tfcache run -- init"`+destroy)
	}
	return remedy.Add(err, fmt.Sprintf("change any constraint that pins it, and with the same rules and --server run %s%s", upgrade, destroy))
}

// checkBeforeInit refuses an init that would keep a refused version, before anything is fetched.
func (u *unit) checkBeforeInit() error {
	if u.args.Bool("upgrade") {
		return nil
	}
	required := slices.DeleteFunc(u.lock.Providers(), func(provider tfaddr.Provider) bool {
		_, configured := u.needs.Providers[provider]
		return !configured
	})
	return u.checkProviders(u.lock, required)
}

// checkAfterInit judges what an init has installed, from wherever the client took it. If
// that is refused, the lock file is put back as it was: before is its content, or nil.
func (u *unit) checkAfterInit(ctx context.Context, old lockfile.File, before []byte) error {
	if !u.args.Bool("upgrade") && len(u.options.Screen.Policy()) == 0 {
		return nil // only an upgrade moves a locked version
	}
	lock, _, _ := lockfile.Read(u.root)
	err := errors.Join(u.checkProviders(lock, lock.Providers()), u.checkModules())
	if err == nil {
		err = u.fetcher.CheckSigners(ctx, old, lock, u.client.Platform)
	}
	if err == nil || lock.Same(old) {
		return err
	}
	return errors.Join(err, snapshot{filepath.Join(u.root, lockfile.Name), before, lockFileMode}.write())
}

// explainRefusedLock names the rule behind a locked version that the client was not offered. In an
// init, that happens to a provider which only the state, or a module that was not yet installed, requires.
func (u *unit) explainRefusedLock() {
	if err := u.checkProviders(u.lock, u.lock.Providers()); err != nil && !u.args.Bool("upgrade") {
		u.call.Tell(err.Error())
	}
}
