// Package health watches the calls to the cache folder's disk, and finds out whether
// that can do its job now.
package health

import (
	"context"
	"errors"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/cache/throttle"
	"github.com/tfcache/tfcache/internal/filesys"
)

const (
	// hangsAfter is how long one call may take before the disk counts as hanging.
	hangsAfter = 30 * time.Second

	// A check writes as much as the largest file that did not fit, within these bounds.
	// The upper one keeps one huge package from counting as a full disk.
	leastRoom, mostRoom = 256 << 10, 64 << 20
	// checkLife is how long a check's result is given again, and checkWait how long a
	// caller waits for a new one. A busy disk is slow, and is not broken.
	checkLife, checkWait = 250 * time.Millisecond, 500 * time.Millisecond
)

// ErrHanging says that a call to the disk has not returned for a long time.
var ErrHanging = errors.New("the disk that holds the cache folder does not answer")

// Disk is the health of one cache folder. Set its fields before the first check.
type Disk struct {
	Store *store.Store
	Log   throttle.Log
	// ReadOnly says that the folder is not meant to take anything new.
	ReadOnly bool

	failures, hanging atomic.Int64
	unfitted          atomic.Int64 // the size of the largest file that did not fit, until a check finds that room

	mu       sync.Mutex
	checking chan struct{} // closed when the check under way ends; nil if there is none
	checked  time.Time
	result   error
}

// Stats counts the disk's troubles.
type Stats struct {
	// Failures are the calls that met a full or broken disk, or found no free descriptor.
	Failures int64
	// Deletions are the times that the folder was deleted under this process.
	Deletions int64
}

// Stats returns the counts so far.
func (d *Disk) Stats() Stats { return Stats{d.failures.Load(), d.Store.Staging.Deletions()} }

// Watch is a [filesys.Hook]. No program can end a call that hangs in the kernel, as on
// a network file system whose server is gone, but it can say what it is waiting for.
func (d *Disk) Watch(call *filesys.Call, do func() error) error {
	op, path := call.Op, call.Path
	alarm := time.AfterFunc(hangsAfter, func() {
		d.hanging.Add(1)
		d.Log.WarnOnce("disk", ErrHanging.Error()+"; waiting for it", zap.String("call", string(op)), zap.String("path", path))
	})
	err := do()
	if !alarm.Stop() {
		d.hanging.Add(-1)
	}
	if err == nil {
		return nil
	}
	if filesys.Full(err) || filesys.Broken(err) || filesys.OutOfDescriptors(err) {
		d.failures.Add(1)
	}
	if filesys.Full(err) && call.Size > d.unfitted.Load() {
		d.unfitted.Store(call.Size)
	}
	return err
}

// Check returns nil if the folder can be read and, unless it is ReadOnly, can take a
// package. It may evict to make room. It returns soon, even if the disk hangs.
func (d *Disk) Check(ctx context.Context) error {
	if d.hanging.Load() > 0 {
		return ErrHanging
	}
	select {
	case <-d.startCheck():
	case <-time.After(checkWait):
	case <-ctx.Done():
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.result
}

// startCheck returns a channel that is closed when there is a recent result.
func (d *Disk) startCheck() <-chan struct{} {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.checking != nil {
		return d.checking
	}
	done := make(chan struct{})
	if time.Since(d.checked) < checkLife {
		close(done)
		return done
	}
	d.checking = done
	go func() {
		defer close(done)
		err := d.check()
		if errors.Is(err, fs.ErrNotExist) { // the folder was deleted just now, and is made again
			err = d.check()
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		d.checking, d.checked, d.result = nil, time.Now(), err
	}()
	return done
}

func (d *Disk) check() error {
	if _, err := d.Store.Files.ReadDir(d.Store.Disk.Path("")); store.Failure(err) != nil || d.ReadOnly {
		return store.Failure(err)
	}
	defer d.Store.Fill()()
	unfitted := d.unfitted.Load()
	err := d.Store.Staging.Probe(min(max(unfitted, leastRoom), mostRoom))
	if err == nil {
		d.unfitted.CompareAndSwap(unfitted, 0)
	}
	return d.Store.Staging.Explain(err)
}
