package runner

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/plans"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

// savedPlan is a plan file that a job is given, from --out-dir or by the user.
type savedPlan struct {
	plans.Record
	file string
	// known is set once Changes is filled in.
	known bool
}

// openPlans narrows an apply or a show to the plans in --out-dir.
func (r *run) openPlans() (err error) {
	if r.OutDir == "" || !r.command.is("apply", "show") {
		return nil
	}
	if r.saved, err = plans.Open(r.OutDir); err != nil {
		return err
	}
	if err := r.saved.CheckEstate(r.Estate.Root); err != nil {
		return err
	}
	if r.records = r.saved.Records(); len(r.records) == 0 {
		r.Console.Err.Print("Nothing to do: the plan in " + r.OutDir + " chose no unit")
		r.Targets = nil
		return nil
	}
	if r.Narrowed && r.command.is("apply") {
		return nil // a unit that was asked for and has no plan is an error
	}
	if r.Estate.Scope == "." && r.command.is("apply") {
		gone := maps.Clone(r.records)
		for _, target := range r.Targets {
			delete(gone, target.Name)
		}
		if len(gone) > 0 {
			return fmt.Errorf("%s has plans for what is not a unit here: %s; check --dir, or plan again", r.OutDir, strings.Join(slices.Sorted(maps.Keys(gone)), ", "))
		}
	}
	r.Targets = slices.DeleteFunc(slices.Clone(r.Targets), func(t *estate.Target) bool {
		record, planned := r.records[t.Name]
		return !planned || r.command.is("show") && record.SHA256 == ""
	})
	if len(r.Targets) == 0 {
		return fmt.Errorf("%s has no plan for any of these units; check --dir, or plan again", r.OutDir)
	}
	return nil
}

// checkPlans finds what is wrong with any plan in --out-dir, before one is applied.
func (r *run) checkPlans() error {
	if r.saved.Destroy() && r.NoDestroy {
		return fmt.Errorf("--no-destroy refuses the plans in %s, which are those of a destroy", r.OutDir)
	}
	if r.command.destroys() && !r.saved.Destroy() {
		return fmt.Errorf(`the plans in %s are not those of a destroy; make them with "plan -destroy"`, r.OutDir)
	}
	var problems []string
	for _, j := range r.jobs {
		err := r.saved.Check(j.target)
		if err == nil && j.given.State == plans.Ready {
			if err = r.guard(j.given.Changes); j.given.Workspace != j.workspace() {
				err = fmt.Errorf("its plan is for workspace %q, not %q", j.given.Workspace, j.workspace())
			}
		}
		if err != nil {
			problems = append(problems, j.target.Name+": "+strings.ReplaceAll(err.Error(), "\n", "\n    "))
		}
	}
	if len(problems) > 0 {
		return fmt.Errorf("nothing was applied, since not every plan in %s can be:\n  %s\nPlan again, or leave those units out with --filter", r.OutDir, strings.Join(problems, "\n  "))
	}
	if !slices.ContainsFunc(r.jobs, func(j *job) bool { return j.given.State != plans.Applied }) {
		return fmt.Errorf("the plans in %s have already been applied; plan again", r.OutDir)
	}
	return nil
}

// findDirection decides whether this run is a destroy, however it was asked for.
func (r *run) findDirection(ctx context.Context) error {
	if r.saved != nil && r.command.is("apply") {
		r.destroy = r.saved.Destroy()
		return r.checkPlans()
	}
	if r.command.planFile() != "" {
		return r.inspectGiven(ctx)
	}
	r.destroy = r.jobs[0].command.destroys()
	for _, j := range r.jobs {
		if j.command.destroys() != r.destroy {
			return fmt.Errorf("TF_CLI_ARGS makes a destroy of only one of %s and %s, which leaves no safe order; run them apart, with --filter", r.jobs[0].target.Name, j.target.Name)
		}
	}
	return nil
}

// inspectGiven reads the plan files that the user named, where order rests on them.
func (r *run) inspectGiven(ctx context.Context) error {
	for _, j := range r.jobs {
		if info, err := os.Stat(j.given.file); err == nil {
			j.given.Made = info.ModTime()
		} else if !r.alone {
			return fmt.Errorf("nothing was applied, since the plan of %s is missing: %w", j.target.Name, err)
		} else {
			return nil // the client says so
		}
	}
	teardown := make([]bool, len(r.jobs))
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(r.Parallelism)
	for i, j := range r.jobs {
		if !r.needed[j.target.Unit] && len(j.target.Unit.After) == 0 {
			continue
		}
		readers.Go(func() error {
			if j.noClient != nil {
				return fmt.Errorf("%s: %w", j.target.Name, j.noClient)
			}
			j.out = r.newOutput(j)
			defer func() { j.out, j.result.Phases = nil, nil }()
			if err := r.prepare(ctx, j); err != nil {
				return fmt.Errorf("%s: %w\n%s", j.target.Name, err, j.out.stderr.String())
			}
			plan, err := r.inspect(ctx, j, j.given.file)
			if err != nil {
				return fmt.Errorf("%s: %w", j.target.Name, err)
			}
			j.given.Changes, j.given.known, teardown[i] = plan.Changes, true, plan.Teardown
			return nil
		})
	}
	if err := readers.Wait(); err != nil {
		return err
	}
	builds, blocks := false, false
	for i, j := range r.jobs {
		builds = builds || j.given.Changes.Any && !teardown[i]
		blocks = blocks || teardown[i] && r.needed[j.target.Unit]
	}
	if builds && blocks {
		return errors.New("some of these plans destroy a unit that others depend on, and some do not, which leaves no safe order; apply them apart, with --filter")
	}
	r.destroy = !builds && slices.Contains(teardown, true)
	return nil
}

// mayApply holds back a saved plan that is known to be out of date.
func (r *run) mayApply(j *job) bool {
	hold := func(reason string) bool {
		j.result.Outcome, j.result.Reason = report.HeldBack, reason
		return false
	}
	switch j.given.State {
	case plans.Applied:
		j.result.Reason = "already applied"
		return false
	case plans.Waiting, plans.Provisional:
		return hold(fmt.Sprintf("it was %s (%s)", j.given.State, j.given.Reason))
	}
	if r.destroy || j.given.Made.IsZero() {
		return true
	}
	for _, unit := range r.order[j.target.Unit] {
		for _, target := range j.target.Needs(unit) {
			other := r.byName[target.Name]
			if other != nil && other.result.Outcome == report.HeldBack {
				return hold(target.Name + " is held back")
			}
			if other != nil && other.outputsChanged.After(j.given.Made) || r.Outputs.Changed(unit.Dir, target.Workspace).After(j.given.Made) {
				return hold(target.Name + " was changed after this plan was made")
			}
		}
	}
	return true
}
