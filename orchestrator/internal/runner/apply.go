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

func (r *run) apply(ctx context.Context, j *job) error {
	switch {
	case j.given.file != "":
		return r.applySaved(ctx, j)
	case r.NoDestroy:
		return r.applyChecked(ctx, j)
	case r.approved && !j.command.Bool("auto-approve"):
		call := r.call(j)
		call.Args = append(call.Args, "-auto-approve")
		return r.change(ctx, j, call, nil)
	}
	return r.change(ctx, j, r.call(j), nil)
}

func (r *run) applySaved(ctx context.Context, j *job) error {
	if r.NoDestroy {
		// The record is not taken on trust: a plan without changes was never read as JSON.
		plan, err := r.inspect(ctx, j, j.given.file)
		if err != nil {
			return err
		}
		if err := r.guard(plan.Changes); err != nil {
			return err
		}
	}
	var planned *transcript.Changes
	if j.given.known {
		planned = &j.given.Changes
	}
	call := r.call(j)
	if r.saved == nil {
		return r.change(ctx, j, call, planned)
	}
	call.Args = append(call.Args, j.given.file)
	if err := r.saved.Advance(j.target, plans.Applying); err != nil {
		return err
	}
	if err := r.change(ctx, j, call, planned); err != nil {
		return err
	}
	return r.saved.Advance(j.target, plans.Applied)
}

// applyChecked plans, checks that plan, and applies that very file.
func (r *run) applyChecked(ctx context.Context, j *job) error {
	const what = "apply with --no-destroy"
	// A client never asks before it applies a file.
	ask := !r.approved && !j.command.Bool("auto-approve")
	if err := r.canAsk(j.command, what); ask && err != nil {
		return err
	}
	dir, err := r.Scratch()
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "tfplan")

	planFlags, applyFlags := j.command.splitApply()
	call := j.ownCall(slices.Concat([]string{"plan", "-out=" + file}, j.varFileFlags(false), planFlags)...)
	call.Env = client.Env(call.Env).With("TF_IN_AUTOMATION", "1") // or it advises applying the file by hand
	if err := j.phase(ctx, "plan", r.direct, j.out.connect(call, false)); err != nil {
		return err
	}
	plan, err := r.inspect(ctx, j, file)
	if err != nil {
		return err
	}
	if err := r.guard(plan.Changes); err != nil {
		return err
	}
	if ask {
		if err := r.confirm(ctx, j.command, "\nThis plan deletes and replaces nothing. Apply it?", what); err != nil {
			return err
		}
	}
	if r.repeatsVariables(j) {
		applyFlags = append(applyFlags, j.variableFlags()...)
	}
	return r.change(ctx, j, j.ownCall(slices.Concat([]string{"apply"}, applyFlags, []string{file})...), &plan.Changes)
}

// change runs a command that writes state, whose plan may be known. Unless its
// outputs are sure to be as before, the saved plans of its dependents are out of date.
func (r *run) change(ctx context.Context, j *job, call client.Call, planned *transcript.Changes) error {
	dir, workspace := j.target.Unit.Dir, j.workspace()
	var unnoted error
	if planned == nil || planned.Outputs {
		unnoted = r.Outputs.BeginChange(dir, workspace, time.Now())
	}
	err := j.phase(ctx, j.command.Name(), r.direct, j.out.connect(call, false))
	sure := planned != nil
	if !sure && j.command.applies() && j.out.captured() {
		changes := transcript.ReadChanges(j.out.stdout.String())
		planned, sure = &changes, j.given.file == "" // the apply of a file prints no plan
	}
	if !sure || planned.Outputs {
		j.outputsChanged = time.Now()
	}
	if unnoted = errors.Join(unnoted, r.Outputs.EndChange(dir, workspace, j.outputsChanged)); unnoted != nil {
		r.unrecorded.Do(func() {
			r.Log.Warn("cannot record that a unit's outputs may have changed, so a later run may apply a saved plan that rests on the old ones; "+statedir.Remedy,
				zap.String("unit", j.target.Name), zap.Error(unnoted))
		})
	}
	if err == nil {
		j.result.Changes = planned
	}
	return err
}
