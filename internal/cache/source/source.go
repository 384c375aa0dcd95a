// Package source is the cache's side of talking to the places that packages come
// from. It knows which place a host's service leads to, keeps the answers that
// change, and decides when a stored answer may stand in for one that failed.
package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	tfaddr "github.com/hashicorp/terraform-registry-address"
	svchost "github.com/hashicorp/terraform-svchost"
	"go.uber.org/zap"

	"github.com/tfcache/tfcache/internal/cache/store"
	"github.com/tfcache/tfcache/internal/filesys"
	"github.com/tfcache/tfcache/internal/flight"
	"github.com/tfcache/tfcache/registry"
)

// Source is where packages come from: their registries, a network mirror, or a
// tfcache server. Its methods bound their own time, and retry as they see fit.
type Source interface {
	// ViaFor names the place that a host's providers or modules come from. What came
	// from one place never passes for another's.
	ViaFor(host svchost.Hostname, service string) string
	// Fixed gives a host's services where they need no discovery, and may not be stored.
	Fixed(svchost.Hostname) (registry.Services, bool)
	Discover(context.Context, svchost.Hostname) (registry.Services, error)
	Versions(context.Context, registry.Services, tfaddr.Provider) (registry.VersionList, error)
	// Evidence is not yet verified.
	Evidence(context.Context, registry.Services, registry.Package) (registry.Evidence, error)
	// Download writes the archive, which is not yet checked.
	Download(context.Context, registry.Services, registry.Evidence, registry.Sink) error
}

// Sources is what one process shares among all of its sources.
type Sources struct {
	// Offline forbids requests to any source.
	Offline bool
	// Patience is how long a source may take while a stored answer is at hand.
	Patience time.Duration
	// Tasks runs the requests, which go on when the caller who started them leaves.
	Tasks *flight.Tasks
	Counters

	store      *store.Store
	failures   failures
	discovery  *Documents[registry.Services]
	serverVias sync.Map // from the URL of a tfcache server's route to its via
}

// New keeps the sources' answers in a store.
func New(s *store.Store, offline bool) *Sources {
	sources := &Sources{Offline: offline, Patience: 2500 * time.Millisecond, Tasks: flight.NewTasks(context.Background()), store: s}
	sources.discovery = NewDocuments[registry.Services](sources)
	return sources
}

// Start is [flight.Group.Start] for work that writes to the cache folder. It runs
// the work a second time if the folder was deleted under it.
func Start[V any](s *Sources, group *flight.Group[string, V], key string, work func(context.Context) (V, error)) (*flight.Call[V], bool) {
	return group.Start(s.Tasks, key, func(ctx context.Context) (V, error) {
		value, err := work(ctx)
		if errors.Is(err, fs.ErrNotExist) {
			return work(ctx)
		}
		return value, err
	})
}

// Wait waits for a source's answer, but not for long if a stored one will do.
func Wait[V any](ctx context.Context, s *Sources, call *flight.Call[V], storedWillDo bool) (V, error) {
	if storedWillDo {
		return call.WaitUpTo(ctx, s.Patience)
	}
	return call.Wait(ctx)
}

// MayStandIn reports whether something stored may take the place of an answer that
// failed so. A refused token is the user's to mend, but 403s come and go at the
// public registries.
func MayStandIn(ctx context.Context, err error) bool {
	denied, _ := errors.AsType[*registry.DeniedError](err)
	_, unverified := errors.AsType[*registry.VerifyError](err)
	_, redirected := errors.AsType[*registry.RedirectError](err)
	return ctx.Err() == nil && !errors.Is(err, flight.ErrStopped) && !unverified && !redirected &&
		(denied == nil || denied.Status != http.StatusUnauthorized)
}

// ErrNotCached is in the chain of an error when an offline cache lacks something.
var ErrNotCached = errors.New("not in the cache")

// OfflineAdvice ends a message that says what the cache lacks.
const OfflineAdvice = "tfcache is offline; fetch it once without --offline, or import a bundle that has it"

// NotCached is the error for what an offline cache did not find. If the search
// ended in a failure, the thing may well be stored, and the error is that failure.
func NotCached(what string, search error) error {
	return cmp.Or(store.Failure(search), fmt.Errorf("%s is %w, and %s", what, ErrNotCached, OfflineAdvice))
}

// UnlessStored returns a source's failure. But a source's "not found" is not the last
// word on what may be imported or withdrawn, so if the search of the store failed
// too, it returns that failure.
func UnlessStored(failure, search error) error {
	if errors.Is(failure, registry.ErrNotFound) && !errors.Is(search, ErrNotCached) {
		return cmp.Or(store.Failure(search), failure)
	}
	return failure
}

// WarnOfPartialList says that an offline list lacks what only the bucket has, if the
// search for it failed. A client would otherwise choose an older version unnoticed.
func (s *Sources) WarnOfPartialList(name string, search error) {
	if search != nil {
		s.store.Log.WarnOnce("versions of "+name, "the bucket gave no list of versions, so only those in the cache folder are offered", zap.String("package", name), zap.Error(search))
	}
}

// WarnOfLastResort says that an import is used although it came from another redirect.
func (s *Sources) WarnOfLastResort(name string) {
	s.store.Log.WarnOnce(name, "using an import that came through a host block which your CLI config lacks, since nothing else is cached", zap.String("package", name))
}

// Stats counts what this process got from its sources, and what it was spared.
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
}

// Counters gather [Stats].
type Counters struct {
	hits, misses, bytesSaved, downloads, bytesIn, originErrors atomic.Int64
	// awaitingTransfer has the digests whose miss was counted before their transfer began.
	awaitingTransfer sync.Map
}

// Stats returns the counts so far.
func (c *Counters) Stats() Stats {
	return Stats{c.hits.Load(), c.misses.Load(), c.bytesSaved.Load(), c.downloads.Load(), c.bytesIn.Load(), c.originErrors.Load()}
}

// CountServed counts a hit or a miss.
func (c *Counters) CountServed(downloaded bool, size int64) {
	if downloaded {
		c.misses.Add(1)
		return
	}
	c.hits.Add(1)
	c.bytesSaved.Add(size)
}

// CountDownload counts an archive that has passed its checks.
func (c *Counters) CountDownload() { c.downloads.Add(1) }

// CountFailure counts err if it is the source's fault, and returns it.
func (c *Counters) CountFailure(ctx context.Context, err error) error {
	_, redirected := errors.AsType[*registry.RedirectError](err)
	if err != nil && ctx.Err() == nil && !redirected && !errors.Is(err, registry.ErrNotFound) && !filesys.Failed(err) && !filesys.OutOfDescriptors(err) {
		c.originErrors.Add(1)
	}
	return err
}

// CountBytes returns a sink that counts what is written to it.
func (c *Counters) CountBytes(sink registry.Sink) registry.Sink { return countedSink{sink, &c.bytesIn} }

type countedSink struct {
	registry.Sink
	bytes *atomic.Int64
}

func (s countedSink) WriteAt(p []byte, offset int64) (int, error) {
	n, err := s.Sink.WriteAt(p, offset)
	s.bytes.Add(int64(n))
	return n, err
}
