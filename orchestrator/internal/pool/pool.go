// Package pool runs jobs that depend on each other, a bounded number at a time.
// A job starts the moment that its own dependencies have ended and a slot is
// free, and the longest remaining chain goes first.
package pool

import (
	"context"
	"slices"
	"sort"
	"time"
)

// Job is a piece of work. Jobs are named by their index, and form no cycle.
type Job struct {
	// Needs must succeed first.
	Needs []int
	// Follows must end first, however they end.
	Follows []int
	// Estimate is how long it is likely to take.
	Estimate time.Duration
	// Idle marks a job with no work. It takes no slot, and passes on the order
	// and the failures of those that it needs.
	Idle bool
}

// Options say how wide a pool is and what it does after a failure. By default
// it skips the jobs that need the failed one, and no others.
type Options struct {
	Slots int
	// FailFast starts nothing new. Running jobs finish.
	FailFast bool
	// IgnoreErrors runs the jobs that need it all the same, in the same order.
	IgnoreErrors bool
}

// Skip says why a job was not run.
type Skip struct {
	Job int
	// Cause is the job that failed, or -1 if the context ended.
	Cause int
	// Needed is set if Job needs Cause, directly or not.
	Needed bool
}

// Run calls work for each job, on a goroutine of its own, and skip for each
// that it leaves out. It returns when all have ended.
func Run(ctx context.Context, jobs []Job, options Options, work func(job int) (ok bool), skip func(Skip)) {
	type ending struct {
		job int
		ok  bool
	}
	q, endings, running := newQueue(jobs, options), make(chan ending), 0
	for {
		for len(q.ready) > 0 && (running < max(options.Slots, 1) || !q.needsSlot(q.ready[0])) {
			job := q.ready[0]
			q.ready = q.ready[1:]
			why, skipped := q.skipped(job, ctx.Err() != nil)
			if !jobs[job].Idle && !skipped {
				running++
				go func() { endings <- ending{job, work(job)} }()
				continue
			}
			if !jobs[job].Idle {
				skip(why)
			}
			q.end(job, true)
		}
		if running == 0 {
			return
		}
		ended := <-endings
		running--
		q.end(ended.job, ended.ok)
	}
}

const none = -1

// queue knows which jobs are ready. It is plain data, owned by Run's goroutine.
type queue struct {
	jobs    []Job
	options Options

	waiting      []int           // how many jobs must still end before each
	successors   [][]int         // the jobs that need or follow each
	chain        []time.Duration // each job's estimate, plus its longest successor's chain
	failure      []int           // the failed job that each is, or needs
	firstFailure int
	ready        []int // in the order in which they are to start
}

func newQueue(jobs []Job, options Options) *queue {
	n := len(jobs)
	q := &queue{
		jobs: jobs, options: options, firstFailure: none,
		waiting: make([]int, n), successors: make([][]int, n), chain: make([]time.Duration, n), failure: make([]int, n),
	}
	for i, job := range jobs {
		q.failure[i], q.chain[i], q.waiting[i] = none, none, len(job.Needs)+len(job.Follows)
		for _, before := range slices.Concat(job.Needs, job.Follows) {
			q.successors[before] = append(q.successors[before], i)
		}
	}
	for i := range jobs {
		q.measure(i)
		if q.waiting[i] == 0 {
			q.makeReady(i)
		}
	}
	return q
}

// measure fills in the chain of a job and of all that come after it.
func (q *queue) measure(job int) time.Duration {
	if q.chain[job] == none {
		var longest time.Duration
		for _, successor := range q.successors[job] {
			longest = max(longest, q.measure(successor))
		}
		q.chain[job] = q.jobs[job].Estimate + longest
	}
	return q.chain[job]
}

func (q *queue) needsSlot(job int) bool { return !q.jobs[job].Idle && q.failure[job] == none }

func (q *queue) skipped(job int, cancelled bool) (Skip, bool) {
	switch {
	case cancelled:
		return Skip{Job: job, Cause: none}, true
	case q.failure[job] != none:
		return Skip{Job: job, Cause: q.failure[job], Needed: true}, true
	case q.options.FailFast && q.firstFailure != none:
		return Skip{Job: job, Cause: q.firstFailure}, true
	}
	return Skip{}, false
}

func (q *queue) end(job int, ok bool) {
	if !ok && q.firstFailure == none {
		q.firstFailure = job
	}
	if !ok && !q.options.IgnoreErrors {
		q.failure[job] = job
	}
	for _, successor := range q.successors[job] {
		q.waiting[successor]--
		if q.waiting[successor] > 0 {
			continue
		}
		for _, needed := range q.jobs[successor].Needs {
			if q.failure[successor] == none {
				q.failure[successor] = q.failure[needed]
			}
		}
		q.makeReady(successor)
	}
}

// makeReady keeps ready sorted. Jobs that take no slot come first, since they may
// free others, and then those with the longest chain.
func (q *queue) makeReady(job int) {
	at := sort.Search(len(q.ready), func(i int) bool {
		other := q.ready[i]
		if q.needsSlot(job) != q.needsSlot(other) {
			return q.needsSlot(other)
		}
		return q.chain[job] > q.chain[other] || q.chain[job] == q.chain[other] && job < other
	})
	q.ready = slices.Insert(q.ready, at, job)
}
