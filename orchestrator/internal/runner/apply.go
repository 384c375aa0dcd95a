package runner

import (
	"context"
	"errors"
	"os"
	"path/filepath"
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
	case j.given.file != "":
		return w.applyGiven(ctx, j, call)
	case w.NoDestroy:
		return w.planAndApply(ctx, j)
	case w.approval.givenForAll && !j.command.Bool("auto-approve"):
		call.Args = append(call.Args, "-auto-approve")
	}
	return w.changeState(ctx, j, call, nil)
}

func (w *worker) applyGiven(ctx context.Context, j *job, call client.Call) error {
	if w.NoDestroy {
		// The record is not taken on trust: a plan without changes was never read as JSON.
		if _, err := w.checkDestroysNothing(ctx, j, j.given.file); err != nil {
			return err
		}
	}
	var planned *transcript.Changes
	if j.given.known {
		planned = &j.given.Changes
	}
	if !w.outDir.appliesPlans() {
		return w.changeState(ctx, j, call, planned)
	}
	call.Args = append(call.Args, j.given.file)
	if err := w.outDir.folder.Advance(j.target, plans.Applying); err != nil {
		return err
	}
	if err := w.changeState(ctx, j, call, planned); err != nil {
		return err
	}
	return w.outDir.folder.Advance(j.target, plans.Applied)
}

func (w *worker) checkDestroysNothing(ctx context.Context, j *job, file string) (*transcript.Changes, error) {
	plan, err := w.inspect(ctx, j, file)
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
	dir, err := w.State.Scratch()
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "tfplan")

	planFlags, applyFlags := j.command.splitApply()
	call := j.ownCall(slices.Concat([]string{"plan", "-out=" + file}, j.varFileFlags(false), planFlags)...)
	call.Env = client.Env(call.Env).With("TF_IN_AUTOMATION", "1") // or it advises applying the file by hand
	if err := w.launch(ctx, j, "plan", j.out.connect(call, false)); err != nil {
		return err
	}
	planned, err := w.checkDestroysNothing(ctx, j, file)
	if err == nil && ask {
		err = w.approval.ask(ctx, j.command, "\nThis plan deletes and replaces nothing. Apply it?", what)
	}
	if err != nil {
		return err
	}
	if j.repeatsVariables() {
		applyFlags = append(applyFlags, j.variableFlags()...)
	}
	return w.changeState(ctx, j, j.ownCall(slices.Concat([]string{"apply"}, applyFlags, []string{file})...), planned)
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
