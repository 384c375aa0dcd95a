package runner

import (
	"cmp"
	"context"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/orchestrator/internal/estate"
	"github.com/tfcache/tfcache/orchestrator/internal/pool"
	"github.com/tfcache/tfcache/orchestrator/internal/report"
)

// initsAtOnce is high because most inits only wait for a download. The process
// group still bounds how many clients run.
const initsAtOnce = 128

// schedule runs the jobs in their order, and returns when all have ended.
func (r *run) schedule(ctx context.Context) {
	work := r.order.poolJobs(r.jobs, r.Estate.Instances())
	// A job that has never run is taken to last as long as the mean of those that have.
	total, known := time.Second, 1
	for i, j := range r.jobs {
		work[i].Estimate = r.History.Duration(r.command.Name(), j.target.Name)
		if work[i].Estimate > 0 {
			total, known = total+work[i].Estimate, known+1
		}
	}
	for i := range r.jobs {
		work[i].Estimate = cmp.Or(work[i].Estimate, total/time.Duration(known))
	}
	options := pool.Options{Slots: r.Parallelism, FailFast: r.FailFast, IgnoreErrors: r.IgnoreErrors}
	// A time limit must not run while its unit only waits for a client's turn.
	limited := slices.ContainsFunc(r.jobs, func(j *job) bool { return j.target.Supervision.TimeLimit > 0 })
	if r.command.is("init") && !r.FailFast && r.Parallelism > 1 && !limited {
		options.Slots = max(options.Slots, initsAtOnce)
	}
	pool.Run(ctx, work, options, func(i int) bool {
		r.screen.begin(r.jobs[i])
		defer r.screen.finish(r.jobs[i])
		defer r.jobs[i].releaseLockFile()
		return r.worker.do(ctx, r.jobs[i])
	}, r.skip)
	if err := r.jobs.keepPins(r.Env); err != nil {
		r.Log.Warn("a lock file has lost a provider that one of its unit's environments may need", zap.Error(err))
	}
}

// poolJobs returns the jobs as the pool takes them, and after them an idle job
// for each instance. That ends when all its workspaces have, and is what its
// dependents wait for, so that order passes through units that are not chosen.
//
// It links the jobs' results in the same way, for the report's critical path.
func (o *order) poolJobs(jobs jobList, instances []*estate.Instance) []pool.Job {
	work, results, instanceEnd := make([]pool.Job, len(jobs)), []*report.Result{}, map[*estate.Instance]int{}
	for _, j := range jobs {
		results = append(results, j.result)
	}
	for _, instance := range instances {
		instanceEnd[instance] = len(work)
		work, results = append(work, pool.Job{Idle: true}), append(results, &report.Result{})
	}
	need := func(i, needed int) {
		work[i].Needs, results[i].After = append(work[i].Needs, needed), append(results[i].After, results[needed])
	}
	for instance, end := range instanceEnd {
		for _, before := range o.before[instance] {
			need(end, instanceEnd[before])
		}
	}
	for i, j := range jobs {
		for _, before := range o.before[j.target.Instance] {
			need(i, instanceEnd[before])
		}
		need(instanceEnd[j.target.Instance], i)
		if i > 0 && jobs[i-1].instance == j.instance { // workspaces share a data folder, and so take turns
			work[i].Follows, j.result.After = []int{i - 1}, append(j.result.After, results[i-1])
		}
	}
	return work
}

func (r *run) skip(why pool.Skip) {
	j := r.jobs[why.Job]
	j.result.Outcome = report.Skipped
	switch {
	case why.Cause < 0:
		j.result.Reason = "the run was interrupted"
	case why.Needed:
		j.result.Reason = r.jobs[why.Cause].target.Name + " failed"
	default:
		j.result.Reason = "--fail-fast, after " + r.jobs[why.Cause].target.Name + " failed"
	}
	r.screen.finish(j)
}
