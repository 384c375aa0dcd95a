package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/tfcache/tfcache/internal/remedy"
	"github.com/tfcache/tfcache/orchestrator/internal/estate"
)

// order says which units run before which. It is empty for a command that ignores order.
type order struct {
	before        estate.Order // reversed for a destroy
	hasDependents map[*estate.Instance]bool
	destroy       bool
}

func newOrder(o Options, c command) (*order, error) {
	if c.ignoresOrder() {
		return &order{}, nil
	}
	before, cycle, err := o.Estate.Order(o.Targets)
	switch {
	case err != nil:
		return nil, err
	case cycle != nil && c.applies():
		return nil, cycle
	case cycle != nil:
		o.Console.Err.Print("Warning: " + cycle.Error() + "; until then, these units cannot be applied together.")
	}
	hasDependents := map[*estate.Instance]bool{}
	for _, instance := range o.Estate.Instances() {
		for _, edge := range instance.Edges() {
			hasDependents[edge.To.Instance] = true
		}
	}
	return &order{before: before, hasDependents: hasDependents}, nil
}

func (o *order) reverse() { o.before, o.destroy = o.before.Reversed(), true }

// isDestroy finds out whether this run is a destroy: by its command, by a flag
// that may hide in TF_CLI_ARGS, or by the plans that it applies.
func (r *run) isDestroy(ctx context.Context) (bool, error) {
	switch {
	case r.outDir.appliesPlans():
		return r.outDir.folder.Destroy(), r.outDir.checkPlans(r.jobs, r.NoDestroy)
	case r.command.planFile() != "":
		if err := r.readGivenPlans(ctx); err != nil {
			return false, err
		}
		return r.order.plansDestroy(r.jobs)
	}
	first := r.jobs[0]
	for _, j := range r.jobs {
		if j.command.destroys() != first.command.destroys() {
			return false, remedy.Add(fmt.Errorf("TF_CLI_ARGS makes a destroy of only one of %s and %s, which leaves no safe order", first.target.Name, j.target.Name), "run them apart, with --filter")
		}
	}
	return first.command.destroys(), nil
}

// readGivenPlans reads the plan files that the user named, in the units whose order matters.
func (r *run) readGivenPlans(ctx context.Context) error {
	for _, j := range r.jobs {
		info, err := os.Stat(j.given.file)
		if err != nil && r.jobs.alone() {
			return nil // the client says so
		} else if err != nil {
			return fmt.Errorf("nothing was applied, since the plan of %s is missing: %w", j.target.Name, err)
		}
		j.given.Made = info.ModTime()
	}
	readers, ctx := errgroup.WithContext(ctx)
	readers.SetLimit(r.Parallelism)
	for _, j := range r.jobs {
		if !r.order.hasDependents[j.target.Instance] && len(j.target.After) == 0 {
			continue
		}
		readers.Go(func() error {
			if j.noClient != nil {
				return fmt.Errorf("%s: %w", j.target.Name, j.noClient)
			}
			j.out = r.screen.newOutput(j)
			defer func() { j.out, j.result.Phases = nil, nil }()
			defer j.releaseLockFile()
			if err := r.worker.programs.signIn(ctx, j); err != nil {
				return fmt.Errorf("%s: %w", j.target.Name, err)
			}
			if err := r.worker.prepare(ctx, j); err != nil {
				return fmt.Errorf("%s: %w\n%s", j.target.Name, err, j.out.explanation())
			}
			plan, err := r.worker.inspect(ctx, j, j.given.file)
			if err != nil {
				return fmt.Errorf("%s: %s", j.target.Name, j.out.secrets.Hide(err.Error()))
			}
			j.given.Changes, j.given.known, j.given.destroysAll = plan.Changes, true, plan.Teardown
			return nil
		})
	}
	return readers.Wait()
}

// plansDestroy reports whether every one of the jobs' plans that changes anything destroys its unit.
func (o *order) plansDestroy(jobs jobList) (bool, error) {
	builds := slices.ContainsFunc(jobs, func(j *job) bool { return j.given.Changes.Any && !j.given.destroysAll })
	if builds && slices.ContainsFunc(jobs, func(j *job) bool { return j.given.destroysAll && o.hasDependents[j.target.Instance] }) {
		return false, remedy.Add(errors.New("some of these plans destroy a unit that others depend on, and some do not, which leaves no safe order"), "apply them apart, with --filter")
	}
	return !builds && slices.ContainsFunc(jobs, func(j *job) bool { return j.given.destroysAll }), nil
}
