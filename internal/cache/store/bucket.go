package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync/atomic"
	"time"

	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/storage"
)

// urgency says how long a request to the bucket may go with no sign of life.
type urgency int

const (
	// glance is for a caller that has an answer on the disk already.
	glance urgency = iota
	// lookup is for a record that a client, which allows ten seconds, is waiting for.
	lookup
	// patient is for a lease, a transfer or upkeep.
	patient
	// probing is as patient, and is tried even during an outage. It is for probes.
	probing
)

// Patience is how long the bucket may be silent, for a glance, a lookup and any
// other request. A transfer may take any time for as long as it moves.
type Patience struct{ Glance, Lookup, Other time.Duration }

// DefaultPatience lets a run lose one second to a bucket that hangs, or about five
// if it needs something that is not on the disk.
var DefaultPatience = Patience{Glance: time.Second, Lookup: 4 * time.Second, Other: 10 * time.Second}

func (p Patience) of(u urgency) time.Duration {
	return [...]time.Duration{glance: p.Glance, lookup: p.Lookup, patient: p.Other, probing: p.Other}[u]
}

// BucketError is a failure of the bucket, as opposed to one of the disk.
type BucketError struct{ error }

func (e BucketError) Unwrap() error { return e.error }

// bucket is a [storage.Bucket] whose requests have a time limit, and fail at once
// during an outage that is known. It works for any kind of bucket.
type bucket struct {
	*outages
	urgency urgency
}

// request is one request under way. Its watchdog runs while the bucket is awaited.
type request struct {
	bucket
	ctx      context.Context
	cancel   context.CancelCauseFunc
	watchdog *time.Timer
	limit    time.Duration
}

var errSilent = errors.New("no answer")

func (b bucket) begin(ctx context.Context, limit time.Duration) (*request, error) {
	if err := cmp.Or(ctx.Err(), b.refusal(b.urgency)); err != nil {
		return nil, err
	}
	r := &request{bucket: b, limit: limit}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	r.watchdog = time.AfterFunc(limit, func() { r.cancel(errSilent) })
	return r, nil
}

// await waits for one answer of the bucket, and takes note of it.
func (r *request) await(answer func() error) error {
	r.watchdog.Reset(r.limit)
	r.asked()
	return r.conclude(answer())
}

// conclude ends a wait that [outages.asked] was told of.
func (r *request) conclude(err error) error {
	r.watchdog.Stop()
	switch {
	case err != nil && errors.Is(context.Cause(r.ctx), errSilent):
		return r.timedOut(r.urgency)
	case err != nil && r.ctx.Err() != nil:
		r.abandoned()
		return r.ctx.Err()
	}
	return r.answered(err)
}

func (r *request) end() {
	r.watchdog.Stop()
	r.cancel(nil)
}

// do makes a request that has one answer.
func (b bucket) do(ctx context.Context, answer func(context.Context) error) error {
	r, err := b.begin(ctx, b.patience.of(b.urgency))
	if err != nil {
		return err
	}
	defer r.end()
	return r.await(func() error { return answer(r.ctx) })
}

func (b bucket) String() string { return b.remote.String() }

func (b bucket) Stat(ctx context.Context, key string) (info storage.Info, _ error) {
	err := b.do(ctx, func(ctx context.Context) (err error) {
		info, err = b.remote.Stat(ctx, key)
		return err
	})
	return info, err
}

func (b bucket) Delete(ctx context.Context, key string) error {
	return b.do(ctx, func(ctx context.Context) error { return b.remote.Delete(ctx, key) })
}

func (b bucket) Swap(ctx context.Context, key string, content []byte, version string) (next string, _ error) {
	err := b.do(ctx, func(ctx context.Context) (err error) {
		next, err = b.remote.Swap(ctx, key, content, version)
		return err
	})
	return next, err
}

func (b bucket) Get(ctx context.Context, key string) (_ io.ReadCloser, info storage.Info, _ error) {
	r, err := b.begin(ctx, b.patience.of(b.urgency))
	if err != nil {
		return nil, info, err
	}
	object := &object{request: r}
	err = r.await(func() (err error) {
		object.body, info, err = b.remote.Get(r.ctx, key)
		return err
	})
	if err != nil {
		r.end()
		return nil, info, err
	}
	return object, info, nil
}

// object is a blob that is arriving from the bucket.
type object struct {
	*request
	body io.ReadCloser
}

func (o *object) Read(p []byte) (n int, _ error) {
	var end error
	err := o.await(func() (err error) {
		n, err = o.body.Read(p)
		if err == io.EOF {
			end, err = err, nil
		}
		return err
	})
	return n, cmp.Or(err, end)
}

func (o *object) Close() error {
	defer o.end()
	return o.body.Close()
}

func (b bucket) List(ctx context.Context, folder string) iter.Seq2[storage.Info, error] {
	return func(yield func(storage.Info, error) bool) {
		r, err := b.begin(ctx, b.patience.of(b.urgency))
		if err != nil {
			yield(storage.Info{}, err)
			return
		}
		defer r.end()
		next, stop := iter.Pull2(b.remote.List(r.ctx, folder))
		defer stop()
		for {
			var info storage.Info
			var more bool
			err := r.await(func() (err error) {
				info, err, more = next()
				return err
			})
			if !more || !yield(info, err) || err != nil {
				return
			}
		}
	}
}

// Socket buffers take up to bufferedUpload bytes at once, and a slow line then
// sends those at slowestUpload bytes a second with no sign of progress.
const bufferedUpload, slowestUpload = 4 << 20, 128 << 10

// Put needs content to be an [io.ReaderAt], as the disk's files are.
func (b bucket) Put(ctx context.Context, key string, content io.Reader, size int64) error {
	file, ok := content.(io.ReaderAt)
	if !ok {
		return fmt.Errorf("uploading %s from a stream: %w", key, errors.ErrUnsupported)
	}
	r, err := b.begin(ctx, b.patience.of(b.urgency)+time.Duration(min(size, bufferedUpload)/slowestUpload)*time.Second)
	if err != nil {
		return err
	}
	defer r.end()
	// An upload has no answer until its end, so waiting for one is not yet silence.
	upload := &upload{request: r, file: file}
	err = b.remote.Put(r.ctx, key, io.NewSectionReader(upload, 0, size), size)
	if diskErr := upload.diskErr.Load(); err != nil && diskErr != nil {
		return *diskErr
	}
	r.asked()
	return r.conclude(err)
}

// upload is a file that the bucket is taking.
type upload struct {
	*request
	file    io.ReaderAt
	diskErr atomic.Pointer[error]
}

func (u *upload) ReadAt(p []byte, offset int64) (int, error) {
	u.watchdog.Stop() // a slow disk is not the bucket's fault
	n, err := u.file.ReadAt(p, offset)
	if filesys.Failed(err) {
		u.diskErr.Store(&err)
	}
	u.watchdog.Reset(u.limit)
	u.sent()
	return n, err
}
