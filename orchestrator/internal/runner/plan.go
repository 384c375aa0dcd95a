package runner

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/tf/client"
	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// needsPlanJSON reports whether a plan has to be saved and read as JSON, even if it is not to be applied.
func (w *worker) needsPlanJSON() bool { return w.JSONOutDir != "" || w.ReportDiffs }

func (w *worker) plan(ctx context.Context, j *job) error {
	run := func(call client.Call, file string) error {
		_, err := w.planAndJudge(ctx, j, call, file)
		return err
	}
	switch own := j.command.Value("out"); {
	case w.outDir.savesPlans():
		return w.planAndSave(ctx, j)
	case !w.needsPlanJSON():
		return run(j.call(), "")
	case own != "":
		return run(j.call(), estate.PathFrom(j.target.Unit.Dir, own))
	}
	return w.withPlanFile(func(file string) error { return run(inAutomation(j.call("-out="+file)), file) })
}

// planAndSave keeps a job's plan in --out-dir, with its record.
func (w *worker) planAndSave(ctx context.Context, j *job) error {
	made, file := time.Now(), w.outDir.folder.Path(j.target)
	if err := w.outDir.folder.Reserve(j.target); err != nil {
		return err
	}
	shown, err := w.planAndJudge(ctx, j, j.call("-out="+file), file)
	if shown.JSON == nil {
		_ = os.Remove(file) // the client saves even a plan that failed
	}
	if err != nil {
		return err
	}
	record, err := w.newRecord(j, made, shown, optionsOf(j, w.Estate))
	if err != nil {
		return err
	}
	return w.outDir.folder.Keep(j.target, record)
}

// planAndJudge runs the user's plan, which call saves in file unless that is empty,
// and marks it by the job's dependencies. A plan that only has to wait is no error.
func (w *worker) planAndJudge(ctx context.Context, j *job, call client.Call, file string) (shown shownPlan, err error) {
	err = w.runPlan(ctx, j, call)
	exit, _ := errors.AsType[exitError](err)
	if exit.code == exitChanges && j.command.Bool("detailed-exitcode") {
		j.result.Exit, err = exitChanges, nil
	}
	if err == nil && j.out.captured {
		shown, err = w.readPlan(ctx, j, file)
	}
	if err == nil {
		w.unready(j).markPlan(j.result)
		return shown, nil
	}
	// A lone unit fails as its client did, unless its plan was to be saved.
	mayWait := exit.code == 1 && ctx.Err() == nil && (!w.alone || w.outDir.savesPlans())
	if mayWait && w.unready(j).excuse(j) {
		err = nil
	}
	return shownPlan{}, err
}

// cannotSavePlan is how a client refuses -out for a plan that runs on a server.
const cannotSavePlan = "Saving a generated plan is currently not supported"

// runPlan starts a plan, and explains a refusal of the -out that tfcache added.
func (w *worker) runPlan(ctx context.Context, j *job, call client.Call) error {
	err := w.launch(ctx, j, "plan", j.out.connect(call, false))
	refused := func(d transcript.Diagnostic) bool { return strings.HasPrefix(d.Title, cannotSavePlan) }
	if err != nil && !j.command.Has("out") && slices.ContainsFunc(j.out.diagnostics(true), refused) {
		return refusal{
			"its plan runs on a server, and cannot be saved",
			"--out-dir, --json-out-dir, --report-diffs and an apply with --no-destroy all need the plan as a file.\n" +
				"Set the workspace's execution mode to local, or run this unit without them.",
		}
	}
	return err
}

// inAutomation keeps the client from advising the user to apply a plan's file by hand.
func inAutomation(call client.Call) client.Call {
	call.Env = client.Env(call.Env).With("TF_IN_AUTOMATION", "1")
	return call
}

// readPlan learns what a plan that has succeeded would do. What the client printed
// is enough for a review, but a plan that has a file is also read as JSON.
func (w *worker) readPlan(ctx context.Context, j *job, file string) (shown shownPlan, err error) {
	changes := j.out.changes()
	changes.Any = changes.Any || j.result.Exit == exitChanges
	if changes.Any {
		j.result.Diff = j.out.diff()
	}
	if file != "" {
		if shown, err = w.inspect(ctx, j, file); err != nil {
			return shown, err
		}
		if changes.Any {
			changes = shown.Changes
			changes.Any = true // a plan that only refreshes has no change in its JSON
		}
	}
	if changes.Any {
		w.diffs.keepPrinted(ctx, j, shown)
	}
	if j.jsonDir != "" {
		if err := j.jsonDir.Write(j.target, shown.JSON); err != nil {
			return shown, err
		}
	}
	j.result.Changes = &changes
	if w.order.hasDependents[j.target.Instance] && changes.Any && changes.Change+changes.Destroy == 0 && !w.order.destroy {
		// If the state cannot be read here, changing outputs still mark the dependents.
		state, err := w.query(ctx, j, j.env, []string{"state", "pull"})
		j.stateless = err == nil && transcript.EmptyState(state)
	}
	if w.NoDestroy {
		err = refuseDestruction(changes)
	}
	return shown, err
}

// shownPlan is a plan file as "show -json" gives it. It is zero for a plan with no file.
type shownPlan struct {
	transcript.Plan
	file string
	JSON []byte
}

// refuseDestruction is the check behind --no-destroy.
func refuseDestruction(changes transcript.Changes) error {
	lost := slices.Concat(changes.Replaces, changes.Deletes)
	if changes.Destroy+len(lost) == 0 {
		return nil
	}
	return refusal{"--no-destroy refuses its plan", "It deletes or replaces:\n  " + strings.Join(lost, "\n  ")}
}
