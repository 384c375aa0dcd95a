package runner

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/statedir"
	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/orchestrator/internal/plans"
)

func (w *worker) apply(ctx context.Context, j *job) error {
	call := j.call()
	switch {
	case w.outDir.appliesPlans():
		return w.applySaved(ctx, j)
	case j.given.file != "":
		return w.applyGiven(ctx, j)
	case w.NoDestroy:
		return w.planAndApply(ctx, j)
	case w.approval.givenForAll && !j.command.Bool("auto-approve"):
		call.Args = append(call.Args, "-auto-approve")
	}
	return w.diffs.keepDuring(ctx, j, func() error { return w.changeState(ctx, j, call, nil) })
}

// applyGiven applies a plan file that the user named.
func (w *worker) applyGiven(ctx context.Context, j *job) error {
	show := w.showOnce(ctx, j, j.given.file)
	if w.NoDestroy {
		if _, err := checkDestroysNothing(show); err != nil {
			return err
		}
	}
	w.diffs.keepSaved(ctx, j, show)
	var planned *transcript.Changes
	if j.given.known {
		planned = &j.given.Changes
	}
	apply := func(variables ...string) error { return w.changeState(ctx, j, j.call(variables...), planned) }
	if len(j.varFileFlags(true)) == 0 {
		return apply() // tfcache gave the plan no variable, so the client does as it would alone
	}
	return w.withPlansVariables(j, show, apply)
}

// applySaved applies a job's plan from --out-dir, unless it is out of date. This is
// the part of that check which needs the unit initialised; [worker.holdsBack] is the rest.
func (w *worker) applySaved(ctx context.Context, j *job) error {
	reason, err := w.whyOtherState(j)
	if err != nil {
		return err
	} else if reason != "" {
		j.out.progress("its backend is not set up as it was for the plan. If that job ran init with -backend-config, this one must too.")
		j.holdBack(reason)
		return nil
	}
	show := w.showOnce(ctx, j, j.given.file)
	if err := j.hideSavedSecrets(show); err != nil {
		return err
	}
	// A destroy needs only its own state, and must still work once the others are gone.
	if reason = w.whyStale(j); reason == "" && !w.order.destroy {
		if reason, err = w.upstream.whyChanged(ctx, j, show); err != nil {
			return err
		}
	}
	switch {
	case reason != "" && w.mayReplan(j):
		return w.replan(ctx, j, reason, show)
	case reason != "":
		j.holdBack(reason)
		return nil
	case w.NoDestroy:
		// The record is not taken on trust: an earlier release never read a plan without changes as JSON.
		if _, err := checkDestroysNothing(show); err != nil {
			return err
		}
	}
	w.diffs.keepSaved(ctx, j, show)
	err = w.applyFromFolder(ctx, j, j.given.Changes, show)
	if err != nil && ctx.Err() == nil && w.mayReplan(j) && j.out.foundPlanStale() {
		j.out.progress("its own state was changed after this plan was made, so it is planned again")
		j.out.restart()
		return w.replan(ctx, j, "its state was changed after this plan was made", show)
	}
	return err
}

func (w *worker) applyFromFolder(ctx context.Context, j *job, planned transcript.Changes, show func() (shownPlan, error)) error {
	return w.withPlansVariables(j, show, func(variables ...string) error {
		call := j.call(variables...)
		call.Args = append(call.Args, j.given.file)
		if w.Replan {
			call = j.applyCall(j.given.file, variables) // the flags that only a plan takes were typed for the new plans
		}
		if err := w.outDir.folder.Advance(j.target, plans.Applying); err != nil {
			return err
		}
		if err := w.changeState(ctx, j, call, &planned); err != nil {
			return err
		}
		return w.outDir.folder.Advance(j.target, plans.Applied)
	})
}

// applyCall applies a file, with those of the typed flags that are not for a plan. The flags in variables come last.
func (j *job) applyCall(file string, variables []string) client.Call {
	_, flags := j.command.splitApply()
	if j.repeatsVariables() {
		flags = append(flags, j.variableFlags()...)
	}
	return j.ownCall(slices.Concat([]string{"apply"}, flags, variables, []string{file})...)
}

func checkDestroysNothing(show func() (shownPlan, error)) (*transcript.Changes, error) {
	plan, err := show()
	if err != nil {
		return nil, err
	}
	return &plan.Changes, refuseDestruction(plan.Changes)
}

// planAndApply is an apply under --no-destroy. It plans, checks that plan, and applies that very file.
func (w *worker) planAndApply(ctx context.Context, j *job) error {
	const what = "apply with --no-destroy"
	// A client never asks before it applies a file, so tfcache has to.
	ask := !w.approval.givenForAll && !j.command.Bool("auto-approve")
	if err := w.approval.canAsk(j.command, what); ask && err != nil {
		return err
	}
	return w.withPlanFile(func(file string) error {
		if err := w.runPlan(ctx, j, j.planCall(file)); err != nil {
			return err
		}
		show := w.showOnce(ctx, j, file)
		planned, err := checkDestroysNothing(show)
		if err == nil && ask {
			err = w.approval.ask(ctx, j.command, "\nThis plan deletes and replaces nothing. Apply it?", what)
		}
		if err != nil {
			return err
		}
		w.diffs.keepSaved(ctx, j, show)
		return w.withPlansVariables(j, show, func(variables ...string) error {
			return w.changeState(ctx, j, j.applyCall(file, variables), planned)
		})
	})
}

// planCall is the plan that an apply makes for itself, into file. The typed flags
// come last, and so win over flags, as those do over tfcache.hcl.
func (j *job) planCall(file string, flags ...string) client.Call {
	typed, _ := j.command.splitApply()
	return inAutomation(j.ownCall(slices.Concat([]string{"plan", "-out=" + file}, j.varFileFlags(false), flags, typed)...))
}

// changeState runs a command that writes state. planned is what it will change, if
// that is known. Unless the unit's outputs are sure to be as before, it records
// that they changed, which puts the saved plans of its dependents out of date.
func (w *worker) changeState(ctx context.Context, j *job, call client.Call, planned *transcript.Changes) error {
	dir, workspace := j.target.Place(), j.workspace()
	var recordErr error
	if planned == nil || planned.Outputs {
		recordErr = w.outputs.BeginChange(dir, workspace, time.Now())
	}
	err := w.launch(ctx, j, j.command.Name(), j.out.connect(call, false))
	sure := planned != nil
	if !sure && j.command.applies() && j.out.captured {
		changes := j.out.changes()
		planned, sure = &changes, j.given.file == "" // the apply of a file prints no plan
	}
	if !sure || planned.Outputs {
		j.outputsChanged = time.Now()
	}
	recordErr = errors.Join(recordErr, w.outputs.EndChange(dir, workspace, j.outputsChanged))
	if recordErr != nil {
		w.unrecorded.Do(func() {
			w.Log.Warn("cannot record that a unit's outputs may have changed, so a later run may apply a saved plan that rests on the old ones; "+statedir.Remedy,
				zap.String("unit", j.target.Name), zap.Error(recordErr))
		})
	}
	if err == nil {
		j.result.Changes = planned
	}
	return err
}
