package pool

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
)

// trial is a run on a fake clock, in which each job takes its estimate.
type trial struct {
	starts map[int]time.Duration
	skips  []Skip
	length time.Duration
	widest int
}

func try(t *testing.T, jobs []Job, options Options, failing ...int) (result trial) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		began, running := time.Now(), 0
		result.starts = map[int]time.Duration{}
		Run(t.Context(), jobs, options, func(job int) bool {
			mu.Lock()
			running++
			result.starts[job], result.widest = time.Since(began), max(result.widest, running)
			mu.Unlock()
			time.Sleep(jobs[job].Estimate)
			mu.Lock()
			defer mu.Unlock()
			running--
			return !slices.Contains(failing, job)
		}, func(skip Skip) { result.skips = append(result.skips, skip) })
		result.length = time.Since(began)
	})
	return result
}

func TestOrderAndFailure(t *testing.T) {
	chain := []Job{{Estimate: 1}, {Estimate: 1, Needs: []int{0}}, {Estimate: 1, Needs: []int{1}}, {Estimate: 2}, {Estimate: 1, Needs: []int{3}}}
	for name, c := range map[string]struct {
		jobs    []Job
		options Options
		failing []int
		starts  map[int]time.Duration
		skips   []Skip
	}{
		"a job waits for its own dependencies alone": {
			jobs: chain, options: Options{Slots: 9}, starts: map[int]time.Duration{0: 0, 1: 1, 2: 2, 3: 0, 4: 2},
		},
		"the longest chain goes first": {
			jobs:    []Job{{Estimate: 5}, {Estimate: 1}, {Estimate: 9, Needs: []int{1}}},
			options: Options{Slots: 1}, starts: map[int]time.Duration{1: 0, 2: 1, 0: 10},
		},
		"a failure skips only its dependents": {
			jobs: chain, options: Options{Slots: 9}, failing: []int{0},
			starts: map[int]time.Duration{0: 0, 3: 0, 4: 2}, skips: []Skip{{1, 0, true}, {2, 0, true}},
		},
		"failing fast lets running jobs end": {
			jobs: chain, options: Options{Slots: 9, FailFast: true}, failing: []int{0},
			starts: map[int]time.Duration{0: 0, 3: 0}, skips: []Skip{{1, 0, true}, {2, 0, true}, {4, 0, false}},
		},
		"ignoring errors keeps the order": {
			jobs: chain, options: Options{Slots: 9, IgnoreErrors: true}, failing: []int{0, 1},
			starts: map[int]time.Duration{0: 0, 1: 1, 2: 2, 3: 0, 4: 2},
		},
		"an idle job passes on order": {
			jobs:    []Job{{Estimate: 3}, {Idle: true, Needs: []int{0}}, {Estimate: 1, Needs: []int{1}}},
			options: Options{Slots: 9}, starts: map[int]time.Duration{0: 0, 2: 3},
		},
		"an idle job passes on failure": {
			jobs:    []Job{{Estimate: 3}, {Idle: true, Needs: []int{0}}, {Estimate: 1, Needs: []int{1}}},
			options: Options{Slots: 9}, failing: []int{0}, starts: map[int]time.Duration{0: 0}, skips: []Skip{{2, 0, true}},
		},
		"a follower runs after a failure": {
			jobs:    []Job{{Estimate: 3}, {Estimate: 1, Follows: []int{0}}},
			options: Options{Slots: 9}, failing: []int{0}, starts: map[int]time.Duration{0: 0, 1: 3},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got := try(t, c.jobs, c.options, c.failing...)
			if diff := cmp.Diff(c.starts, got.starts) + cmp.Diff(c.skips, got.skips); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestNothingStartsAfterCancel(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	var ran, skipped []int
	Run(ctx, make([]Job, 3), Options{Slots: 1}, func(job int) bool {
		ran = append(ran, job)
		cancel()
		return true
	}, func(skip Skip) { skipped = append(skipped, skip.Job, skip.Cause) })
	if !slices.Equal(ran, []int{0}) || !slices.Equal(skipped, []int{1, -1, 2, -1}) {
		t.Errorf("ran %v, skipped %v", ran, skipped)
	}
}

func TestUnevenGraphsComeCloseToTheBound(t *testing.T) {
	const slots = 4
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		jobs, chains := make([]Job, 50), make([]time.Duration, 50)
		var work time.Duration
		for i := range jobs {
			jobs[i].Estimate = time.Duration(1+random.IntN(4)*random.IntN(6)) * time.Second
			for range min(i/8, random.IntN(3)) {
				before := random.IntN(i)
				jobs[i].Needs, chains[i] = append(jobs[i].Needs, before), max(chains[i], chains[before])
			}
			chains[i], work = chains[i]+jobs[i].Estimate, work+jobs[i].Estimate
		}
		got, bound := try(t, jobs, Options{Slots: slots}), max(slices.Max(chains), work/slots)
		if got.length > bound*11/10 || got.widest > slots || len(got.starts) != len(jobs) {
			t.Errorf("seed %d: %d jobs, %d at once, in %v of fake time against a bound of %v", seed, len(got.starts), got.widest, got.length, bound)
		}
	}
}
