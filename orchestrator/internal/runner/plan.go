package runner

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/orchestrator/internal/plans"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

func (w *worker) plan(ctx context.Context, j *job) error {
	made, file := time.Now(), ""
	var flags []string
	if w.outDir.savesPlans() {
		if err := w.outDir.folder.Reserve(j.target); err != nil {
			return err
		}
		file = w.outDir.folder.Path(j.target)
		flags = []string{"-out=" + file}
	}
	err := w.launch(ctx, j, "plan", j.out.connect(j.call(flags...), false))
	exit, _ := errors.AsType[exitError](err)
	if exit.code == exitChanges && j.command.Bool("detailed-exitcode") {
		j.result.Exit, err = exitChanges, nil
	}
	if err == nil && j.out.captured {
		err = w.readPlan(ctx, j, file)
	}
	if err == nil {
		w.unready(j).markPlan(j.result)
	} else {
		if file != "" {
			_ = os.Remove(file) // the client saves even a plan that failed
		}
		// A lone unit fails as its client did, unless its plan was to be saved.
		mayWait := exit.code == 1 && ctx.Err() == nil && (!w.alone || file != "")
		waits := mayWait && w.unready(j).excuse(j)
		if !waits {
			return err
		}
	}
	if file == "" {
		return nil
	}
	record := plans.Record{State: plans.Ready, Reason: j.result.Reason, Made: made, Workspace: j.workspace(), Stateless: j.stateless}
	if j.result.Outcome == report.Waiting {
		record.State = plans.Waiting
	} else if j.result.Provisional {
		record.State = plans.Provisional
	}
	if j.result.Changes != nil {
		record.Changes = *j.result.Changes
	}
	return w.outDir.folder.Keep(j.target, record)
}

// readPlan learns what a plan that has succeeded would do. What the client printed
// is enough for a review, but a plan that is saved for applying is read as JSON.
func (w *worker) readPlan(ctx context.Context, j *job, file string) error {
	changes := j.out.changes()
	changes.Any = changes.Any || j.result.Exit == exitChanges
	if changes.Any {
		j.result.Diff = j.out.diff()
	}
	if changes.Any && file != "" {
		plan, err := w.inspect(ctx, j, file)
		if err != nil {
			return err
		}
		changes = plan.Changes
		changes.Any = true // a plan that only refreshes has no change in its JSON
	}
	j.result.Changes = &changes
	if w.order.hasDependents[j.target.Instance] && changes.Any && changes.Change+changes.Destroy == 0 && !w.order.destroy {
		// If the state cannot be read here, changing outputs still mark the dependents.
		state, err := w.query(ctx, j, j.env, []string{"state", "pull"})
		j.stateless = err == nil && transcript.EmptyState(state)
	}
	if w.NoDestroy {
		return refuseDestruction(changes)
	}
	return nil
}

func (w *worker) inspect(ctx context.Context, j *job, file string) (transcript.Plan, error) {
	raw, err := w.query(ctx, j, j.env, []string{"show", "-json"}, file)
	if err != nil {
		return transcript.Plan{}, err
	}
	return transcript.ReadPlan(raw)
}

// refuseDestruction is the check behind --no-destroy.
func refuseDestruction(changes transcript.Changes) error {
	lost := slices.Concat(changes.Replaces, changes.Deletes)
	if changes.Destroy+len(lost) == 0 {
		return nil
	}
	return refusal{"--no-destroy refuses its plan", "It deletes or replaces:\n  " + strings.Join(lost, "\n  ")}
}
