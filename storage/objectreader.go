package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// stalledAfter is how long a blob's bytes may stop arriving.
const stalledAfter = 30 * time.Second

// objectReader is a blob that is arriving from a bucket.
type objectReader struct {
	failure func(doing, key string, err error) error
	key     string
	body    io.ReadCloser
	cancel  context.CancelFunc
}

func (r *objectReader) Read(p []byte) (int, error) {
	watchdog := time.AfterFunc(stalledAfter, r.cancel)
	n, err := r.body.Read(p)
	if !watchdog.Stop() {
		err = fmt.Errorf("no bytes arrived for %s", stalledAfter)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = r.failure("reading", r.key, err)
	}
	return n, err
}

func (r *objectReader) Close() error {
	defer r.cancel()
	return r.body.Close()
}
