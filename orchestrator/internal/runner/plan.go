package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tfcache/tfcache/internal/tf/transcript"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/plans"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

func (r *run) savesPlans() bool { return r.OutDir != "" && r.command.is("plan") }

func (r *run) beginPlans() (err error) {
	if !r.savesPlans() {
		return nil
	}
	var targets []*estate.Target
	for _, j := range r.jobs {
		targets = append(targets, j.target)
	}
	if r.saved, err = plans.Begin(r.OutDir, r.Estate.Root, targets, r.destroy, r.Retrying); err == nil {
		r.records = r.saved.Records()
	}
	return err
}

func (r *run) plan(ctx context.Context, j *job) error {
	made, file := time.Now(), ""
	var flags []string
	if r.savesPlans() {
		if err := r.saved.Reserve(j.target); err != nil {
			return err
		}
		file = r.saved.Path(j.target)
		flags = []string{"-out=" + file}
	}
	err := j.phase(ctx, "plan", r.direct, j.out.connect(r.call(j, flags...), false))
	exit, byClient := errors.AsType[exitError](err)
	if exit.code == exitChanges && j.command.Bool("detailed-exitcode") {
		j.result.Exit, err = exitChanges, nil
	}
	if err == nil {
		err = r.readPlan(ctx, j, file)
	}
	if err != nil && file != "" {
		_ = os.Remove(file) // the client saves even a plan that failed
	}
	switch {
	case err == nil:
		r.qualify(j)
	case !byClient || exit.code != 1 || r.alone && file == "" || ctx.Err() != nil || !r.excuse(j):
		return err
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
	return r.saved.Keep(j.target, record)
}

func (j *job) workspace() string { return CurrentWorkspace(j.target.Unit.Dir, j.env) }

// readPlan learns what a plan that has succeeded would do. The client's words
// serve for a review; a plan that is kept for applying is asked for as JSON.
func (r *run) readPlan(ctx context.Context, j *job, file string) error {
	if !j.out.captured() {
		return nil
	}
	changes := transcript.ReadChanges(j.out.stdout.String())
	if changes.Any = changes.Any || j.result.Exit == exitChanges; changes.Any {
		j.result.Diff = transcript.Diff(j.out.stdout.String())
	}
	if changes.Any && file != "" {
		plan, err := r.inspect(ctx, j, file)
		if err != nil {
			return err
		}
		changes = plan.Changes
		changes.Any = true // a plan that only refreshes has no change in its JSON
	}
	j.result.Changes = &changes
	if r.needed[j.target.Unit] && changes.Any && changes.Change+changes.Destroy == 0 && !r.destroy {
		// If the state cannot be read here, changing outputs still mark the dependents.
		state, err := r.ask(ctx, j, j.env, []string{"state", "pull"})
		j.stateless = err == nil && transcript.EmptyState(state)
	}
	return r.guard(changes)
}

func (r *run) inspect(ctx context.Context, j *job, file string) (transcript.Plan, error) {
	raw, err := r.ask(ctx, j, j.env, []string{"show", "-json"}, file)
	if err != nil {
		return transcript.Plan{}, err
	}
	return transcript.ReadPlan(raw)
}

// guard enforces --no-destroy.
func (r *run) guard(changes transcript.Changes) error {
	lost := slices.Concat(changes.Replaces, changes.Deletes)
	if !r.NoDestroy || changes.Destroy+len(lost) == 0 {
		return nil
	}
	return refusal{"--no-destroy refuses its plan", "It deletes or replaces:\n  " + strings.Join(lost, "\n  ")}
}

// outlook is what a job's dependencies have ahead of them. Each field names one
// dependency of that kind, or is empty.
type outlook struct {
	stateless string // it has no state yet
	changing  string // its outputs will change
	unsettled string // it is itself waiting or provisional
	failed    string
	unplanned string // it is not in this run
}

func (r *run) outlook(j *job) (o outlook) {
	if r.destroy {
		return o
	}
	note := func(field *string, holds bool, name string) {
		if holds && *field == "" {
			*field = name
		}
	}
	for _, unit := range r.order[j.target.Unit] {
		for _, target := range j.target.Needs(unit) {
			if other := r.byName[target.Name]; other != nil {
				result := other.result
				note(&o.stateless, other.stateless, target.Name)
				note(&o.changing, result.Changes != nil && result.Changes.Outputs, target.Name)
				note(&o.unsettled, result.Provisional || result.Outcome == report.Waiting, target.Name)
				note(&o.failed, result.Outcome == report.Failed, target.Name)
			} else if record, kept := r.records[target.Name]; kept && record.State != plans.Applied {
				note(&o.stateless, record.Stateless, target.Name)
				note(&o.changing, record.Changes.Outputs, target.Name)
				note(&o.unsettled, record.State != plans.Ready, target.Name)
			} else {
				note(&o.unplanned, true, target.Name)
			}
		}
	}
	return o
}

// qualify marks a plan that succeeded, but from inputs that will not last.
func (r *run) qualify(j *job) {
	result := j.result
	switch o := r.outlook(j); {
	case o.stateless != "":
		result.Outcome, result.Reason = report.Waiting, o.stateless+" has no state yet"
	case o.changing != "":
		result.Provisional, result.Reason = true, "the outputs of "+o.changing+" will change"
	case o.unsettled != "":
		result.Provisional, result.Reason = true, o.unsettled+" must be planned again first"
	case o.failed != "":
		result.Provisional, result.Reason = true, o.failed+" failed"
	}
}

// excuse makes a failed plan a waiting one if applying a dependency may cure
// every one of its errors.
func (r *run) excuse(j *job) bool {
	errs := transcript.Errors(j.out.diagnostics(true))
	if slices.ContainsFunc(errs, func(d transcript.Diagnostic) bool { return !d.MissingInput() }) {
		return false
	}
	o, noState := r.outlook(j), slices.ContainsFunc(errs, transcript.Diagnostic.MissingState)
	switch lacking := cmp.Or(o.unsettled, o.unplanned); {
	case o.stateless != "":
		j.result.Reason = o.stateless + " has no state yet"
	case noState && lacking != "":
		j.result.Reason = lacking + " has no state yet"
	case !noState && cmp.Or(o.changing, o.unsettled) != "":
		j.result.Reason = cmp.Or(o.changing, o.unsettled) + " must be applied first"
	default:
		if noState && len(j.target.Unit.Unresolved) > 0 {
			j.out.complain(fmt.Sprintf("tfcache: if another unit makes that state, name it with after in %s.", estate.FileName))
		}
		return false
	}
	j.result.Outcome = report.Waiting
	return true
}
