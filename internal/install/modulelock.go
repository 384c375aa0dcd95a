package install

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tfcache/tfcache/internal/gitclone"
	"github.com/tfcache/tfcache/internal/install/modules"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/modulelock"
	"github.com/tfcache/tfcache/internal/tf/tfconfig"
	"github.com/tfcache/tfcache/internal/tf/transcript"
)

// openModuleLock reads the unit's module lock file, if it has one and the command installs modules.
func (u *unit) openModuleLock(upgrade bool) error {
	if u.inScratch || u.args.Help || u.args.Command != "init" && u.args.Command != "get" {
		return nil
	}
	file, found, err := modulelock.Read(u.root)
	if found && err == nil {
		// No entry is known to be unused until the modules have been gone through.
		u.moduleLock = &modulelock.Draft{Old: file, ReadOnly: u.args.ReadOnlyLock(), Partial: true, Upgrades: func(string) bool { return upgrade }}
	}
	return err
}

// installLockedModules has the client fetch the modules that tfcache cannot, before the init
// itself. They are then checked, and the calls inside them held to the lock file too.
func (u *unit) installLockedModules(ctx context.Context, unit modules.Unit) (result modules.Result, err error) {
	unit.Upgrade = false // the draft knows what is upgraded
	placed := 0
	for {
		result, err = u.modules.Install(ctx, unit)
		placed += result.Placed
		result.Placed = placed + len(unit.ClientInstalled)
		if err != nil || len(result.Left) == 0 || len(u.piped) > 0 {
			return result, err
		}
		if fetched, err := u.clientGetsModules(ctx); !fetched {
			return result, err
		}
		unit.ClientInstalled = append(unit.ClientInstalled, result.Left...)
	}
}

// clientGetsModules runs the client's get. If that fails, the user's own command will too, and say why.
func (u *unit) clientGetsModules(ctx context.Context) (succeeded bool, _ error) {
	u.read()
	g := u.newGateway(ctx, nil)
	defer g.Close()
	var output transcript.Recording
	exit, err := u.runThrough(ctx, g, u.extraCall("get", &output))
	if exit != 0 && output.Says(gitclone.ClientWasRejected) {
		return false, errors.Join(output.Replay(u.call.Stdout, u.call.Stderr, ""), fmt.Errorf("a git host refused the client; %w", gitclone.ErrLoginSpent))
	}
	return exit == 0 && err == nil, err
}

// closeModuleLock follows an init or a get that succeeded. It checks what the client
// has left in the unit, and then writes any new entries.
func (u *unit) closeModuleLock() error {
	lock := u.moduleLock
	if lock == nil {
		return nil
	}
	next := lock.File()
	if err := modules.CheckInstalled(next, u.data, u.readNeeds(true).RemoteCalls); err != nil {
		return remedy.Add(err, `run "tfcache lock", and then an init that may install modules`)
	}
	changes := modulelock.Changes(lock.Old, next)
	if len(changes) == 0 || lock.ReadOnly || u.inScratch {
		return nil
	}
	if err := next.Write(u.root); err != nil {
		return err
	}
	advice := "review it and commit it"
	if strings.Contains(filepath.ToSlash(u.root), "/.terragrunt-cache/") {
		advice = `that is only Terragrunt's copy, so change the unit's own with "tfcache lock"`
	}
	u.log.Warn(fmt.Sprintf("made %s to %s; %s", quantity.Count(len(changes), "change"), modulelock.Name, advice))
	return nil
}

// PlaceLockedModules installs the modules in the unit's module lock file, ahead of an init
// or a get that the client runs without tfcache. The client then keeps them.
func (s *Session) PlaceLockedModules(ctx context.Context, call client.Call) error {
	u, err := s.newUnit(ctx, call)
	if err != nil {
		return err
	}
	if upgrade, _ := u.moduleFlags(); !u.getsModules() || u.args.Bool(upgrade) {
		return nil
	}
	defer u.takeTurn(ctx)()
	if err := u.openModuleLock(false); err != nil || u.moduleLock == nil {
		return err
	}
	if _, err := u.installLockedModules(ctx, u.forModules(ctx)); err != nil {
		return err
	}
	return u.closeModuleLock()
}

// checkLockedModules returns an error if the unit has a module lock file, and one of these
// calls has installed something else.
func (u *unit) checkLockedModules(calls []tfconfig.RemoteCall) error {
	file, found, err := modulelock.Read(u.root)
	if !found || err != nil {
		return err
	}
	return modules.CheckInstalled(file, u.data, calls)
}

// UsesLockedModules reports whether a command evaluates the modules of the unit in root, and those are locked.
func UsesLockedModules(args client.Args, root string) bool {
	evaluates := []string{"apply", "console", "destroy", "import", "plan", "query", "refresh", "test", "validate"}
	return slices.Contains(evaluates, args.Command) && modulelock.Exists(root)
}

// CheckModules returns an error if the installed modules are not those in the unit's module
// lock file. It is for a command that does not pass through [Session.Prepare].
func (s *Session) CheckModules(ctx context.Context, call client.Call) error {
	u, err := s.newUnit(ctx, call)
	if err != nil {
		return err
	}
	err = u.checkLockedModules(u.readNeeds(true).RemoteCalls)
	if _, hasRemedy := errors.AsType[*remedy.Error](err); err != nil && !hasRemedy {
		return remedy.Add(err, "run init")
	}
	return err
}
