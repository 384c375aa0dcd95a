package source

import (
	"context"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/flight"
)

// FreshFor is how long a source's answer is used without asking again.
const FreshFor = 5 * time.Minute

// Fresh allows for another machine's clock being a little ahead, but does not let
// a date in the future keep an answer fresh for ever.
func (s *Sources) Fresh(fetched time.Time) bool {
	age := s.store.Now().Sub(fetched)
	return -time.Minute < age && age < FreshFor
}

// Document is a source's answer, as it is stored. The zero value is none, and is never fresh.
type Document[T any] struct {
	Fetched time.Time `json:"fetched"`
	Reply   T         `json:"reply"`
}

// Exists reports whether there is an answer.
func (d Document[T]) Exists() bool { return !d.Fetched.IsZero() }

// Documents keeps one kind of answer that changes: discovery, or a version list.
type Documents[T any] struct {
	sources *Sources
	recent  *lru.Cache[string, Document[T]]
	fetches flight.Group[string, Document[T]]
}

// NewDocuments keeps the most recently used in memory, and all of them in the store.
func NewDocuments[T any](sources *Sources) *Documents[T] {
	recent, _ := lru.New[string, Document[T]](2048) // only a size of zero fails
	return &Documents[T]{sources: sources, recent: recent}
}

// Stored returns the latest copy that can be read, however old it is.
func (d *Documents[T]) Stored(ctx context.Context, from store.Reader, key string) Document[T] {
	known, _ := d.recent.Get(key)
	if d.sources.Fresh(known.Fetched) {
		return known
	}
	if known.Exists() {
		from = d.sources.store.Near // another process may have fetched it since
	}
	read, err := store.Load(ctx, from, key, Document[T].Exists)
	if err != nil || !d.sources.Fresh(read.Fetched) && !read.Fetched.After(known.Fetched) {
		return known
	}
	d.recent.Add(key, read)
	return read
}

// Renew fetches a document. If that fails, it returns old with the error. If old
// will do, it does not wait long.
func (d *Documents[T]) Renew(ctx context.Context, key string, old Document[T], oldWillDo bool, fetch func(context.Context) (T, error)) (Document[T], error) {
	document, err := Wait(ctx, d.sources, d.startFetch(key, fetch), oldWillDo)
	if err != nil {
		return old, err
	}
	return document, nil
}

// startFetch starts or joins a fetch. Only an answer replaces the stored copy.
func (d *Documents[T]) startFetch(key string, fetch func(context.Context) (T, error)) *flight.Call[Document[T]] {
	call, _ := Start(d.sources, &d.fetches, key, func(ctx context.Context) (Document[T], error) {
		reply, err := fetch(ctx)
		if err != nil {
			return Document[T]{}, err
		}
		document := Document[T]{Fetched: d.sources.store.Now().UTC(), Reply: reply}
		d.recent.Add(key, document)
		store.Share(context.WithoutCancel(ctx), d.sources.store, key, document)
		return document, nil
	})
	return call
}
