package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/throttle"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/storage"
)

// probeEvery is how often a bucket that is down is asked whether it is back.
const probeEvery = 2 * time.Second

// outages keeps track of whether the bucket answers, so that only the first
// requests have to find out slowly. Probes in the background find out when it is back.
type outages struct {
	remote   storage.Bucket
	patience Patience
	log      throttle.Log
	// probe makes a request of [probing] urgency.
	probe  func(context.Context)
	probes *flight.Tasks

	bytesIn, failures atomic.Int64

	mu sync.Mutex
	// awaited counts the answers that are due. None has come after silentSince,
	// which is zero unless one is due or has been given up on.
	awaited     int
	silentSince time.Time
	missed      bool // a request has timed out since the last answer
	// inherited is set until the first answer, if an earlier process found the bucket silent.
	inherited bool
	lastSent  time.Time // when an upload last moved
	failure   error     // of the last answer
	unusable  error     // it has a later format
	probing   bool
	back      chan struct{} // closed when a probe has found the bucket back
}

func newOutages(remote storage.Bucket, patience Patience, log throttle.Log, probe func(context.Context)) *outages {
	return &outages{remote: remote, patience: patience, log: log, probe: probe, probes: flight.NewTasks(context.Background()), back: make(chan struct{})}
}

func (o *outages) as(u urgency) bucket { return bucket{o, u} }

// refusal returns why a request is not worth making, or nil.
func (o *outages) refusal(u urgency) (err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case u == probing:
		return nil
	case o.unusable != nil:
		return BucketError{o.unusable}
	case o.silence() >= o.patience.of(u), o.inherited && u == glance:
		err = o.silentError()
	case errors.Is(o.failure, storage.ErrUnavailable) && u <= lookup:
		err = o.failure
	default:
		return nil
	}
	o.startProbing()
	return err
}

func (o *outages) silence() time.Duration {
	if o.silentSince.IsZero() {
		return 0
	}
	return time.Since(o.silentSince)
}

func (o *outages) silentError() error {
	return BucketError{fmt.Errorf("%w: %s does not answer", storage.ErrUnavailable, o.remote)}
}

// asked is called before each wait for an answer. One of the next three follows it.
func (o *outages) asked() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.awaited++
	if o.silentSince.IsZero() {
		o.silentSince = time.Now()
	}
}

// answered returns err, as a [BucketError] if it is the bucket's failure.
func (o *outages) answered(err error) error {
	var failure error
	if Failure(err) != nil && !errors.Is(err, storage.ErrConflict) {
		failure = BucketError{err}
		o.report(failure)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.awaited--
	o.silentSince, o.missed, o.inherited, o.failure = time.Time{}, false, false, failure
	if o.awaited > 0 {
		o.silentSince = time.Now()
	}
	if errors.Is(failure, storage.ErrUnavailable) {
		o.startProbing()
	}
	return cmp.Or(failure, err)
}

func (o *outages) timedOut(u urgency) error {
	err := o.silentError()
	if u != glance { // a bucket that misses a glance may only be far away
		o.report(err)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.awaited--
	o.missed = true
	o.startProbing()
	return err
}

// abandoned is for a wait that the caller ended, which says nothing about the bucket.
func (o *outages) abandoned() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.awaited--
	if o.awaited == 0 && !o.missed {
		o.silentSince = time.Time{}
	}
}

func (o *outages) report(err error) {
	o.failures.Add(1)
	o.log.WarnOnce("bucket", "the bucket failed; going on with the local cache, and uploads will be retried", zap.Error(err))
}

func (o *outages) sent() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lastSent = time.Now()
}

func (o *outages) inherit() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.inherited = true
}

// setUnusable keeps all but probes from the bucket, or with nil ends that.
func (o *outages) setUnusable(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.unusable = err
}

// trouble returns what is wrong with the bucket now, or nil.
func (o *outages) trouble() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.missed || o.inherited || o.silence() >= o.patience.Glance {
		return o.silentError()
	}
	return cmp.Or(o.unusable, o.failure)
}

// startProbing is called with the mutex held.
func (o *outages) startProbing() {
	if !o.probing {
		o.probing = o.probes.Go(o.probeUntilBack)
	}
}

// probeUntilBack does not wait for one probe before the next, since a connection
// that hangs may do so long after the bucket is back.
func (o *outages) probeUntilBack(ctx context.Context) {
	ticker := time.NewTicker(probeEvery)
	defer ticker.Stop()
	ended := make(chan struct{}, 1)
	probe := func(ctx context.Context) {
		o.probe(ctx)
		select {
		case ended <- struct{}{}:
		default:
		}
	}
	o.probes.Go(probe)
	for lasted := false; ; {
		select {
		case <-ticker.C:
			lasted = true
			o.probes.Go(probe)
		case <-ended:
			if o.stopProbingIfBack(lasted) {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

func (o *outages) stopProbingIfBack(lasted bool) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.missed || o.inherited || errors.Is(o.failure, storage.ErrUnavailable) {
		return false
	}
	// One request that keeps failing among others that work must keep its own pauses.
	if lasted {
		close(o.back)
		o.back = make(chan struct{})
	}
	o.probing = false
	return true
}

// whenBack returns a channel that is closed at the end of the present or next outage.
func (o *outages) whenBack() <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.back
}

// worthWaitingFor reports whether a process that is ending should go on waiting. With
// no uploads pending, all that is left to do is to report uses.
func (o *outages) worthWaitingFor(uploadsPending bool) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.inherited {
		return o.silence() < o.patience.Glance/4
	}
	limit := o.patience.Lookup
	if o.missed && !uploadsPending {
		limit = o.patience.Glance
	}
	// On a slow line, an upload that moves can keep other requests from being answered.
	return o.silence() < limit || time.Since(o.lastSent) < limit
}

// foundSilent reports whether this process has itself waited for a glance's time in vain.
func (o *outages) foundSilent() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.silence() >= o.patience.Glance
}
