package store

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/errgroup"

	"github.com/tfcache/tfcache/internal/cache/layout"
)

// reportEvery is how often the bucket is told that a blob is still in use.
const reportEvery = time.Hour

// uses are the blobs that this process has used, and which of those uses the bucket
// has yet to hear of.
type uses struct {
	mu         sync.Mutex
	recent     *simplelru.LRU[string, use] // by the blob's key
	unreported map[string][]string         // the same, with each one's keys
	reporting  bool
}

type use struct {
	keys     []string // the records' and then the blob's own
	reported time.Time
}

func newUses() *uses {
	recent, _ := simplelru.NewLRU[string, use](1<<14, nil) // only a size of zero fails
	return &uses{recent: recent, unreported: map[string][]string{}}
}

// add reports whether the use is due to be reported.
func (u *uses) add(keys []string, now time.Time) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	blob := keys[len(keys)-1]
	if last, ok := u.recent.Get(blob); ok && now.Sub(last.reported) < reportEvery {
		u.recent.Add(blob, use{keys, last.reported})
		return false
	}
	u.recent.Add(blob, use{keys, now})
	u.unreported[blob] = keys
	return true
}

// uploaded notes that a blob's upload tells the bucket of its first use.
func (u *uses) uploaded(blob string, now time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.recent.Add(blob, use{reported: now})
}

// forgetReports makes every use due again.
func (u *uses) forgetReports() {
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, last := range u.recent.Values() {
		if last.keys != nil {
			u.unreported[last.keys[len(last.keys)-1]] = last.keys
		}
	}
}

// take returns the uses that are due, unless others are being reported. If there
// are any, the caller calls giveBack.
func (u *uses) take() (due [][]string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.reporting || len(u.unreported) == 0 {
		return nil
	}
	due, u.reporting = slices.Collect(maps.Values(u.unreported)), true
	clear(u.unreported)
	return due
}

func (u *uses) giveBack(failed [][]string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.reporting = false
	for _, keys := range failed {
		u.unreported[keys[len(keys)-1]] = keys
	}
}

// RecordUse notes that a blob was used. keys are its records' and then its own.
func (s *Store) RecordUse(keys ...string) {
	s.Touch(layout.UsedBeside(keys[len(keys)-1]))
	if s.outages != nil && s.uses.add(keys, s.Now()) {
		s.reportUses()
	}
}

// reportUses works in the background. What fails is left for the next check of the bucket.
func (s *Store) reportUses() {
	s.uploads.tasks.Go(func(ctx context.Context) {
		for due := s.uses.take(); due != nil; due = s.uses.take() {
			group, ctx := errgroup.WithContext(ctx)
			group.SetLimit(16)
			for i, keys := range due {
				group.Go(func() error {
					err := s.reportUse(ctx, keys)
					if err == nil {
						due[i] = nil
					}
					return err
				})
			}
			err := group.Wait()
			s.uses.giveBack(slices.DeleteFunc(due, func(keys []string) bool { return keys == nil }))
			if err != nil {
				return
			}
		}
	})
}

// reportUse also uploads what the bucket lacks of keys: it may have been emptied,
// or the folder may have been filled before it had a bucket.
func (s *Store) reportUse(ctx context.Context, keys []string) error {
	blob := keys[len(keys)-1]
	if s.Uploading(blob) {
		return nil
	}
	var lacking []string
	for _, key := range keys {
		_, err := s.bucket.Stat(ctx, key)
		if Failure(err) != nil {
			return err
		}
		if err != nil {
			lacking = append(lacking, key)
		}
	}
	if _, err := s.Disk.Stat(ctx, blob); err != nil && slices.Contains(lacking, blob) {
		return Failure(err) // neither has it any more
	}
	if err := s.send(ctx, s.Bucket, lacking); err != nil {
		return err
	}
	return s.send(ctx, s.bucket, []string{layout.UsedBeside(blob)}) // the end of a run waits for this
}
