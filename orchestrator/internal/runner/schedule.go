package runner

import (
	"context"
	"time"

	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/pool"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

// initWidth is how many inits are under way at once. Most of them only wait for
// a download: the process group bounds the clients.
const initWidth = 128

// arrange settles the order, and which way it runs.
func (r *run) arrange(ctx context.Context) error {
	if r.command.ignoresOrder() {
		return nil
	}
	order, cycle, err := r.Estate.Order(estate.UnitsOf(r.Targets))
	switch {
	case err != nil:
		return err
	case cycle != nil && r.command.applies():
		return cycle
	case cycle != nil:
		r.Console.Err.Print("Warning: " + cycle.Error() + "; until then, these units cannot be applied together.")
	}
	r.order, r.needed = order, map[*estate.Unit]bool{}
	for _, unit := range r.Estate.Units {
		for _, edge := range unit.After {
			r.needed[edge.To] = true
		}
	}
	if err := r.findDirection(ctx); err != nil {
		return err
	}
	if r.destroy {
		r.order = order.Reversed()
	}
	return nil
}

// schedule runs the jobs. Each unit also has an idle job that stands for all its
// workspaces, or passes the order on if it is not chosen.
func (r *run) schedule(ctx context.Context) {
	work := make([]pool.Job, len(r.jobs), len(r.jobs)+len(r.Estate.Units))
	gates, passed := map[*estate.Unit]int{}, map[*estate.Unit]*report.Result{}
	for _, unit := range r.Estate.Units {
		gates[unit], passed[unit], work = len(work), &report.Result{}, append(work, pool.Job{Idle: true})
	}
	link := func(from int, result *report.Result, unit *estate.Unit) {
		for _, before := range r.order[unit] {
			work[from].Needs, result.After = append(work[from].Needs, gates[before]), append(result.After, passed[before])
		}
	}
	for unit, gate := range gates {
		link(gate, passed[unit], unit)
	}
	for i, j := range r.jobs {
		unit := j.target.Unit
		link(i, j.result, unit)
		work[gates[unit]].Needs, passed[unit].After = append(work[gates[unit]].Needs, i), append(passed[unit].After, j.result)
		if i > 0 && r.jobs[i-1].target.Unit == unit { // workspaces share a folder, and so take turns
			work[i].Follows, j.result.After = []int{i - 1}, append(j.result.After, r.jobs[i-1].result)
		}
	}
	for i, estimate := range r.estimates() {
		work[i].Estimate = estimate
	}
	options := pool.Options{Slots: r.Parallelism, FailFast: r.FailFast, IgnoreErrors: r.IgnoreErrors}
	if r.command.is("init") && !r.FailFast && r.Parallelism > 1 {
		options.Slots = max(options.Slots, initWidth)
	}
	pool.Run(ctx, work, options, func(i int) bool { return r.work(ctx, r.jobs[i]) }, r.skip)
}

// estimates gives a job that has never run the mean of those that have.
func (r *run) estimates() []time.Duration {
	estimates, total, known := make([]time.Duration, len(r.jobs)), time.Second, 1
	for i, j := range r.jobs {
		if estimates[i] = r.History.Duration(r.command.Name(), j.target.Name); estimates[i] > 0 {
			total, known = total+estimates[i], known+1
		}
	}
	for i := range estimates {
		if estimates[i] == 0 {
			estimates[i] = total / time.Duration(known)
		}
	}
	return estimates
}

func (r *run) skip(why pool.Skip) {
	j := r.jobs[why.Job]
	switch j.result.Outcome = report.Skipped; {
	case why.Cause < 0:
		j.result.Reason = "the run was interrupted"
	case why.Needed:
		j.result.Reason = r.jobs[why.Cause].target.Name + " failed"
	default:
		j.result.Reason = "--fail-fast, after " + r.jobs[why.Cause].target.Name + " failed"
	}
	r.finish(j)
}
