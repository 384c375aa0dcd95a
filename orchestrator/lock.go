package orchestrator

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/tfcache/tfcache/internal/atomicfile"
	"github.com/tfcache/tfcache/internal/install/relock"
	"github.com/tfcache/tfcache/internal/install/survey"
	"github.com/tfcache/tfcache/internal/quantity"
	"github.com/tfcache/tfcache/internal/redact"
	"github.com/tfcache/tfcache/internal/tf/lockfile"
	"github.com/tfcache/tfcache/internal/tf/modulelock"
	"github.com/tfcache/tfcache/internal/usertext"
	"github.com/tfcache/tfcache/registry"
)

// LockOptions say what [Lock] puts in lock files.
type LockOptions struct {
	// Platforms are those that each file is to cover. Default: the client's own.
	Platforms []registry.Platform
	// Modules gives each unit that calls a remote module a tfcache.lock.hcl. Without it, only
	// those that have one keep it up to date.
	Modules bool
	// Upgrade moves each provider and locked module to the newest version that its constraints allow.
	Upgrade bool
	// UpgradeOnly limits an upgrade to the providers named, each as [[host/]namespace/]type, and
	// to the modules, each as module.NAME. It implies Upgrade.
	UpgradeOnly []string
	// Check writes nothing, and fails if a file would change.
	Check bool
	// JSON prints every unit's result as JSON.
	JSON bool
}

// lockResult is one unit's part of the output.
type lockResult struct {
	Unit      string              `json:"unit"`
	Changed   bool                `json:"changed"`
	Providers []relock.Change     `json:"providers,omitempty"`
	Modules   []modulelock.Change `json:"modules,omitempty"`
	Error     string              `json:"error,omitempty"`
}

// Lock gives every chosen unit the lock file that the client's "providers lock"
// would, and prints what changed. The exit code is 1 if a unit failed, which
// leaves its file as it was, or if a check found a change. An error is about no
// one unit, and goes with exit code 1.
func Lock(ctx context.Context, options Options, lock LockOptions) (exit int, err error) {
	w, ctx, err := open(ctx, options)
	if err != nil {
		return 1, err
	}
	exit, err = w.lock(ctx, lock)
	return exitOrFailure(exit, err, w.console.Lost(), w.Close())
}

func (w *workbench) lock(ctx context.Context, options LockOptions) (exit int, err error) {
	platforms := distinct(options.Platforms)
	locker := &relock.Locker{Platforms: platforms, Log: w.Log}
	upgradesAll := options.Upgrade && len(options.UpgradeOnly) == 0
	moduleUpgrade, providers := relock.SplitUpgrade(upgradesAll, options.UpgradeOnly)
	if upgradesAll || len(providers) > 0 {
		if locker.Upgrade, err = relock.NewUpgrade(providers); err != nil {
			return 1, err
		}
	}
	e, err := w.loadEstate(ctx, w.picker, w.configs, "")
	if err != nil {
		return 1, err
	}
	units, err := w.unitsToSurvey(ctx, e)
	// Without Terragrunt its sources pass for units, and must get no lock file.
	if err = cmp.Or(err, outOfReach(units)); err != nil {
		return 1, err
	}
	surveyor, err := w.surveyor()
	if err != nil {
		return 1, err
	}
	surveyor.ForLock, surveyor.LockModules, surveyor.UpgradeModules = true, options.Modules, moduleUpgrade.Moves
	results := make([]lockResult, len(units))
	stop := w.console.Animate(w.downloading)
	failures := surveyor.Each(ctx, units, func(i int, unit *survey.Survey) error {
		for _, unseen := range unit.Unseen {
			w.Log.Warn(usertext.Printable(unit.Name + ": its lock file may lack " + unseen))
		}
		plan, err := locker.Plan(ctx, unit)
		if err == nil && plan.Changed && !options.Check {
			err = atomicfile.Write(filepath.Join(cmp.Or(unit.LockDir, unit.Dir), lockfile.Name), plan.Bytes, 0o644)
		}
		modules := relock.PlanModules(unit)
		if err == nil && len(modules.Changes) > 0 && !options.Check {
			err = modules.File.Write(unit.ModuleLockDir())
		}
		if err == nil {
			results[i] = lockResult{Changed: plan.Changed || len(modules.Changes) > 0, Providers: plan.Changes, Modules: modules.Changes}
		}
		return err
	})
	stop()
	for i, failure := range failures {
		results[i].Unit = units[i].Name
		if failure != nil {
			results[i].Error = redact.Text(failure.Error())
		}
	}
	if ctx.Err() != nil {
		return 1, errors.New("interrupted; each lock file is either as it was or complete")
	}
	exit, err = w.printLocks(results, options)
	// A unit that failed may be the one that has the provider.
	if err == nil && len(units) > 0 && errors.Join(failures...) == nil {
		err = errors.Join(locker.Upgrade.Unused(), moduleUpgrade.Unused())
	}
	return exit, err
}

func (w *workbench) printLocks(results []lockResult, options LockOptions) (exit int, err error) {
	verb := "written"
	if options.Check {
		verb = "would change"
	}
	changed, failed := 0, 0
	for _, result := range results {
		name, state := usertext.Printable(result.Unit), "unchanged"
		if result.Error != "" {
			failed++
			w.console.Err.Print("tfcache: " + name + ": " + result.Error)
		}
		if result.Changed {
			changed, state = changed+1, verb
		}
		lines := []string{name + ": " + state}
		for _, change := range result.Providers {
			lines = append(lines, change.Lines()...)
		}
		for _, change := range result.Modules {
			lines = append(lines, change.String())
		}
		if !options.JSON && (result.Changed || len(lines) > 1) {
			w.console.Out.Print(strings.Join(lines, "\n  "))
		}
	}
	if options.JSON {
		encoder := json.NewEncoder(w.console.Out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(results)
	}

	summary := fmt.Sprintf("%s %s, %d unchanged", quantity.Count(changed, "lock file"), verb, len(results)-changed-failed)
	if failed > 0 {
		summary, exit = fmt.Sprintf("%s, %d failed", summary, failed), 1
	}
	summary += "; downloaded " + quantity.Size(w.traffic().Downloaded).String()
	if options.Check && changed > 0 {
		summary, exit = summary+"\nTo write them, run it without --check.", 1
	}
	w.console.Err.Print(summary)
	return exit, err
}
