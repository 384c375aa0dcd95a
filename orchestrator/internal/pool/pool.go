// Package pool runs jobs that depend on each other, a bounded number at a time.
// A job starts the moment that its own dependencies have ended and a slot is
// free, and the longest remaining chain goes first.
package pool

import (
	"container/heap"
	"context"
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
		for running < max(options.Slots, 1) || !q.nextNeedsSlot() {
			job, ok := q.next()
			if !ok {
				break
			}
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
	ready        []int // a heap
}

func newQueue(jobs []Job, options Options) *queue {
	n := len(jobs)
	q := &queue{
		jobs: jobs, options: options, firstFailure: none,
		waiting: make([]int, n), successors: make([][]int, n), chain: make([]time.Duration, n), failure: make([]int, n),
	}
	for i, job := range jobs {
		q.failure[i], q.chain[i], q.waiting[i] = none, none, len(job.Needs)+len(job.Follows)
		for _, list := range [][]int{job.Needs, job.Follows} {
			for _, before := range list {
				q.successors[before] = append(q.successors[before], i)
			}
		}
	}
	for i := range jobs {
		if q.measure(i); q.waiting[i] == 0 {
			heap.Push(q, i)
		}
	}
	return q
}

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

func (q *queue) nextNeedsSlot() bool { return len(q.ready) == 0 || q.needsSlot(q.ready[0]) }

func (q *queue) needsSlot(job int) bool { return !q.jobs[job].Idle && q.failure[job] == none }

func (q *queue) next() (job int, ok bool) {
	if len(q.ready) == 0 {
		return 0, false
	}
	return heap.Pop(q).(int), true
}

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
		if q.waiting[successor]--; q.waiting[successor] > 0 {
			continue
		}
		for _, needed := range q.jobs[successor].Needs {
			if q.failure[successor] == none {
				q.failure[successor] = q.failure[needed]
			}
		}
		heap.Push(q, successor)
	}
}

// Less puts jobs that take no slot first, since they may free others.
func (q *queue) Less(i, j int) bool {
	a, b := q.ready[i], q.ready[j]
	if q.needsSlot(a) != q.needsSlot(b) {
		return q.needsSlot(b)
	}
	return q.chain[a] > q.chain[b] || q.chain[a] == q.chain[b] && a < b
}

func (q *queue) Len() int      { return len(q.ready) }
func (q *queue) Swap(i, j int) { q.ready[i], q.ready[j] = q.ready[j], q.ready[i] }
func (q *queue) Push(job any)  { q.ready = append(q.ready, job.(int)) }

func (q *queue) Pop() any {
	job := q.ready[len(q.ready)-1]
	q.ready = q.ready[:len(q.ready)-1]
	return job
}
