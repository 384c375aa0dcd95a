package cache

import (
	"context"
	"fmt"
)

// errand is something to fetch once, across processes and replicas. Goroutines
// are brought together before, by a flight.
type errand struct {
	name string       // the same wherever the same thing is wanted
	what fmt.Stringer // for people
	// look reports whether the thing is on the disk, having brought it from the
	// bucket if it is there.
	look func(context.Context) bool
	// fetch gets it from its source, verifies it, publishes it to the disk, and
	// returns the keys to upload.
	fetch func(context.Context) (keys []string, err error)
}

// once runs an errand. Each wait is followed by a look, because whoever was
// waited for has probably done the work.
func (c *Cache) once(ctx context.Context, e errand) error {
	defer c.lock(ctx, e.name)()
	select {
	case c.capacity <- struct{}{}:
		defer func() { <-c.capacity }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if e.look(ctx) {
		return nil
	}
	if c.offline {
		return c.absent(notCached(e.what))
	}
	release, found := c.lease(ctx, e.name, e.look)
	if found {
		return nil
	}
	keys, err := e.fetch(ctx)
	if err != nil {
		release()
		return err
	}
	// Callers here need not wait for the upload, but other replicas must.
	c.upload(keys, release)
	return nil
}
