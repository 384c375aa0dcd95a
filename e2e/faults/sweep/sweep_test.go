// Package sweep makes the disk and the bucket go wrong at each call of some work in
// turn, and checks how the work ends and what it leaves. It happens in this process
// and, except with a real client, on the clock of [testing/synctest], so a hang costs no time.
//
// A sample runs by default, which -seed chooses. "make sweep" runs all of it.
package sweep

import (
	"errors"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tfcache/tfcache/internal/cache"
	"github.com/tfcache/tfcache/internal/cache/layout"
	"github.com/tfcache/tfcache/internal/cache/upkeep"
	"github.com/tfcache/tfcache/internal/testbed/faults"
	"github.com/tfcache/tfcache/registry"
)

var (
	sample = flag.Int("sample", 24, "how many trials to run of each scenario; 0 is all")
	seed   = flag.Uint64("seed", 1, "the seed that chooses the sample")
)

// trial is one fault at one point.
type trial struct {
	fault faults.Fault
	at    faults.Point
}

func (t trial) is(kinds ...faults.Fault) bool {
	return slices.ContainsFunc(kinds, func(f faults.Fault) bool { return f.Name == t.fault.Name })
}

// trialsOf pairs each point with each fault that can strike it, and takes the sample.
func trialsOf(points []faults.Point, kinds []faults.Fault, size int) (trials []trial) {
	for _, point := range points {
		for _, fault := range kinds {
			if fault.AppliesTo(point) {
				trials = append(trials, trial{fault, point})
			}
		}
	}
	if size == 0 {
		return trials
	}
	rand.New(rand.NewPCG(*seed, 0)).Shuffle(len(trials), func(i, j int) { trials[i], trials[j] = trials[j], trials[i] })
	return trials[:min(size, len(trials))]
}

func (t trial) name() string { return strings.ReplaceAll(t.fault.Name+" at "+t.at.String(), "/", ":") }

func TestNeverStuckWhicheverCallGoesWrong(t *testing.T) {
	shared := newOrigin(t)
	for _, s := range scenarios() {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			var healthy outcome
			inWorld(t, shared, s, func(w *world) { healthy = w.try(trial{}, 0) })
			if healthy.err != nil {
				t.Fatalf("with no fault: %v", healthy.err)
			}
			var ran, reached, failed int
			var slowest time.Duration
			trials := trialsOf(healthy.points, faults.All(), *sample)
			for _, trial := range trials {
				t.Run(trial.name(), func(t *testing.T) {
					inWorld(t, shared, s, func(w *world) {
						got := w.try(trial, healthy.took)
						ran++
						if got.reached {
							reached++
						}
						if got.err != nil {
							failed++
						}
						if trial.fault.Place == faults.InBucket {
							slowest = max(slowest, got.took-healthy.took)
						}
					})
				})
			}
			if ran == len(trials) && reached == 0 {
				t.Error("no fault struck, so nothing was tested")
			}
			t.Logf("%d points, %d trials, %d struck, %d ended in an error; a bucket cost at most %s", len(healthy.points), len(trials), reached, failed, slowest)
		})
	}
}

// outcome is how the work went while the fault was set.
type outcome struct {
	err     error
	took    time.Duration
	reached bool
	points  []faults.Point
}

// try does the scenario's work with a fault, and then again without. usual is how
// long the work takes when all is well.
func (w *world) try(t trial, usual time.Duration) (got outcome) {
	s := w.scenario
	if s.prepare != nil {
		s.prepare(w)
	}
	w.logs.TakeAll()
	w.trial = t
	injector, began := &faults.Injector{Root: w.root}, time.Now()
	if t.fault.Name != "" {
		injector.StrikeAt(t.fault, t.at)
	}
	end := func() { got.took, got.reached, got.points = time.Since(began), injector.Heal(), injector.Points() }

	c, err := w.open(w.Context(), w.options(injector))
	opened := err == nil
	if opened {
		err = s.work(w, c)
	}
	if opened && s.staysUp {
		end()
		w.checkRecovery(c)
	}
	if opened {
		err = errors.Join(err, c.Close())
	}
	if !opened || !s.staysUp {
		end()
	}
	got.err = err

	w.checkEnding(got, opened, usual)
	w.checkNextRun()
	return got
}

// checkEnding requires that the work ended in time, and blamed nothing but the fault.
func (w *world) checkEnding(got outcome, opened bool, usual time.Duration) {
	t, s := w.trial, w.scenario
	limit := 3 * time.Second
	switch {
	case t.is(faults.Stalls):
		limit += faults.DiskHang
	case t.is(faults.Hangs, faults.HangsOnce):
		limit = s.hangCosts
	}
	if got.took > usual+limit {
		w.Errorf("it took %s, and usually takes %s", got.took, usual)
	}

	// A refusal at the start is taken for a wrong setting.
	survives := !got.reached || t.is(faults.Stalls) || s.survives(t) && (opened || !t.is(faults.Refuses))
	missing := errors.Is(got.err, cache.ErrNotCached) || errors.Is(got.err, registry.ErrNotFound)
	switch {
	case got.err == nil:
	case survives:
		w.Errorf("it failed: %v", got.err)
	case missing && t.is(faults.Deleted) && s.offline:
	case missing, !strings.Contains(got.err.Error(), t.fault.Cause):
		w.Errorf("it failed with another cause than %q: %v", t.fault.Cause, got.err)
	}

	for _, entry := range w.logs.TakeAll() {
		blamesBucket := strings.Contains(entry.Message, "the bucket failed") && t.fault.Place != faults.InBucket
		blamesFile := (strings.Contains(entry.Message, "damaged") || strings.Contains(entry.Message, "was changed")) && !t.is(faults.Deleted)
		if blamesBucket || blamesFile {
			w.Errorf("it warned: %s %v", entry.Message, entry.ContextMap())
		}
	}
}

// checkRecovery requires that a process works again soon after the fault has ended.
func (w *world) checkRecovery(c *cache.Cache) {
	time.Sleep(3 * time.Second)
	w.restore()
	if err := errors.Join(c.Health.Check(w.Context()), w.scenario.work(w, c)); err != nil {
		w.Errorf("the same process, after the fault: %v", err)
	}
}

// checkNextRun requires that nothing false is stored, and that the work now passes unaided.
func (w *world) checkNextRun() {
	s := w.scenario
	w.restore()
	if s.spares != nil && !w.trial.is(faults.Deleted) {
		s.spares(w)
	}
	w.run("the next run", w.options(w.healthy), func(c *cache.Cache) error {
		audit, err := upkeep.Verify(w.Context(), c)
		if len(audit.Damage) > 0 {
			w.Errorf("it left damage: %+v", audit.Damage)
		}
		return errors.Join(err, s.work(w, c))
	})
	if left, _ := os.ReadDir(filepath.Join(w.healthy.CacheDir(), layout.Staging)); len(left) > 0 {
		w.Errorf("the next run left %v", left)
	}
	if s.achieves != nil {
		s.achieves(w)
	}
}

// restore brings back what a deleted cache had, for work that has no other way to get it.
func (w *world) restore() {
	if s := w.scenario; w.trial.is(faults.Deleted) && s.offline && s.prepare != nil {
		s.prepare(w)
	}
}
