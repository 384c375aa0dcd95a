package cache

import (
	"context"
	"time"
)

// freshFor is how long a source's answer is used without asking again.
const freshFor = 5 * time.Minute

// dated is a source's answer, as stored.
type dated[T any] struct {
	Fetched time.Time `json:"fetched"`
	Reply   T         `json:"reply"`
}

func (d dated[T]) exists() bool { return !d.Fetched.IsZero() }

// fresh allows for another machine's clock being a little ahead, but does not
// let a date in the future keep an answer fresh for ever.
func (c *Cache) fresh(fetched time.Time) bool {
	age := c.now().Sub(fetched)
	return -time.Minute < age && age < freshFor
}

// documents keeps one kind of answer that changes: discovery, or a version list.
type documents[T any] struct {
	recent  memo[dated[T]]
	fetches flights[dated[T]]
}

// stored returns the latest copy, however old. It may not exist.
func (d *documents[T]) stored(ctx context.Context, c *Cache, key string, far reach) dated[T] {
	known, _ := d.recent.get(key)
	if known.exists() && c.fresh(known.Fetched) {
		return known
	}
	// Another process may have fetched it since.
	if read, ok := loadRecord(ctx, c, key, far && reach(!known.exists()), dated[T].exists); ok && !read.Fetched.Equal(known.Fetched) &&
		(c.fresh(read.Fetched) || read.Fetched.After(known.Fetched)) {
		d.recent.put(key, read)
		return read
	}
	return known
}

// refresh starts or joins a fetch. Only an answer replaces the stored copy.
func (d *documents[T]) refresh(c *Cache, key string, fetch func(context.Context) (T, error)) *flight[dated[T]] {
	f, _ := d.fetches.join(c, key, func(ctx context.Context) (dated[T], error) {
		reply, err := fetch(ctx)
		if err != nil {
			return dated[T]{}, err
		}
		document := dated[T]{Fetched: c.now().UTC(), Reply: reply}
		d.recent.put(key, document)
		if err = putRecord(context.WithoutCancel(ctx), c, key, document); err == nil {
			c.upload([]string{key}, nil)
		}
		c.unsaved(err)
		return document, nil
	})
	return f
}

// renew fetches a document. If that fails it returns old with the error; and if
// old will do, it does not wait long.
func (d *documents[T]) renew(ctx context.Context, c *Cache, key string, old dated[T], willDo bool, fetch func(context.Context) (T, error)) (document dated[T], err error) {
	if f := d.refresh(c, key, fetch); willDo {
		document, err = f.waitUpTo(ctx, c.pace.patience)
	} else {
		document, err = f.wait(ctx)
	}
	if err != nil {
		return old, err
	}
	return document, nil
}
