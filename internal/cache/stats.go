package cache

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/tfcache/tfcache/registry"
)

// Stats counts what this process has done since Open.
type Stats struct {
	// Misses are the calls for an archive, tree or tree hash that caused a download
	// from a source. Hits are all others that succeeded, and BytesSaved adds up
	// their archives' sizes.
	Hits, Misses, BytesSaved int64
	// Downloads are the archives from sources that passed their checks. BytesIn
	// counts failed ones too.
	Downloads, BytesIn int64
	// OriginErrors are a source's failures other than "not found".
	OriginErrors int64

	BucketBytesIn, BucketErrors int64
	// PendingUploads is how many are waiting or running now.
	PendingUploads int64
}

type counters struct {
	hits, misses, bytesSaved    atomic.Int64
	downloads, bytesIn          atomic.Int64
	originErrors                atomic.Int64
	bucketBytesIn, bucketErrors atomic.Int64
}

func (n *counters) served(downloaded bool, size int64) {
	if downloaded {
		n.misses.Add(1)
		return
	}
	n.hits.Add(1)
	n.bytesSaved.Add(size)
}

// countedSink adds what is written to a counter.
type countedSink struct {
	registry.Sink
	bytes *atomic.Int64
}

func (s countedSink) WriteAt(p []byte, offset int64) (int, error) {
	n, err := s.Sink.WriteAt(p, offset)
	s.bytes.Add(int64(n))
	return n, err
}

// Stats returns the counts so far.
func (c *Cache) Stats() Stats {
	n := &c.counters
	return Stats{
		Hits: n.hits.Load(), Misses: n.misses.Load(), BytesSaved: n.bytesSaved.Load(),
		Downloads: n.downloads.Load(), BytesIn: n.bytesIn.Load(), OriginErrors: n.originErrors.Load(),
		BucketBytesIn: n.bucketBytesIn.Load(), BucketErrors: n.bucketErrors.Load(), PendingUploads: int64(c.uploads.count()),
	}
}

// Flight is a package's archive on its way in, from a source or from the bucket.
type Flight struct {
	Package registry.Package
	// Done and Total are bytes. Total is 0 while it is unknown.
	Done, Total int64
}

// Flights lists this process's live downloads, in a steady order.
func (c *Cache) Flights() []Flight {
	var live []Flight
	c.arrivals.mu.Lock()
	for a := range c.arrivals.live {
		if !a.pkg.Provider.IsZero() {
			done, total := a.progress()
			live = append(live, Flight{a.pkg, done, total})
		}
	}
	c.arrivals.mu.Unlock()
	slices.SortFunc(live, func(a, b Flight) int { return cmp.Compare(a.Package.String(), b.Package.String()) })
	return live
}
